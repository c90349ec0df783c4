//! The one place that uses bincode.

use bincode::config::{Configuration, standard};
use bincode::{BorrowDecode, Encode};

use super::message::{WireError, within};

const CONFIG: Configuration = standard();

/// Appends a field. A list is its length as a `usize`, then its items.
pub(super) fn put(out: &mut Vec<u8>, field: impl Encode) {
    bincode::encode_into_std_write(field, out, CONFIG).expect("writing to a vector cannot fail");
}

/// Reads fields one by one, borrowed, so that no length is believed before it is checked.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    /// `T` must not own a list or a text: bincode would allocate whatever length is claimed.
    pub(super) fn take<T: BorrowDecode<'a, ()> + Copy>(&mut self) -> Result<T, WireError> {
        let (field, length) = bincode::borrow_decode_from_slice(self.0, CONFIG)
            .map_err(|_| WireError::Malformed("a field is cut short or invalid"))?;
        self.0 = &self.0[length..];
        Ok(field)
    }

    pub(super) fn list<T>(
        &mut self,
        limit: usize,
        what: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T, WireError>,
    ) -> Result<Vec<T>, WireError> {
        let length = within(self.take()?, limit, what)?;
        (0..length).map(|_| item(self)).collect()
    }

    /// Reads an index into a list of `length` items.
    pub(super) fn index(&mut self, length: usize) -> Result<usize, WireError> {
        let index = self.take()?;
        if index < length { Ok(index) } else { Err(WireError::Malformed("an index is too large")) }
    }

    pub(super) fn finish(self) -> Result<(), WireError> {
        if self.0.is_empty() { Ok(()) } else { Err(WireError::Malformed("bytes follow the end")) }
    }
}
