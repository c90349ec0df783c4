//! A table of devices and their tags.

use std::cmp::Reverse;

use anyhow::{Context, anyhow, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use saltline_sdk::check_device_id;

use super::table::{Record, Records, Separator};
use super::{Sample, Text, names};
use crate::base::csv_text;
use crate::base::limits::TAGS_MAX;
use crate::base::tag::{self, Tags};

const TITLE_LINES_MAX: u64 = 200;

/// Each device once, in the order of the file. `start` is the beginning of `text`.
pub fn read(start: &Sample, mut text: Text<'_>) -> anyhow::Result<Vec<(String, Tags)>> {
    let (separator, header) = find_header(start)?;
    let column = device_column(&header).context("the header names no device")?;
    let keys = tag_keys(&header, column)?;
    let width = keys.iter().map(|(index, _)| *index).fold(column, usize::max) + 1;
    text.skip_to(header.line)?;
    let (mut records, mut row) =
        (Records::new(text, Separator::Byte(separator)), Record::default());
    let (mut devices, mut seen) = (Vec::<(String, Tags)>::new(), HashMap::default());
    while records.read(&mut row)? {
        let is_header = row
            .fields()
            .map(names::plain)
            .take(width)
            .eq(header.fields().map(names::plain).take(width));
        if is_header || ["# ", "```"].iter().any(|start| row.field(0).starts_with(start)) {
            continue;
        }
        let (line, id) = (row.line, csv_text::plain(row.field(column)));
        ensure!(
            row.width() >= width,
            "line {line} has {} fields, where the header has {width}",
            row.width()
        );
        let is_named = |index: &usize| *index == column || !header.field(*index).is_empty();
        if let Some(stray) = (0..row.width()).find(|at| !is_named(at) && !row.field(*at).is_empty())
        {
            anyhow::bail!(
                "line {line} has {:?} in column {}, which the header does not name",
                row.field(stray),
                stray + 1
            );
        }
        check_device_id(id).map_err(|error| anyhow!("line {line}: the device id {error}"))?;
        ensure!(
            !(id.contains("E+") && id.replace(',', ".").parse::<f64>().is_ok()),
            "line {line}: a spreadsheet has rounded the id {id}; format the column as text, and type it again"
        );
        ensure!(
            !["total", "totals", "sum", "subtotal", "grandtotal"].contains(&&*names::plain(id)),
            "line {line}: {id:?} looks like a row of totals; remove it, or make that device's token with `saltline token create`"
        );
        let mut tags = Tags::new();
        for (index, key) in keys.iter().filter(|(index, _)| !row.field(*index).is_empty()) {
            let value = csv_text::plain(row.field(*index));
            tag::check(key, Some(value)).map_err(|error| anyhow!("line {line}: {error}"))?;
            tags.insert(key.clone(), value.into());
        }
        let (place, first) = *seen.entry(id.to_owned()).or_insert((devices.len(), line));
        match devices.get(place) {
            Some((_, earlier)) => {
                ensure!(*earlier == tags, "lines {first} and {line} give {id:?} different tags")
            }
            None => devices.push((id.into(), tags)),
        }
    }
    ensure!(!devices.is_empty(), "the table has no device below its header");
    Ok(devices)
}

/// The widest line that names the devices' column, and of those the first.
fn find_header(start: &Sample) -> anyhow::Result<(u8, Record)> {
    let read = |(line, separator): (u64, u8)| {
        // By lines, since a title may have a quote that is never closed.
        let (mut text, mut row) = (start.text(), Record::default());
        text.skip_to(line).ok()?;
        Records::new(text, Separator::Byte(separator)).read(&mut row).ok()?;
        device_column(&row).map(|_| (separator, row))
    };
    let candidates = (1..=TITLE_LINES_MAX).cartesian_product(*b",;\t|").filter_map(read);
    let filled = |row: &Record| row.fields().filter(|field| !field.is_empty()).count();
    candidates
        .min_by_key(|(_, row)| Reverse(filled(row)))
        .context("no line names the column \"device\"; add a header such as device,site,kind")
}

fn device_column(header: &Record) -> Option<usize> {
    let is_id = |name: &str| names::plain(name) == "id";
    header.fields().position(names::is_device).or_else(|| header.fields().position(is_id))
}

/// Each other column that has a title, with its key.
fn tag_keys(header: &Record, device: usize) -> anyhow::Result<Vec<(usize, String)>> {
    let titles =
        header.fields().enumerate().filter(|(index, title)| *index != device && !title.is_empty());
    let key =
        |title: &str| title.strip_prefix("tag:").map_or_else(|| title.to_lowercase(), String::from);
    let keys = titles.map(|(index, title)| (index, key(csv_text::plain(title)))).collect_vec();
    ensure!(
        keys.len() <= TAGS_MAX,
        "{} columns of tags are over the limit of {TAGS_MAX}",
        keys.len()
    );
    if let Some(key) = keys.iter().map(|(_, key)| key).duplicates().next() {
        anyhow::bail!("two columns are called {key:?}");
    }
    ensure!(
        keys.iter().all(|(_, key)| key != "token"),
        "the column \"token\" would show secrets to every reader of tags; remove it"
    );
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn devices(table: &str) -> String {
        let start = Sample { bytes: table.into() };
        match read(&start, start.text()) {
            Ok(devices) => devices.iter().map(|(id, tags)| format!("{id}{tags:?}")).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_table_gives_the_same_devices_however_it_was_saved() {
        for table in [
            "device,site\n007,north\nm-2,\n",
            "Device ID;Site;\r\n007;north;\r\n;;\r\nm-2;;\r\n",
            "Our \"meters\n\nsite\tID\n north \t'007\n\tm-2\nsite\tID\nnorth\t007",
            "Device\nsep=|\ndevice|tag:site\n# The old ones\n\"007\"|north\nm-2|\n",
        ] {
            assert_eq!(devices(table), r#"007{"site": "north"} m-2{}"#, "{table}");
        }
    }

    #[test]
    fn a_doubtful_table_is_refused_with_its_line() {
        for (table, fault) in [
            ("name,site\na,b", "no line names the column"),
            ("device,site\na,north\na,south", "lines 2 and 3 give \"a\" different tags"),
            ("device,site\na,Main St, 4", "line 2 has \"4\" in column 3"),
            ("device,site\na,north\nTotal", "line 3 has 1 fields"),
            ("device,site\na,north\nTotal,", "line 3: \"Total\" looks like a row of totals"),
            ("device,site\n,north", "line 2: the device id"),
            ("device;site\n8,6201E+14;north", "line 2: a spreadsheet has rounded"),
            ("device,token\na,b", "would show secrets"),
        ] {
            assert!(devices(table).contains(fault), "{table}: {}", devices(table));
        }
    }
}
