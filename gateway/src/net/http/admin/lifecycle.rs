//! Deleting points, and backing the store up.

use std::io::{self, BufWriter};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::ingest::{Ingest, Purged};
use crate::net::http::request::common::{End, Start, TimeRange};
use crate::net::http::request::params::{DeviceId, Params};
use crate::net::http::response::problem::Problem;
use crate::query::QueryError;

const BACKUP_BUFFER_BYTES: usize = 256 << 10;

/// Delete a range of a device's points
///
/// It needs `from`, `to` or `last`. `from=0` is the whole device. Its readings leave the reject log too.
#[utoipa::path(
    delete, path = "/api/v1/devices/{device}/points", operation_id = "delete_points", tag = "points",
    params(DeviceId, Start, End),
    responses(
        (status = 204, description = "Deleted", headers(
            ("Saltline-Rejects-Purged" = u64, description = "How many rejects held some of the readings"),
            ("Saltline-Rejects-Emptied" = u64, description = "How many of those lost other readings with them"),
        )),
        (status = 404, description = "There is no such device"),
    ),
)]
pub async fn delete(
    State(ingest): State<Arc<Ingest>>,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Response, Problem> {
    let range = TimeRange::take(&mut params, ingest.decoder().timezone.as_ref())?;
    // A query's default, the last hour, would be a surprise here, and so would everything.
    if !range.is_given {
        return Err(Problem::bad_request(
            "say what to delete with from, to or last; from=0 is the whole device",
        ));
    }
    params.finish()?;
    let unknown = QueryError::UnknownDevice(device.clone());
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let deleting = tokio::spawn(async move { ingest.delete(&device, range.times).await });
    let Purged { messages, emptied } = deleting.await??.ok_or(unknown)?;
    let counts = [("saltline-rejects-purged", messages), ("saltline-rejects-emptied", emptied)];
    Ok((StatusCode::NO_CONTENT, counts.map(|(name, count)| (name, count.to_string())))
        .into_response())
}

/// Back up the embedded store
#[utoipa::path(
    get, path = "/api/v1/backup", operation_id = "backup", tag = "gateway",
    responses(
        (status = 200, description = "An archive for `saltline restore`", content_type = "application/x-tar"),
        (status = 501, description = "The engine is HBase, which has its own backups"),
    ),
)]
pub async fn backup(
    State(ingest): State<Arc<Ingest>>,
    params: Params,
) -> Result<Response, Problem> {
    params.finish()?;
    let backup = ingest.backup().await.map_err(|error| match error {
        saltline_engine::Error::Refused(how_else) => {
            Problem::new(StatusCode::NOT_IMPLEMENTED, how_else)
        }
        other => other.into(),
    })?;
    let (writer, reader) = tokio::io::duplex(BACKUP_BUFFER_BYTES);
    let mut writer = BufWriter::with_capacity(BACKUP_BUFFER_BYTES, SyncIoBridge::new(writer));
    let writing = tokio::task::spawn_blocking(move || backup.write_to(&mut writer));
    // An error ends the body without its last chunk, so that a broken archive never looks whole.
    let outcome = stream::once(async {
        writing.await.map_err(io::Error::other)?.map(|()| Default::default())
    });
    let body =
        Body::from_stream(ReaderStream::with_capacity(reader, BACKUP_BUFFER_BYTES).chain(outcome));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body).into_response())
}
