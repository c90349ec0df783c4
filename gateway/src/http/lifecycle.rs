//! Deleting points, and backing the store up.

use std::io::{self, BufWriter};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::openapi::param;
use super::params::{DeviceId, Params};
use super::{Problem, Shared};

const BACKUP_BUFFER_BYTES: usize = 256 << 10;

/// Delete a range of a device's points
///
/// It needs `from`, `to` or `last`. `from=0` is the whole device.
#[utoipa::path(
    delete, path = "/api/v1/devices/{device}/points", operation_id = "delete_points", tag = "points",
    params(param::DevicePath, param::Start, param::End),
    responses(
        (status = 204, description = "Deleted"),
        (status = 404, description = "There is no such device"),
    ),
)]
pub async fn delete(
    gateway: Shared,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<StatusCode, Problem> {
    // A query's default, the last hour, would be a surprise here, and so would everything.
    if params.is_empty() {
        return Err(Problem::bad_request(
            "say what to delete with from, to or last; from=0 is the whole device",
        ));
    }
    let times = params.times(gateway.settings.timezone.as_ref())?;
    params.finish()?;
    if gateway.engine.device(&device).await?.is_none() {
        return Err(Problem::unknown_device(&device));
    }
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let deleting = tokio::spawn(async move {
        crate::rejects::deletions::note(&*gateway.engine, &device, &times).await?;
        gateway.engine.delete(&device, times.clone()).await?;
        if times == (0..i64::MAX) {
            crate::tags::change(&*gateway.engine, &gateway.tags, &device, Default::default(), true)
                .await?;
        }
        gateway.quotas.recount(&*gateway.engine, &device).await;
        tracing::info!(?device, ?times, "deleted points");
        Ok(StatusCode::NO_CONTENT)
    });
    deleting
        .await
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

/// Back up the embedded store
#[utoipa::path(
    get, path = "/api/v1/backup", operation_id = "backup", tag = "gateway",
    responses(
        (status = 200, description = "An archive for `saltline restore`", content_type = "application/x-tar"),
        (status = 501, description = "The engine is HBase, which has its own backups"),
    ),
)]
pub async fn backup(gateway: Shared, params: Params) -> Result<Response, Problem> {
    params.finish()?;
    let backup = gateway.engine.backup().await.map_err(|error| match error {
        saltline_engine::Error::Refused(how_else) => {
            Problem::new(StatusCode::NOT_IMPLEMENTED, how_else)
        }
        other => other.into(),
    })?;
    let (writer, reader) = tokio::io::duplex(BACKUP_BUFFER_BYTES);
    let writer = BufWriter::with_capacity(BACKUP_BUFFER_BYTES, SyncIoBridge::new(writer));
    let writing = tokio::task::spawn_blocking(move || backup.write_to(writer));
    // An error ends the body without its last chunk, so that a broken archive never looks whole.
    let outcome = stream::once(async {
        writing.await.map_err(io::Error::other)?.map(|()| Default::default())
    });
    let body =
        Body::from_stream(ReaderStream::with_capacity(reader, BACKUP_BUFFER_BYTES).chain(outcome));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body).into_response())
}
