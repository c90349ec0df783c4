//! Reads and writes binary frames, answers pings, and says goodbye.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::{poll_read_buf, poll_write_buf};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::Frames;
use crate::base::budget::ALLOWANCE_BYTES;

pub struct WebSocket<S> {
    inner: S,
    frames: Frames,
    output: BytesMut,
    /// Whether its closing frame is written, or in `output`.
    is_closed: bool,
    is_shut_down: bool,
}

impl<S: AsyncWrite + Unpin> WebSocket<S> {
    /// `inner` has finished its handshake.
    pub fn new(inner: S) -> Self {
        let (frames, output) = Default::default();
        Self { inner, frames, output, is_closed: false, is_shut_down: false }
    }

    fn add_frame(&mut self, opcode: OpCode, payload: &[u8]) {
        let header = FrameHeader { opcode, ..FrameHeader::default() };
        // Writing to memory cannot fail.
        let _ = header.format(payload.len() as u64, &mut (&mut self.output).writer());
        self.output.extend_from_slice(payload);
    }

    fn close(&mut self, code: CloseCode) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.add_frame(OpCode::Control(Control::Close), &u16::from(code).to_be_bytes());
        }
    }

    fn poll_output(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            if self.output.is_empty() {
                let ping = self.frames.ping.take().filter(|_| !self.is_closed);
                let Some(ping) = ping else { return Poll::Ready(Ok(())) };
                self.add_frame(OpCode::Control(Control::Pong), &ping);
            }
            if ready!(poll_write_buf(Pin::new(&mut self.inner), context, &mut self.output))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = &mut *self;
        if this.is_shut_down {
            // The caller only waits for the client to leave.
            return Pin::new(&mut this.inner).poll_read(context, buffer);
        }
        let room = buffer.remaining();
        while !this.is_closed && room > 0 {
            if let Err(code) = this.frames.decode(buffer) {
                this.close(code);
            }
            if this.is_closed || this.frames.ping.is_some() {
                let _ = Pin::new(&mut *this).poll_flush(context);
            }
            if this.is_closed || buffer.remaining() < room {
                break;
            }
            let input = &mut this.frames.input;
            input.reserve(room.min(ALLOWANCE_BYTES));
            if ready!(poll_read_buf(Pin::new(&mut this.inner), context, input))? == 0 {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WebSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_output(context))?;
        if self.is_closed {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let part = &bytes[..bytes.len().min(ALLOWANCE_BYTES)];
        self.add_frame(OpCode::Data(Data::Binary), part);
        // What is left goes with the next write or flush.
        let _ = self.poll_output(context)?;
        Poll::Ready(Ok(part.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_output(context))?;
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close(CloseCode::Normal);
        ready!(self.poll_output(context))?;
        self.is_shut_down = true;
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
