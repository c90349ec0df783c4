//! A target for each of Saltline's parsers. A panic is a finding, and so is a result that breaks a promise.

mod binary;
#[cfg(test)]
mod tests;
mod text;

use saltline::fuzz as gateway;
use saltline_engine::embedded::fuzz as embedded;
use saltline_engine::hbase::fuzz as packed;
use saltline_hbase::fuzz as hbase;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

const fn target(name: &'static str, run: fn(&[u8]), seeds: fn() -> Vec<Vec<u8>>) -> Target {
    Target { name, run, seeds }
}

pub const TARGETS: [Target; 19] = [
    target("batch", binary::batch, binary::batch_seeds),
    target("receipt", binary::receipt, binary::receipt_seeds),
    target("sparkplug", binary::sparkplug, binary::sparkplug_seeds),
    target("json", text::json, || text::seeds(text::JSON)),
    target("line", gateway::lines, || text::seeds(text::LINES)),
    target("message", text::message, || text::seeds(text::MESSAGES)),
    target("rule", text::rule, || text::seeds(text::RULES)),
    target("time", gateway::times, || text::seeds(text::TIMES)),
    target("influxql", gateway::influxql, || text::seeds(text::STATEMENTS)),
    target("import", gateway::file, || text::seeds(text::FILES)),
    target("mqtt", gateway::mqtt, || {
        let v3 =
            b"\x10\x13\0\x04MQTT\x04\x0e\0\x3c\0\x01a\0\x01w\0\x01x\x32\x86\0\0\x01t\0\x01x\xc0\0";
        let v5 = b"\x10\x11\0\x04MQTT\x05\x02\0\0\x03\x22\0\x02\0\x01a\x82\x09\0\x01\x02\x0b\x01\0\x01#\x01\
            \x34\x11\0\x01t\0\x02\x0a\x23\0\x01\x26\0\x01k\0\x01vx\x62\x02\0\x02\xe0\x01\x04";
        vec![v3.into(), v5.into()]
    }),
    target("websocket", gateway::websocket, || {
        vec![b"\x02\x82abcdxy\x89\x81abcdp\x80\xfe\0\x01abcdz\x88\x80abcd".into()]
    }),
    target("log", binary::log, binary::log_seeds),
    target("record", embedded::record, embedded::record_seeds),
    target("page", embedded::page, embedded::page_seeds),
    target("index", embedded::index, embedded::index_seeds),
    target("hbase-frame", hbase::response, hbase::response_seeds),
    target("hbase-cells", hbase::cells, hbase::cell_seeds),
    target("hbase-packed", packed::cell, packed::cell_seeds),
];
