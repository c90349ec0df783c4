//! Notices as each receiver takes them. A device's id and its text stay text in all of them.

use itertools::Itertools;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::base::time::{self, SECOND};
use crate::store::alerts::definition::{Definition, WebhookFormat};
use crate::store::alerts::{Ending, Incident, State};

/// With these a message stays below the 4 KiB that ntfy shows as text.
const LINES_MAX: usize = 10;
const PART_BYTES_MAX: usize = 80;
/// Alertmanager resolves what is not renewed within this time.
const FIRING_VALID_FOR: i64 = 3600 * SECOND;

/// A time in which an alert fired for a device.
#[derive(Serialize, ToSchema)]
#[schema(as = Incident)]
pub struct IncidentView {
    id: String,
    alert: String,
    device: String,
    state: State,
    /// When the condition began to hold. For silence, the last arrival.
    since: String,
    until: Option<String>,
    /// Why it has ended.
    ended: Option<Ending>,
    /// Null for silence.
    metric: Option<String>,
    /// The number, boolean or text that held when it fired.
    #[schema(value_type = serde_json::Value)]
    value: Option<Box<RawValue>>,
    /// When an admin acknowledged it. Not in a notice.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub acknowledged: Option<Option<String>>,
}

impl From<&Incident> for IncidentView {
    fn from(incident: &Incident) -> Self {
        Self {
            id: incident.id.to_string(),
            alert: incident.alert.clone(),
            device: incident.device.clone(),
            state: incident.state(),
            since: time::rfc3339(incident.since),
            until: incident.end.map(|(time, _)| time::rfc3339(time)),
            ended: incident.end.map(|(_, ending)| ending),
            metric: incident.metric.clone(),
            value: incident.value.clone().and_then(|json| RawValue::from_string(json).ok()),
            acknowledged: None,
        }
    }
}

/// The one that is set, or that the URL tells.
pub fn format_of(definition: &Definition) -> WebhookFormat {
    let url = definition.webhook.as_deref().and_then(|text| Url::parse(text).ok());
    let told = url.map(|url| match (url.host_str(), url.path()) {
        (Some("hooks.slack.com"), path) if path.starts_with("/services/") => WebhookFormat::Slack,
        (Some(host), _) if host.starts_with("ntfy.") => WebhookFormat::Ntfy,
        (_, path) if path.ends_with("/api/v2/alerts") => WebhookFormat::Alertmanager,
        _ => WebhookFormat::Saltline,
    });
    definition.format.or(told).unwrap_or_default()
}

pub fn own(notice: &Incident) -> String {
    serde_json::to_string(&IncidentView::from(notice)).unwrap_or_default()
}

/// The headers and the body for `notices`, of which our own format takes one.
pub fn request(definition: &Definition, notices: &[Incident]) -> (HeaderMap, String) {
    // Of an incident that has fired and is resolved, only that it is resolved.
    let last = notices.chunk_by(|left, right| left.id == right.id).filter_map(<[_]>::last);
    let (incidents, mut headers) = (Vec::from_iter(last), HeaderMap::new());
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let body = match format_of(definition) {
        WebhookFormat::Saltline => notices.iter().map(own).collect(),
        WebhookFormat::Slack => {
            let text = summary(definition, &incidents).replace('&', "&amp;");
            // Mattermost takes this form too, and there a bare @channel calls everyone.
            let text = text.replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
            json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false })
                .to_string()
        }
        WebhookFormat::Ntfy => {
            let is_firing = incidents.iter().any(|incident| incident.end.is_none());
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            headers.insert(
                "priority",
                HeaderValue::from_static(if is_firing { "high" } else { "default" }),
            );
            if let Ok(name) = HeaderValue::from_str(&definition.name) {
                headers.insert("title", name);
            }
            summary(definition, &incidents)
        }
        WebhookFormat::Alertmanager => {
            let alerts = incidents.iter().map(|incident| alertmanager(definition, incident));
            serde_json::Value::from_iter(alerts).to_string()
        }
    };
    (headers, body)
}

fn alertmanager(definition: &Definition, incident: &Incident) -> serde_json::Value {
    let until =
        incident.end.map_or(time::now().max(incident.since) + FIRING_VALID_FOR, |end| end.0);
    json!({
        // With the id, an old incident that arrives late cannot resolve one that fires.
        "labels": { "alertname": incident.alert, "device": incident.device, "incident": incident.id.to_string() },
        "annotations": { "summary": line(incident), "description": rule(definition) },
        "startsAt": time::rfc3339(incident.since),
        "endsAt": time::rfc3339(until),
    })
}

/// For a person: the counts, and then the first few, those that fire before the others.
fn summary(definition: &Definition, incidents: &[&Incident]) -> String {
    let (firing, resolved): (Vec<_>, Vec<_>) = incidents.iter().partition(|it| it.end.is_none());
    let counts = [(firing.len(), "firing"), (resolved.len(), "resolved")];
    let counts =
        counts.iter().filter(|it| it.0 > 0).map(|(count, state)| format!("{count} {state}"));
    let mut lines =
        vec![format!("{} ({}): {}", definition.name, rule(definition), { counts }.join(", "))];
    lines.extend(firing.into_iter().chain(resolved).take(LINES_MAX).map(line));
    let more = incidents.len().saturating_sub(LINES_MAX);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines.join("\n")
}

fn rule(Definition { when, lasting, silent, .. }: &Definition) -> String {
    let lasting =
        lasting.as_ref().or(silent.as_ref()).map(|length| format!(" for {}", part(length)));
    part(when.as_deref().unwrap_or("silent")) + &lasting.unwrap_or_default()
}

fn line(incident: &Incident) -> String {
    let second = |time: i64| time::rfc3339(time - time % SECOND);
    let state = match (&incident.metric, &incident.value) {
        (None, _) => "silent".into(),
        (Some(metric), None) => part(metric),
        (Some(metric), Some(value)) => format!("{} = {}", part(metric), part(value)),
    };
    let (device, since) = (part(&incident.device), second(incident.since));
    let Some((until, ending)) = incident.end else {
        return format!("{device}: {state} since {since}");
    };
    let ending = match ending {
        Ending::Cleared => "resolved",
        Ending::Lapsed => "no longer known, as the device is silent",
        Ending::Removed => "no longer watched",
    };
    format!("{device}: {ending}; was {state} from {since} to {}", second(until))
}

/// Short, and with nothing that could start a line or turn the text around.
fn part(text: &str) -> String {
    let is_layout = |one: char| {
        one.is_control() || matches!(one, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut text = text.replace(is_layout, "\u{fffd}");
    if text.len() > PART_BYTES_MAX {
        // Long ids often differ only at the end.
        let half = PART_BYTES_MAX / 2;
        text.replace_range(
            text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half),
            "…",
        );
    }
    text
}
