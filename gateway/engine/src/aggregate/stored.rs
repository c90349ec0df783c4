//! A summary as the bytes that a block keeps beside a column. The usual one takes about 15.
//!
//! ```text
//! form    a scale, or WIDE; with PARTIAL added unless every point of the block has a number
//! PARTIAL count, skipped; then, unless count is 0: first's time - oldest, newest - last's time
//! scale   signed varints at that scale: first; last, min and max less first; sum less count × first; increase
//! WIDE    first, last, min, max, sum and increase in full
//! ```

use std::ops::RangeInclusive;

use super::number::{ATTOS_AT_SCALE, Number, ONE};
use super::sum::{ATTOS_MAX, Floats, Partials, Sum};
use super::summary::{Sample, Summary};
use crate::encoding::{Malformed, Put, Reader};

const WIDE: u8 = 0x20;
const PARTIAL: u8 = 0x80;

impl Summary {
    /// Appends it as part of a block of `points` that spans `times`.
    pub(crate) fn encode(&self, points: usize, times: RangeInclusive<i64>, out: &mut Vec<u8>) {
        let (narrow, is_partial) = (self.narrow(), self.count != points as u64);
        out.push(narrow.map_or(WIDE, |(scale, _)| scale) | if is_partial { PARTIAL } else { 0 });
        if is_partial {
            out.put_varint(self.count);
            out.put_varint(self.skipped);
            if self.count == 0 {
                return;
            }
            out.put_varint((self.first.time - times.start()) as u64);
            out.put_varint((times.end() - self.last.time) as u64);
        }
        if let Some((_, terms)) = narrow {
            return terms.into_iter().for_each(|term| out.put_signed(term));
        }
        for number in [self.first.value, self.last.value, self.min, self.max] {
            encode_sum(&number.into(), out);
        }
        encode_sum(&self.sum, out);
        encode_sum(&self.increase, out);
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
            sum(&self.increase)?,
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
        let ([first, last, min, max], sum, increase) = match form & !PARTIAL {
            WIDE => {
                let mut number = || decode_number(&mut reader);
                let numbers = [number()?, number()?, number()?, number()?];
                (numbers, decode_sum(&mut reader)?, decode_sum(&mut reader)?)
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
                (numbers, plus(first.checked_mul(count.into()))?.into(), plus(Some(0))?.into())
            }
        };
        let (first, last) =
            (Sample { time: oldest, value: first }, Sample { time: newest, value: last });
        Ok(Self { count, skipped, sum, min, max, first, last, increase })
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
    let floats = Some(Box::new(Floats { ordinary: partials()?, huge: partials()? }));
    Ok(Sum { whole, attos, floats })
}

/// A number is stored as the sum of itself alone.
fn decode_number(reader: &mut Reader<'_>) -> Result<Number, Malformed> {
    let sum = decode_sum(reader)?;
    if sum.float_part().is_some() {
        return Ok(Number::Float(sum.divided_by(1)));
    }
    checked(sum.whole.checked_mul(ONE).and_then(|whole| whole.checked_add(sum.attos)))
        .map(Number::Exact)
}

fn checked(attos: Option<i128>) -> Result<i128, Malformed> {
    attos.filter(|attos| (-ATTOS_MAX..=ATTOS_MAX).contains(attos)).ok_or(Malformed)
}
