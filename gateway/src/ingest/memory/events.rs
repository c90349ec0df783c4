//! Points whose time is too coarse to tell them apart, such as two button presses in one second.
//!
//! One that would overwrite another value goes a microsecond after it, and one that is there already
//! stays where it is. A device's newest time is remembered. For any other, the store is asked.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{Batch, Cells, Chunk, Engine, Error, Row, Scan, Shape, Write};
use xxhash_rust::xxh3::xxh3_64;

use super::cache::{Cache, digest};
use super::device_clock::{Arrival, Delivery};

const STEP_NANOS: i64 = 1_000;
/// A time that more events share than fit in this is a clock that has stopped.
pub const SPAN_NANOS: i64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
const LIVE_NANOS: u64 = 90 * SECOND;
/// A value that returns this soon on one connection has changed back.
const RETURN_NANOS: u64 = 5 * SECOND;
/// A device's times are looked up in one scan while they are no further apart than this.
const SCAN_GAP_NANOS: i64 = 3_600_000_000_000;
const SCANS_AT_ONCE: usize = 16;
const CACHE_BYTES: usize = 64 << 20;

/// The events of one write, which have yet to get their times.
#[derive(Default)]
pub struct Events {
    pub points: Batch,
    /// Each with how many equal points at its time are known to be other events.
    pub arrivals: Vec<(Arrival, u16)>,
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub device: &'a str,
    pub row: Row<'a>,
    arrival: Arrival,
    repeats: u16,
}

impl Events {
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        let both = self.points.iter().zip(&self.arrivals);
        both.map(|((device, row), &(arrival, repeats))| Event { device, row, arrival, repeats })
    }
}

/// A point at a stated time, or just after it.
#[derive(Clone)]
struct Placed {
    time: i64,
    shape: Arc<Shape>,
    cells: Cells,
    /// `None` if it was read from the store.
    arrival: Option<Arrival>,
}

/// What is known of a device's newest points.
struct Newest {
    stated: i64,
    placed: Vec<Placed>,
    /// The device has no point after this.
    horizon: i64,
}

pub struct EventTimes(Cache<Newest>);

impl Default for EventTimes {
    fn default() -> Self {
        Self(Cache::new(CACHE_BYTES, |newest| {
            newest.placed.iter().map(|placed| size_of::<Placed>() + placed.cells.bytes()).sum()
        }))
    }
}

impl EventTimes {
    /// The time of each event. The caller then stores them all, before any later event of their sender.
    pub async fn place(
        &self,
        engine: Option<&dyn Engine>,
        events: &[Event<'_>],
    ) -> Result<Vec<i64>, Error> {
        let mut unknown = HashSet::default();
        let mut known = |event: &Event<'_>| {
            let time = (!unknown.contains(&digest(event.device)))
                .then(|| self.place_newest(event))
                .flatten();
            unknown.extend(time.is_none().then(|| digest(event.device)));
            time
        };
        let times: Vec<_> = events.iter().map(&mut known).collect();
        if unknown.is_empty() {
            return Ok(times.into_iter().flatten().collect());
        }
        Box::pin(self.place_by_store(engine, events, &times)).await
    }

    fn place_newest(&self, event: &Event<'_>) -> Option<i64> {
        // Another gateway may have stored it the first time.
        if matches!(event.arrival.delivery, Delivery::Resent | Delivery::Replayed) {
            return None;
        }
        self.0.update(digest(event.device), |newest| {
            let newest = newest.as_mut()?;
            if event.row.time > newest.horizon {
                newest.stated = event.row.time;
                newest.placed.clear();
            }
            (event.row.time == newest.stated).then(|| {
                let time = event.place_among(&mut newest.placed);
                newest.horizon =
                    newest.horizon.max(time.min(newest.stated.saturating_add(SPAN_NANOS)));
                time
            })
        })
    }

    /// Places the events that have none of `times`.
    async fn place_by_store<'a>(
        &self,
        engine: Option<&dyn Engine>,
        events: &[Event<'a>],
        times: &[Option<i64>],
    ) -> Result<Vec<i64>, Error> {
        let waiting = events.iter().zip(times).filter(|(_, time)| time.is_none());
        let mut placed: HashMap<_, Vec<Placed>> =
            waiting.map(|(event, _)| ((event.device, event.row.time), Vec::new())).collect();
        let mut horizons: HashMap<_, _> = placed.keys().map(|&(device, _)| (device, -1)).collect();
        if let Some(engine) = engine {
            // Writes take effect in order, so after this a read sees every event that was submitted.
            engine.write(Write::default()).await?;
            let mut stated: Vec<_> = placed.keys().copied().collect();
            stated.sort_unstable();
            let devices = stated.chunk_by(|one, other| one.0 == other.0);
            let reads: Vec<_> = devices.map(|times| stored_at(engine, times)).collect();
            let mut reads = stream::iter(reads).buffer_unordered(SCANS_AT_ONCE);
            while let Some((device, horizon, points)) = reads.try_next().await? {
                horizons.insert(device, horizon);
                for (stated, point) in points {
                    placed.entry((device, stated)).or_default().push(point);
                }
            }
        }
        let place = |(event, time): (&Event<'a>, &Option<i64>)| {
            let (device, stated) = (event.device, event.row.time);
            let Some(placed) = placed.get_mut(&(device, stated)) else {
                return time.unwrap_or(stated);
            };
            if let Some(time) = *time {
                placed.push(event.at(time));
                return time;
            }
            self.0.update(digest(device), |newest| {
                let newest =
                    newest.get_or_insert(Newest { stated, placed: Vec::new(), horizon: -1 });
                if stated > newest.stated {
                    newest.stated = stated;
                    newest.placed.clear();
                }
                // Another connection may have placed some since the store was read.
                if stated == newest.stated {
                    let own: HashSet<_> = placed.iter().map(Placed::fingerprint).collect();
                    placed.extend(
                        newest.placed.drain(..).filter(|point| !own.contains(&point.fingerprint())),
                    );
                }
                let time = event.place_among(placed);
                if stated == newest.stated {
                    newest.placed.clone_from(placed);
                }
                newest.horizon = newest
                    .horizon
                    .max(horizons[device])
                    .max(time.min(stated.saturating_add(SPAN_NANOS)));
                time
            })
        };
        Ok(events.iter().zip(times).map(place).collect())
    }
}

impl Placed {
    /// The same for its copy from the store, whose metrics have another shape, order and scale.
    fn fingerprint(&self) -> u64 {
        let mut text = Vec::new();
        let each = Row::new(self.time, &self.shape, &self.cells).metrics().map(|(name, cell)| {
            text.clear();
            cell.write_json(&mut text);
            digest((self.time, name, &text))
        });
        each.fold(0, u64::wrapping_add)
    }
}

impl Event<'_> {
    fn at(&self, time: i64) -> Placed {
        let (shape, cells) = (self.row.shape.clone(), self.row.to_cells());
        Placed { time, shape, cells, arrival: Some(self.arrival) }
    }

    /// Finds its time, given the points that share its stated one, and joins them.
    fn place_among(&self, placed: &mut Vec<Placed>) -> i64 {
        let stated = self.row.time;
        let is_full = |last: i64| last - stated >= SPAN_NANOS - STEP_NANOS;
        if self.arrival.delivery == Delivery::Direct
            && placed.len() > 1
            && placed.last().is_some_and(|last| is_full(last.time))
        {
            return self.arrival.at;
        }
        let own: HashMap<_, _> = self.row.metrics().take_while(|_| !placed.is_empty()).collect();
        let (mut last, mut last_differs, mut is_taken, mut same) = (stated, false, false, None);
        let mut sames = 0;
        for other in placed.iter() {
            let row = Row::new(other.time, &other.shape, &other.cells);
            let (mut shared, mut equal) = (0, 0);
            for (own, theirs) in
                row.metrics().filter_map(|(name, cell)| Some((own.get(name)?, cell)))
            {
                (shared, equal) = (shared + 1, equal + usize::from(*own == theirs));
            }
            is_taken |= other.time == stated;
            if shared > 0 && other.time >= last {
                last_differs = equal < shared || (last_differs && other.time == last);
                last = other.time;
            }
            sames += usize::from(equal == own.len());
            if equal == own.len() && same.is_none_or(|same: &Placed| same.time < other.time) {
                same = Some(other);
            }
        }
        let is_new = sames <= usize::from(self.repeats);
        let time = match same {
            Some(same) if same.time == last || !(is_new || self.may_repeat(same)) => {
                return same.time;
            }
            None if !is_taken => stated,
            _ if is_full(last) => return self.arrival.at,
            _ if last_differs => last.saturating_add(STEP_NANOS).min(i64::MAX - 1),
            _ => last,
        };
        placed.push(self.at(time));
        time
    }

    /// On, off and on again: MQTT sends nothing again on the same connection.
    fn may_repeat(&self, same: &Placed) -> bool {
        let Arrival { at, delivery, connection } = self.arrival;
        delivery == Delivery::Direct
            && at.abs_diff(self.row.time) < LIVE_NANOS
            && same.arrival.is_some_and(|first| {
                connection != 0
                    && first.connection == connection
                    && first.at.abs_diff(at) < RETURN_NANOS
            })
    }
}

/// Where several gateways divide one stream, none sees a device's other events. The values then choose the time.
pub fn time_by_values(row: Row<'_>) -> i64 {
    let mut bytes = Vec::new();
    row.metrics().for_each(|(_, cell)| cell.write_json(&mut bytes));
    row.time.saturating_add((xxh3_64(&bytes) % SPAN_NANOS as u64) as i64).min(i64::MAX - 1)
}

/// For the sorted `stated` times of one device: its id, its newest time, and its points at or just after each.
async fn stored_at<'a>(
    engine: &dyn Engine,
    stated: &[(&'a str, i64)],
) -> Result<(&'a str, i64, Vec<(i64, Placed)>), Error> {
    let device = stated[0].0;
    let newest =
        engine.scan(Scan { limit: Some(1), ..Scan::new(device, 0..i64::MAX) }).try_next().await?;
    let horizon = newest.and_then(|chunk| chunk.times.last().copied()).unwrap_or(-1);
    let (taken, mut points) =
        (&stated[..stated.partition_point(|(_, time)| *time <= horizon)], Vec::new());
    let runs: Vec<_> = taken.chunk_by(|one, next| next.1 - one.1 <= SCAN_GAP_NANOS).collect();
    for run in runs {
        let mut chunks = engine
            .scan(Scan::new(device, run[0].1..run[run.len() - 1].1.saturating_add(SPAN_NANOS)));
        while let Some(chunk) = chunks.try_next().await? {
            points.extend(points_at(&chunk, run));
        }
    }
    Ok((device, horizon, points))
}

/// The chunk's points that are at or just after one of `stated`, each with that time.
fn points_at(chunk: &Chunk, stated: &[(&str, i64)]) -> Vec<(i64, Placed)> {
    let wanted = |&time: &i64| {
        let (_, start) = stated[..stated.partition_point(|(_, start)| *start <= time)].last()?;
        (time - start < SPAN_NANOS).then(|| (*start, Vec::new(), Cells::default()))
    };
    let mut rows: Vec<_> = chunk.times.iter().map(wanted).collect();
    for column in &chunk.columns {
        for (row, cell) in column.iter() {
            if let Some((_, names, cells)) = &mut rows[row] {
                names.push(&column.name);
                cells.push(cell);
            }
        }
    }
    let point = |(&time, row): (_, Option<(_, Vec<_>, _)>)| {
        let (stated, names, cells) = row?;
        Some((stated, Placed { time, shape: Shape::new(names).ok()?, cells, arrival: None }))
    };
    chunk.times.iter().zip(rows).filter_map(point).collect()
}

#[cfg(test)]
mod tests {
    use saltline_engine::Cell;

    use super::*;

    #[test]
    fn an_event_is_known_again_in_any_shape() {
        let fingerprint = |names: &[&str], values: [&str; 2], places: &[u8]| {
            let (shape, mut cells) = (Shape::new(names).unwrap(), Cells::default());
            values.iter().for_each(|it| cells.push(Cell::parse_number(it.as_bytes()).unwrap()));
            if !places.is_empty() {
                cells.set_places(places);
            }
            Placed { time: 1, shape, cells, arrival: None }.fingerprint()
        };
        let stored = fingerprint(&["a", "c"], ["1.50", "2"], &[]);
        assert_eq!(fingerprint(&["c", "a"], ["2", "1.5"], &[]), stored);
        assert_eq!(fingerprint(&["a", "b", "c"], ["2", "1.5"], &[2, 0]), stored);
        assert_ne!(fingerprint(&["c", "a"], ["1.5", "2"], &[]), stored);
    }
}
