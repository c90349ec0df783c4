//! What the connections of the MQTT listeners share, and how a message enters the gateway within its sender's rights.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use saltline_engine::{Commit, Error};

use super::codec::Publish;
use super::host::Host;
use super::hub::{Hub, Post, Seat, Session};
use super::permissions::{self, Visibility};
use super::subscriptions::is_unsafe;
use crate::base::metrics::Source;
use crate::decode::{Cause, Code};
use crate::ingest::{Ingest, PendingWrite, Published, Sender};
use crate::net::connections::SocketLimits;
use crate::net::receive::ReceiveBudget;
use crate::store::access::Access;
use crate::store::broker::sessions::Name;
use crate::store::broker::{Message, QoS, Stamp};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Wills and ends that share a sync.
const UPKEEP_IN_FLIGHT: usize = 256;

pub struct Service {
    pub ingest: Arc<Ingest>,
    pub access: Arc<Access>,
    pub hub: Arc<Hub>,
    pub sockets: Arc<SocketLimits>,
    pub receiving: Arc<ReceiveBudget>,
    pub max_packet_bytes: usize,
    /// In seconds.
    pub max_keep_alive: Option<u16>,
    pub host: Option<Host>,
}

impl Service {
    /// Adds a message to `write`, and to `post` if it is retained or may have subscribers.
    ///
    /// Returns what its sender is told went wrong, if anything. `is_told` is whether its protocol has a way to.
    #[inline]
    pub(super) async fn publish(
        &self,
        from: &Session,
        is_told: bool,
        publish: &mut Publish,
        write: &mut PendingWrite<'_>,
        post: &mut Post,
    ) -> Option<Cause> {
        let (topic, payload) = (&*publish.topic, &*publish.payload);
        let principal = &*from.principal;
        if self.host.as_ref().is_some_and(|host| host.topic == topic) {
            let cause =
                Cause::new(Code::NotAuthorized, "the gateway itself is this Sparkplug host");
            return Some(cause);
        }
        let subscribers = self.hub.subscriber_count(topic);
        let mut is_wanted = subscribers > 0 || publish.retain;
        let mut barred = None;
        if topic.starts_with("$SYS/") {
            barred = Some(Cause::new(Code::NotAuthorized, "topics under $SYS are a broker's own"));
        } else if is_wanted && topic.contains(is_unsafe) {
            let reason = "a topic with a control character or a non-character is not passed on";
            barred = Some(Cause::new(Code::InvalidDevice, reason));
        }
        is_wanted &= barred.is_none();
        // A delete finds a stored message by its devices.
        let is_kept = publish.retain || publish.qos != QoS::AtMostOnce;
        write.track_devices(is_wanted && (is_kept || !principal.is_open()));
        // Clearing a retained message is no reading.
        let is_clearing = is_wanted && publish.retain && payload.is_empty();
        let outcome =
            if is_clearing { Published::default() } else { write.publish(topic, payload).await };
        if barred.is_some() && outcome.admitted == 0 {
            return barred;
        }
        let mut rejected = outcome.rejected;
        let has_no_rule = rejected.as_ref().is_some_and(|cause| cause.code == Code::NoRule);
        let is_idle = outcome.admitted == 0 && rejected.is_none() && outcome.receipt.is_none();
        let needs_right = is_idle && !principal.rights.is_admin();
        let mut visibility = None;
        if is_wanted || needs_right {
            let (access, devices) = (&self.access, write.take_devices());
            visibility = Visibility::of_message(
                &write.decoder,
                access,
                principal,
                topic,
                payload,
                is_kept,
                devices,
            )
            .await;
        }
        if (needs_right || is_wanted && has_no_rule) && visibility.is_none() {
            // Such as a command for another device: it holds nothing to keep, and went nowhere.
            return Some(Cause::new(
                Code::NotAuthorized,
                format!("the token may {}", principal.rights),
            ));
        }
        if is_wanted && let Some(visibility) = visibility {
            // Copied, or a slow subscriber would keep whole read buffers alive.
            let mut message = Message {
                properties: std::mem::take(&mut publish.properties),
                retain: publish.retain && permissions::may_retain(&write.decoder, principal, topic),
                expiry: publish.expiry,
                ..Message::new(topic.into(), payload.into(), publish.qos, visibility)
            };
            let is_refused =
                message.retain && !Box::pin(self.hub.make_room_to_retain(from, &message)).await;
            message.retain &= !is_refused;
            let has_a_use = || message.retain || self.hub.reaches(&message, from);
            // At QoS 2 a failure frees the packet id, so a repeat would be passed on again.
            rejected.take_if(|_| (has_no_rule || publish.qos == QoS::ExactlyOnce) && has_a_use());
            if is_refused {
                let reason =
                    "not retained: the sender's share of max_retained, or of the disk, is full";
                rejected = Some(Cause::new(Code::TooManyRetained, reason));
            }
            if !(is_refused && is_told && publish.qos == QoS::ExactlyOnce) {
                post.add(message, subscribers);
            }
        }
        if let Some((topic, receipt)) = outcome.receipt {
            let visibility = Visibility::Token(principal.id.as_str().into());
            post.add(Message::new(topic, receipt, QoS::AtMostOnce, visibility), 1);
        }
        rejected
    }

    /// Queues a write together with what the hub keeps of it. Returns its stamp too, if it has one.
    pub(super) async fn submit(
        &self,
        from: &Session,
        write: PendingWrite<'_>,
        post: Post,
    ) -> (Option<Commit>, Option<Stamp>) {
        let mut stamp = None;
        let route = |write: &mut _| stamp = Some(self.hub.route(post, from, write));
        let commit = write.submit_with(Some((&self.hub.turn, route))).await;
        (commit, stamp)
    }

    /// Stores one message on its own, such as a will.
    pub(super) async fn publish_alone(
        &self,
        from: &Session,
        sender: &Sender,
        mut publish: Publish,
    ) -> Result<(), Error> {
        let (mut write, mut post) = (self.ingest.begin(sender), Post::default());
        self.publish(from, false, &mut publish, &mut write, &mut post).await;
        let (Some(commit), _) = self.submit(from, write, post).await else { return Ok(()) };
        commit.await
    }

    /// Sends an absent session's will, if its delay is over or the session `is_ending`.
    pub(super) async fn send_due_will(
        &self,
        seat: &Seat<'_>,
        is_ending: bool,
    ) -> Result<(), Error> {
        let Some((session, client_id, will)) = self.hub.due_will(seat, is_ending) else {
            return Ok(());
        };
        let principal = &session.principal;
        if !principal.revoked.is_cancelled() && self.access.tokens.is_valid(&principal.id).await? {
            let sender = Sender::new(client_id, Source::Mqtt, principal.clone());
            self.publish_alone(&session, &sender, will.into()).await?;
        }
        self.hub.clear_will(&session).await
    }

    /// Sends delayed wills, ends sessions and sweeps their queues, until it is dropped. `folder` holds the store.
    pub async fn maintain(&self, folder: Option<PathBuf>, min_free: Option<u64>) {
        let look_after_sessions = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let look = async |name| {
                    if !self.look_after(name).await.unwrap_or(false) {
                        self.hub.look_again(name);
                    }
                };
                stream::iter(self.hub.take_due()).for_each_concurrent(UPKEEP_IN_FLIGHT, look).await;
            }
        };
        let watch_disk = async {
            while let Some(folder) = folder.clone() {
                let disk = tokio::task::spawn_blocking(move || rustix::fs::statvfs(&folder)).await;
                if let Ok(Ok(disk)) = disk {
                    let [free, size] = [disk.f_bavail, disk.f_blocks].map(|it| it * disk.f_frsize);
                    // Long queues stop well before points would. Short ones are not what fills the disk.
                    let floor = min_free.unwrap_or((size / 10).min(1 << 30));
                    let room = if free / 2 < floor { floor / 4 } else { u64::MAX };
                    self.hub.disk_room.store(room, Ordering::Relaxed);
                }
                tokio::time::sleep(5 * LOOK_EVERY).await;
            }
        };
        let be_host = async {
            if let Some(host) = &self.host {
                host.watch(&self.hub).await;
            }
        };
        tokio::join!(
            be_host,
            look_after_sessions,
            watch_disk,
            self.hub.count_retained_regularly(),
            self.hub.sweep_regularly(&self.access.tokens)
        );
    }

    /// False if it must be looked at again.
    async fn look_after(&self, name: Name) -> Result<bool, Error> {
        let Some(seat) = self.hub.seats.try_take(name).filter(|_| self.hub.looks_after(name))
        else {
            return Ok(false);
        };
        if self.hub.is_shared() {
            self.hub.refresh(name).await?;
        }
        self.send_due_will(&seat, false).await?;
        self.hub.expire(&seat).await.map(|()| true)
    }
}
