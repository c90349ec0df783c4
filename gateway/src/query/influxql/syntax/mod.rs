//! From text to statements. Nesting, names and regular expressions are bounded, so later steps may recurse.

mod expression;
mod scanner;
mod statement;
#[cfg(test)]
mod tests;
mod tree;

pub use self::statement::parse;
pub use self::tree::{
    Cast, Expr, Fill, Listing, Measurement, Operator, Select, Show, Source, Statement, Window,
};
