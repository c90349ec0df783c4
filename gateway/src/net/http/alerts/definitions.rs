//! Saving, listing, muting and deleting alerts.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Json};
use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::alerts::{AlertError, Alerts, Rule};
use crate::base::limits::ALERT_BYTES_MAX;
use crate::base::time;
use crate::net::http::middleware::auth::Caller;
use crate::net::http::request::body::read_body;
use crate::net::http::request::params::{Params, invalid, query_params};
use crate::net::http::response::problem::Problem;
use crate::net::receive::ReceiveBudget;
use crate::query::Selection;
use crate::store::access::Rights;
use crate::store::alerts::definition::{self, Definition};
use crate::store::alerts::history::Newest;

/// Those of an answer that are no part of the definition, so that an answer can be sent back.
const STATE_KEYS: [&str; 4] = ["firing", "muted_until", "configured", "failure"];

pub type AlertState = State<(Arc<Alerts>, Arc<ReceiveBudget>)>;

#[derive(IntoParams)]
#[into_params(names("alert"), parameter_in = Path)]
pub struct AlertName(
    /// The alert's name.
    #[param(example = "boiler-hot")]
    pub String,
);

impl<S: Send + Sync> FromRequestParts<S> for AlertName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let name = Path::from_request_parts(parts, state).await;
        name.map(|Path(name)| Self(name)).map_err(|_| invalid("name", "it is not UTF-8"))
    }
}

query_params! {
    struct Mute {
        /// How long no notice is sent. The default is `1h`.
        #[param(value_type = String, example = "8h")]
        r#for: Option<Duration> = parsed(time::parse_long_duration),
    }
}

/// An alert's definition, and how it stands.
#[derive(Serialize, ToSchema)]
#[schema(as = Alert)]
pub struct AlertView {
    #[serde(flatten)]
    definition: Definition,
    /// How many of its incidents are not resolved.
    firing: u64,
    muted_until: Option<String>,
    /// Whether it is set in this gateway's configuration file, and can be changed only there.
    configured: bool,
    /// Why its notices do not get through at present.
    failure: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AlertList {
    alerts: Vec<AlertView>,
}

impl From<AlertError> for Problem {
    fn from(error: AlertError) -> Self {
        match error {
            AlertError::Invalid(_) => Self::bad_request(error),
            AlertError::Unknown(_) => Self::new(StatusCode::NOT_FOUND, error),
            AlertError::Configured(_) | AlertError::TooMany => {
                Self::new(StatusCode::CONFLICT, error)
            }
            AlertError::Engine(error) => error.into(),
        }
    }
}

pub fn parse(name: &str, body: &[u8]) -> Result<Definition, Problem> {
    let mut members: Map<String, Value> = serde_json::from_slice(body)
        .map_err(|error| Problem::bad_request(format!("the body is no JSON object: {error}")))?;
    members.retain(|key, value| !value.is_null() && !STATE_KEYS.contains(&key.as_str()));
    // One by one, so that an error names its key.
    for (key, value) in &members {
        let one = Value::from_iter([(key.clone(), value.clone())]);
        serde_json::from_value::<Definition>(one).map_err(|error| invalid(key, error))?;
    }
    if members.insert("name".into(), name.into()).is_some_and(|given| given != name) {
        return Err(invalid("name", "it differs from that in the path"));
    }
    serde_json::from_value(members.into()).map_err(Problem::bad_request)
}

/// As far as `rights` may see it. `None` if it concerns none of their devices.
pub fn visible(mut definition: Definition, rights: &Rights) -> Option<Definition> {
    let (prefix, names_devices) =
        (definition.prefix.as_deref().unwrap_or(""), !definition.device.is_empty());
    let may_concern = rights.may_read(prefix) || rights.scope.starts_with(prefix);
    definition.device.retain(|id| rights.may_read(id));
    definition.webhook.take_if(|_| !rights.is_admin());
    definition.format.take_if(|_| !rights.is_admin());
    (may_concern && names_devices != definition.device.is_empty()).then_some(definition)
}

async fn views(alerts: &Alerts, rights: &Rights) -> Result<Vec<AlertView>, Problem> {
    let (mut firing, mut pages) = (HashMap::<_, u64>::default(), Newest::firing(&*alerts.engine));
    while let Some(page) = pages.next().await? {
        for incident in page.into_iter().filter(|incident| rights.may_read(&incident.device)) {
            *firing.entry(incident.alert).or_default() += 1;
        }
    }
    let (mut views, now) = (Vec::new(), time::now());
    for (name, entry) in definition::all(&*alerts.engine).await? {
        let Some(definition) = entry.saved.and_then(|it| visible(it.definition, rights)) else {
            continue;
        };
        // An alert's name and tags can tell of devices that are not the reader's.
        if !rights.scope.is_empty() {
            let Ok(rule) = Rule::new(&definition, 0) else { continue };
            let selection = Selection { includes_unseen: true, ..rule.selection };
            if !alerts.queries.selects_any(selection, rights).await? {
                continue;
            }
        }
        let failure = match entry.failures.iter().flatten().join("; ") {
            causes if causes.is_empty() => None,
            causes if rights.is_admin() => Some(causes),
            // A cause may name the webhook's host.
            _ => Some("notices do not get through".into()),
        };
        views.push(AlertView {
            definition,
            firing: firing.get(&name).copied().unwrap_or(0),
            muted_until: entry.muted_until.filter(|until| *until > now).map(time::rfc3339),
            configured: alerts.is_configured(&name),
            failure,
        });
    }
    Ok(views)
}

async fn view(alerts: &Alerts, rights: &Rights, name: String) -> Result<Json<AlertView>, Problem> {
    let found = views(alerts, rights).await?.into_iter().find(|view| view.definition.name == name);
    Ok(Json(found.ok_or(AlertError::Unknown(name))?))
}

/// List the alerts
#[utoipa::path(
    get, path = "/api/v1/alerts", operation_id = "list_alerts", tag = "alerts",
    responses((status = 200, description = "By name", body = AlertList)),
)]
pub async fn list(
    State((alerts, _)): AlertState,
    Extension(caller): Caller,
    params: Params,
) -> Result<Json<AlertList>, Problem> {
    params.finish()?;
    Ok(Json(AlertList { alerts: views(&alerts, &caller.rights).await? }))
}

/// Read an alert
#[utoipa::path(
    get, path = "/api/v1/alerts/{alert}", operation_id = "read_alert", tag = "alerts", params(AlertName),
    responses(
        (status = 200, description = "The alert", body = AlertView),
        (status = 404, description = "There is no such alert"),
    ),
)]
pub async fn read(
    State((alerts, _)): AlertState,
    Extension(caller): Caller,
    AlertName(name): AlertName,
    params: Params,
) -> Result<Json<AlertView>, Problem> {
    params.finish()?;
    view(&alerts, &caller.rights, name).await
}

/// Make or replace an alert
///
/// It judges the values that hold now, and every point that arrives from now on.
#[utoipa::path(
    put, path = "/api/v1/alerts/{alert}", operation_id = "save_alert", tag = "alerts", params(AlertName),
    request_body(content = Definition, example = json!({ "prefix": "boiler-", "when": "temp>70" })),
    responses(
        (status = 200, description = "Stored and synced", body = AlertView),
        (status = 400, description = "The definition is invalid"),
        (status = 409, description = "It is set in the configuration file, or there are too many alerts"),
    ),
)]
pub async fn save(
    State((alerts, receiving)): AlertState,
    Extension(caller): Caller,
    AlertName(name): AlertName,
    params: Params,
    body: Body,
) -> Result<Json<AlertView>, Problem> {
    params.finish()?;
    let definition = parse(&name, &read_body(&receiving, body, ALERT_BYTES_MAX).await?)?;
    // On a task of its own, so that a client that leaves does not stop it halfway.
    let saving = alerts.clone();
    tokio::spawn(async move { saving.save(definition).await }).await??;
    view(&alerts, &caller.rights, name).await
}

/// Delete an alert
///
/// Its incidents stay, and those that fire are resolved.
#[utoipa::path(
    delete, path = "/api/v1/alerts/{alert}", operation_id = "delete_alert", tag = "alerts", params(AlertName),
    responses(
        (status = 204, description = "Deleted"),
        (status = 404, description = "There is no such alert"),
        (status = 409, description = "It is set in the configuration file"),
    ),
)]
pub async fn delete(
    State((alerts, _)): AlertState,
    AlertName(name): AlertName,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    tokio::spawn(async move { alerts.delete(&name).await }).await??;
    Ok(StatusCode::NO_CONTENT)
}

/// Mute an alert
///
/// Its incidents are still listed. Those that fire when the mute ends are announced then.
#[utoipa::path(
    post, path = "/api/v1/alerts/{alert}/mute", operation_id = "mute_alert", tag = "alerts",
    params(AlertName, Mute),
    responses(
        (status = 200, description = "Muted", body = AlertView),
        (status = 404, description = "There is no such alert"),
    ),
)]
pub async fn mute(
    State((alerts, _)): AlertState,
    Extension(caller): Caller,
    AlertName(name): AlertName,
    mut params: Params,
) -> Result<Json<AlertView>, Problem> {
    let length = params.take::<Mute>()?.r#for.unwrap_or(Duration::from_secs(3600));
    params.finish()?;
    set_mute(alerts, &caller.rights, name, Some(time::now().saturating_add(time::nanos(length))))
        .await
}

/// End an alert's mute
#[utoipa::path(
    delete, path = "/api/v1/alerts/{alert}/mute", operation_id = "unmute_alert", tag = "alerts",
    params(AlertName),
    responses(
        (status = 200, description = "Not muted", body = AlertView),
        (status = 404, description = "There is no such alert"),
    ),
)]
pub async fn unmute(
    State((alerts, _)): AlertState,
    Extension(caller): Caller,
    AlertName(name): AlertName,
    params: Params,
) -> Result<Json<AlertView>, Problem> {
    params.finish()?;
    set_mute(alerts, &caller.rights, name, None).await
}

async fn set_mute(
    alerts: Arc<Alerts>,
    rights: &Rights,
    name: String,
    until: Option<i64>,
) -> Result<Json<AlertView>, Problem> {
    let (muting, muted) = (alerts.clone(), name.clone());
    tokio::spawn(async move { muting.mute(&muted, until).await }).await??;
    view(&alerts, rights, name).await
}
