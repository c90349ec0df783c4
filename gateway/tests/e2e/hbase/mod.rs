//! What only a gateway on HBase does. The other modules run on HBase too when `SALTLINE_TEST_HBASE` is set.

mod clocks;
mod cluster;
mod faults;
mod routing;
mod tools;

use crate::harness::Gateway;

fn gateway_on(engine: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = engine.into();
    gateway.run();
    gateway
}
