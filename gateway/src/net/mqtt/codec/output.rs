//! The bytes that wait for a socket.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};

use crate::base::budget::ALLOWANCE_BYTES;
use crate::store::broker::Message;

/// Small packets are copied into it. The large parts of a message are shared with its other subscribers.
#[derive(Default)]
pub struct Output {
    /// Sent before `tail`. None is empty.
    pieces: VecDeque<Bytes>,
    /// Where packets are appended.
    pub tail: BytesMut,
}

struct Part(Arc<Message>, fn(&Message) -> &[u8]);

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        self.1(&self.0)
    }
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.tail.len() + self.pieces.iter().map(Bytes::len).sum::<usize>()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.pieces.is_empty()
    }

    pub fn clear(&mut self) {
        self.pieces.clear();
        self.tail.clear();
    }

    #[inline]
    pub fn append(&mut self, later: Self) {
        later.pieces.into_iter().for_each(|piece| self.push(piece));
        self.tail.extend_from_slice(&later.tail);
    }

    #[inline]
    pub(super) fn put_part(&mut self, message: &Arc<Message>, part: fn(&Message) -> &[u8]) {
        match part(message) {
            small if small.len() <= ALLOWANCE_BYTES => self.tail.extend_from_slice(small),
            _ => self.push(Bytes::from_owner(Part(message.clone(), part))),
        }
    }

    fn push(&mut self, piece: Bytes) {
        if !self.tail.is_empty() {
            self.pieces.push_back(self.tail.split().freeze());
        }
        self.pieces.push_back(piece);
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail, |piece| piece)
    }

    fn advance(&mut self, mut bytes: usize) {
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= bytes) {
            bytes -= piece.len();
        }
        match self.pieces.front_mut() {
            Some(piece) => piece.advance(bytes),
            None => self.tail.advance(bytes),
        }
    }
}
