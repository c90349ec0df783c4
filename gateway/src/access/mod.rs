//! Who may do what. `docs/security.md` is the manual.

pub mod admin_file;
mod policy;
mod record;
mod rights;
pub mod secret;
mod tokens;

use std::sync::Arc;

use saltline_engine::Engine;
use tokio_util::sync::CancellationToken;

pub use self::policy::{Auth, Endpoint, Mode, decide};
pub use self::record::Token;
pub use self::rights::{DeviceSpan, Kind, Rights};
pub use self::tokens::Tokens;

/// What a client holds once it is let in.
#[derive(Debug, Default)]
pub struct Pass {
    /// A token's id, or `certificate:` and a device. Empty where no one is asked who they are.
    pub id: String,
    pub rights: Rights,
    /// Ends all that is being done with it.
    pub revoked: CancellationToken,
}

impl Pass {
    /// For the clients of an open gateway, and for brokers, which guard their topics themselves.
    pub fn open() -> Arc<Self> {
        Arc::new(Self { rights: Rights::ALL.clone(), ..Self::default() })
    }

    pub fn is_open(&self) -> bool {
        self.id.is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("this gateway needs a token; `saltline token create` makes one")]
    Missing,
    #[error("the token is unknown, or has been revoked")]
    Unknown,
    #[error("the token cannot be checked: {0}")]
    Unchecked(#[from] saltline_engine::Error),
}

pub struct Access {
    pub mode: Mode,
    pub tokens: Tokens,
    open: Arc<Pass>,
}

impl Access {
    pub fn new(mode: Mode, engine: Arc<dyn Engine>) -> Self {
        Self { mode, tokens: Tokens::new(engine), open: Pass::open() }
    }

    /// Lets a client in by the first of `offered` that has a token's form, or else by its certificate.
    ///
    /// Clients have several places for a secret, and often fill the others with names that mean nothing here.
    pub async fn admit(
        &self,
        offered: &[&str],
        certificate: Option<&Arc<Pass>>,
    ) -> Result<Arc<Pass>, Denial> {
        if self.mode != Mode::Tokens {
            return Ok(self.open.clone());
        }
        let token = offered.iter().map(|text| text.trim()).find(|text| secret::is_token(text));
        match (token, certificate) {
            (Some(token), _) => self.tokens.pass(token).await?.ok_or(Denial::Unknown),
            (None, Some(pass)) if !pass.revoked.is_cancelled() => Ok(pass.clone()),
            _ if offered.iter().all(|text| text.is_empty()) => Err(Denial::Missing),
            _ => Err(Denial::Unknown),
        }
    }
}
