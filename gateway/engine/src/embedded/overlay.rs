//! Lays one device's segments and memtables over each other, for queries and merges alike.

use std::sync::Arc;

use super::piece::Piece;
use crate::{Chunk, Error, Order, Scan};

/// Pieces of one device that do not overlap, in the order of the scan.
pub(super) trait Source: Send {
    fn next(&mut self) -> Result<Option<Piece>, Error>;
}

/// Holds one piece of each source. A block that overlaps nothing passes through undecoded.
pub(super) struct Overlay<'a> {
    /// In write order, so later ones win.
    layers: Vec<Layer<'a>>,
    scan: Arc<Scan>,
}

struct Layer<'a> {
    head: Option<Piece>,
    source: Box<dyn Source + 'a>,
}

impl<'a> Overlay<'a> {
    pub(super) fn new(sources: Vec<Box<dyn Source + 'a>>, scan: Arc<Scan>) -> Self {
        Self {
            layers: sources.into_iter().map(|source| Layer { head: None, source }).collect(),
            scan,
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Piece>, Error> {
        loop {
            for layer in self.layers.iter_mut().filter(|layer| layer.head.is_none()) {
                layer.head = layer.source.next()?;
            }
            self.layers.retain(|layer| layer.head.is_some());

            // Where a piece starts and ends along the scan, so that both orders read as ascending.
            let ascending = self.scan.order == Order::Ascending;
            let start = |piece: &Piece| if ascending { piece.oldest() } else { -piece.newest() };
            let end = |piece: &Piece| if ascending { piece.newest() } else { -piece.oldest() };
            // Up to the first end of a piece, no source has anything that it has not shown.
            let Some(known_to) = self.layers.iter().flat_map(|layer| &layer.head).map(end).min()
            else {
                return Ok(None);
            };
            let heads = self.layers.iter_mut().map(|layer| &mut layer.head);
            let mut involved: Vec<_> =
                heads.filter(|head| head.iter().any(|piece| start(piece) <= known_to)).collect();
            if let [only] = &mut involved[..] {
                return Ok(only.take());
            }

            let mut merged = Chunk::default();
            for head in involved {
                let Some(piece) = head.take() else { continue };
                let mut older = piece.into_chunk(&self.scan)?;
                let newer = older.split_off_from(if ascending { known_to + 1 } else { -known_to });
                let (known, rest) = if ascending { (older, newer) } else { (newer, older) };
                *head = Piece::from_chunk(rest);
                merged.overlay(known);
            }
            if !merged.is_empty() {
                return Ok(Some(Piece::Decoded(merged)));
            }
        }
    }
}
