//! Choosing a statement's series, and reading them in the cheapest way that gives its exact answer.

mod feed;
mod latest;
mod merge;
mod reader;
mod scan;
mod selection;
mod summaries;

pub use self::reader::read;
