//! How a kept message came, and so how a replay reads it.
//!
//! A record has only the kind. The parameters of a request are in its topic, and are read from there once, here.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::decode::line::{Precision, Request};

const LINES_TOPIC: &str = "POST /write";

/// The topic alone cannot tell, since an MQTT topic may look like a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    #[default]
    Mqtt,
    /// The points of this device. The reject's own `device` is cut short if the id is too long.
    #[serde(rename = "http")]
    Json(#[serde(skip)] String),
    #[serde(rename = "http", skip_deserializing)]
    Lines(#[serde(skip)] Request),
    /// It was refused before any decoder saw it, and may be cut short.
    Unread,
}

impl Origin {
    /// For a record that has just been read.
    pub fn completed(self, topic: &str) -> Self {
        let Self::Json(_) = self else { return self };
        let device = || {
            let encoded = topic.strip_prefix("POST /api/v1/devices/")?.strip_suffix("/points")?;
            Some(Self::Json(percent_decode_str(encoded).decode_utf8().ok()?.into()))
        };
        Request::from_topic(topic).map(Self::Lines).or_else(device).unwrap_or(Self::Unread)
    }
}

impl Request {
    /// The topic of its rejects. It has no credentials, which the real query may hold.
    pub fn topic(&self) -> String {
        let parameters = [
            ("db", self.database.as_deref()),
            ("precision", self.precision.map(Precision::name)),
            ("device", self.device.as_deref()),
        ];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters.iter().filter_map(|&(name, value)| Some((name, value?))))
            .finish();
        if query.is_empty() { LINES_TOPIC.into() } else { format!("{LINES_TOPIC}?{query}") }
    }

    /// The request of a reject with this topic, if it holds line protocol.
    fn from_topic(topic: &str) -> Option<Self> {
        let (path, query) = topic.split_once('?').unwrap_or((topic, ""));
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        (path == LINES_TOPIC).then(|| Self {
            database: parameter("db"),
            precision: parameter("precision").and_then(|name| name.parse().ok()),
            device: parameter("device"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reject_s_topic_gives_its_request_back() {
        let request =
            Request { database: Some("a b&c".into()), precision: "u".parse().ok(), device: None };
        assert_eq!(request.topic(), "POST /write?db=a+b%26c&precision=us");
        assert_eq!(Request::from_topic(&request.topic()), Some(request));
        assert_eq!(Request::from_topic("POST /writes"), None);
    }

    #[test]
    fn a_stored_kind_and_topic_give_the_origin_back() {
        let request = Request { device: Some("d".into()), ..Request::default() };
        for (kind, topic, origin) in [
            (r#""http""#, "POST /api/v1/devices/a%2Fb/points", Origin::Json("a/b".into())),
            (r#""http""#, "POST /write?device=d", Origin::Lines(request)),
            (r#""mqtt""#, "POST /write", Origin::Mqtt),
            (r#""unread""#, "POST /write", Origin::Unread),
        ] {
            assert_eq!(serde_json::to_string(&origin).unwrap(), kind);
            assert_eq!(serde_json::from_str::<Origin>(kind).unwrap().completed(topic), origin);
        }
    }
}
