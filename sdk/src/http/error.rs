//! Why a request has no answer that can be used.

use std::error::Error as _;
use std::time::Duration;

use reqwest::StatusCode;

/// None repeats an address that was refused, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the address is no http:// or https:// URL of a gateway")]
    Url,
    #[error("the address holds credentials")]
    Credentials,
    #[error("the token would cross the network unencrypted")]
    Plaintext,
    #[error(transparent)]
    Tls(#[from] crate::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("cannot reach a gateway at {0}: {cause}", cause = root_cause(.1))]
    Unreachable(String, reqwest::Error),
    #[error("timed out: the gateway at {0} did not answer for {1:?}")]
    Silent(String, Duration),
    #[error("timed out: the gateway sent nothing for {0:?}")]
    Stalled(Duration),
    #[error("{0}: {cause}", cause = root_cause(.0))]
    BrokeOff(reqwest::Error),
    #[error("{0} redirects to {1}; give the gateway's own address")]
    Redirect(String, String),
    /// The gateway's own error.
    #[error("{1}")]
    Status(StatusCode, String),
    #[error("{0} answered {1}; is it a Saltline gateway?")]
    Foreign(String, StatusCode),
    #[error("the gateway's answer is not what was expected")]
    Malformed(#[from] serde_json::Error),
}

impl Error {
    /// Whether it is the gateway's answer with this status.
    pub fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status(status, _) if *status == wanted)
    }
}

/// The outermost error only says that a request failed, and the innermost says why.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}
