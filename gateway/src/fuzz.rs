//! The ways in for the targets in `fuzz/`. Each panics if a parser breaks a promise.

use clap::Parser;
use jiff::tz::TimeZone;
use saltline_engine::{Batch, Row};
use saltline_sdk::check_device_id;
use tokio::io::ReadBuf;

use crate::Settings;
use crate::base::time;
use crate::cli::import;
use crate::decode::line::{self, LineSettings};
use crate::decode::sparkplug;
use crate::ingest::{Delivery, DeviceMemory, DryRun, MessageContext};
use crate::net::mqtt::{Accepted, Event, Handshake};
use crate::net::websocket::Frames;

const ARRIVAL: i64 = 1_800_000_000_000_000_000;

pub fn settings(text: &str) -> Option<Settings> {
    toml::from_str(text).ok()
}

pub fn message(settings: &Settings, topic: &str, payload: &[u8]) {
    let (memory, context) =
        (DeviceMemory::new(false), MessageContext::new(ARRIVAL, settings.max_future));
    let (dry_run, _) = DryRun::of_message(&settings.decoder(), &memory, &context, topic, payload);
    check_points(&dry_run.points, dry_run.outcome.admitted);
}

/// A Sparkplug birth and the data after it, as each is stored, kept as a reject and cut by a delete.
pub fn sparkplug(settings: &Settings, birth: &[u8], data: &[u8]) {
    let (memory, context) =
        (DeviceMemory::new(false), MessageContext::new(ARRIVAL, settings.max_future));
    for (kind, payload) in [("NBIRTH", birth), ("NDATA", data), ("NDEATH", birth)] {
        let (decoder, topic) = (settings.decoder(), format!("spBv1.0/g/{kind}/n"));
        let (live, _) = DryRun::of_message(&decoder, &memory, &context, &topic, payload);
        check_points(&live.points, live.outcome.admitted);
        let known = live.outcome.known.map(|known| sparkplug::narrowed(*known, &topic, payload));
        let replay =
            MessageContext { delivery: Delivery::Replayed, known: known.as_ref(), ..context };
        let (again, _) = DryRun::of_message(&decoder, &memory, &replay, &topic, payload);
        assert_eq!(again.outcome.admitted, live.outcome.admitted);
        assert!(!sparkplug::without_times(payload, ARRIVAL, &|_| true).has_kept);
    }
}

pub fn lines(text: &[u8]) {
    static SETTINGS: std::sync::LazyLock<LineSettings> = std::sync::LazyLock::new(|| {
        let text = r#"
            device_tags = ["site"]
            rule = [
              { when = { t = "{device}/{m...}" }, metric = "{m}.{field}", drop_tags = "h*" },
              { measurement = "r*", rename = { "{a}_{b}" = "{b} {a}" } },
            ]
        "#;
        toml::from_str(text).expect("valid settings")
    });
    let context = MessageContext::new(ARRIVAL, std::time::Duration::from_secs(600));
    let dry_run = DryRun::run(&DeviceMemory::new(false), &context, |sink| {
        line::decode(text, &SETTINGS, line::Options::default(), sink);
    });
    check_points(&dry_run.points, dry_run.outcome.admitted);
}

pub fn times(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    let _ = (time::parse_duration(&text), time::parse_zone(&text));
    let _ = text.parse::<time::Lookback>().map(|last| (last.before(ARRIVAL), last.longest()));
    let zone = TimeZone::get("Europe/Berlin").ok();
    let _ = time::parse_bound(&text, zone.as_ref()).map_err(|error| error.to_string());
    if let Ok(parsed @ 0..) = time::parse_time(&text, zone.as_ref()) {
        assert_eq!(time::parse_time(&time::rfc3339(parsed), None).ok(), Some(parsed));
    }
}

/// A client's packets give the same messages however the network cuts them.
pub fn mqtt(input: &[u8]) {
    let [whole, cut] = [input.len() + 1, 3].map(|bytes| {
        let (now, mut parts) = (std::time::Instant::now(), input.chunks(bytes));
        let mut handshake = Handshake::new(now, Default::default());
        let connect = loop {
            handshake.input.extend_from_slice(parts.next()?);
            if let Some(connect) = handshake.poll_connect().ok()? {
                break connect;
            }
        };
        let terms = Accepted { max_packet_bytes: 1024, ..Accepted::default() };
        let (mut connection, mut taken) = (handshake.accept(now, *connect, terms), Vec::new());
        for part in [&[][..]].into_iter().chain(parts) {
            connection.input.extend_from_slice(part);
            while connection.wants_write() {
                while let Some(event) = connection.poll_event() {
                    if let Event::Publish(publish) = event {
                        connection.acknowledge(&publish, None);
                        taken.push((publish.topic, publish.payload, publish.properties));
                    }
                }
                connection.handle_submitted(());
                connection.handle_stored();
            }
        }
        Some(taken)
    });
    assert_eq!(whole, cut);
}

/// A client's frames mean the same however the network cuts them.
pub fn websocket(input: &[u8]) {
    let [whole, cut] = [input.len() + 1, 3].map(|bytes| {
        let (mut frames, mut room) = (Frames::default(), vec![0; input.len() + 1]);
        let mut payload = ReadBuf::new(&mut room);
        let end = input.chunks(bytes).try_for_each(|part| {
            frames.input.extend_from_slice(part);
            frames.decode(&mut payload)
        });
        (payload.filled().to_vec(), frames.ping, end)
    });
    assert_eq!(whole, cut);
}

/// A dry run of an import. The first byte picks the flags.
pub fn file(input: &[u8]) {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: import::Options,
    }
    const FLAGS: [&str; 4] = [
        "import --device=a --timezone=Europe/Berlin",
        "import",
        "import --device=a --timezone=UTC --time-format=excel",
        "import --device=a --timezone=UTC --time-format=%d/%m/%Y%t%H:%M",
    ];
    static PARSED: std::sync::LazyLock<[Flags; 4]> =
        std::sync::LazyLock::new(|| FLAGS.map(|flags| Flags::parse_from(flags.split(' '))));

    let Some((&choice, text)) = input.split_first() else { return };
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, text).expect("a temporary file");
    let options = &PARSED[usize::from(choice) % FLAGS.len()].options;
    let _ = import::run(file.path(), options, None, &|_| LineSettings::default(), &mut check_point);
}

fn check_points(points: &Batch, admitted: usize) {
    assert_eq!((points.len(), points.iter().count()), (admitted, admitted));
    points.iter().for_each(|(device, row)| check_point(device, row));
}

/// What the engines take for granted.
fn check_point(device: &str, row: Row<'_>) {
    assert!(check_device_id(device).is_ok() && (0..i64::MAX).contains(&row.time));
    assert_eq!(
        row.metrics().count(),
        row.places().map_or(row.shape.names().len(), <[u8]>::len).max(1)
    );
}

pub fn influxql(text: &[u8]) {
    crate::query::influxql::parse_and_plan(&String::from_utf8_lossy(text));
}
