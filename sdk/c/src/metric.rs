//! A metric's name and value.

use std::ffi::c_char;

use saltline_sdk::Value;

use crate::status::{Failure, text};

const FLOAT: u32 = 1;
const INT: u32 = 2;
const UINT: u32 = 3;
const BOOL: u32 = 4;
const TEXT: u32 = 5;

/// A name and a value, as the functions below make them. It borrows its texts.
#[repr(C)]
pub struct Metric {
    name: *const c_char,
    kind: u32,
    bits: u64,
    text: *const c_char,
}

impl Metric {
    pub unsafe fn read<'a>(&self) -> Result<(&'a str, Value), Failure> {
        let name = unsafe { text(self.name, "a metric's name") }?;
        let value = match self.kind {
            FLOAT => f64::from_bits(self.bits).into(),
            INT => self.bits.cast_signed().into(),
            UINT => self.bits.into(),
            BOOL => (self.bits != 0).into(),
            TEXT => unsafe { text(self.text, "a metric's text") }?.into(),
            _ => {
                return Err(Failure::misuse(format!(
                    "the metric {name:?} was not made by a saltline_ function"
                )));
            }
        };
        Ok((name, value))
    }
}

/// NaN and the infinities are no reading, and are left out.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_double(name: *const c_char, value: f64) -> Metric {
    Metric { name, kind: FLOAT, bits: value.to_bits(), text: std::ptr::null() }
}

/// The number that it prints as: `21.3f` is stored as 21.3.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_float(name: *const c_char, value: f32) -> Metric {
    saltline_double(name, Value::from(value).as_f64().unwrap_or(f64::NAN))
}

/// A whole number.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_int(name: *const c_char, value: i64) -> Metric {
    Metric { name, kind: INT, bits: value.cast_unsigned(), text: std::ptr::null() }
}

/// A whole number that may be above `INT64_MAX`.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_uint(name: *const c_char, value: u64) -> Metric {
    Metric { name, kind: UINT, bits: value, text: std::ptr::null() }
}

/// True or false.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_bool(name: *const c_char, value: bool) -> Metric {
    Metric { name, kind: BOOL, bits: value.into(), text: std::ptr::null() }
}

/// Text, which stays text even when it looks like a number.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_text(name: *const c_char, value: *const c_char) -> Metric {
    Metric { name, kind: TEXT, bits: 0, text: value }
}
