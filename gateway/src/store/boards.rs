//! Boards: a few charts and tiles of latest values under a name, which the console draws.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use saltline_engine::{Catalog, CatalogChange, Order};
use saltline_sdk::{check_device_id, check_metric_name};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa::ToSchema;

use crate::base::limits::{BOARD_PANELS_MAX, BOARDS_MAX, TAGS_MAX};
use crate::base::tag::Tag;
use crate::base::time::parse_duration;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a board" };
const DURATION_MAX: Duration = Duration::from_secs(3660 * 86_400);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Board {
    /// A request may leave it out: the name in its path counts.
    #[serde(default)]
    pub name: String,
    /// How far back the charts go: a whole number of `s`, `m`, `h` or `d`. The default is `1h`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last: Option<String>,
    pub panels: Vec<Panel>,
}

/// One metric of the devices that pass `tag`, `prefix` and `device`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Panel {
    kind: PanelKind,
    metric: String,
    /// Each as `key:value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tag: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub device: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    title: String,
    /// Shown after each number.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    unit: String,
    /// Where a chart has a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    /// A device that has sent nothing for so long is shown as silent. The default is `5m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    silent: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum PanelKind {
    Chart,
    Tiles,
}

#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    #[error("{0}")]
    Invalid(String),
    #[error("there are {BOARDS_MAX} boards already, which is the limit")]
    TooMany,
    #[error(transparent)]
    Engine(#[from] saltline_engine::Error),
}

fn invalid(part: impl Display, fault: impl Display) -> BoardError {
    BoardError::Invalid(format!("{part}: {fault}"))
}

impl Board {
    fn check(&self) -> Result<(), BoardError> {
        check_device_id(&self.name).map_err(|fault| invalid("name", format!("it {fault}")))?;
        check_duration("last", self.last.as_deref())?;
        if self.panels.len() > BOARD_PANELS_MAX {
            return Err(invalid("panels", format!("a board has at most {BOARD_PANELS_MAX}")));
        }
        self.panels.iter().zip(1..).try_for_each(|(panel, number)| {
            panel.check().map_err(|fault| invalid(format!("panel {number}"), fault))
        })
    }
}

impl Panel {
    pub fn tags(&self) -> Result<Vec<Tag>, BoardError> {
        self.tag.iter().map(|text| text.parse().map_err(|fault| invalid("tag", fault))).collect()
    }

    fn check(&self) -> Result<(), BoardError> {
        check_metric_name(&self.metric)
            .map_err(|fault| invalid("metric", format!("it {fault}")))?;
        if self.tags()?.len() > TAGS_MAX {
            return Err(invalid("tag", format!("at most {TAGS_MAX} tags can select")));
        }
        let texts = [("prefix", &self.prefix), ("title", &self.title), ("unit", &self.unit)];
        let given = texts.into_iter().filter(|(_, text)| !text.is_empty());
        for (part, text) in given.chain(self.device.iter().map(|id| ("device", id))) {
            check_device_id(text).map_err(|fault| invalid(part, format!("it {fault}")))?;
        }
        if self.kind == PanelKind::Tiles && self.threshold.is_some() {
            return Err(invalid("threshold", "only a chart has one; an alert marks a tile"));
        }
        check_duration("silent", self.silent.as_deref())
    }
}

/// Only the spelling that the console reads too.
fn check_duration(part: &str, text: Option<&str>) -> Result<(), BoardError> {
    let Some(text) = text else { return Ok(()) };
    let is_plain = text
        .strip_suffix(['s', 'm', 'h', 'd'])
        .is_some_and(|count| count.len() <= 5 && count.bytes().all(|digit| digit.is_ascii_digit()));
    match parse_duration(text) {
        Ok(length) if length > DURATION_MAX => Err(invalid(part, "it is over ten years")),
        Ok(length) if is_plain && !length.is_zero() => Ok(()),
        _ => Err(invalid(part, format!("{text:?} is not a duration such as 90s, 15m, 6h or 7d"))),
    }
}

pub struct Boards {
    catalog: Arc<dyn Catalog>,
    /// Held from counting the boards to storing one.
    saving: Mutex<()>,
}

impl Boards {
    pub fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, saving: Mutex::default() }
    }

    /// In byte order of their names.
    pub async fn all(&self) -> Result<Vec<Board>, BoardError> {
        let keys = keys::under(keys::BOARD);
        let entries = self.catalog.catalog_scan(keys, Order::Ascending, usize::MAX).await?;
        entries.iter().map(|entry| Ok(FORMAT.json(&entry.value)?)).collect()
    }

    pub async fn get(&self, name: &str) -> Result<Option<Board>, BoardError> {
        if check_device_id(name).is_err() {
            return Ok(None);
        }
        Ok(FORMAT.get_json(&*self.catalog, &keys::board(name)).await?)
    }

    /// Replaces the board of the same name.
    pub async fn put(&self, board: &Board) -> Result<(), BoardError> {
        board.check()?;
        let _turn = self.saving.lock().await;
        if self.get(&board.name).await?.is_none() && self.all().await?.len() >= BOARDS_MAX {
            return Err(BoardError::TooMany);
        }
        let change = FORMAT.put_json(keys::board(&board.name), board);
        Ok(self.catalog.catalog_write(vec![change]).await?)
    }

    /// Whether there was one.
    pub async fn remove(&self, name: &str) -> Result<bool, BoardError> {
        let is_known = self.get(name).await?.is_some();
        if is_known {
            self.catalog.catalog_write(vec![CatalogChange::remove(keys::board(name))]).await?;
        }
        Ok(is_known)
    }
}
