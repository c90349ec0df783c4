//! The `saltline` program, as its users meet it. One binary, since each costs a link.

mod harness;
mod mosquitto;
mod mqtt_client;

mod access;
mod aggregates;
mod broker;
mod cli;
mod console;
mod deploy;
mod durability;
mod endless_query;
mod export;
mod fleet;
mod hbase;
mod http;
mod import;
mod lifecycle;
mod limits;
mod line_protocol;
mod live;
mod monitoring;
mod mqtt;
mod openapi;
mod other_clients;
mod reject_causes;
mod rejects;
mod replay;
mod sdk;
mod sdk_kill;
mod sdk_slow_link;
