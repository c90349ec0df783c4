//! The console's files, embedded as they are in `console/src`.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use xxhash_rust::xxh3::xxh3_64;

use super::response::problem::Problem;

/// The page may load and call only this gateway, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../console/src/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "alerts/badge.js",
    "alerts/editor.js",
    "alerts/incidents.js",
    "alerts/screen.js",
    "alerts/table.js",
    "api.js",
    "boards/chart.js",
    "boards/compare.js",
    "boards/lines.js",
    "boards/list.js",
    "boards/members.js",
    "boards/panel-dialog.js",
    "boards/panel.js",
    "boards/saved.js",
    "boards/screen.js",
    "boards/tiles.js",
    "boards/updates.js",
    "boards/view.js",
    "boards/wall-link.js",
    "boards/wall.js",
    "command-line.js",
    "connection.js",
    "device/chart.js",
    "device/charts.js",
    "device/commands.js",
    "device/messages.js",
    "device/download.js",
    "device/feed.js",
    "device/follower.js",
    "device/gaps.js",
    "device/incidents.js",
    "device/load-held.js",
    "device/load.js",
    "device/paint.js",
    "device/plot.js",
    "device/range-picker.js",
    "device/range.js",
    "device/screen.js",
    "device/states.js",
    "device/steps.js",
    "device/table.js",
    "device/time-field.js",
    "device/time-plot.js",
    "device/traces.js",
    "dom.js",
    "exchange.js",
    "fleet/count.js",
    "fleet/filters.js",
    "fleet/screen.js",
    "fleet/selection.js",
    "fleet/table.js",
    "fleet/welcome.js",
    "format.js",
    "forms.js",
    "http.js",
    "index.html",
    "ingest-rate.js",
    "login.js",
    "logo.svg",
    "main.js",
    "rejects/causes.js",
    "rejects/item.js",
    "rejects/screen.js",
    "route.js",
    "screens.js",
    "session.js",
    "styles/alerts.css",
    "styles/base.css",
    "styles/boards.css",
    "styles/controls.css",
    "styles/device.css",
    "styles/fleet.css",
    "styles/forms.css",
    "styles/rejects.css",
    "tasks.js",
    "theme.js",
    "time.js",
    "token.js",
    "vendor/uplot/LICENSE",
    "vendor/uplot/uPlot.esm.js",
    "vendor/uplot/uPlot.min.css",
    "warnings.js",
    "widgets.js",
];

/// Open the console
#[utoipa::path(
    get, path = "/", operation_id = "console", tag = "console",
    responses(
        (status = 200, description = "Its page", body = String, content_type = "text/html"),
        (status = 304, description = "Unchanged"),
    ),
)]
pub async fn page(headers: HeaderMap) -> Result<Response, Problem> {
    file(Path("index.html".into()), headers).await
}

/// Fetch one of the console's files
#[utoipa::path(
    get, path = "/console/{*name}", operation_id = "console_file", tag = "console",
    params(("name" = String, Path, description = "It may hold slashes.", example = "main.js")),
    responses(
        (status = 200, description = "The file", content(("text/html"), ("text/javascript"), ("text/css"), ("image/svg+xml"), ("text/plain"))),
        (status = 304, description = "Unchanged"),
        (status = 404, description = "There is no such file"),
    ),
)]
pub async fn file(Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Problem> {
    let (_, text) = FILES
        .iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "the console has no such file"))?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let tag = format!("\"{:x}\"", xxh3_64(text.as_bytes()));
    let own_headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        // Checked on each visit, so that an upgrade never mixes old files with new.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return Ok((StatusCode::NOT_MODIFIED, own_headers).into_response());
    }
    Ok((own_headers, *text).into_response())
}
