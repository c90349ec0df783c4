//! Who a client is, and what it may do.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Rights;

/// A client that has been let in.
#[derive(Debug, Default)]
pub struct Principal {
    /// A token's id, or `certificate:` and a device. Empty where no one is asked who they are.
    pub id: String,
    pub rights: Rights,
    /// Ends all that is being done with it.
    pub revoked: CancellationToken,
}

impl Principal {
    /// For the clients of an open gateway, and for brokers, which guard their topics themselves.
    pub fn open() -> Arc<Self> {
        Arc::new(Self { rights: Rights::ALL.clone(), ..Self::default() })
    }

    pub fn is_open(&self) -> bool {
        self.id.is_empty()
    }
}
