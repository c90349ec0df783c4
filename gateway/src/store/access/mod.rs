//! Who may do what. `docs/security.md` is the manual.

pub mod admin_file;
mod hardware;
mod policy;
mod principal;

pub mod refusals;
mod rights;

mod tokens;
mod visibility;

use std::sync::Arc;

use saltline_engine::Engine;

use self::hardware::Hardware;
pub use self::policy::{Auth, Endpoint, Mode, decide};
pub use self::principal::Principal;
use self::refusals::{Cause, Refusal, Refusals};
pub use self::rights::{DeviceSpan, Kind, Rights};
pub use self::tokens::{Token, Tokens};
pub use self::visibility::Visibility;
use crate::base::metrics::RefusalCounts;
use crate::base::secret;

/// A client's certificate that the TLS handshake has accepted.
#[derive(Clone, Debug)]
pub enum Certificate {
    Device(Arc<Principal>),
    Nameless,
}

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

pub struct Access {
    pub mode: Mode,
    pub tokens: Tokens,
    pub hardware: Hardware,
    pub refusals: Arc<Refusals>,
    open: Arc<Principal>,
}

impl Access {
    pub fn new(mode: Mode, engine: Arc<dyn Engine>, refused: RefusalCounts) -> Self {
        let refusals = Arc::new(Refusals::new(refused));
        let (tokens, hardware) = (Tokens::new(engine.clone()), Hardware::new(engine));
        Self { mode, tokens, hardware, refusals, open: Principal::open() }
    }

    /// Lets a client in by the first of `offered` that has a token's form, or else by its certificate.
    ///
    /// Clients have several places for a secret, and often fill the others with names that mean nothing here.
    pub async fn admit(
        &self,
        offered: &[&str],
        certificate: Option<&Certificate>,
    ) -> Result<Arc<Principal>, Denial> {
        if self.mode != Mode::Tokens {
            return Ok(self.open.clone());
        }
        self.identify(offered, certificate).await
    }

    /// Like [`admit`](Self::admit), on an open gateway too.
    pub async fn identify(
        &self,
        offered: &[&str],
        certificate: Option<&Certificate>,
    ) -> Result<Arc<Principal>, Denial> {
        let token = offered.iter().map(|text| text.trim()).find(|text| secret::is_token(text));
        match (token, certificate) {
            (Some(token), _) => self.tokens.authenticate(token).await,
            (None, Some(Certificate::Device(principal))) if !principal.revoked.is_cancelled() => {
                Ok(principal.clone())
            }
            (None, Some(Certificate::Nameless)) => Err(Denial::Nameless),
            _ if offered.iter().all(|text| text.is_empty()) => Err(Denial::Missing),
            _ => Err(Denial::Malformed),
        }
    }
}
