//! Empties one queue of notices. A notice leaves the queue only once it is delivered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::forms;
use super::webhook::{Failure, Webhook};
use crate::alerts::Alerts;
use crate::base::time;
use crate::net::mqtt::Hub;
use crate::store::access::{DeviceSpan, Visibility};
use crate::store::alerts::Incident;
use crate::store::alerts::definition::{self, Definition, WebhookFormat};
use crate::store::alerts::history::Newest;
use crate::store::alerts::notices::{Channel, Queue};
use crate::store::broker::{Message, QoS};

/// The seconds between messages to a person. Each message moves one step on, and each quiet two minutes one back.
const PAUSES: [u64; 6] = [1, 2, 5, 15, 60, 120];
/// The notices in one such message.
const SUMMARY_MAX: usize = 20_000;
const PAGE: usize = 256;
const POSTS_IN_FLIGHT: usize = 4;
const RETRY_MIN: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
/// Alertmanager forgets its alerts when it restarts. Other queues are read as often, in case another gateway has added.
const RENEW_EVERY: Duration = Duration::from_secs(60);

pub struct Sender {
    alerts: Arc<Alerts>,
    hub: Arc<Hub>,
    queue: Queue,
    definition: Definition,
    /// `None` for a topic.
    format: Option<WebhookFormat>,
    webhook: Option<Webhook>,
    /// The one in the store, once that is known.
    failure: Option<Option<String>>,
    /// The place in [`PAUSES`], and when the last pause ended.
    step: usize,
    paused: Instant,
    renewed: Option<Instant>,
}

impl Sender {
    pub fn new(alerts: Arc<Alerts>, hub: Arc<Hub>, queue: Queue, definition: &Definition) -> Self {
        Self {
            alerts,
            hub,
            format: (queue.channel == Channel::Webhook).then(|| forms::format_of(definition)),
            queue,
            definition: definition.clone(),
            webhook: None,
            failure: None,
            step: 0,
            paused: Instant::now(),
            renewed: None,
        }
    }

    pub async fn run(mut self) {
        let (mut queued, mut entries) =
            (self.alerts.queued.subscribe(), self.alerts.entries.subscribe());
        let (name, mut retry) = (self.queue.alert.clone(), RETRY_MIN);
        loop {
            let count = queued.borrow().get(&name).copied();
            let muted_until = entries.borrow_and_update().get(&name).and_then(|it| it.muted_until);
            let muted_for = muted_until.and_then(|until| u64::try_from(until - time::now()).ok());
            match self.send(muted_for.is_some()).await {
                Ok(has_sent) => {
                    retry = RETRY_MIN;
                    self.note(None).await;
                    if has_sent {
                        self.pause().await;
                        continue;
                    }
                }
                Err(Failure { cause, wait }) => {
                    self.alerts.metrics.failures.inc();
                    self.note(Some(cause)).await;
                    sleep(retry.mul_f64(0.75 + fastrand::f64() / 4.0).max(wait)).await;
                    retry = RETRY_MAX.min(2 * retry);
                    continue;
                }
            }
            let more =
                async { drop(queued.wait_for(|all| all.get(&name).copied() != count).await) };
            let news = async {
                tokio::select! { () = more => {}, _ = entries.changed() => {} }
            };
            let _ =
                timeout(muted_for.map_or(RENEW_EVERY, Duration::from_nanos).min(RENEW_EVERY), news)
                    .await;
        }
    }

    fn is_for_a_person(&self) -> bool {
        matches!(self.format, Some(WebhookFormat::Slack | WebhookFormat::Ntfy))
    }

    /// What is queued meanwhile goes into one message.
    async fn pause(&mut self) {
        if self.is_for_a_person() {
            let last = PAUSES.len() - 1;
            let quiet = self.paused.elapsed().as_secs() / PAUSES[last];
            let step = self.step.saturating_sub(quiet as usize);
            sleep(Duration::from_secs(PAUSES[step])).await;
            (self.step, self.paused) = (last.min(step + 1), Instant::now());
        }
    }

    async fn note(&mut self, failure: Option<String>) {
        if self.failure.as_ref() == Some(&failure) {
            return;
        }
        let Queue { alert, channel } = &self.queue;
        if let Some(cause) = &failure {
            tracing::warn!(alert, "notices do not get through, and are tried again: {cause}");
        }
        let is_saved = self.alerts.entries.borrow().get(alert).is_some_and(|it| it.saved.is_some());
        let change =
            definition::change(alert, channel.failure(), failure.as_ref().filter(|_| is_saved));
        if self.alerts.write_in_order([vec![change]]).await.is_ok() {
            self.failure = Some(failure);
        }
    }

    /// Returns whether there was anything to send.
    async fn send(&mut self, is_muted: bool) -> Result<bool, Failure> {
        if self.format == Some(WebhookFormat::Alertmanager)
            && self.renewed.is_none_or(|at| at.elapsed() >= RENEW_EVERY)
        {
            self.renew().await?;
            self.renewed = Some(Instant::now());
        }
        if is_muted {
            return Ok(false);
        }
        let limit = if self.is_for_a_person() { SUMMARY_MAX } else { PAGE };
        let notices = self.queue.first(&*self.alerts.engine, limit).await?;
        match self.format {
            _ if notices.is_empty() => return Ok(false),
            None => self.publish(&notices).await?,
            Some(WebhookFormat::Saltline) => self.post_each(&notices).await?,
            Some(_) => {
                self.connect().await?;
                self.post(&notices).await?;
                self.remove(&notices).await?;
            }
        }
        Ok(true)
    }

    async fn connect(&mut self) -> Result<(), Failure> {
        if self.webhook.is_none() {
            let url = self.definition.webhook.clone().unwrap_or_default();
            self.webhook = Some(tokio::task::spawn_blocking(move || Webhook::new(&url)).await??);
        }
        Ok(())
    }

    async fn post(&self, notices: &[Incident]) -> Result<(), Failure> {
        match &self.webhook {
            Some(webhook) if self.alerts.is_leading() => {
                webhook.post(forms::request(&self.definition, notices)).await
            }
            _ => Err("another gateway may be sending".into()),
        }
    }

    async fn remove(&self, sent: &[Incident]) -> Result<(), Failure> {
        self.alerts.metrics.sent.inc_by(sent.len() as u64);
        Ok(self.alerts.write_in_order([self.queue.removal(sent)]).await?)
    }

    /// Several devices' side by side, and those of one device in order.
    async fn post_each(&mut self, notices: &[Incident]) -> Result<(), Failure> {
        self.connect().await?;
        let mut lanes = [const { Vec::new() }; POSTS_IN_FLIGHT];
        let mut devices = Vec::from_iter(HashSet::from_iter(notices.iter().map(|it| &it.device)));
        // After a failure in any order, so that a notice that is always refused holds up no other device's.
        match self.failure {
            Some(Some(_)) => fastrand::shuffle(&mut devices),
            _ => devices.sort_by_key(|id| notices.iter().position(|it| it.device == **id)),
        }
        for (device, number) in devices.into_iter().zip(0..) {
            lanes[number % POSTS_IN_FLIGHT]
                .extend(notices.iter().filter(|it| it.device == *device));
        }
        let outcomes = join_all(lanes.map(|lane| self.post_in_order(lane))).await;
        outcomes.into_iter().collect()
    }

    async fn post_in_order(&self, notices: Vec<&Incident>) -> Result<(), Failure> {
        for notice in notices {
            let notice = std::slice::from_ref(notice);
            self.post(notice).await?;
            self.remove(notice).await?;
        }
        Ok(())
    }

    /// They leave their queue in the write that puts them into the subscribers'.
    async fn publish(&self, notices: &[Incident]) -> Result<(), Failure> {
        let topic = self.definition.topic.clone().unwrap_or_default();
        let message = |notice: &Incident| {
            let mut device = DeviceSpan::default();
            device.add(&notice.device);
            let (payload, readers) = (forms::own(notice).into(), Visibility::Devices(device));
            Arc::new(Message::new(topic.clone(), payload, QoS::AtLeastOnce, readers))
        };
        let messages = Vec::from_iter(notices.iter().map(message));
        let removal = self.queue.removal(notices);
        // A shared store may keep only a part of a write.
        let (now, later) =
            if self.alerts.engine.is_shared() { (vec![], removal) } else { (removal, vec![]) };
        self.hub.publish(messages, now).await?;
        self.alerts.metrics.sent.inc_by(notices.len() as u64);
        Ok(self.alerts.write_in_order([later]).await?)
    }

    /// Posts again what fires and was announced.
    async fn renew(&mut self) -> Result<(), Failure> {
        self.connect().await?;
        let catalog = &*self.alerts.engine;
        let waiting = self.queue.first(catalog, SUMMARY_MAX).await?;
        let (waiting, mut pages) =
            (HashSet::from_iter(waiting.iter().map(|it| it.id)), Newest::firing(catalog));
        while let Some(mut page) = pages.next().await? {
            page.retain(|incident| {
                incident.alert == self.queue.alert && !waiting.contains(&incident.id)
            });
            for some in page.chunks(PAGE) {
                self.post(some).await?;
            }
        }
        Ok(())
    }
}
