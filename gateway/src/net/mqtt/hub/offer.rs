//! Handing connected subscribers a message that is kept elsewhere until one of them has it.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::watch;

use super::mailbox::{Parcel, Placement};
use super::state::{Hub, Subscriber};
use crate::net::mqtt::subscriptions::{FilterTree, split_share};
use crate::store::access::Principal;
use crate::store::broker::{Message, QoS};

pub struct Offer(watch::Receiver<bool>);

impl Offer {
    /// True once a subscriber has acknowledged it, or at QoS 0 was sent it. False once none of them will.
    pub async fn delivered(mut self) -> bool {
        self.0.wait_for(|&is_delivered| is_delivered).await.is_ok()
    }
}

impl Hub {
    /// `accepts` picks among the subscriptions that may get it, by their connection's number, token and filter.
    /// `None` if nobody takes it, or has room for it.
    ///
    /// It goes at QoS 1 at most, and no session keeps it.
    pub fn offer(
        &self,
        mut message: Message,
        accepts: impl Fn(u64, &Principal, &str) -> bool,
    ) -> Option<Offer> {
        let (delivered, offer) = watch::channel(false);
        (message.delivered, message.qos) = (Some(delivered), message.qos.min(QoS::AtLeastOnce));
        let (message, stamp) = (Arc::new(message), *self.settled.borrow());
        let (routes, mut takers) = (self.routes.read(), Vec::new());
        for subscriber in allowed(&routes, &message.topic, |principal, _| {
            message.visibility.includes(principal, &message.topic)
        }) {
            let session = &subscriber.session;
            if !takers.contains(&session.id)
                && let Some(live) = &mut session.mailbox.lock().live
                && !live.is_full()
                && accepts(live.link.number, &session.principal, split_share(&subscriber.filter).1)
            {
                let delivery = subscriber.options.delivery(message.clone(), false);
                let parcel = Parcel::new((vec![0], vec![delivery]), 1, &self.parcel_bytes, 0);
                live.add(stamp, Arc::new(parcel), Placement::InMemory, false);
                takers.push(session.id);
            }
        }
        (!takers.is_empty()).then_some(Offer(offer))
    }

    /// The numbers of the connections whose subscriptions to `topic` `accepts` picks. Of a shared one, only one.
    pub fn listeners(&self, topic: &str, accepts: impl Fn(&Principal, &str) -> bool) -> Vec<u64> {
        let (routes, mut shares) = (self.routes.read(), HashMap::default());
        let mut numbers = Vec::new();
        for subscriber in allowed(&routes, topic, accepts) {
            let Some(live) = &subscriber.session.mailbox.lock().live else { continue };
            let number = live.link.number;
            if split_share(&subscriber.filter).0.is_some() {
                let chosen = shares.entry(&subscriber.filter).or_insert(number);
                *chosen = number.min(*chosen);
            } else {
                numbers.push(number);
            }
        }
        numbers.extend(shares.into_values());
        numbers
    }
}

/// The subscriptions to `topic` that `accepts` picks, those of the highest QoS first.
fn allowed<'a>(
    routes: &'a FilterTree<Subscriber>,
    topic: &str,
    accepts: impl Fn(&Principal, &str) -> bool,
) -> Vec<&'a Subscriber> {
    let mut found = Vec::new();
    routes.matches(topic, &mut |_, it| {
        found.extend(accepts(&it.session.principal, split_share(&it.filter).1).then_some(it));
    });
    found.sort_by_key(|subscriber| Reverse(subscriber.options.qos));
    found
}
