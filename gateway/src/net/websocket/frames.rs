//! A client's frames. Their payload is handed on as it comes, where tungstenite's own socket would
//! gather each message first, outside the gateway's budget of memory.

use std::io::Cursor;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::ReadBuf;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use crate::base::limits::WEBSOCKET_FRAME_BYTES_MAX;

const CONTROL_BYTES_MAX: u64 = 125;

#[derive(Default)]
pub struct Frames {
    /// What has been read, and not decoded.
    pub input: BytesMut,
    /// The payload of the last ping, until it is answered.
    pub ping: Option<Bytes>,
    /// What is still to come of a frame's payload.
    remaining: usize,
    /// Rotated, so that it starts at the next byte.
    mask: [u8; 4],
    expects_continuation: bool,
}

impl Frames {
    /// Moves payload from `input` to `payload`. An error is the code to close with, and ends the stream.
    pub fn decode(&mut self, payload: &mut ReadBuf<'_>) -> Result<(), CloseCode> {
        while !self.input.is_empty() && payload.remaining() > 0 {
            if self.remaining > 0 {
                let bytes = self.remaining.min(self.input.len()).min(payload.remaining());
                payload.put_slice(&self.unmask(bytes));
                self.remaining -= bytes;
            } else if !self.start_frame()? {
                break;
            }
        }
        Ok(())
    }

    /// Takes a header, or all of a control frame. `false` if that is not there yet.
    fn start_frame(&mut self) -> Result<bool, CloseCode> {
        let mut cursor = Cursor::new(&self.input);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| CloseCode::Protocol)?;
        let Some((header, length)) = parsed else { return Ok(false) };
        let header_bytes = cursor.position() as usize;
        let has_extension = header.rsv1 || header.rsv2 || header.rsv3;
        self.mask = header.mask.filter(|_| !has_extension).ok_or(CloseCode::Protocol)?;
        match header.opcode {
            OpCode::Data(Data::Text) => return Err(CloseCode::Unsupported),
            OpCode::Data(_) if length > WEBSOCKET_FRAME_BYTES_MAX => return Err(CloseCode::Size),
            OpCode::Data(kind) if (kind == Data::Continue) == self.expects_continuation => {
                self.input.advance(header_bytes);
                (self.remaining, self.expects_continuation) = (length as usize, !header.is_final);
            }
            OpCode::Control(Control::Close) => return Err(CloseCode::Normal),
            OpCode::Control(kind) if header.is_final && length <= CONTROL_BYTES_MAX => {
                if self.input.len() < header_bytes + length as usize {
                    return Ok(false);
                }
                self.input.advance(header_bytes);
                let payload = self.unmask(length as usize);
                if kind == Control::Ping {
                    self.ping = Some(Bytes::copy_from_slice(&payload));
                }
            }
            _ => return Err(CloseCode::Protocol),
        }
        Ok(true)
    }

    fn unmask(&mut self, bytes: usize) -> BytesMut {
        let mut part = self.input.split_to(bytes);
        part.iter_mut().enumerate().for_each(|(at, byte)| *byte ^= self.mask[at % 4]);
        self.mask.rotate_left(bytes % 4);
        part
    }
}
