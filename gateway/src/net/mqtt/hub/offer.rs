//! Handing connected subscribers a message that is kept elsewhere until one of them has it.

use std::sync::Arc;

use tokio::sync::watch;

use super::mailbox::{Parcel, Placement};
use super::state::Hub;
use crate::net::mqtt::subscriptions::split_share;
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
    /// `None` if nobody takes it.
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
        routes.matches(&message.topic, &mut |_, subscriber| {
            let session = &subscriber.session;
            if !takers.contains(&session.id)
                && message.visibility.includes(&session.principal, &message.topic)
                && let Some(live) = &mut session.mailbox.lock().live
                && accepts(live.link.number, &session.principal, split_share(&subscriber.filter).1)
            {
                let delivery = subscriber.options.delivery(message.clone(), false);
                let parcel = Parcel::new((vec![0], vec![delivery]), 1, &self.parcel_bytes, 0);
                live.add(stamp, Arc::new(parcel), Placement::InMemory, false);
                takers.push(session.id);
            }
        });
        (!takers.is_empty()).then_some(Offer(offer))
    }
}
