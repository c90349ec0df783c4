//! One point's values, and the shape that names them.
//!
//! A dense row has a value for each name of its shape, in that order. Metrics that come and go would make a new shape
//! for nearly every point, so a sparse row shares a wider one, and starts with the place of each value's name in it.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use saltline_sdk::wire::Cell;

use super::encoding::{Malformed, Put, Reader, TAG_PLACES};
use super::shape::{Shape, ShapeError, ShapeTable};

/// The values of one point. Clear it and use it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cells(Vec<u8>);

impl Cells {
    /// The most names in the shape of a sparse row.
    pub const PLACES_MAX: usize = u8::MAX as usize;

    /// The shape and the cells of a point that has `metrics`.
    pub(crate) fn pack<'a>(
        metrics: impl IntoIterator<Item = (&'a Arc<str>, Cell<&'a str>)>,
    ) -> Result<(Arc<Shape>, Self), ShapeError> {
        let mut cells = Self::default();
        let names = metrics.into_iter().inspect(|(_, cell)| cells.push(*cell));
        Ok((Shape::new(names.map(|(name, _)| name))?, cells))
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<&str>) {
        self.0.put_cell(cell);
    }

    /// Makes the row sparse. Each value has a place of its own, below [`PLACES_MAX`](Self::PLACES_MAX).
    #[inline]
    pub fn set_places(&mut self, places: &[u8]) {
        let (head, values) = (2 + places.len(), self.0.len());
        self.0.resize(head + values, 0);
        self.0.copy_within(..values, head);
        self.0[..2].copy_from_slice(&[TAG_PLACES, places.len() as u8]);
        self.0[2..head].copy_from_slice(places);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// A set of places in a shape.
#[derive(Clone, Copy, Default)]
pub struct Places([u64; 4]);

impl Places {
    /// Whether any is new.
    #[inline]
    pub fn insert_all(&mut self, places: &[u8]) -> bool {
        // The usual ones stay in a register.
        let (before, mut low) = (*self, self.0[0]);
        for &place in places {
            match place {
                ..64 => low |= 1 << place,
                _ => self.0[usize::from(place / 64)] |= 1 << (place % 64),
            }
        }
        self.0[0] = low;
        low != before.0[0] || self.0[1..] != before.0[1..]
    }

    #[inline]
    pub fn are_distinct(places: &[u8]) -> bool {
        let mut all = Self::default();
        all.insert_all(places);
        all.0.iter().map(|word| word.count_ones() as usize).sum::<usize>() == places.len()
    }
}

/// One point's time, names and values.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub time: i64,
    /// That of a sparse row also has names that its device may never send. See [`names`](Self::names).
    pub shape: &'a Arc<Shape>,
    pub(crate) cells: &'a [u8],
}

impl<'a> Row<'a> {
    /// `cells` holds at least one value.
    #[inline]
    pub fn new(time: i64, shape: &'a Arc<Shape>, cells: &'a Cells) -> Self {
        Self { time, shape, cells: &cells.0 }
    }

    /// The same values at another time.
    pub fn at(self, time: i64) -> Self {
        Self { time, ..self }
    }

    pub fn to_cells(&self) -> Cells {
        Cells(self.cells.to_vec())
    }

    /// The one form that all equal points have.
    pub fn to_dense(&self) -> Result<(Arc<Shape>, Cells), ShapeError> {
        let (places, values) = self.parts();
        let shape = if places.is_some() { Shape::new(self.names())? } else { self.shape.clone() };
        Ok((shape, Cells(values.0.to_vec())))
    }

    /// Of a sparse row: for each value, the place of its name in the shape.
    #[inline(always)]
    pub fn places(&self) -> Option<&'a [u8]> {
        self.parts().0
    }

    #[inline(always)]
    fn parts(&self) -> (Option<&'a [u8]>, Reader<'a>) {
        if let [TAG_PLACES, count, rest @ ..] = self.cells
            && let Some((places, values)) = rest.split_at_checked(usize::from(*count))
        {
            return (Some(places), Reader(values));
        }
        (None, Reader(self.cells))
    }

    /// The name of each value.
    #[inline]
    pub fn names(&self) -> impl Iterator<Item = &'a Arc<str>> + use<'a> {
        self.picks(self.shape.names())
    }

    /// Like [`Shape::name_digests`], of its own names.
    #[inline]
    pub fn name_digests(&self) -> Cow<'a, Arc<Vec<u64>>> {
        if self.places().is_none() {
            return Cow::Borrowed(self.shape.name_digests());
        }
        let own = self.picks(self.shape.digests_in_order()).copied();
        Cow::Owned(Arc::new(own.sorted_unstable().collect()))
    }

    /// For each value, the one of `targets` that is in the place of its name.
    #[inline]
    pub fn picks<'t, T>(&self, targets: &'t [T]) -> impl Iterator<Item = &'t T> + use<'a, 't, T> {
        let (places, mut all) = (self.places(), targets.iter());
        let mut places = places.map(<[u8]>::iter);
        std::iter::from_fn(move || match &mut places {
            Some(places) => targets.get(usize::from(*places.next()?)),
            None => all.next(),
        })
    }

    #[inline]
    pub fn metrics(&self) -> impl Iterator<Item = (&'a Arc<str>, Cell<&'a str>)> + use<'a> {
        let (_, mut cells) = self.parts();
        self.names().map_while(move |name| Some((name, cells.cell().ok()?)))
    }

    /// Hands each cell to `take`, with the one of `targets` that is in the place of its name, if there is one.
    #[inline(always)]
    pub fn for_each_cell<T>(&self, targets: &[T], mut take: impl FnMut(&T, Cell<&'a str>)) {
        let (places, mut cells) = self.parts();
        let Some(places) = places else {
            for target in targets {
                if let Some(decimal) = cells.decimal_cell() {
                    take(target, Cell::Decimal(decimal));
                } else if let Ok(cell) = cells.cell() {
                    take(target, cell);
                } else {
                    return;
                }
            }
            return;
        };
        for target in places.iter().map(|&place| targets.get(usize::from(place))) {
            if let Some(decimal) = cells.decimal_cell() {
                if let Some(target) = target {
                    take(target, Cell::Decimal(decimal));
                }
            } else if let (Ok(cell), Some(target)) = (cells.cell(), target) {
                take(target, cell);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn encode(&self, shape_number: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.to_le_bytes());
        out.put_varint(shape_number as u64);
        out.put_sized(self.cells);
    }

    #[inline(always)]
    pub(crate) fn decode(
        reader: &mut Reader<'a>,
        shapes: &'a ShapeTable,
    ) -> Result<Self, Malformed> {
        let time = i64::from_le_bytes(reader.array()?);
        Ok(Self { time, shape: shapes.get(reader.count()?)?, cells: reader.sized()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparse_row_is_read_as_the_format_says() {
        let shape = Shape::new(["a", "b", "c"]).unwrap();
        let mut cells = Cells::default();
        [Cell::Bool(true), Cell::Decimal(7.into())].into_iter().for_each(|cell| cells.push(cell));
        cells.set_places(&[2, 0]);
        assert_eq!(cells.0, [0x25, 2, 2, 0, 0x23, 0, 14]);

        let row = Row::new(0, &shape, &cells);
        let metrics = Vec::from_iter(row.metrics().map(|(name, cell)| (&**name, cell)));
        assert_eq!(metrics, [("c", Cell::Bool(true)), ("a", Cell::Decimal(7.into()))]);
        let mut wanted = Vec::new();
        row.for_each_cell(&["a"], |name, cell| wanted.push((*name, cell)));
        assert_eq!(wanted, metrics[1..]);
        assert_eq!(row.to_dense(), Cells::pack(row.metrics()));
    }
}
