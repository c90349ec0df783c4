//! Making, listing and revoking tokens.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use saltline_sdk::NAME_BYTES_MAX;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::read_body;
use super::devices::DEFAULT_PAGE;
use super::openapi::param;
use super::params::Params;
use super::{Problem, Shared};
use crate::access::{Kind, Mode, Rights, Token, secret};
use crate::time;

const BODY_BYTES_MAX: usize = 4 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    kind: Kind,
    /// The device id, or the prefix of ids.
    #[serde(default)]
    scope: String,
    /// A note of your own.
    #[serde(default)]
    name: String,
}

#[derive(Serialize, ToSchema)]
pub struct TokenView {
    id: String,
    kind: Kind,
    scope: String,
    name: String,
    created: String,
    /// The token itself, only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TokenPage {
    tokens: Vec<TokenView>,
    next: Option<String>,
}

impl From<Token> for TokenView {
    fn from(token: Token) -> Self {
        let Token { id, rights: Rights { kind, scope }, name, created, .. } = token;
        Self { id, kind, scope, name, created: time::rfc3339(created), token: None }
    }
}

/// Make a token
#[utoipa::path(
    post, path = "/api/v1/tokens", operation_id = "create_token", tag = "tokens",
    request_body(content = NewToken, example = json!({ "kind": "device", "scope": "boiler-1" })),
    responses(
        (status = 201, description = "The token, which is never shown again", body = TokenView),
        (status = 409, description = "The gateway is open to the network"),
        (status = 413, description = "The body is too large"),
    ),
)]
pub async fn create(gateway: Shared, params: Params, body: Body) -> Result<Response, Problem> {
    params.finish()?;
    let NewToken { kind, scope, name } =
        serde_json::from_slice(&read_body(&gateway.capacity, body, BODY_BYTES_MAX).await?)
            .map_err(|error| Problem::bad_request(format!("the body is no new token: {error}")))?;
    if gateway.access.mode == Mode::OpenToNetwork {
        let detail =
            "a gateway that is open to the network makes no tokens, since anyone could keep one";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    if name.len() > NAME_BYTES_MAX {
        return Err(Problem::bad_request(format!("the name is over {NAME_BYTES_MAX} bytes")));
    }
    let rights = Rights { kind, scope };
    rights.check().map_err(Problem::bad_request)?;
    let (text, token) = gateway.access.tokens.create(rights, secret::mask(&name).into()).await?;
    let view = TokenView { token: Some(text), ..token.into() };
    Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], Json(view)).into_response())
}

/// List the tokens
#[utoipa::path(
    get, path = "/api/v1/tokens", operation_id = "list_tokens", tag = "tokens",
    params(param::Paging),
    responses((status = 200, description = "By id, 1,000 a page by default", body = TokenPage)),
)]
pub async fn list(gateway: Shared, mut params: Params) -> Result<Json<TokenPage>, Problem> {
    let (cursor, limit) = (params.id_part("cursor")?, params.page_size(DEFAULT_PAGE)?);
    params.finish()?;
    let tokens = gateway.access.tokens.page(&cursor.unwrap_or_default(), limit + 1).await?;
    let next = (tokens.len() > limit).then(|| tokens[limit - 1].id.clone());
    Ok(Json(TokenPage { tokens: tokens.into_iter().take(limit).map(Into::into).collect(), next }))
}

/// Revoke a token
#[utoipa::path(
    delete, path = "/api/v1/tokens/{id}", operation_id = "revoke_token", tag = "tokens",
    params(("id" = String, Path, description = "As the list has it.", example = "5d41402abc4b2a76")),
    responses(
        (status = 204, description = "Revoked. Its connections end within seconds, on every gateway"),
        (status = 404, description = "There is no such token"),
    ),
)]
pub async fn revoke(
    gateway: Shared,
    Path(id): Path<String>,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let revoking = tokio::spawn(async move {
        if secret::is_id(&id) { gateway.access.tokens.revoke(&id).await } else { Ok(false) }
    });
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "there is no token with this id");
    revoking.await??.then_some(StatusCode::NO_CONTENT).ok_or_else(unknown)
}
