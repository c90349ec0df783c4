//! `/openapi.json`. The router and the description are made from the same annotated handlers.

pub mod shapes;

use axum::body::Bytes;
use axum::http::{Method, header};
use axum::response::IntoResponse;
use axum::{Extension, Router};
use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, PathItem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Response, Schema};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use super::middleware::auth::{Need, Needs};
use super::response::problem::Problem;

#[derive(OpenApi)]
#[openapi(info(title = "Saltline"), components(schemas(Problem)))]
struct Outline;

#[derive(Clone)]
pub struct Description(Bytes);

/// Splits `routes` into a router and their needs. It takes only `routes!(…)`, so none can go undescribed.
pub fn router(routes: impl IntoIterator<Item = (Need, UtoipaMethodRouter)>) -> (Router, Needs) {
    let (mut router, mut needs) = (OpenApiRouter::with_openapi(Outline::openapi()), Needs::new());
    for (need, mut route) in routes {
        for (path, item) in &mut route.1.paths {
            for (method, operation) in operations(item) {
                add_need(need, operation);
                add_problems(path, need, operation);
                needs.push((method, path.clone(), need));
            }
        }
        router = router.routes(route);
    }
    let (router, mut description) = router.split_for_parts();
    for (path, item) in std::mem::take(&mut description.paths.paths) {
        // OpenAPI has no spelling for a parameter that spans slashes.
        description.paths.paths.insert(path.replace("{*", "{"), item);
    }
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = description.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);
    // An alert is its definition and more, which a closed schema would forbid.
    if let Some(RefOr::T(Schema::Object(schema))) = components.schemas.get_mut("AlertDefinition") {
        schema.additional_properties = None;
    }
    (router.layer(Extension(Description(description.to_json().unwrap_or_default().into()))), needs)
}

/// The same route at another path, with `suffix` on the ids of its operations.
pub fn alias<S>(
    mut route: UtoipaMethodRouter<S>,
    path: &str,
    suffix: &str,
) -> UtoipaMethodRouter<S> {
    for mut item in std::mem::take(&mut route.1.paths).into_values() {
        let ids =
            operations(&mut item).filter_map(|(_, operation)| operation.operation_id.as_mut());
        ids.for_each(|id| id.push_str(suffix));
        route.1.paths.insert(path.into(), item);
    }
    route
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, &mut item.get),
        (Method::POST, &mut item.post),
        (Method::PUT, &mut item.put),
        (Method::PATCH, &mut item.patch),
        (Method::DELETE, &mut item.delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn add_need(need: Need, operation: &mut Operation) {
    let lacking = match need {
        Need::Nothing => return,
        Need::Write | Need::WriteDevice => "The token may not write this device",
        Need::Command => "The token may not send commands to this device",
        Need::ReadCommands => "The token may neither read this device nor send it commands",
        Need::Token | Need::Read | Need::ReadDevice => "The token may not read this device",
        Need::ReadAll => "The token may not read every device",
        Need::Admin | Need::AdminToken => "The token is not an admin's",
    };
    // The empty requirement stands for an open gateway.
    let token = SecurityRequirement::new("token", [""; 0]);
    let none = (need != Need::AdminToken).then(SecurityRequirement::default);
    operation.security = Some([token].into_iter().chain(none).collect());
    for (status, meaning) in
        [("401", "The token is missing, unknown, expired or revoked"), ("403", lacking)]
    {
        let responses = &mut operation.responses.responses;
        responses.entry(status.into()).or_insert_with(|| Response::new(meaning).into());
    }
}

/// Adds the errors that all routes share, and gives a problem to each error that names no body of its own.
fn add_problems(path: &str, need: Need, operation: &mut Operation) {
    let mut shared = vec![("default", "Another problem, such as a refused origin or damaged data")];
    if path.starts_with("/api/v1/") {
        shared.extend([
            ("400", "A parameter is unknown or invalid"),
            ("503", "Storage is away; try again"),
        ]);
    }
    shared.extend((need == Need::ReadDevice).then_some(("404", "There is no such device")));
    shared.extend(operation.request_body.is_some().then_some(("413", "The body is too large")));
    let responses = &mut operation.responses.responses;
    for (status, meaning) in shared {
        responses.entry(status.into()).or_insert_with(|| Response::new(meaning).into());
    }
    for (_, response) in responses.iter_mut().filter(|(status, _)| !status.starts_with(['2', '3']))
    {
        if let RefOr::T(response) = response
            && response.content.is_empty()
        {
            let problem = Content::new(Some(Ref::from_schema_name("Problem")));
            response.content.insert("application/problem+json".into(), problem.into());
        }
    }
}

/// Describe this API
#[utoipa::path(get, path = "/openapi.json", operation_id = "describe", tag = "gateway",
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn describe(Extension(description): Extension<Description>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], description.0)
}
