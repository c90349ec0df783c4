//! The manifest's file: one record, written twice since it cannot be worked out again.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use saltline_log::{Error as FileError, Recovery, SegmentWriter, Syncer};

use super::version::Version;
use crate::embedded::cursor::Deletes;
use crate::embedded::devices::DeviceTable;
use crate::embedded::folder::{Contents, SegmentName};
use crate::embedded::segment::{Extent, Run, Segment, SegmentFiles};
use crate::model::{Error, Loss, Malformed, Put, Reader};

const KIND_MANIFEST: u8 = 6;
const COPIES: usize = 2;

/// Replaces the file. The caller syncs its folder, and until then a crash leaves the old one or the new.
pub fn write(files: &SegmentFiles, version: &Version) -> Result<(), Error> {
    let (path, record) = (files.folder.manifest(), encode(files, version));
    let draft = path.with_added_extension("tmp");
    let _ = fs::remove_file(&draft);
    let written = write_copies(&draft, &record)
        .and_then(|()| fs::rename(&draft, &path).map_err(FileError::at(&path)));
    Ok(written.inspect_err(|_| _ = fs::remove_file(&draft))?)
}

fn write_copies(path: &Path, record: &[u8]) -> Result<(), FileError> {
    let mut file = SegmentWriter::create_file(path.into(), Syncer::default())?;
    (0..COPIES).try_for_each(|_| file.append(|out| out.extend(record)).map(drop))?;
    file.sync()
}

/// The version, if a copy is intact, and what was wrong with the file, if anything.
pub fn read(files: &Arc<SegmentFiles>) -> Result<(Option<Version>, Option<Recovery>), Error> {
    let (path, mut version, mut copies) = (files.folder.manifest(), None, 0);
    if !path.try_exists().map_err(FileError::at(&path))? {
        return Ok((None, None));
    }
    let recovery = saltline_log::recover(&path, |record| {
        copies += 1;
        if version.is_none() {
            version = Some(decode(files, record.payload)?);
        }
        Ok::<_, Error>(())
    })?;
    Ok((version, Some(recovery).filter(|found| copies < COPIES || !found.damage.is_empty())))
}

fn encode(files: &SegmentFiles, version: &Version) -> Vec<u8> {
    let mut out = vec![KIND_MANIFEST, version.lacks_devices.into()];
    let last_number = files.last_number.load(Ordering::Relaxed);
    for number in [version.last_log, last_number, version.last_loss, version.devices.count] {
        out.put_varint(number);
    }
    put_list(&mut out, &version.runs, put_run);
    put_list(&mut out, &version.devices.runs, put_run);
    put_list(&mut out, &version.deletes, |out, deletes| deletes.encode(out));
    put_list(&mut out, &version.losses, |out, loss| put_loss(out, loss));
    out
}

fn decode(files: &Arc<SegmentFiles>, record: &[u8]) -> Result<Version, Malformed> {
    let reader = &mut Reader(record.strip_prefix(&[KIND_MANIFEST]).ok_or(Malformed)?);
    let (lacks_devices, last_log) = (reader.byte()? != 0, reader.varint()?);
    files.last_number.fetch_max(reader.varint()?, Ordering::Relaxed);
    let (last_loss, count) = (reader.varint()?, reader.varint()?);
    let mut runs_of = |contents| list(reader, |reader| run(reader, files, contents));
    let (runs, table) = (runs_of(Contents::Points)?, runs_of(Contents::Devices)?);
    let devices = Arc::new(DeviceTable { runs: table, count });
    let deletes = list(reader, |reader| Deletes::decode(reader).map(Arc::new))?;
    let losses = list(reader, |reader| loss(reader).map(Arc::new))?;
    Ok(Version { last_log, runs, deletes, devices, lacks_devices, losses, last_loss })
}

fn put_run(out: &mut Vec<u8>, run: &Run) {
    out.put_varint(*run.logs.start());
    out.put_varint(*run.logs.end());
    out.push(run.is_partial.into());
    put_list(out, run.segments(), |out, segment| {
        let Extent { bytes, keys, times, devices } = &segment.extent;
        [segment.number(), *bytes, *devices].into_iter().for_each(|one| out.put_varint(one));
        out.put_sized(keys.start());
        out.put_sized(keys.end());
        put_times(out, times);
    });
}

fn run(
    reader: &mut Reader<'_>,
    files: &Arc<SegmentFiles>,
    contents: Contents,
) -> Result<Run, Malformed> {
    let (logs, is_partial) = (reader.varint()?..=reader.varint()?, reader.byte()? != 0);
    let segments = list(reader, |reader| {
        let name = SegmentName { logs: logs.clone(), number: reader.varint()? };
        let (bytes, devices) = (reader.varint()?, reader.varint()?);
        let keys = reader.sized()?.to_vec()..=reader.sized()?.to_vec();
        let extent = Extent { bytes, keys, times: times(reader)?, devices };
        Ok(Arc::new(Segment::new(files, contents, &name, extent)))
    })?;
    let mut run = Run::new(logs, segments);
    run.is_partial = is_partial;
    Ok(run)
}

fn put_loss(out: &mut Vec<u8>, loss: &Loss) {
    out.put_varint(loss.id);
    out.put_signed(loss.found);
    out.put_sized(loss.cause.as_bytes());
    put_times(out, &loss.times);
    put_list(out, loss.devices.as_deref().unwrap_or_default(), |out, (id, times)| {
        out.put_sized(id.as_bytes());
        put_times(out, times);
    });
}

fn loss(reader: &mut Reader<'_>) -> Result<Loss, Malformed> {
    let (id, found, cause) = (reader.varint()?, reader.signed()?, reader.text()?.into());
    let all_times = times(reader)?;
    let devices = list(reader, |reader| Ok((reader.text()?.into(), times(reader)?)))?;
    let devices = Some(devices).filter(|named| !named.is_empty());
    Ok(Loss { id, found, cause, times: all_times, devices })
}

fn put_times(out: &mut Vec<u8>, times: &Range<i64>) {
    out.put_signed(times.start);
    out.put_signed(times.end.wrapping_sub(times.start));
}

fn times(reader: &mut Reader<'_>) -> Result<Range<i64>, Malformed> {
    let start = reader.signed()?;
    Ok(start..start.wrapping_add(reader.signed()?))
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_varint(items.len() as u64);
    items.iter().for_each(|item| put(out, item));
}

fn list<'a, T>(
    reader: &mut Reader<'a>,
    mut item: impl FnMut(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    (0..reader.count()?).map(|_| item(reader)).collect()
}
