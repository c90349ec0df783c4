//! Sparkplug messages that were kept with no rule to read them, as release 0.2.0 kept all.
//!
//! They are followed from the oldest on, and each reject is given the birth that held for it.

use saltline_engine::Error;

use crate::decode::{Code, sparkplug};
use crate::ingest::admission::Draft;
use crate::ingest::delete::listings;
use crate::ingest::memory::Link;
use crate::ingest::{DeviceMemory, Ingest, MessageContext};
use crate::store::access::Rights;
use crate::store::rejects::{Origin, Reject};
use crate::store::tags::StagedTags;

const REJECTS_PER_PAGE: usize = 1000;

pub async fn attach_births(ingest: &Ingest) -> Result<(), Error> {
    let page = |cursor| ingest.rejects.page(Some(Code::NoRule.as_str()), cursor, REJECTS_PER_PAGE);
    let is_sparkplug = |reject: &&Reject| {
        reject.origin == Origin::Mqtt && sparkplug::Topic::parse(&reject.topic).is_some()
    };
    let (mut cursors, mut cursor) = (Vec::new(), Some(i64::MAX));
    while cursor.is_some() && ingest.decoder().built_in_rules {
        let page = page(cursor).await?;
        cursors.extend(page.rejects.iter().find(is_sparkplug).map(|newest| newest.at + 1));
        cursor = page.next;
    }
    let (memory, mut followed) = (DeviceMemory::new(false), 0);
    for cursor in cursors.into_iter().rev() {
        let (rejects, mut changes) = (page(Some(cursor)).await?.rejects, Vec::new());
        let fresh = rejects.iter().rev().filter(is_sparkplug).filter(|one| one.at >= followed);
        for reject in Vec::from_iter(fresh) {
            let Reject { at, topic, payload, .. } = reject;
            let rights = reject.rights.as_ref().unwrap_or(Rights::ALL);
            let context = MessageContext {
                rights,
                is_granted: rights.is_granted(topic),
                // The gateway may have been away, and the log evicts.
                link: Link::Lossy,
                ..MessageContext::new(*at, ingest.max_future)
            };
            let mut draft = Draft::new(&memory, None, StagedTags::new(&ingest.tags, *at), *at);
            let read = draft.admit(&context, payload.len(), |sink| {
                ingest.decoder().message(topic, payload, context.device(), sink);
            });
            if let (Some(known), None) = (read.await?.0.known, &reject.sparkplug) {
                let sparkplug = Some(sparkplug::narrowed(*known, topic, payload));
                let mut new = Reject { sparkplug, ..reject.clone() };
                new.listings = listings(&ingest.decoder(), &new, None);
                reject.replace(&new, &mut changes);
            }
            tokio::task::coop::consume_budget().await;
        }
        followed = cursor;
        ingest.engine.catalog_write(changes).await?;
    }
    Ok(())
}
