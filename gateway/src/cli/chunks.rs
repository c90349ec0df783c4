//! Reading a `format=columns` answer a chunk at a time. Each chunk has a line of its own.

use std::io::{BufRead, BufReader};

use anyhow::{Context, bail, ensure};
use jiter::{Jiter, Peek};
use saltline_engine::{Cell, Chunk, Column};
use saltline_sdk::http::{Client, Params};
use serde_json::Value;

use super::losses::Marks;

const READ_BYTES: usize = 128 << 10;

/// Gives `visit` the text of each chunk of a device's points, for [`parse`].
pub fn read(
    client: &Client,
    device: &str,
    params: Params,
    marks: &mut Marks,
    mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let params = params.with("format", ["columns"]).with("epoch", ["ns"]);
    let answer = client.get(&["devices", device, "points"], &params).call()?;
    let (mut answer, mut line) = (BufReader::with_capacity(READ_BYTES, answer), Vec::new());
    let mut is_complete = false;
    // To the very end, so that the connection serves the next device too.
    while answer.read_until(b'\n', &mut line).context("the gateway's answer broke off")? > 0 {
        is_complete = line.starts_with(b"]");
        if let Some(members) = line.strip_prefix(b"],") {
            marks
                .note_gaps(&serde_json::from_slice::<Value>(&[b"{", members].concat())?["partial"]);
        }
        if line.starts_with(b"{\"ts\":") {
            let chunk = line.trim_ascii_end();
            visit(chunk.strip_suffix(b",").unwrap_or(chunk))?;
        }
        line.clear();
    }
    ensure!(is_complete, "the gateway's answer broke off");
    Ok(())
}

/// A chunk, with its points in the order of the answer.
pub fn parse(text: &[u8]) -> anyhow::Result<Chunk> {
    parse_members(&mut Jiter::new(text)).context("the gateway's answer is not what was expected")
}

fn parse_members(json: &mut Jiter<'_>) -> anyhow::Result<Chunk> {
    let mut chunk = Chunk::default();
    ensure!(json.next_object()? == Some("ts"));
    let mut next = json.next_array()?;
    while let Some(peek) = next {
        chunk.times.push(str::from_utf8(json.known_number_bytes(peek)?)?.parse()?);
        next = json.array_step()?;
    }
    ensure!(json.next_key()? == Some("metrics"));
    let mut name = json.next_object()?.map(Into::into);
    while let Some(metric) = name {
        let mut column = Column::new(metric);
        let (mut next, mut row) = (json.next_array()?, 0);
        while let Some(peek) = next {
            if let Some(value) = parse_value(json, peek)? {
                column.rows.push(row);
                column.values.push(value.borrowed());
            }
            (next, row) = (json.array_step()?, row + 1);
        }
        ensure!(row as usize == chunk.len());
        chunk.columns.push(column);
        name = json.next_key()?.map(Into::into);
    }
    Ok(chunk)
}

#[inline]
fn parse_value(json: &mut Jiter<'_>, peek: Peek) -> anyhow::Result<Option<Cell>> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| None)?,
        Peek::True | Peek::False => Some(Cell::Bool(json.known_bool(peek)?)),
        Peek::String => Some(Cell::Text(json.known_str()?.into())),
        _ if peek.is_num() => Some(Cell::parse_number(json.known_number_bytes(peek)?)?),
        _ => bail!("a value is an array or an object"),
    })
}
