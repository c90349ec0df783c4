//! A write over HTTP: its parameters, and what the reject log keeps of it.

use std::io::Write as _;
use std::ops::Range;

use saltline_engine::Error;
use saltline_sdk::NAME_BYTES_MAX;

use super::{BadLine, Options, Precision, database, decode_each};
use crate::access::Rights;
use crate::gateway::Gateway;
use crate::ingest::cause::Cause;
use crate::ingest::{Failure, Intake};
use crate::limits::MESSAGE_BYTES_MAX;

const TOPIC_START: &str = "POST /write";
/// How many bad lines are spelled out. The rest are counted.
const FAILURES_LISTED_MAX: usize = 100;
/// Bad lines beyond this size start another reject.
const REJECT_BYTES: usize = 1 << 20;

/// All that a replay needs besides the lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub database: Option<String>,
    pub precision: Option<Precision>,
    pub device: Option<String>,
}

/// What became of a request's lines.
#[derive(Debug, Default)]
pub struct Report {
    pub stored: usize,
    pub rejected: usize,
    /// The first few. An index is a line number, from 0.
    pub failures: Vec<Failure>,
    /// The number of a bad line that is too long to keep. The request must then be refused whole.
    pub overlong: Option<usize>,
}

impl Request {
    /// The topic of its rejects. It has no credentials, which the real query may hold.
    pub fn topic(&self) -> String {
        let parameters = [
            ("db", self.database.as_deref()),
            ("precision", self.precision.map(Precision::name)),
            ("device", self.device.as_deref()),
        ];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters.iter().filter_map(|&(name, value)| Some((name, value?))))
            .finish();
        if query.is_empty() { TOPIC_START.into() } else { format!("{TOPIC_START}?{query}") }
    }

    /// The request of a reject with this topic, if it holds line protocol.
    pub fn from_topic(topic: &str) -> Option<Self> {
        let (path, query) = topic.split_once('?').unwrap_or((topic, ""));
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        (path == TOPIC_START).then(|| Self {
            database: parameter("db"),
            precision: parameter("precision").and_then(|name| name.parse().ok()),
            device: parameter("device"),
        })
    }

    /// How its lines are read today.
    pub async fn options<'a>(
        &'a self,
        gateway: &'a Gateway,
        rights: &Rights,
    ) -> Result<Options<'a>, Error> {
        let prefix = match &self.database {
            Some(name) => database::device_prefix(gateway, name, rights).await?,
            None => Ok(""),
        };
        let (precision, device) = (self.precision, self.device.as_deref());
        let (prefix, refusal) =
            prefix.map_or_else(|cause| ("", Some(cause)), |prefix| (prefix, None));
        Ok(Options { precision, device, prefix, refusal, needs_time: false })
    }

    /// Takes the good lines of `body`, and the bad ones for the reject log.
    pub fn take(
        &self,
        intake: &mut Intake<'_>,
        body: &[u8],
        options: Options<'_>,
        backfill: bool,
    ) -> Report {
        let topic = self.topic();
        let mut kept = Kept::default();
        intake.expect_bytes(body.len());
        let verdict = intake.take(&topic, body, |admission| {
            admission.backfill = backfill;
            admission.in_bulk(|admission| {
                kept = Kept::default();
                decode_each(body, options.clone(), admission, |_, line| kept.add(line));
            });
        });
        // Each takes arrival times of its own, so a replayed line never lands on a stored one.
        for piece in kept.pieces {
            let mut cause = piece.cause;
            let (number, more) = (piece.first_number, piece.count - 1);
            let others = if more > 0 { format!(" (and {more} more)") } else { String::new() };
            cause.reason = format!("line {number}{others}: {}", cause.reason);
            intake.take(&topic, &kept.text[piece.bytes], |admission| {
                admission.backfill = backfill;
                admission.fail_message(piece.device.as_deref(), cause);
            });
        }
        Report { stored: verdict.admitted, ..kept.report }
    }
}

/// The bad lines. A comment gives the number of each that does not follow the one before.
#[derive(Default)]
struct Kept {
    text: Vec<u8>,
    pieces: Vec<Piece>,
    next_number: usize,
    report: Report,
}

/// The lines of one reject, with the fault of the first.
struct Piece {
    bytes: Range<usize>,
    count: usize,
    first_number: usize,
    device: Option<String>,
    cause: Cause,
}

impl Kept {
    fn add(&mut self, BadLine { number, text, device, cause, .. }: BadLine<'_>) {
        let device = || device.map(|id| id[..id.floor_char_boundary(NAME_BYTES_MAX)].to_owned());
        self.report.rejected += 1;
        if self.report.failures.len() < FAILURES_LISTED_MAX {
            let failure =
                Failure { index: Some(number - 1), device: device(), cause: cause.clone() };
            self.report.failures.push(failure);
        }
        if text.len() > MESSAGE_BYTES_MAX {
            self.report.overlong.get_or_insert(number);
            return;
        }
        let start = self.text.len();
        let open = self.pieces.pop_if(|piece| piece.bytes.len() + text.len() < REJECT_BYTES);
        if open.is_none() || number != self.next_number {
            let _ = writeln!(self.text, "# line {number}");
        }
        self.text.extend_from_slice(text);
        self.text.push(b'\n');
        self.next_number = number + 1 + memchr::memchr_iter(b'\n', text).count();
        let mut piece = open.unwrap_or_else(|| Piece {
            bytes: start..start,
            count: 0,
            first_number: number,
            device: device(),
            cause,
        });
        piece.bytes.end = self.text.len();
        piece.count += 1;
        self.pieces.push(piece);
    }
}
