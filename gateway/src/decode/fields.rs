//! The one builder of a point's metrics, for every decoder of text.

use std::sync::Arc;

use saltline_engine::encoding::{Put, Reader};
use saltline_engine::{Cell, Cells, Shape, ShapeError};
use saltline_sdk::limits::{POINT_METRICS_MAX, TEXT_BYTES_MAX};
use saltline_sdk::{InvalidName, NAME_BYTES_MAX};

use super::cause::{Cause, Code, quoted};
use super::scan::Word;
use super::sink::{Duplicates, Point, PointSink};
use super::time::PointTime;
use super::vocabulary::Vocabulary;

/// Reused from point to point, so that decoding allocates nothing.
#[derive(Debug, Default)]
pub struct Fields {
    names: Vec<u8>,
    cells: Cells,
    count: usize,
    fault: Option<Cause>,
    /// That of the point before.
    last: Option<Arc<Shape>>,
    /// The names of recent points, and their shape once a point has used it.
    vocabulary: Vocabulary,
    shared: Option<Arc<Shape>>,
    places: Vec<u8>,
    /// [`Shape::erasures`] when the vocabulary was begun.
    erasures: u64,
}

impl Fields {
    #[inline(always)]
    pub fn push(&mut self, name: &[u8], cell: Cell<&str>) {
        self.count += 1;
        let is_long_text = matches!(cell, Cell::Text(text) if text.len() > TEXT_BYTES_MAX);
        if self.count > POINT_METRICS_MAX || name.len() > NAME_BYTES_MAX || is_long_text {
            return self.push_oversized(name);
        }
        self.names.put_sized(name);
        self.cells.push(cell);
    }

    #[cold]
    fn push_oversized(&mut self, name: &[u8]) {
        let count = self.count;
        self.fail(|| match name.len() {
            _ if count > POINT_METRICS_MAX => too_many_metrics(),
            length if length > NAME_BYTES_MAX => Cause::new(
                Code::InvalidMetric,
                format!("the metric name {} {}", quoted(name), InvalidName::TooLong(length)),
            ),
            _ => long_text(name),
        });
    }

    /// Marks the point as one that cannot be stored. The first cause stands.
    pub fn fail(&mut self, cause: impl FnOnce() -> Cause) {
        self.fault.get_or_insert_with(cause);
    }

    /// The point's names and values. `None` if it has no readings, which is no fault.
    #[inline]
    pub fn finish(&mut self) -> Result<Option<(Arc<Shape>, &Cells)>, Cause> {
        match self.fault.take() {
            Some(cause) => Err(cause),
            None if self.count == 0 => Ok(None),
            None => Ok(Some((Shape::from_encoded(&self.names)?, &self.cells))),
        }
    }

    /// Hands the point to `sink`.
    #[inline]
    pub fn emit(
        &mut self,
        sink: &mut dyn PointSink,
        device: &str,
        time: PointTime,
        duplicates: Duplicates<'_>,
    ) -> Result<(), Cause> {
        if let Some(cause) = self.fault.take() {
            return Err(cause);
        }
        if self.count == 0 {
            sink.skip_point();
            return Ok(());
        }
        let shape = match self.last.take().filter(|last| last.encoded() == self.names) {
            Some(last) => last,
            None => Shape::recent(&self.names).map_or_else(|| self.share_shape(), Ok)?,
        };
        let shape = self.last.insert(shape);
        sink.point(Point { device, time, shape, cells: &self.cells, duplicates })
    }

    /// Makes the point sparse if only its choice of names is new, and else gives it a shape of its own.
    fn share_shape(&mut self) -> Result<Arc<Shape>, ShapeError> {
        if std::mem::replace(&mut self.erasures, Shape::erasures()) != self.erasures {
            (self.vocabulary, self.shared) = Default::default();
        }
        let mut encoded = Reader(&self.names);
        let names = std::iter::from_fn(move || {
            let (length, rest) = (encoded.count().ok()?, encoded.0);
            encoded.bytes(length).ok().map(|_| Word::new(rest, length))
        });
        if !self.vocabulary.place(names.clone(), &mut self.places) {
            let own = Shape::from_encoded(&self.names)?;
            self.vocabulary.learn(names);
            self.shared = None;
            return Ok(own);
        }
        self.cells.set_places(&self.places);
        if let Some(shared) = &self.shared {
            return Ok(shared.clone());
        }
        let mut encoded = Vec::new();
        self.vocabulary.names().for_each(|name| encoded.put_sized(name));
        Ok(self.shared.insert(Shape::from_encoded(&encoded)?).clone())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.names.clear();
        self.cells.clear();
        self.count = 0;
        self.fault = None;
    }
}

pub fn long_text(name: &[u8]) -> Cause {
    Cause::new(
        Code::TooLarge,
        format!("the text of {} is over {TEXT_BYTES_MAX} bytes", quoted(name)),
    )
}

pub fn too_many_metrics() -> Cause {
    Cause::new(Code::TooLarge, format!("a point has more than {POINT_METRICS_MAX} metrics"))
}
