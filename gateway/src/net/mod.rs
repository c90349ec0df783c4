//! MQTT, HTTP, TLS and the link to other brokers. They translate, and decide nothing about points.

pub mod acceptor;
pub mod broker;
pub mod connections;
pub mod http;
pub mod listeners;
pub mod mqtt;
pub mod notices;
pub mod receive;
pub mod tls;
pub mod websocket;
