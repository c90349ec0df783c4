//! Reading a client's packets. Whatever they take beyond a few kilobytes comes out of the gateway's budget.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{BufMut, BytesMut};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

use super::codec::{Reason, packet_bytes};
use super::connection::{Connection, End};
use crate::base::budget::{ALLOWANCE_BYTES, Held, Pool};
use crate::net::receive::{RateMonitor, ReceiveBudget};

/// Reads start small, for fleets of idle clients, and double while they are filled.
pub const READ_BYTES_MIN: usize = 1 << 10;
pub const READ_BYTES_MAX: usize = 128 << 10;

pub struct Reader<'a> {
    budget: &'a ReceiveBudget,
    /// How much one read may bring.
    window: Held,
    /// Room for a packet that is larger than the window.
    packet: Option<Held>,
    awaited_room: Option<BoxFuture<'a, Held>>,
    /// Runs while anything is held.
    rate: Option<RateMonitor>,
}

impl<'a> Reader<'a> {
    pub fn new(budget: &'a ReceiveBudget, connections: &Arc<Pool>) -> Self {
        let window = connections.hold(READ_BYTES_MIN);
        Self { budget, window, packet: None, awaited_room: None, rate: None }
    }

    pub fn is_waiting_for_room(&self) -> bool {
        self.awaited_room.is_some()
    }

    /// Reads more if `connection` wants it, or ends it if the client has left or is too slow.
    pub fn poll_read<W>(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
        connection: &mut Connection<W>,
    ) -> Poll<()> {
        if !connection.wants_input() {
            return Poll::Pending;
        }
        let input = &mut connection.input;
        let size = packet_bytes(input).map_or(0, |(header, body)| header + body);
        if self.packet.is_none() && size > self.window.bytes().max(ALLOWANCE_BYTES) {
            let room = self.awaited_room.get_or_insert_with(|| self.budget.reserve(size).boxed());
            self.packet = Some(ready!(room.poll_unpin(context)));
            (self.awaited_room, self.rate) = (None, Some(RateMonitor::start()));
        }
        let most = self.window.bytes().max(size.saturating_sub(input.len()));
        if input.capacity() - input.len() < most / 2 {
            input.reserve(most);
        }
        match poll_read_buf(Pin::new(stream), context, &mut input.limit(most)) {
            Poll::Ready(Ok(bytes @ 1..)) => {
                self.note_read(bytes);
                connection.handle_input(Instant::now());
            }
            Poll::Ready(_) => connection.end(End::ByClient),
            Poll::Pending => {
                let Some(rate) = &mut self.rate else { return Poll::Pending };
                let silence = ready!(pin!(rate.fallen_behind()).poll(context));
                if self.packet.is_none() {
                    self.window.resize(READ_BYTES_MIN);
                    self.rate = None;
                    shrink(input);
                } else if let Err(fault) = self.budget.check_slow(size, silence) {
                    let reason = format!("a packet of {size} bytes was given up: {fault}");
                    connection.end(End::ByServer(Reason::QuotaExceeded, reason));
                }
            }
        }
        Poll::Ready(())
    }

    fn note_read(&mut self, bytes: usize) {
        let window = self.window.bytes();
        if bytes >= window / 2 && window < READ_BYTES_MAX {
            self.window.try_resize(2 * window);
        }
        if self.window.bytes() > ALLOWANCE_BYTES || self.packet.is_some() {
            self.rate.get_or_insert_with(RateMonitor::start).note(bytes);
        }
    }

    /// Lets go of what a large packet needed, once that has been taken.
    pub fn release(&mut self, input: &mut BytesMut) {
        if self.packet.take().is_some() {
            shrink(input);
        }
    }
}

pub fn shrink(buffer: &mut BytesMut) {
    *buffer = BytesMut::from(&buffer[..]);
}
