//! A birth, data or a death: what the sink is told of it, and its points.

use super::points::Points;
use super::readings::{Reader, Readings};
use super::topic::Topic;
use super::wire::{Payload, Unreadable};
use crate::base::limits::{BIRTH_BYTES_MAX, LARGE_MESSAGE_BYTES};
use crate::decode::births::{Birth, Header, Known, MessageKind};
use crate::decode::{Cause, Code, PointSink};

/// Returns about how many bytes it took to read, which a small payload can make many.
pub fn decode(topic: &Topic<'_>, payload: &[u8], sink: &mut dyn PointSink) -> usize {
    // An empty message deletes a retained one.
    if topic.kind == MessageKind::Command || payload.is_empty() {
        return 0;
    }
    let (device, payload) = (topic.device_id(), Payload::parse(payload));
    let bytes = decode_parsed(topic, &device, &payload, sink).unwrap_or_else(|cause| {
        let bytes = if cause.code == Code::TooLarge { LARGE_MESSAGE_BYTES } else { 0 };
        sink.fail_message(Some(&device), cause);
        bytes
    });
    bytes + payload.map_or(0, |payload| payload.bytes.len())
}

/// For a device whose death no message tells.
pub fn set_offline(device: &str, sink: &mut dyn PointSink) {
    Points::new(sink).presence(device, false);
}

fn decode_parsed(
    topic: &Topic<'_>,
    device: &str,
    payload: &Result<Payload<'_>, Unreadable>,
    sink: &mut dyn PointSink,
) -> Result<usize, Cause> {
    let (kind, node, arrival, nothing) =
        (topic.kind, topic.node_id(), sink.arrival(), Known::default());
    let payload = payload.as_ref().map_err(|fault| *fault);
    let seq = payload.ok().and_then(|payload| payload.seq);
    let mut header = Header { kind, node: &node, device, seq, bd_seq: None, birth: None };
    // Data is read with what the sink knows. The others are read first, since they change that.
    let first = (kind != MessageKind::Data).then(|| {
        let mut readings = read(topic, payload?, &nothing, arrival)?;
        if kind == MessageKind::Birth {
            let birth = Birth::from(std::mem::take(&mut readings.declared));
            if birth.bytes() > BIRTH_BYTES_MAX {
                return Err(Unreadable::LargeBirth);
            }
            header.birth = Some(birth);
        }
        header.bd_seq = readings.bd_seq;
        Ok(readings)
    });
    if let (MessageKind::Death, Some(Err(fault))) = (kind, &first) {
        return Err((*fault).into());
    }
    // Also of a birth that cannot be read, which still ends the one before it.
    let known = sink.sparkplug(header)?;
    let readings = first.unwrap_or_else(|| read(topic, payload?, &known, arrival))?;
    let mut points = Points::new(sink);
    known.presence.iter().for_each(|(device, is_online)| points.presence(device, *is_online));
    points.readings(device, &readings.list);
    readings.faults.into_iter().for_each(|cause| points.fail(device, cause));
    Ok(readings.bytes)
}

fn read<'a>(
    topic: &Topic<'_>,
    payload: &'a Payload<'a>,
    known: &'a Known,
    arrival: i64,
) -> Result<Readings<'a>, Unreadable> {
    let (is_birth, is_of_node) = (topic.kind == MessageKind::Birth, topic.is_of_node());
    Reader { payload, known, is_birth, is_of_node, arrival, found: Readings::default() }.read()
}

/// `known`, with only those of its birth's metrics that the message needs.
pub fn narrowed(known: Known, topic: &str, payload: &[u8]) -> Known {
    let (Some(_), Some(topic)) = (&known.birth, Topic::parse(topic)) else { return known };
    let trusted = Known { birth: known.birth, ..Known::default() };
    let used = Payload::parse(payload).and_then(|payload| {
        let mut used = read(&topic, &payload, &trusted, 0)?.used;
        used.sort_unstable_by_key(|declared| std::ptr::from_ref(*declared));
        used.dedup_by(|one, other| std::ptr::eq(*one, *other));
        Ok(Vec::from_iter(used.into_iter().cloned()))
    });
    Known { birth: Some(used.unwrap_or_default().into()), ..known }
}
