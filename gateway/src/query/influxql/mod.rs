//! InfluxQL, read-only. `docs/grafana.md` has the language.
//!
//! `syntax` parses statements, and `plan` settles a `SELECT`'s names against the index of series. `read` asks
//! the engine for summaries or points, `compute` turns those into rows, and `answer` writes them.

mod answer;
mod compute;
mod error;
mod fuzz;
mod memory;
mod plan;
mod read;
mod service;
mod session;
mod show;
mod syntax;
mod value;

pub use self::answer::{Answer, Style};
pub use self::error::Error;
pub use self::fuzz::parse_and_plan;
pub use self::service::{InfluxQl, Request};
pub use self::session::Outlet;
pub use self::syntax::{Statement, parse};
