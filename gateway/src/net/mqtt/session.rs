//! What an accepted client does in the gateway: its messages and its subscriptions, within its rights.

use std::sync::Arc;

use bytes::Bytes;
use bytestring::ByteString;
use foldhash::HashSet;
use rmqtt_codec::types::Publish;
use rmqtt_codec::v5::{self, Packet, SubscribeAckReason, UnsubscribeAckReason};

use super::codec;
use super::connection::Connection;
use super::hub::{ClientHandle, Hub, Message};
use super::permissions::{self, Visibility};
use super::reader::shrink;
use super::subscriptions::is_valid_filter;
use crate::base::budget::{ALLOWANCE_BYTES, Held, Pool};
use crate::base::limits::FILTERS_PER_CLIENT_MAX;
use crate::decode::{Cause, Code};
use crate::ingest::{Delivery, Ingest, PendingWrite};
use crate::net::connections::SocketLimits;
use crate::net::receive::ReceiveBudget;
use crate::store::access::Access;

/// What the connections of the MQTT listeners share.
pub struct Service {
    pub ingest: Arc<Ingest>,
    pub access: Arc<Access>,
    pub hub: Hub,
    pub sockets: Arc<SocketLimits>,
    pub receiving: Arc<ReceiveBudget>,
    /// The memory for what waits for subscribers.
    pub backlogs: Arc<Pool>,
    pub max_packet_bytes: usize,
}

/// It is in the hub until it is dropped.
pub struct Session<'a> {
    pub client: &'a Arc<ClientHandle>,
    service: &'a Service,
    /// What the hub knows it by.
    key: Arc<str>,
    connection: u64,
    filters: HashSet<Box<str>>,
    filter_bytes: Held,
    /// Most clients never do, and so have no messages to look for.
    has_subscribed: bool,
}

impl<'a> Session<'a> {
    /// Takes over from the connection that has `client_id`, once that has submitted its last write.
    pub async fn open(
        service: &'a Service,
        client_id: String,
        client: &'a Arc<ClientHandle>,
    ) -> Self {
        let session = Self {
            client,
            service,
            // Each token has client ids of its own, so that none can take over another's connection.
            key: format!("{}\0{client_id}", client.principal.id).into(),
            connection: fastrand::u64(1..),
            filters: HashSet::default(),
            filter_bytes: service.sockets.pool.hold(0),
            has_subscribed: false,
        };
        if let Some(previous) = service.hub.join(session.key.clone(), client) {
            // Or a value still in the old connection could land on top of its correction from this one.
            drop(previous.submitting.lock().await);
        }
        session
    }

    /// Adds a message to `write`, and to `messages` what subscribers get once that is stored.
    ///
    /// Returns why it was rejected, if it was.
    #[inline]
    pub async fn publish(
        &self,
        publish: &mut Publish,
        packet_bytes: usize,
        write: &mut PendingWrite<'_>,
        messages: &mut Vec<Message>,
    ) -> Option<Cause> {
        let (topic, payload) = (&*publish.topic, &*publish.payload);
        let delivery = if publish.dup { Delivery::Resent } else { Delivery::Direct };
        write.set_delivery(self.connection, delivery);
        let (decoder, principal) = (&self.service.ingest.decoder, &self.client.principal);
        let is_wanted = self.service.hub.has_subscribers(topic);
        write.track_devices(is_wanted && !principal.is_open());
        let outcome = write.publish(topic, payload).await;
        let is_idle =
            outcome.admitted == 0 && outcome.rejected.is_none() && outcome.receipt.is_none();
        let mut visibility = None;
        if is_wanted || (is_idle && !principal.rights.is_admin()) {
            let (access, devices) = (&self.service.access, write.take_devices());
            visibility =
                Visibility::of_message(decoder, access, principal, topic, payload, false, devices)
                    .await;
        }
        let is_refused = is_idle && visibility.is_none() && !principal.rights.is_admin();
        if is_wanted && let Some(visibility) = visibility {
            let properties = publish.properties.take();
            // Properties keep the packet alive, and each pair takes more as a struct than it did there.
            let pairs =
                properties.as_ref().map_or(0, |properties| properties.user_properties.len());
            let bytes = packet_bytes.max(topic.len() + payload.len())
                + pairs * size_of::<(ByteString, ByteString)>();
            // Copied, or a slow subscriber would keep whole read buffers alive.
            messages.push(Message {
                topic: topic.into(),
                payload: Bytes::copy_from_slice(payload),
                properties,
                bytes,
                visibility,
            });
        }
        if let Some((topic, receipt)) = outcome.receipt {
            messages.push(Message {
                bytes: receipt.len(),
                topic: topic.into(),
                payload: receipt.into(),
                properties: None,
                visibility: Visibility::Token(principal.id.as_str().into()),
            });
        } else if is_refused {
            // Such as a command for another device: it holds nothing to keep, and went nowhere.
            return Some(Cause::new(
                Code::NotAuthorized,
                format!("the token may {}", principal.rights),
            ));
        }
        outcome.rejected
    }

    /// Gives subscribers the messages of a write that is stored.
    pub fn publish_stored(&self, messages: Vec<Message>) {
        messages.into_iter().for_each(|message| self.service.hub.publish(message, self.client));
    }

    pub fn subscribe(&mut self, request: v5::Subscribe) -> Packet {
        let v5::Subscribe { packet_id, topic_filters: filters, .. } = request;
        let status = filters.iter().map(|(filter, how)| self.add_filter(filter, how.no_local));
        let (status, properties, reason_string) = (status.collect(), Vec::new(), None);
        Packet::SubscribeAck(v5::SubscribeAck { packet_id, status, properties, reason_string })
    }

    pub fn unsubscribe(&mut self, request: v5::Unsubscribe) -> Packet {
        let v5::Unsubscribe { packet_id, topic_filters: filters, .. } = request;
        let status = filters.iter().map(|filter| self.remove_filter(filter));
        let (status, properties, reason_string) = (status.collect(), Vec::new(), None);
        Packet::UnsubscribeAck(v5::UnsubscribeAck { packet_id, status, properties, reason_string })
    }

    fn add_filter(&mut self, filter: &str, no_local: bool) -> SubscribeAckReason {
        if !is_valid_filter(filter) {
            return SubscribeAckReason::TopicFilterInvalid;
        }
        if filter.starts_with("$share/") {
            return SubscribeAckReason::SharedSubscriptionNotSupported;
        }
        if !permissions::may_subscribe(
            &self.service.ingest.decoder,
            &self.client.principal.rights,
            filter,
        ) {
            return SubscribeAckReason::NotAuthorized;
        }
        let held = self.filter_bytes.bytes() + filter_bytes(filter);
        if !self.filters.contains(filter)
            && (self.filters.len() >= FILTERS_PER_CLIENT_MAX || !self.filter_bytes.try_resize(held))
        {
            return SubscribeAckReason::QuotaExceeded;
        }
        self.filters.insert(filter.into());
        self.has_subscribed = true;
        self.service.hub.subscribe(filter, self.client, no_local);
        SubscribeAckReason::GrantedQos0
    }

    fn remove_filter(&mut self, filter: &str) -> UnsubscribeAckReason {
        if !self.filters.remove(filter) {
            return UnsubscribeAckReason::NoSubscriptionExisted;
        }
        self.service.hub.unsubscribe(filter, self.client);
        self.filter_bytes.resize(self.filter_bytes.bytes() - filter_bytes(filter));
        UnsubscribeAckReason::Success
    }

    /// Sends the messages that wait for it, as far as `connection` has room.
    pub fn forward_messages<W>(&self, connection: &mut Connection<W>) {
        if !self.has_subscribed || !connection.wants_message() {
            return;
        }
        if self.client.release_sent() > ALLOWANCE_BYTES {
            shrink(&mut connection.output);
        }
        while !self.filters.is_empty()
            && connection.wants_message()
            && let Some(message) = self.client.take()
        {
            let properties = Some(message.properties.clone().unwrap_or_default());
            let publish = codec::at_most_once(message.topic.clone(), message.payload.clone());
            connection.send(Packet::Publish(Box::new(Publish { properties, ..publish })));
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.filters.iter().for_each(|filter| self.service.hub.unsubscribe(filter, self.client));
        self.service.hub.leave(&self.key, self.client);
    }
}

/// About what a filter takes in the hub's tree, if it shares no level with another.
fn filter_bytes(filter: &str) -> usize {
    2 * filter.len() + 512 * filter.split('/').count()
}
