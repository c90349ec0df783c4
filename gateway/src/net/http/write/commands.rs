//! Sending commands to a device, and listing their states.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use saltline_sdk::{check_device_id, wire};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::base::limits::COMMAND_BYTES_MAX;
use crate::base::time;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::common::{DEFAULT_PAGE, Paging};
use crate::net::http::request::params::{DeviceId, InvalidCursor, Params, invalid, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::receive::ReceiveBudget;
use crate::store::commands::{self, Command, Commands, SendError};

const DEFAULT_EXPIRY: Duration = Duration::from_secs(24 * 3600);

pub struct Commanding {
    pub commands: Arc<Commands>,
    pub receiving: Arc<ReceiveBudget>,
    /// Whether devices can connect to this gateway, or to another on its store.
    pub can_deliver: bool,
}

query_params! {
    struct Expiry {
        /// How long it waits for the device, or until what time. The default is `24h`.
        #[param(value_type = String, example = "15m")]
        expires: Option<i64> = parsed(time::parse_expiry),
    }
}

#[derive(Serialize, ToSchema)]
pub struct CommandView {
    id: String,
    state: commands::State,
    created: String,
    expires: String,
    /// When the device acknowledged it.
    delivered: Option<String>,
    /// The JSON text that the device gets.
    payload: String,
}

#[derive(Serialize, ToSchema)]
pub struct CommandPage {
    commands: Vec<CommandView>,
    next: Option<String>,
}

impl CommandView {
    fn new(command: &Command, payload: &[u8]) -> Self {
        Self {
            id: command.id.to_string(),
            state: command.state(time::now()),
            created: time::rfc3339(command.id.time),
            expires: time::rfc3339(command.expires),
            delivered: command.delivered.map(time::rfc3339),
            payload: String::from_utf8_lossy(payload).into(),
        }
    }
}

/// Send a command to a device
///
/// The device gets the body on the MQTT topic `devices/{device}/commands`, now or when it next subscribes.
#[utoipa::path(
    post, path = "/api/v1/devices/{device}/commands", operation_id = "send_command", tag = "commands",
    params(DeviceId, Expiry),
    request_body(content = serde_json::Value, description = "Any JSON, up to 64 KiB",
        example = json!({ "setpoint": -22 })),
    responses(
        (status = 202, description = "Stored and synced", body = CommandView),
        (status = 400, description = "The id, the expiry or the JSON is invalid"),
        (status = 409, description = "The gateway takes no MQTT clients"),
        (status = 429, description = "Too many commands are pending"),
    ),
)]
pub async fn send(
    State(state): State<Arc<Commanding>>,
    Extension(caller): Caller,
    DeviceId(device): DeviceId,
    mut params: Params,
    body: Body,
) -> Result<(StatusCode, Json<CommandView>), Problem> {
    let Expiry { expires } = params.take()?;
    params.finish()?;
    let payload = read_body(&state.receiving, body, COMMAND_BYTES_MAX).await?;
    check_device(&device)?;
    if !wire::has_command_topic(&device) {
        return Err(Problem::bad_request("no MQTT topic can hold a device id with + or #"));
    }
    serde_json::from_slice::<&RawValue>(&payload)
        .map_err(|error| Problem::bad_request(format!("the body is not JSON: {error}")))?;
    if !state.can_deliver {
        let detail = "this gateway subscribes to a broker, and takes no MQTT clients without --mqtt; \
                      publish the command on that broker";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let expires = expires.unwrap_or_else(|| time::now() + time::nanos(DEFAULT_EXPIRY));
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let sending = tokio::spawn(async move {
        let command = state.commands.send(&device, &payload, expires, &caller.id).await;
        command.map(|command| CommandView::new(&command, &payload))
    });
    match sending.await? {
        Ok(view) => Ok((StatusCode::ACCEPTED, Json(view))),
        Err(SendError::Engine(error)) => Err(error.into()),
        Err(full) => Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, full)),
    }
}

/// List a device's commands
#[utoipa::path(
    get, path = "/api/v1/devices/{device}/commands", operation_id = "list_commands", tag = "commands",
    params(DeviceId, Paging),
    responses((status = 200, description = "Newest first. Empty for an unknown device", body = CommandPage)),
)]
pub async fn list(
    State(state): State<Arc<Commanding>>,
    DeviceId(device): DeviceId,
    mut params: Params,
) -> Result<Json<CommandPage>, Problem> {
    let Paging { limit, cursor } = params.take()?;
    params.finish()?;
    check_device(&device)?;
    let cursor = cursor.map(|text| text.parse()).transpose();
    let cursor = cursor.map_err(|_| invalid("cursor", InvalidCursor))?;
    let (page, next) = state.commands.page(&device, cursor, limit.unwrap_or(DEFAULT_PAGE)).await?;
    let commands = page.iter().map(|(command, payload)| CommandView::new(command, payload));
    Ok(Json(CommandPage { commands: commands.collect(), next: next.map(|id| id.to_string()) }))
}

fn check_device(device: &str) -> Result<(), Problem> {
    check_device_id(device).map_err(|error| Problem::bad_request(format!("the device id {error}")))
}
