//! Who may do what. `docs/security.md` is the manual.

pub mod admin_file;
mod denial;
mod hardware;
mod policy;
mod principal;
pub mod refusals;
mod rights;
mod tokens;
mod visibility;

use std::sync::Arc;

use saltline_engine::Engine;

pub use self::denial::Denial;
use self::hardware::Hardware;
pub use self::policy::{Auth, Endpoint, Mode, decide};
pub use self::principal::Principal;
use self::refusals::Refusals;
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
