//! InfluxDB line protocol. `docs/line-protocol.md` says how its series become devices and metrics.

mod decoder;
mod names;
mod options;
pub mod read_back;
mod rule;
mod series;
mod shapes;
mod syntax;

pub use self::decoder::{BadLine, decode, decode_each};
pub use self::options::{LineSettings, Options, Request};
pub use self::syntax::Precision;
