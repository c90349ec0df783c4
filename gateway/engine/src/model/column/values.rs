//! The values of one column.

use saltline_sdk::Decimal;
use saltline_sdk::wire::Cell;

/// Values, held as bare integers for as long as they are all decimals that fit one scale.
#[derive(Clone, Debug)]
pub enum Values {
    /// Each mantissa makes a [`Decimal`] with `scale`.
    Decimals {
        scale: u8,
        mantissas: Vec<i64>,
    },
    Cells(Vec<Cell>),
}

impl Default for Values {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Values {
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self::Decimals { scale: 0, mantissas: Vec::with_capacity(count) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Decimals { mantissas, .. } => mantissas.len(),
            Self::Cells(cells) => cells.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A decimal may have more zeros after its point than it was added with.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Cell<&str>> {
        match self {
            Self::Decimals { scale, mantissas } => {
                Decimal::new(*mantissas.get(index)?, *scale).map(Cell::Decimal)
            }
            Self::Cells(cells) => cells.get(index).map(Cell::borrowed),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Cell<&str>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    /// The length of all its texts together.
    pub fn text_bytes(&self) -> usize {
        let Self::Cells(cells) = self else { return 0 };
        cells.iter().map(|cell| if let Cell::Text(text) = cell { text.len() } else { 0 }).sum()
    }

    /// Roughly the memory that they take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Decimals { mantissas, .. } => size_of_val(&mantissas[..]),
            Self::Cells(cells) => size_of_val(&cells[..]) + self.text_bytes(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<&str>) {
        if let (Self::Decimals { scale, mantissas }, Cell::Decimal(decimal)) = (&mut *self, cell) {
            if decimal.scale() != *scale && mantissas.is_empty() {
                *scale = decimal.scale();
            }
            if let Some(decimal) = decimal.rescaled(*scale) {
                return mantissas.push(decimal.mantissa());
            }
        }
        self.push_unlike(cell);
    }

    fn push_unlike(&mut self, cell: Cell<&str>) {
        if let Self::Cells(cells) = self {
            return cells.push(cell.owned());
        }
        if let Cell::Decimal(decimal) = cell {
            self.raise_scale(decimal.scale());
            if let Self::Decimals { scale, mantissas } = self
                && let Some(decimal) = decimal.rescaled(*scale)
            {
                return mantissas.push(decimal.mantissa());
            }
        }
        let mut cells = self.take_cells();
        cells.push(cell.owned());
        *self = Self::Cells(cells);
    }

    /// Does nothing unless every value fits the larger scale.
    fn raise_scale(&mut self, wanted: u8) {
        let Self::Decimals { scale, mantissas } = self else { return };
        let fits = |&mantissa: &i64| {
            Decimal::new(mantissa, *scale).and_then(|decimal| decimal.rescaled(wanted)).is_some()
        };
        if wanted > *scale && mantissas.iter().all(fits) {
            let factor = 10_i64.pow(u32::from(wanted - *scale));
            mantissas.iter_mut().for_each(|mantissa| *mantissa *= factor);
            *scale = wanted;
        }
    }

    fn take_cells(&mut self) -> Vec<Cell> {
        match self {
            Self::Decimals { mantissas, .. } => {
                let mut cells = Vec::with_capacity(mantissas.capacity());
                cells.extend(std::mem::take(self).iter().map(|cell| cell.owned()));
                cells
            }
            Self::Cells(cells) => std::mem::take(cells),
        }
    }

    /// Empties it, and keeps its memory if it holds decimals.
    pub(crate) fn clear(&mut self) {
        match self {
            Self::Decimals { mantissas, .. } => mantissas.clear(),
            Self::Cells(_) => *self = Self::default(),
        }
    }

    pub(crate) fn drop_last(&mut self) {
        match self {
            Self::Decimals { mantissas, .. } => drop(mantissas.pop()),
            Self::Cells(cells) => drop(cells.pop()),
        }
    }

    pub(crate) fn reverse(&mut self) {
        match self {
            Self::Decimals { mantissas, .. } => mantissas.reverse(),
            Self::Cells(cells) => cells.reverse(),
        }
    }

    pub(crate) fn split_off(&mut self, index: usize) -> Self {
        match self {
            Self::Decimals { scale, mantissas } => {
                Self::Decimals { scale: *scale, mantissas: mantissas.split_off(index) }
            }
            Self::Cells(cells) => Self::Cells(cells.split_off(index)),
        }
    }

    pub(super) fn append(&mut self, mut later: Self) {
        if let (&mut Self::Decimals { scale: ours, .. }, &Self::Decimals { scale: theirs, .. }) =
            (&mut *self, &later)
            && ours != theirs
        {
            self.raise_scale(theirs);
            later.raise_scale(ours);
        }
        match (&mut *self, &mut later) {
            (
                Self::Decimals { scale, mantissas },
                Self::Decimals { scale: theirs, mantissas: more },
            ) if scale == theirs => mantissas.append(more),
            _ => {
                let mut cells = self.take_cells();
                cells.append(&mut later.take_cells());
                *self = Self::Cells(cells);
            }
        }
    }

    /// The values at `indexes`, in that order.
    pub(super) fn picked(&self, indexes: &[usize]) -> Self {
        match self {
            Self::Decimals { scale, mantissas } => Self::Decimals {
                scale: *scale,
                mantissas: indexes.iter().map(|&index| mantissas[index]).collect(),
            },
            Self::Cells(cells) => {
                Self::Cells(indexes.iter().map(|&index| cells[index].clone()).collect())
            }
        }
    }
}

impl<'a> FromIterator<Cell<&'a str>> for Values {
    fn from_iter<T: IntoIterator<Item = Cell<&'a str>>>(cells: T) -> Self {
        let mut values = Self::default();
        cells.into_iter().for_each(|cell| values.push(cell));
        values
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mix_of_scales_and_kinds_comes_back() {
        let texts = "0 -7 21.5 21.53 0.000000000000000001 99999999999999.9 999999999999999 \
                     9223372036854775807 18446744073709551615 1e300 -0.0";
        let numbers = texts.split(' ').map(|text| Cell::parse_number(text.as_bytes()).unwrap());
        let pool: Vec<_> = numbers.chain([Cell::Bool(true), Cell::Text("21.5")]).collect();
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let most = random.usize(1..=pool.len());
            let cells: Vec<_> =
                (0..random.usize(..7)).map(|_| pool[random.usize(..most)]).collect();
            let (earlier, later) = cells.split_at(random.usize(..=cells.len()));
            let mut values = Values::from_iter(earlier.iter().copied());
            values.append(later.iter().copied().collect());
            assert_eq!(values.iter().collect::<Vec<_>>(), cells);
        }
    }
}
