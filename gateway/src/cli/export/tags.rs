//! The devices' tags, as columns.

use std::collections::BTreeSet;

use saltline_sdk::http::{Client, Params};

use crate::base::tag::Tags;
use crate::decode::file::names::TAG_PREFIX;

/// A device, with its value of each exported tag.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Tagged {
    pub id: String,
    pub values: Vec<Option<String>>,
}

impl Tagged {
    pub fn fetch(client: &Client, id: &str, keys: &[String]) -> anyhow::Result<Self> {
        let mut tags = Tags::new();
        if !keys.is_empty() {
            tags = client.get(&["devices", id, "tags"], &Params::default()).json()?;
        }
        Ok(Self { id: id.into(), values: keys.iter().map(|key| tags.remove(key)).collect() })
    }
}

/// The column of each key: `tag:KEY`, with a further `tag:` while another has that name in any letter case.
pub fn column_names<'a>(keys: &[String], others: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = BTreeSet::from_iter(others.map(str::to_lowercase));
    let name = |key: &String| {
        let mut name = format!("{TAG_PREFIX}{key}");
        while !taken.insert(name.to_lowercase()) {
            name.insert_str(0, TAG_PREFIX);
        }
        name
    };
    keys.iter().map(name).collect()
}
