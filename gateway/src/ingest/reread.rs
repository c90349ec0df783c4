//! Decoding a message from the reject log as it would be decoded if it arrived today, at its old time.

use std::sync::Arc;

use futures_util::TryStreamExt;
use saltline_engine::Error;
use saltline_sdk::BootId;

use crate::base::time;
use crate::decode::{Code, line, sparkplug};
use crate::ingest::admission::{Admission, Draft};
use crate::ingest::memory::RepeatedHours;
use crate::ingest::{Delivery, Ingest, MessageContext, Outcome};
use crate::store::access::Rights;
use crate::store::rejects::{Origin, Reject};
use crate::store::sparkplug::is_confirmed;

pub struct Decoded<'a> {
    pub draft: Draft<'a>,
    pub outcome: Outcome,
}

/// What a message is read with, beyond its own bytes.
#[derive(Clone, Default)]
pub struct Evidence {
    pub hours: Option<Arc<RepeatedHours>>,
    pub boot_start: Option<(BootId, i64)>,
}

/// `None` if the reject does not hold a whole message.
pub async fn decode_again<'a>(
    ingest: &'a Ingest,
    reject: &Reject,
    Evidence { hours, boot_start }: Evidence,
) -> Result<Option<Decoded<'a>>, Error> {
    let mut draft = ingest.draft(reject.at, time::now());
    draft.clocks.hours = hours;
    let limits = MessageContext { boot_start, ..ingest.context(reject.at, time::now()) };
    decode_into(draft, ingest, limits, reject).await
}

/// The same, in a draft and within the limits of the caller's.
pub async fn decode_into<'a>(
    mut draft: Draft<'a>,
    ingest: &Ingest,
    limits: MessageContext<'_>,
    reject: &Reject,
) -> Result<Option<Decoded<'a>>, Error> {
    let (Reject { topic, payload, .. }, decoder) = (reject, &ingest.decoder());
    let decoder = &**decoder;
    let mut known = reject.sparkplug.clone();
    if let Some(known) = known.as_mut().filter(|known| known.is_doubtful)
        && let Some(topic) = sparkplug::Topic::parse(topic)
    {
        known.is_doubtful = !is_confirmed(&*ingest.engine, &topic.device_id(), reject.at).await?;
    }
    // Its sender's, never those of the admin who replays it.
    let rights = reject.rights.as_ref().unwrap_or(Rights::ALL);
    let context = MessageContext {
        known: known.as_ref(),
        rights,
        is_granted: matches!(reject.origin, Origin::Mqtt) && rights.is_granted(topic),
        backfill: reject.backfill,
        delivery: Delivery::Replayed,
        ..limits
    };
    let decode: &(dyn Fn(&mut Admission<'_, '_>) + Sync) = match &reject.origin {
        Origin::Mqtt => &|sink| drop(decoder.message(topic, payload, context.device(), sink)),
        Origin::Json(device) => &|sink| decoder.json(device, payload, sink),
        Origin::Lines(request) => {
            let options = ingest.line_options(request, context.rights).await?;
            &move |sink| line::decode(payload, &decoder.line, options.clone(), sink)
        }
        Origin::Unread => return Ok(None),
    };
    draft.write.is_history = reject.history;
    let (outcome, ()) = draft.admit(&context, payload.len(), decode).await?;
    Ok(Some(Decoded { draft, outcome }))
}

/// What the order of the kept messages says of their times in an hour that the clocks repeated.
pub async fn kept_repeated_hours(ingest: &Ingest) -> Result<Option<Arc<RepeatedHours>>, Error> {
    let mut times = Vec::new();
    // Those that lacked a zone may have one now.
    for code in [Code::AmbiguousTime, Code::InvalidTime] {
        let mut pages = ingest.rejects.pages(Some(code.as_str()));
        while let Some(rejects) = pages.try_next().await? {
            for reject in &rejects {
                if let Some(mut decoded) = decode_again(ingest, reject, Evidence::default()).await?
                {
                    times.append(&mut decoded.draft.clocks.unplaced);
                }
                tokio::task::coop::consume_budget().await;
            }
        }
    }
    Ok(RepeatedHours::find(times).map(Arc::new))
}
