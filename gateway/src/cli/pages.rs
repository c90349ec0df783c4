//! The items of a list that the gateway gives a page at a time.

use std::collections::VecDeque;

use saltline_sdk::http::{Client, Error, Params};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Page {
    #[serde(rename = "devices", alias = "incidents", alias = "rejects", alias = "tokens")]
    items: VecDeque<Value>,
    next: Option<String>,
    /// Of the reject log.
    #[serde(default)]
    pub evicted: u64,
    /// Of latest values: the gaps of this page and those before it.
    #[serde(default)]
    pub partial: Vec<Value>,
}

pub struct Pages<'a> {
    client: &'a Client,
    path: &'a str,
    params: Params,
    pub current: Page,
}

impl<'a> Pages<'a> {
    /// Fetches the first at once, so that its error comes before any output.
    pub fn open(client: &'a Client, path: &'a str, params: Params) -> Result<Self, Error> {
        Ok(Self { current: client.get(&[path], &params).json()?, client, path, params })
    }

    pub fn has_more(&self) -> bool {
        !self.current.items.is_empty() || self.current.next.is_some()
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<Value, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.current.items.is_empty() {
            let params = self.params.clone().with("cursor", [self.current.next.take()?]);
            match self.client.get(&[self.path], &params).json::<Page>() {
                Ok(page) => {
                    let earlier = std::mem::replace(&mut self.current, page).partial;
                    self.current.partial.extend(earlier);
                }
                Err(error) => return Some(Err(error)),
            }
        }
        self.current.items.pop_front().map(Ok)
    }
}
