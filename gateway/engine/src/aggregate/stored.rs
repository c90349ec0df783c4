//! A summary as the bytes that a block keeps beside a column. The usual one takes about 25.
//!
//! ```text
//! form    a scale, or WIDE; with PARTIAL added unless every point of the block has a number,
//!         and COUNTED if `increase` is known. With an area, a scale has TIMED added, and WIDE is WIDE_TIMED
//! PARTIAL count, skipped; then, unless count is 0: first's time - oldest, newest - last's time
//! COUNTED resets
//! scale   signed varints at that scale: first; last, min and max less first; sum less count × first
//! WIDE    first, last, min, max and sum in full
//! resets  unless there are none: increase, in the same form
//! TIMED   area, in full
//! ```
//!
//! Data formats 1 and 2 lack COUNTED, and end with an increase that took every fall for a reset. It is never read.
//! Formats 1 to 3 have no area.

use std::ops::RangeInclusive;

use super::counter::Increase;
use super::number::{ATTOS_AT_SCALE, Number, ONE, Sample};
use super::sum::{ATTOS_MAX, Floats, Partials, Sum};
use super::summary::Summary;
use crate::model::{Malformed, Put, Reader};

const WIDE: u8 = 0x20;
const TIMED: u8 = 0x21;
const WIDE_TIMED: u8 = 0x3f;
const COUNTED: u8 = 0x40;
const PARTIAL: u8 = 0x80;

impl Summary {
    /// Appends it as part of a block of `points` that spans `times`.
    pub(crate) fn encode(&self, points: usize, times: RangeInclusive<i64>, out: &mut Vec<u8>) {
        let (narrow, is_partial) = (self.narrow(), self.count != points as u64);
        let resets = self.increase.as_ref().map(|increase| increase.resets);
        let flags = if is_partial { PARTIAL } else { 0 } | resets.map_or(0, |_| COUNTED);
        let (wide, timed) = if self.held.is_some() { (WIDE_TIMED, TIMED) } else { (WIDE, 0) };
        out.push(narrow.map_or(wide, |(scale, _)| scale + timed) | flags);
        if is_partial {
            out.put_varint(self.count);
            out.put_varint(self.skipped);
            if self.count == 0 {
                return;
            }
            out.put_varint((self.first.time - times.start()) as u64);
            out.put_varint((times.end() - self.last.time) as u64);
        }
        resets.into_iter().for_each(|resets| out.put_varint(resets));
        if let Some((_, terms)) = narrow {
            let count = 5 + usize::from(self.stored_increase().is_some());
            terms.into_iter().take(count).for_each(|term| out.put_signed(term));
        } else {
            for number in [self.first.value, self.last.value, self.min, self.max] {
                encode_sum(&number.into(), out);
            }
            encode_sum(&self.sum, out);
            self.stored_increase().into_iter().for_each(|total| encode_sum(total, out));
        }
        self.held.iter().for_each(|held| encode_sum(&held.area, out));
    }

    /// Without resets, it follows from `first` and `last`.
    fn stored_increase(&self) -> Option<&Sum> {
        self.increase
            .as_ref()
            .filter(|increase| increase.resets > 0)
            .map(|increase| &increase.total)
    }

    fn narrow(&self) -> Option<(u8, [i64; 6])> {
        let number = |number| if let Number::Exact(attos) = number { Some(attos) } else { None };
        let sum = |sum: &Sum| (sum.whole == 0 && sum.float_part().is_none()).then_some(sum.attos);
        let first = number(self.first.value)?;
        let attos = [
            first,
            number(self.last.value)? - first,
            number(self.min)? - first,
            number(self.max)? - first,
            sum(&self.sum)?.checked_sub(first.checked_mul(self.count.into())?)?,
            self.stored_increase().map_or(Some(0), sum)?,
        ];
        let divides = |&unit: &i64| attos.iter().all(|term| term % i128::from(unit) == 0);
        let scale = ATTOS_AT_SCALE.iter().position(divides)?;
        let mut terms = [0; 6];
        for (term, attos) in terms.iter_mut().zip(attos) {
            *term = (attos / i128::from(ATTOS_AT_SCALE[scale])).try_into().ok()?;
        }
        Some((scale as u8, terms))
    }

    pub(crate) fn decode(
        mut reader: Reader<'_>,
        points: usize,
        times: RangeInclusive<i64>,
    ) -> Result<Self, Malformed> {
        let form = reader.byte()?;
        let (mut count, mut skipped) = (points as u64, 0);
        let (mut oldest, mut newest) = times.into_inner();
        if form & PARTIAL != 0 {
            (count, skipped) = (reader.varint()?, reader.varint()?);
            if count.saturating_add(skipped) > points as u64 {
                return Err(Malformed);
            } else if count == 0 {
                return Ok(Self { skipped, ..Self::default() });
            }
            oldest = oldest.saturating_add_unsigned(reader.varint()?);
            newest = newest.saturating_sub_unsigned(reader.varint()?);
        }
        let resets = (form & COUNTED != 0).then(|| reader.varint()).transpose()?;
        let has_total = match resets {
            Some(resets) if resets >= count => return Err(Malformed),
            resets => resets > Some(0),
        };
        let (form, has_area) = match form & !(PARTIAL | COUNTED) {
            WIDE_TIMED => (WIDE, true),
            form @ TIMED.. => (form - TIMED, true),
            form => (form, false),
        };
        let ([first, last, min, max], sum, total) = match form {
            WIDE => {
                let mut number = || decode_number(&mut reader);
                let numbers = [number()?, number()?, number()?, number()?];
                let sum = decode_sum(&mut reader)?;
                (numbers, sum, has_total.then(|| decode_sum(&mut reader)).transpose()?)
            }
            scale => {
                let unit = i128::from(*ATTOS_AT_SCALE.get(usize::from(scale)).ok_or(Malformed)?);
                let first = i128::from(reader.signed()?) * unit;
                let mut plus = |base: Option<i128>| {
                    let term = i128::from(reader.signed()?) * unit;
                    checked(base.and_then(|base| base.checked_add(term))).map(Number::Exact)
                };
                let base = Some(first);
                let numbers = [Number::Exact(first), plus(base)?, plus(base)?, plus(base)?];
                let sum = plus(first.checked_mul(count.into()))?.into();
                (numbers, sum, has_total.then(|| plus(Some(0))).transpose()?.map(Sum::from))
            }
        };
        let increase = resets.map(|resets| match total {
            Some(total) => Increase { total, resets },
            None => Increase::between(first, last),
        });
        let (first, last) =
            (Sample { time: oldest, value: first }, Sample { time: newest, value: last });
        let mut summary =
            Self { count, skipped, sum, min, max, first, last, increase, ..Self::default() };
        if has_area {
            summary.set_area(decode_sum(&mut reader)?);
        }
        Ok(summary)
    }
}

/// Whole units and attos, each as two signed varints, and the two lists of partial floats.
fn encode_sum(sum: &Sum, out: &mut Vec<u8>) {
    for part in [sum.whole + sum.attos / ONE, sum.attos % ONE] {
        out.put_signed((part / ONE) as i64);
        out.put_signed((part % ONE) as i64);
    }
    let floats = sum.float_part().cloned().unwrap_or_default();
    for Partials(partials) in [floats.ordinary, floats.huge] {
        out.put_varint(partials.len() as u64);
        out.extend(partials.iter().flat_map(|partial| partial.to_le_bytes()));
    }
}

fn decode_sum(reader: &mut Reader<'_>) -> Result<Sum, Malformed> {
    let mut part = || Ok(i128::from(reader.signed()?) * ONE + i128::from(reader.signed()?));
    let (whole, attos) = (part()?, part()?);
    let mut partials = || {
        let floats = (0..reader.count()?).map(|_| reader.array().map(f64::from_le_bytes));
        floats.collect::<Result<_, _>>().map(Partials)
    };
    let (ordinary, huge) = (partials()?, partials()?);
    let has_floats = ordinary.0.len() + huge.0.len() > 0;
    let floats = has_floats.then(|| Box::new(Floats { ordinary, huge }));
    Ok(Sum { whole, attos, floats })
}

/// A number is stored as the sum of itself alone.
fn decode_number(reader: &mut Reader<'_>) -> Result<Number, Malformed> {
    let sum = decode_sum(reader)?;
    if sum.float_part().is_some() {
        return Ok(Number::Float(sum.divided_by(1.0)));
    }
    checked(sum.whole.checked_mul(ONE).and_then(|whole| whole.checked_add(sum.attos)))
        .map(Number::Exact)
}

fn checked(attos: Option<i128>) -> Result<i128, Malformed> {
    attos.filter(|attos| (-ATTOS_MAX..=ATTOS_MAX).contains(attos)).ok_or(Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cell, Column};

    /// If this fails, stored folders may no longer open: `docs/formats.md` explains these bytes.
    #[test]
    fn golden_bytes() {
        for (values, expected, increase) in [
            ("100 101 100.5 103", "6200d00f3c003c5a00da0400808090bbbad6adf00d0000", Some(("3", 0))),
            ("1 0 1 0", "6102020101000302000400000000", Some(("1", 2))),
            ("50 0 50 51", "21640263026100c80100000000", None),
        ] {
            let mut column = Column::new("m".into());
            for (value, row) in values.split(' ').zip(0..) {
                column.rows.push(row);
                column.values.push(Cell::parse_number(value.as_bytes()).unwrap());
            }
            let mut bytes = Vec::new();
            Summary::of_column(&column, &[0, 1, 2, 3]).encode(4, 0..=3, &mut bytes);
            assert_eq!(String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))), expected);

            let mut total = Vec::new();
            let read = Summary::decode(Reader(&bytes), 4, 0..=3).unwrap().increase;
            assert!(read.iter().all(|read| read.total.write_json(&mut total)));
            assert_eq!(read.map(|read| (str::from_utf8(&total).unwrap(), read.resets)), increase);
        }
    }
}
