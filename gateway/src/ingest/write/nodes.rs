//! Catching up with the Sparkplug nodes that were online when the gateway last heard of them.

use std::time::Duration;

use saltline_engine::Error;

use super::{PendingWrite, Sender};
use crate::base::metrics::Source;
use crate::base::time;
use crate::decode::sparkplug::{self, Topic};
use crate::ingest::Ingest;
use crate::store::access::Principal;
use crate::store::sparkplug::{Session, online, sessions};

/// Between requests, so that a fleet's births do not overrun the broker's queue.
const REBIRTH_PACE: Duration = Duration::from_millis(10);

impl Ingest {
    /// Sets offline the nodes whose connections ended with the last run. It must come before any message.
    pub async fn end_direct_nodes(&self) -> Result<(), Error> {
        // On a shared store, they may be connected to another gateway.
        if self.engine.is_shared() {
            return Ok(());
        }
        let sender =
            Sender { is_history: true, ..Sender::new("gateway", Source::Mqtt, Principal::open()) };
        let mut page = sessions(&*self.engine, "").await?;
        while let Some((last, _)) = page.last() {
            self.engine.ready().await?;
            let mut write = self.begin(&sender);
            for (node, session) in page.iter().filter(|(_, session)| session.is_direct) {
                write.end_node(node, session).await?;
            }
            write.store().await?;
            page = sessions(&*self.engine, last).await?;
        }
        Ok(())
    }

    /// Asks the nodes at a broker for their births, since it kept none of their changes for `connection`.
    ///
    /// `is_subscribed` is given the topic of a node's births, and `publish` a request's topic and payload.
    pub async fn ask_for_births(
        &self,
        connection: u64,
        is_subscribed: impl Fn(&str) -> bool,
        publish: impl Fn(String, Vec<u8>) -> bool,
    ) -> Result<(), Error> {
        let mut page = sessions(&*self.engine, "").await?;
        while let Some((last, _)) = page.last().filter(|_| self.decoder().built_in_rules) {
            for (node, session) in page.iter().filter(|(_, session)| !session.is_direct) {
                let births = Topic::of_births(node);
                if is_subscribed(&births)
                    && !self.memory.nodes.is_born_on(node, connection)
                    && !online(&*self.engine, node, session).await?.is_empty()
                    && let Some(topic) = Topic::parse(&births)
                {
                    let (topic, payload) = sparkplug::rebirth_request(&topic, time::now());
                    if publish(topic, payload) {
                        self.metrics.rebirth_requests.inc();
                    }
                    tokio::time::sleep(REBIRTH_PACE).await;
                }
            }
            page = sessions(&*self.engine, last).await?;
        }
        Ok(())
    }
}

impl PendingWrite<'_> {
    /// Unlike a death, it leaves the births in force: the node can have sent no other meanwhile.
    async fn end_node(&mut self, node: &str, session: &Session) -> Result<(), Error> {
        let devices = online(&*self.ingest.engine, node, session).await?;
        for device in &devices {
            self.start_message(&[]);
            let admitted =
                self.draft.admit(&self.context, 0, |sink| sparkplug::set_offline(device, sink));
            let (outcome, ()) = admitted.await?;
            if let Some(times) = &self.ingest.arrivals {
                self.draft.settle_arrivals(times, self.context.arrival, &outcome);
            }
        }
        if !devices.is_empty() {
            let now = self.context.arrival.max(session.changed + 1);
            let ended = Session { died: now, changed: now, ..session.clone() };
            self.draft.write.catalog.push(ended.put(node));
        }
        Ok(())
    }
}
