//! A client's unread packets. Whatever they take beyond a few kilobytes comes out of the gateway's budget.

use bytes::{BufMut, BytesMut};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use rmqtt_codec::v5::DisconnectReasonCode;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::codec::packet_bytes;
use super::session::End;
use crate::capacity::{ALLOWANCE_BYTES, Capacity, Held, Pace};

/// Reads start small, for fleets of idle clients, and double while they are filled.
pub const READ_BYTES_MIN: usize = 1 << 10;
pub const READ_BYTES_MAX: usize = 128 << 10;

pub struct Inbox<'a> {
    pub bytes: BytesMut,
    capacity: &'a Capacity,
    /// How much one read may bring.
    window: Held,
    /// Room for a packet that is larger than the window.
    packet: Option<Held>,
    awaited_room: Option<BoxFuture<'a, Held>>,
    /// Runs while anything is held.
    pace: Option<Pace>,
}

impl<'a> Inbox<'a> {
    pub fn new(bytes: BytesMut, capacity: &'a Capacity) -> Self {
        let window = capacity.connections.hold(READ_BYTES_MIN);
        Self { bytes, capacity, window, packet: None, awaited_room: None, pace: None }
    }

    pub fn is_waiting_for_room(&self) -> bool {
        self.awaited_room.is_some()
    }

    /// Reads more, while the buffer holds no whole packet. Safe to cancel.
    pub async fn read(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> Result<(), End> {
        let size = packet_bytes(&self.bytes).map_or(0, |(header, body)| header + body);
        loop {
            if self.packet.is_none() && size > self.window.bytes().max(ALLOWANCE_BYTES) {
                let capacity = self.capacity;
                let room = || capacity.room_to_read(size).boxed();
                self.packet = Some(self.awaited_room.get_or_insert_with(room).await);
                (self.awaited_room, self.pace) = (None, Some(Pace::start()));
            }
            let most = self.window.bytes().max(size.saturating_sub(self.bytes.len()));
            if self.bytes.capacity() - self.bytes.len() < most / 2 {
                self.bytes.reserve(most);
            }
            let mut room = (&mut self.bytes).limit(most);
            tokio::select! {
                biased;
                read = reader.read_buf(&mut room) => return self.note(read.unwrap_or(0)),
                Some(silence) = OptionFuture::from(self.pace.as_mut().map(Pace::fallen_behind)) => {
                    if self.packet.is_none() {
                        self.window.resize(READ_BYTES_MIN);
                        self.shrink();
                        self.pace = None;
                    } else if let Some(fault) = self.capacity.blame(size, silence) {
                        let reason = format!("a packet of {size} bytes was given up: {fault}");
                        return Err(End::ByServer(DisconnectReasonCode::QuotaExceeded, reason));
                    }
                }
            }
        }
    }

    fn note(&mut self, read: usize) -> Result<(), End> {
        let window = self.window.bytes();
        if read >= window / 2 && window < READ_BYTES_MAX {
            self.window.try_resize(2 * window);
        }
        if self.window.bytes() > ALLOWANCE_BYTES || self.packet.is_some() {
            self.pace.get_or_insert_with(Pace::start).note(read);
        }
        if read == 0 { Err(End::ByClient) } else { Ok(()) }
    }

    /// Lets go of what a large packet needed, once that has been taken.
    pub fn release(&mut self) {
        if self.packet.take().is_some() {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        self.bytes = BytesMut::from(&self.bytes[..]);
    }
}
