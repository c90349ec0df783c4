//! The Sparkplug edge nodes: which birth holds for each message, who is online, and when to ask for births.

mod node;
mod nodes;
mod staged;

pub use self::node::Link;
pub use self::nodes::Nodes;
pub use self::staged::StagedNodes;
