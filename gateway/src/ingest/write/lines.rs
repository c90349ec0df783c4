//! Line protocol over HTTP. The reject log keeps only its bad lines.

use std::io::Write as _;
use std::ops::Range;

use saltline_engine::Error;
use saltline_sdk::NAME_BYTES_MAX;

use crate::base::limits::MESSAGE_BYTES_MAX;
use crate::decode::line::{BadLine, Request, decode_each};
use crate::decode::{Cause, Decoder};
use crate::ingest::admission::Admission;
use crate::ingest::{Outcome, PendingWrite};
use crate::store::rejects::Origin;

/// Bad lines beyond this size start another reject.
const REJECT_BYTES: usize = 1 << 20;

/// What became of a request's lines.
#[derive(Debug, Default)]
pub struct LineReport {
    /// The index of a failure is its line number, from 0.
    pub outcome: Outcome,
    /// The number of a bad line that is too long to keep. The request must then be refused whole.
    pub overlong: Option<usize>,
}

impl PendingWrite<'_> {
    /// Takes the good lines of `body`, and the bad ones for the reject log.
    pub async fn lines(&mut self, request: &Request, body: &[u8]) -> Result<LineReport, Error> {
        let options = self.ingest.line_options(request, self.context.rights).await?;
        let (topic, origin) = (request.topic(), || Origin::Lines(request.clone()));
        let mut bad = BadLines::default();
        options.prefix.clone_into(&mut self.line_prefix);
        self.expect_bytes(body.len());

        let decode = |decoder: &Decoder, admission: &mut Admission<'_, '_>| {
            admission.in_bulk(|sink| {
                bad = BadLines::default();
                decode_each(body, &decoder.line, options.clone(), sink, |_, line| bad.add(line));
            });
        };
        let (outcome, _) = self.take(origin, &topic, body, decode).await;
        let others = self.writable(&bad.report.outcome);
        if let Some(kept) =
            self.keeping.kept.last_mut().filter(|it| it.message.at == self.context.arrival)
        {
            kept.message.is_partial |= bad.report.outcome.failed > 0;
            kept.message.others.extend(others);
        }
        // Each takes arrival times of its own, so a replayed line never lands on a stored one.
        for piece in bad.pieces {
            let mut cause = piece.cause;
            let (number, more) = (piece.first_number, piece.count - 1);
            let others = if more > 0 { format!(" (and {more} more)") } else { String::new() };
            cause.reason = format!("line {number}{others}: {}", cause.reason);
            self.keep(origin(), &topic, &bad.text[piece.bytes], piece.device.as_deref(), cause);
        }
        bad.report.outcome.admitted = outcome.admitted;
        Ok(bad.report)
    }
}

/// The bad lines. A comment gives the number of each that does not follow the one before.
#[derive(Default)]
struct BadLines {
    text: Vec<u8>,
    pieces: Vec<Piece>,
    next_number: usize,
    report: LineReport,
}

/// The lines of one reject, with the fault of the first.
struct Piece {
    bytes: Range<usize>,
    count: usize,
    first_number: usize,
    device: Option<String>,
    cause: Cause,
}

impl BadLines {
    fn add(&mut self, BadLine { number, text, device, cause, .. }: BadLine<'_>) {
        self.report.outcome.add_failure(Some(number - 1), device, cause.clone());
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
            device: device.map(|id| id[..id.floor_char_boundary(NAME_BYTES_MAX)].into()),
            cause,
        });
        piece.bytes.end = self.text.len();
        piece.count += 1;
        self.pieces.push(piece);
    }
}
