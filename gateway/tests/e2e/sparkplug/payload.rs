//! Writes Sparkplug's protobuf, also as no client would.

use saltline_engine::encoding::Put;

/// Any protobuf message, field by field.
#[derive(Clone, Default)]
pub struct Metric(pub Vec<u8>);

impl Metric {
    pub fn number(mut self, field: u64, value: u64) -> Self {
        self.0.put_varint(field << 3);
        self.0.put_varint(value);
        self
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self.0.put_varint(field << 3 | 2);
        self.0.put_sized(value.as_ref());
        self
    }

    pub fn float(mut self, value: f32) -> Self {
        self.0.push(12 << 3 | 5);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn int(self, value: u64) -> Self {
        self.number(10, value)
    }

    pub fn at(self, millis: u64) -> Self {
        self.number(3, millis)
    }

    pub fn members(self, members: &[Metric]) -> Self {
        self.bytes(18, list(members).0)
    }
}

pub fn named(name: &str, datatype: u64) -> Metric {
    Metric::default().bytes(1, name).number(4, datatype)
}

/// An Int32 in a birth.
pub fn declared(name: &str, alias: u64, value: u64) -> Metric {
    named(name, 3).number(2, alias).int(value)
}

pub fn alias(alias: u64) -> Metric {
    Metric::default().number(2, alias)
}

pub fn bd_seq(number: u64) -> Metric {
    named("bdSeq", 8).number(11, number)
}

/// A payload or a template that has these metrics.
pub fn list(metrics: &[Metric]) -> Metric {
    metrics.iter().fold(Metric::default(), |list, metric| list.bytes(2, &metric.0))
}

pub fn encode(time: u64, seq: Option<u8>, metrics: &[Metric]) -> Vec<u8> {
    seq.iter().fold(list(metrics).number(1, time), |payload, &seq| payload.number(3, seq.into())).0
}

pub fn from_hex(text: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}
