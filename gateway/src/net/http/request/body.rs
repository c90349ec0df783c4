//! Reading a request's body, within its limit and the gateway's budget.

use std::ops::Deref;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::base::budget::{ALLOWANCE_BYTES, Held};
use crate::base::limits::{HANDSHAKE_TIME_MAX, LINE_BODY_BYTES_MAX, QUEUE_WAIT_MAX};
use crate::net::http::response::problem::Problem;
use crate::net::receive::{RateMonitor, ReceiveBudget};

/// The room that a body of unknown length waits for. It gets more only if that is free at once.
const CHUNKED_BYTES: usize = 2 << 20;
const DISCARDED_BYTES_MAX: usize = 2 * LINE_BODY_BYTES_MAX;

/// A body, which counts against the budget until it is dropped.
pub struct Received {
    bytes: Vec<u8>,
    held: Held,
}

impl Received {
    pub fn replace(&mut self, bytes: Vec<u8>) {
        self.held.resize(bytes.len());
        self.bytes = bytes;
    }
}

impl Deref for Received {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read_body(
    budget: &ReceiveBudget,
    mut body: Body,
    bytes_max: usize,
) -> Result<Received, Problem> {
    let received = receive(budget, &mut body, bytes_max).await;
    if received.as_ref().is_err_and(|problem| problem.status() != StatusCode::REQUEST_TIMEOUT) {
        // A client that is still sending would miss the answer.
        let _ = timeout(HANDSHAKE_TIME_MAX, discard(body)).await;
    }
    received
}

async fn receive(
    budget: &ReceiveBudget,
    body: &mut Body,
    bytes_max: usize,
) -> Result<Received, Problem> {
    let too_large = || {
        let detail = format!("the body is over the limit of {bytes_max} bytes");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    let no_room = || {
        let detail = "the gateway has no memory free for this body (max_buffers); send it again";
        Problem::unavailable(detail)
    };
    let wait_for =
        async |bytes| timeout(QUEUE_WAIT_MAX, budget.reserve(bytes)).await.map_err(|_| no_room());

    let declared = usize::try_from(body.size_hint().lower()).ok();
    let declared = declared.filter(|&bytes| bytes <= bytes_max).ok_or_else(too_large)?;
    let mut held = wait_for(declared).await?;
    let (mut bytes, mut rate) = (Vec::with_capacity(declared), RateMonitor::start());
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            silence = rate.fallen_behind() => {
                let Err(fault) = budget.check_slow(held.bytes(), silence) else { continue };
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body was given up: {fault}")));
            }
        };
        let Some(frame) = frame else { return Ok(Received { bytes, held }) };
        let frame = frame.map_err(|error| {
            Problem::bad_request(format!("the body could not be read: {error}"))
        })?;
        let data = frame.into_data().unwrap_or_default();
        match bytes.len() + data.len() {
            length if length > bytes_max => return Err(too_large()),
            length if length <= held.bytes().max(ALLOWANCE_BYTES) => {}
            _ if declared == 0 && held.bytes() == 0 => {
                held = wait_for(bytes_max.min(CHUNKED_BYTES)).await?;
                rate = RateMonitor::start();
            }
            length if held.try_resize(bytes_max.min(length + CHUNKED_BYTES)) => {}
            _ => return Err(no_room()),
        }
        rate.note(data.len());
        bytes.extend_from_slice(&data);
    }
}

async fn discard(mut body: Body) {
    let mut bytes = 0;
    while bytes < DISCARDED_BYTES_MAX
        && let Some(Ok(frame)) = body.frame().await
    {
        bytes += frame.data_ref().map_or(0, |data| data.len());
    }
}
