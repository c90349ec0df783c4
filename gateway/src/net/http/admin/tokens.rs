//! Making, listing and revoking tokens.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use saltline_sdk::NAME_BYTES_MAX;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::{secret, time};
use crate::net::http::middleware::origin::proxy_header;
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::{DEFAULT_PAGE, Paging};
use crate::net::http::request::params::{Params, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::mqtt::is_valid_filter;
use crate::net::receive::ReceiveBudget;
use crate::net::tls::Peer;
use crate::store::access::{Access, Kind, Rights, Token, admin_file};

const BODY_BYTES_MAX: usize = 16 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    kind: Kind,
    /// The device id, or the prefix of ids.
    #[serde(default)]
    scope: String,
    /// Filters of further MQTT topics that it may publish on.
    #[serde(default)]
    publish: Vec<String>,
    /// Filters of further MQTT topics that it may subscribe to.
    #[serde(default)]
    subscribe: Vec<String>,
    /// When it stops working: after a duration such as `90d`, or at a time. Never by default.
    expires: Option<String>,
    /// A note of your own.
    #[serde(default)]
    name: String,
}

#[derive(Serialize, ToSchema)]
pub struct TokenView {
    id: String,
    kind: Kind,
    scope: String,
    publish: Vec<String>,
    subscribe: Vec<String>,
    name: String,
    created: String,
    expires: Option<String>,
    /// The token itself, only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TokenPage {
    tokens: Vec<TokenView>,
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AdminFile {
    /// The data folder, which holds `admin-token`.
    folder: String,
    /// A signature of the challenge and the gateway's address, made with that token.
    proof: String,
}

impl From<Token> for TokenView {
    fn from(token: Token) -> Self {
        let Token { id, rights: Rights { kind, scope, publish, subscribe }, name, .. } = token;
        let (created, expires) = (time::rfc3339(token.created), token.expires.map(time::rfc3339));
        Self { id, kind, scope, publish, subscribe, name, created, expires, token: None }
    }
}

/// Make a token
///
/// It takes an admin token on an open gateway too, since a token outlasts the gateway's being open.
#[utoipa::path(
    post, path = "/api/v1/tokens", operation_id = "create_token", tag = "tokens",
    request_body(content = NewToken, example = json!({ "kind": "device", "scope": "boiler-1" })),
    responses((status = 201, description = "The token, which is never shown again", body = TokenView)),
)]
pub async fn create(
    State((access, receiving)): State<(Arc<Access>, Arc<ReceiveBudget>)>,
    params: Params,
    body: Body,
) -> Result<Response, Problem> {
    params.finish()?;
    let NewToken { kind, scope, publish, subscribe, expires, name } =
        serde_json::from_slice(&read_body(&receiving, body, BODY_BYTES_MAX).await?)
            .map_err(|error| Problem::bad_request(format!("the body is no new token: {error}")))?;
    if name.len() > NAME_BYTES_MAX {
        return Err(Problem::bad_request(format!("the name is over {NAME_BYTES_MAX} bytes")));
    }
    // A filter allows the shared subscriptions to it too.
    let is_plain = |filter: &str| is_valid_filter(filter) && !filter.starts_with("$share/");
    if let Some(filter) = publish.iter().chain(&subscribe).find(|filter| !is_plain(filter)) {
        let detail =
            format!("{filter:?} is not a topic filter such as zigbee2mqtt/# or cmnd/+/POWER");
        return Err(Problem::bad_request(detail));
    }
    let expires = expires.as_deref().map(time::parse_expiry).transpose();
    let expires = expires.map_err(|fault| Problem::bad_request(format!("expires: {fault}")))?;
    let rights = Rights { kind, scope, publish, subscribe };
    rights.check().map_err(Problem::bad_request)?;
    let (text, token) = access.tokens.create(rights, secret::mask(&name).into(), expires).await?;
    let view = TokenView { token: Some(text), ..token.into() };
    Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], Json(view)).into_response())
}

/// List the tokens
#[utoipa::path(
    get, path = "/api/v1/tokens", operation_id = "list_tokens", tag = "tokens",
    params(Paging),
    responses((status = 200, description = "By id, 1,000 a page by default", body = TokenPage)),
)]
pub async fn list(
    State(access): State<Arc<Access>>,
    mut params: Params,
) -> Result<Json<TokenPage>, Problem> {
    let Paging { limit, cursor } = params.take()?;
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    params.finish()?;
    let tokens = access.tokens.page(&cursor.unwrap_or_default(), limit + 1).await?;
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
    State(access): State<Arc<Access>>,
    Path(id): Path<String>,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let revoking = tokio::spawn(async move {
        if secret::is_id(&id) { access.tokens.revoke(&id).await } else { Ok(false) }
    });
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "there is no token with this id");
    revoking.await??.then_some(StatusCode::NO_CONTENT).ok_or_else(unknown)
}

query_params! {
    struct Challenge {
        /// Random text.
        #[param(example = "4kq2v7")]
        challenge: Option<String> = text(),
    }
}

/// Tell where the admin token is kept
///
/// `saltline token` reads the file, and sends its token only if the proof shows that the gateway knows it.
#[utoipa::path(
    get, path = "/api/v1/admin-file", operation_id = "find_admin_file", tag = "tokens",
    params(Challenge),
    responses(
        (status = 200, description = "Where it is. Never the token", body = AdminFile),
        (status = 404, description = "The request is from another machine, or there is no such file"),
    ),
)]
pub async fn admin_file(
    State(folder): State<Arc<std::path::Path>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
    mut params: Params,
) -> Result<Json<AdminFile>, Problem> {
    let challenge = params.take::<Challenge>()?.challenge.unwrap_or_default();
    params.finish()?;
    let not_found = |detail| Problem::new(StatusCode::NOT_FOUND, detail);
    let address = peer.local_listener().filter(|_| proxy_header(&headers).is_none());
    let address = address.ok_or_else(|| not_found("the gateway is on another machine"))?;
    let find = move || {
        let folder = std::path::absolute(&folder).ok()?;
        let token = admin_file::read(&folder).ok()?.filter(|text| secret::is_token(text))?;
        let proof = admin_file::proof(&token, &challenge, address);
        Some(AdminFile { folder: folder.to_string_lossy().into(), proof })
    };
    let found = tokio::task::spawn_blocking(find).await?;
    found
        .map(Json)
        .ok_or_else(|| not_found("the gateway has no admin-token file; a restart writes one"))
}
