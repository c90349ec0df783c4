//! Saving, reading and deleting boards.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::limits::BOARD_BYTES_MAX;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::params::Params;
use crate::net::http::response::problem::Problem;
use crate::net::receive::ReceiveBudget;
use crate::query::{Queries, Selection};
use crate::store::access::Rights;
use crate::store::boards::{Board, BoardError, Boards};

type Reading = State<(Arc<Boards>, Arc<Queries>)>;
type Name = Result<Path<String>, PathRejection>;

#[derive(Serialize, ToSchema)]
pub struct BoardList {
    /// By name.
    boards: Vec<Board>,
}

/// List the boards
///
/// A token with a prefix gets only the panels that have a device of its own, and the boards that have such a panel.
#[utoipa::path(
    get, path = "/api/v1/boards", operation_id = "list_boards", tag = "boards",
    responses((status = 200, description = "All of them", body = BoardList)),
)]
pub async fn list(
    State((store, queries)): Reading,
    caller: Caller,
    params: Params,
) -> Result<Json<BoardList>, Problem> {
    params.finish()?;
    let mut boards = Vec::new();
    for board in store.all().await? {
        boards.extend(readable(board, &caller.rights, &queries).await?);
    }
    Ok(Json(BoardList { boards }))
}

/// Read a board
#[utoipa::path(
    get, path = "/api/v1/boards/{board}", operation_id = "read_board", tag = "boards",
    params(("board" = String, Path, description = "Its name, percent-encoded.", example = "boilers")),
    responses(
        (status = 200, description = "As the list has it", body = Board),
        (status = 404, description = "There is no such board"),
    ),
)]
pub async fn read(
    State((store, queries)): Reading,
    caller: Caller,
    name: Name,
    params: Params,
) -> Result<Json<Board>, Problem> {
    params.finish()?;
    let name = decoded(name)?;
    let board = store.get(&name).await?.ok_or_else(|| unknown(&name))?;
    readable(board, &caller.rights, &queries).await?.map(Json).ok_or_else(|| unknown(&name))
}

/// Save a board
#[utoipa::path(
    put, path = "/api/v1/boards/{board}", operation_id = "save_board", tag = "boards",
    params(("board" = String, Path, description = "Its name, percent-encoded.", example = "boilers")),
    request_body(content = Board, example = json!({
        "last": "6h",
        "panels": [{ "kind": "chart", "metric": "temp", "tag": ["site:north"], "threshold": 80 }],
    })),
    responses(
        (status = 204, description = "Stored and synced, in place of any board of that name"),
        (status = 400, description = "The board is invalid, or there are too many"),
    ),
)]
pub async fn save(
    State((store, receiving)): State<(Arc<Boards>, Arc<ReceiveBudget>)>,
    name: Name,
    params: Params,
    body: Body,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    let mut board: Board =
        serde_json::from_slice(&read_body(&receiving, body, BOARD_BYTES_MAX).await?)
            .map_err(|error| Problem::bad_request(format!("the body is no board: {error}")))?;
    board.name = decoded(name)?;
    store.put(&board).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a board
#[utoipa::path(
    delete, path = "/api/v1/boards/{board}", operation_id = "delete_board", tag = "boards",
    params(("board" = String, Path, description = "Its name, percent-encoded.", example = "boilers")),
    responses((status = 204, description = "Deleted"), (status = 404, description = "There is no such board")),
)]
pub async fn delete(
    State(store): State<Arc<Boards>>,
    name: Name,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    let name = decoded(name)?;
    store.remove(&name).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(|| unknown(&name))
}

/// Names, tags and ids tell of the devices that they are about, so a token with a prefix gets only its own.
async fn readable(
    mut board: Board,
    rights: &Rights,
    queries: &Queries,
) -> Result<Option<Board>, Problem> {
    if rights.reads_all() {
        return Ok(Some(board));
    }
    for mut panel in std::mem::take(&mut board.panels) {
        let names_devices = !panel.device.is_empty();
        panel.device.retain(|id| rights.may_read(id));
        let is_kept = if names_devices {
            !panel.device.is_empty()
        } else {
            let (prefix, tags) = (panel.prefix.clone(), panel.tags()?);
            queries.selects_any(Selection { prefix, tags, ..Selection::default() }, rights).await?
        };
        board.panels.extend(is_kept.then_some(panel));
    }
    Ok(Some(board).filter(|board| !board.panels.is_empty()))
}

fn decoded(name: Name) -> Result<String, Problem> {
    name.map(|Path(name)| name)
        .map_err(|_| Problem::bad_request("the board's name is not percent-encoded UTF-8"))
}

fn unknown(name: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("there is no board {name:?}"))
}

impl From<BoardError> for Problem {
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::Engine(error) => error.into(),
            other => Self::bad_request(other),
        }
    }
}
