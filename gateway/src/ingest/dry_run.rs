//! Decoding without a gateway, as one with an empty store would.

use futures_util::FutureExt;
use saltline_engine::Batch;

use super::DeviceMemory;
use super::admission::{Admission, Draft, MessageContext, Outcome};
use crate::decode::{Decoder, Route, SPARKPLUG};
use crate::store::tags::{KnownTags, StagedTags};

/// What a message would become.
#[derive(Default)]
pub struct DryRun {
    pub points: Batch,
    /// Device, key and value.
    pub tags: Vec<(String, String, String)>,
    pub outcome: Outcome,
}

impl DryRun {
    /// Reads an MQTT message, and also returns the name of its rule.
    pub fn of_message(
        decoder: &Decoder,
        memory: &DeviceMemory,
        context: &MessageContext<'_>,
        topic: &str,
        payload: &[u8],
    ) -> (Self, Option<String>) {
        let mut rule = None;
        let dry_run = Self::run(memory, context, |admission| {
            rule = match decoder.message(topic, payload, context.device(), admission) {
                Route::Rule(name) => Some(name.to_owned()),
                Route::Batch(..) => Some("SDK batches".into()),
                Route::Sparkplug(_) => Some(SPARKPLUG.into()),
                Route::None => None,
            };
        });
        (dry_run, rule)
    }

    /// `decode` may be called more than once.
    pub fn run(
        memory: &DeviceMemory,
        context: &MessageContext<'_>,
        decode: impl FnMut(&mut Admission<'_, '_>),
    ) -> Self {
        let tags = StagedTags::new(&KnownTags::new(false), context.arrival);
        let mut draft = Draft::new(memory, None, tags, context.arrival);
        let whole = async {
            let (outcome, ()) = draft.admit(context, 0, decode).await.ok()?;
            Draft::place_events(&mut [&mut draft]).await.ok()?;
            Some(outcome)
        };
        // With no store, nothing waits or fails.
        let outcome =
            tokio::task::unconstrained(whole).now_or_never().flatten().unwrap_or_default();
        Self { points: draft.write.points, tags: draft.tags.take_set(), outcome }
    }
}
