//! What is kept of alerts: their definitions, the work that is due, incidents, and notices that are not sent yet.

pub mod definition;
pub mod gateways;
pub mod history;
pub mod imports;
mod incident;
pub mod marks;
pub mod notices;
mod watch;

pub use self::incident::{Ending, Id, Incident, State};
pub use self::watch::{PutOff, Stage, Watch};
