//! The `saltline` program, as its users meet it. One binary, since each costs a link.

#[path = "../../engine/tests/contract/counter_model.rs"]
mod counter_model;
mod forgetting;
mod harness;
mod mosquitto;
mod mqtt_client;

mod access;
mod aggregates;
mod arrivals;
mod broker;
mod broker_quirks;
mod cli;
mod console;
mod deleting_rejects;
mod deploy;
mod device_history;
mod durability;
mod endless_query;
mod export;
mod fleet;
mod hbase;
mod held;
mod http;
mod import;
mod lifecycle;
mod limits;
mod line_protocol;
mod live;
mod losses;
mod monitoring;
mod mqtt;
mod one_decoder;
mod openapi;
mod other_clients;
mod query_memory;
mod ranges;
mod reject_causes;
mod rejects;
mod released;
mod replay;
mod sdk;
mod sdk_kill;
mod sdk_slow_link;
mod silence;
mod websocket;
