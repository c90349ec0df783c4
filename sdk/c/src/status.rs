//! How a call ends, and the guard that keeps a panic from crossing into C.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use saltline_sdk::Error;

/// How a call ended. `saltline_error` explains all but `SALTLINE_OK`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "C has no namespaces")]
pub enum Status {
    SaltlineOk = 0,
    /// An argument or a setting is not valid, or the client was opened before a `fork`.
    SaltlineMisuse,
    /// The point is not valid, and was not written.
    SaltlineInvalidPoint,
    /// The spool is at its cap, and the point was not written.
    SaltlineSpoolFull,
    /// Another client has the spool folder open.
    SaltlineSpoolLocked,
    /// The spool cannot be read or written. An open client keeps trying.
    SaltlineDisk,
    /// A flush ran out of time. The client keeps trying.
    SaltlineTimeout,
    /// The gateway refuses points for now. The client keeps trying them.
    SaltlineRefused,
    /// Points are invalid for good. The gateway's reject log has them.
    SaltlineRejected,
    /// Points were dropped from a full spool, or lost to damage.
    SaltlineLost,
    /// A fault in the library.
    SaltlineInternal,
}

pub struct Failure(pub Status, pub String);

impl Failure {
    pub fn misuse(message: impl Into<String>) -> Self {
        Self(Status::SaltlineMisuse, message.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Config(_) => Status::SaltlineMisuse,
            Error::InvalidPoint(_) => Status::SaltlineInvalidPoint,
            Error::SpoolFull { .. } => Status::SaltlineSpoolFull,
            Error::SpoolLocked(_) => Status::SaltlineSpoolLocked,
            Error::NewerSpool { .. } | Error::Disk(_) => Status::SaltlineDisk,
            Error::Timeout { .. } => Status::SaltlineTimeout,
            Error::Refused { .. } => Status::SaltlineRefused,
            Error::Rejected { .. } => Status::SaltlineRejected,
            Error::Lost { .. } => Status::SaltlineLost,
            _ => Status::SaltlineInternal,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub fn guard(call: impl FnOnce() -> Result<(), Failure>) -> Status {
    let panicked = |_| {
        Err(Failure(Status::SaltlineInternal, "a fault in the library; see standard error".into()))
    };
    let Err(Failure(status, message)) =
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(panicked)
    else {
        return Status::SaltlineOk;
    };
    let _ = LAST_ERROR.try_with(|last| last.replace(c_text(&message)));
    status
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn saltline_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

pub unsafe fn optional_text<'a>(
    pointer: *const c_char,
    what: &str,
) -> Result<Option<&'a str>, Failure> {
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| Failure::misuse(format!("{what} is not UTF-8")))
}

pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<&'a str, Failure> {
    unsafe { optional_text(pointer, what) }?
        .ok_or_else(|| Failure::misuse(format!("{what} is NULL")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("on purpose")), Status::SaltlineInternal);
        assert!(unsafe { text(saltline_error(), "") }.is_ok_and(|text| text.contains("a fault")));
    }
}
