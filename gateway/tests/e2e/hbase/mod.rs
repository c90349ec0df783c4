//! What only a gateway on HBase does. The other modules run on HBase too when `SALTLINE_TEST_HBASE` is set.

mod clocks;
mod cluster;
mod faults;
mod routing;
mod security;
mod spark;
mod tools;

use std::process::Stdio;

use crate::harness::{Gateway, Process, saltline};

fn gateway_on(engine: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = engine.into();
    gateway.run();
    gateway
}

/// Why a gateway does not start on `engine`.
fn refusal(engine: &str, variables: &[(&str, String)]) -> String {
    let gateway = Gateway::stopped(&[]);
    let mut serve = saltline();
    serve.args(["serve", "--mqtt", &gateway.mqtt.address(), "--http", &gateway.http.address()]);
    serve.args(["--engine", engine, "--data"]).arg(gateway.data()).stderr(Stdio::piped());
    let mut process = Process(serve.envs(variables.iter().cloned()).spawn().unwrap());
    assert!(!process.wait().success());
    std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap()
}
