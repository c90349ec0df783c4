//! `/openapi.json`. The router and the description are made from the same annotated handlers.

pub mod param;
pub mod shapes;

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Router};
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::{Content, Ref, RefOr, Response};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use crate::gateway::Gateway;

#[derive(OpenApi)]
#[openapi(info(title = "Saltline"), components(schemas(shapes::Problem)))]
struct Outline;

#[derive(Clone)]
pub struct Description(Bytes);

/// Splits `routes` into a router and its description. It takes only `routes!(…)`, so none can go undescribed.
pub fn router(
    routes: impl IntoIterator<Item = UtoipaMethodRouter<Arc<Gateway>>>,
) -> Router<Arc<Gateway>> {
    let outline = OpenApiRouter::with_openapi(Outline::openapi());
    let (router, mut description) =
        routes.into_iter().fold(outline, OpenApiRouter::routes).split_for_parts();
    for (path, mut item) in std::mem::take(&mut description.paths.paths) {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
        {
            operation.iter_mut().for_each(|operation| add_problems(&path, operation));
        }
        // OpenAPI has no spelling for a parameter that spans slashes.
        description.paths.paths.insert(path.replace("{*", "{"), item);
    }
    router.layer(Extension(Description(description.to_json().unwrap_or_default().into())))
}

/// Adds the errors that all routes share, and gives a problem to each error that names no body of its own.
fn add_problems(path: &str, operation: &mut Operation) {
    let mut shared = vec![("default", "Another problem, such as a refused origin or damaged data")];
    if path.starts_with("/api/v1/") {
        shared.extend([
            ("400", "A parameter is unknown or invalid"),
            ("503", "Storage is away; try again"),
        ]);
    }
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
