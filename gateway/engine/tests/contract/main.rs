//! One suite for every engine: each implements [`suite::Backend`] and calls `contract_tests!`.

mod aggregates;
mod counter_model;
mod increase;
mod model;
#[macro_use]
mod suite;

mod bulk;
mod damage;
mod embedded;
mod full_disk;
mod hbase;
mod local;
mod released;
mod upkeep;
