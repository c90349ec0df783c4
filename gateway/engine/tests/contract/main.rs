//! One suite for every engine: each implements [`suite::Backend`] and calls `contract_tests!`.

mod model;
mod tally;
#[macro_use]
mod suite;

mod embedded;
mod hbase;
mod released;
