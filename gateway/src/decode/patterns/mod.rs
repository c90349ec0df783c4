//! What the rules for topics and for lines are written in: patterns that capture, and templates that use the captures.

mod error;
mod pattern;
mod template;

pub use self::error::RuleError;
pub use self::pattern::{Captures, NO_CAPTURES, Names, Pattern, Topic};
pub use self::template::{Scope, Template, path};
