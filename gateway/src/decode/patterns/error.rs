//! What can be wrong with a rule.

use crate::decode::time::UnknownTimeFormat;

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("the rule {0:?}: {1}")]
    InRule(String, Box<Self>),
    #[error(
        "{{{0}}} is not a capture such as {{device}}, or {{device...}} for several whole levels"
    )]
    CaptureName(String),
    #[error("a rule can have at most {0} captures")]
    TooManyCaptures(usize),
    #[error("the topic has no capture {{{0}}}; a JSON path is written {{$.{0}}}")]
    UnknownCapture(String),
    #[error("no pattern captures {{{0}}}")]
    NotCaptured(String),
    #[error("in {0:?}, nothing says where one capture ends")]
    AdjacentCaptures(String),
    #[error("in {0:?}, + and # must be whole levels; {{name...}} captures several")]
    Wildcard(String),
    #[error("the braces in {0:?} do not pair up")]
    Braces(String),
    #[error("time_format: {0}")]
    TimeFormat(#[from] UnknownTimeFormat),
    #[error("{0} has no meaning for this format")]
    UnusedKey(&'static str),
    #[error("{0} takes a text or a list of texts; a key with dots needs quotes")]
    NotTexts(&'static str),
    /// Keys that are missing, or do not go together.
    #[error("{0}")]
    Invalid(&'static str),
}
