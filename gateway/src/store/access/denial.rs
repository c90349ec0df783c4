//! Why a client is not let in.

use super::refusals::{Cause, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("this gateway needs a token; `saltline token create` makes one")]
    Missing,
    #[error("what was sent is not a token, which is slt_ and 28 more characters")]
    Malformed,
    #[error("the certificate does not have one common name that is a device id")]
    Nameless,
    #[error("the token is unknown, or has been revoked")]
    Unknown,
    #[error("the token has expired")]
    Expired,
    #[error("the token cannot be checked: {0}")]
    Unchecked(#[from] saltline_engine::Error),
}

impl Denial {
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Missing => Refusal(Cause::NoToken, "it sent no token"),
            Self::Malformed => Refusal(
                Cause::BadToken,
                "its password is not a token, which is slt_ and 28 more characters",
            ),
            Self::Nameless => Refusal(
                Cause::Certificate,
                "its certificate does not have one common name that is a device id",
            ),
            Self::Unknown => Refusal(Cause::BadToken, "its token is unknown, or has been revoked"),
            Self::Expired => Refusal(Cause::BadToken, "its token has expired"),
            Self::Unchecked(_) => {
                Refusal(Cause::Unavailable, "its token cannot be checked while storage is away")
            }
        }
    }
}
