//! Offering pending commands to their devices' connections, and recording those that they acknowledge.
//!
//! A device has a task for as long as some of its commands are on their way.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use saltline_engine::Error;
use saltline_sdk::wire::{COMMAND_ID_PROPERTY, command_topic};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use super::Hub;
use super::permissions::{self, Commanded, RPC_TOPICS};
use crate::base::time;
use crate::store::access::{DeviceSpan, Kind, Principal, Rights, Visibility};
use crate::store::broker::{Message, QoS};
use crate::store::commands::{Command, Commands, Id};

/// How many of a device's commands are on their way at once.
const WINDOW: usize = 32;
/// Devices whose commands are being read, so that a fleet which returns at once takes its turn.
const READS_MAX: usize = 64;
const RETRY: Duration = Duration::from_secs(1);
const USER_PROPERTY: u8 = 0x26;

/// The topic on which a connection listens.
#[derive(Clone, Copy)]
enum Route {
    Own,
    /// The same for every device, and ending in the number of the request.
    ThingsBoard(&'static str),
}

struct Shared {
    commands: Arc<Commands>,
    hub: Arc<Hub>,
    reads: Semaphore,
    /// By device.
    tasks: Mutex<HashMap<Arc<str>, Handle>>,
}

/// How a device's task is reached.
struct Handle {
    wake: Arc<Notify>,
    /// The new commands, if the task has been woken since it last looked.
    due: Option<Vec<Id>>,
}

/// Runs until it is dropped. It is called before the first client connects.
pub fn deliver_commands(commands: Arc<Commands>, hub: Arc<Hub>) -> impl Future<Output = ()> {
    let store = commands.clone();
    hub.on_subscribe(Box::new(move |principal, filter| {
        match permissions::commanded(&principal.rights, filter) {
            Some(Commanded::Device(device)) => store.offer_again(device),
            Some(Commanded::Prefix(prefix)) => store.offer_all_again(prefix),
            None => {}
        }
    }));
    let (reads, tasks) = (Semaphore::new(READS_MAX), Mutex::default());
    dispatch(Arc::new(Shared { commands, hub, reads, tasks }))
}

async fn dispatch(shared: Arc<Shared>) {
    let mut running = JoinSet::new();
    loop {
        for (device, new) in shared.commands.next_due().await {
            while running.try_join_next().is_some() {}
            tokio::task::coop::consume_budget().await;
            let topic = command_topic(&device);
            if !RPC_TOPICS.into_iter().chain([&*topic]).any(|it| shared.hub.has_subscribers(it)) {
                continue;
            }
            let mut tasks = shared.tasks.lock();
            let Handle { wake, due } = tasks.entry(device.clone()).or_insert_with(|| {
                let (wake, shared) = (Arc::new(Notify::new()), shared.clone());
                let (offered, offers, acknowledged, behind) = Default::default();
                let task =
                    DeviceTask { shared, device, topic, offered, offers, acknowledged, behind };
                running.spawn(task.run(wake.clone()));
                Handle { wake, due: None }
            });
            due.get_or_insert_default().extend(new);
            wake.notify_one();
        }
    }
}

struct DeviceTask {
    shared: Arc<Shared>,
    device: Arc<str>,
    topic: String,
    /// For each pending command, the connections that have had it, and how many of its offers are open.
    offered: HashMap<Id, (HashSet<u64>, usize)>,
    /// Each ends with whether the command was acknowledged.
    offers: FuturesUnordered<BoxFuture<'static, (Id, bool)>>,
    /// Those whose delivery is not recorded yet.
    acknowledged: Vec<Id>,
    /// The connections that had no room in the last step.
    behind: Vec<u64>,
}

impl DeviceTask {
    async fn run(mut self, wake: Arc<Notify>) {
        loop {
            tokio::select! {
                () = wake.notified() => {}
                Some(end) = self.offers.next() => self.handle_end(end),
                () = tokio::time::sleep(RETRY), if !self.behind.is_empty() => {}
            }
            let new =
                self.shared.tasks.lock().get_mut(&self.device).and_then(|task| task.due.take());
            while let Err(error) = self.step(new.as_deref().unwrap_or_default()).await {
                tracing::debug!(device = ?self.device, "commands wait, since {error}");
                tokio::time::sleep(RETRY).await;
            }
            let mut tasks = self.shared.tasks.lock();
            if self.offers.is_empty()
                && self.behind.is_empty()
                && tasks.get(&self.device).is_none_or(|task| task.due.is_none())
            {
                tasks.remove(&self.device);
                return;
            }
        }
    }

    fn handle_end(&mut self, (id, is_acknowledged): (Id, bool)) {
        self.offered.entry(id).and_modify(|(_, open)| *open = open.saturating_sub(1));
        self.acknowledged.extend(is_acknowledged.then_some(id));
    }

    async fn step(&mut self, new: &[Id]) -> Result<(), Error> {
        let (shared, device) = (self.shared.clone(), self.device.clone());
        while let Some(Some(end)) = self.offers.next().now_or_never() {
            self.handle_end(end);
        }
        if !self.acknowledged.is_empty() {
            shared.commands.mark_delivered(&device, &self.acknowledged).await?;
            self.acknowledged.clear();
        }
        self.behind.clear();
        let _turn = shared.reads.acquire().await;
        // An earlier step may have delivered a new one, of which those who watch still need their copy.
        let pending = shared.commands.pending(&device, new).await?;
        self.offered.retain(|id, _| pending.binary_search_by_key(id, |it| it.id).is_ok());

        // Found once, or one who subscribes meanwhile would get a later command first.
        let takers = if pending.is_empty() { HashMap::default() } else { self.takers() };
        let (mut room, mut wanted) = (WINDOW, Vec::new());
        for command in pending {
            let (had, open) = self.offered.get(&command.id).map(|it| (&it.0, it.1)).unzip();
            let lacks = |taker: &u64| {
                command.delivered.is_none() && had.is_none_or(|had| !had.contains(taker))
            };
            let lacking = Vec::from_iter(takers.keys().copied().filter(|it| room > 0 && lacks(it)));
            // One that all have declined, such as for its size, holds up no others.
            room = room.saturating_sub(usize::from(!lacking.is_empty() || open > Some(0)));
            if !lacking.is_empty() || new.contains(&command.id) {
                wanted.push((command, lacking));
            }
        }
        let commands = Vec::from_iter(wanted.iter().map(|(command, _)| *command));
        for (command, payload) in shared.commands.with_payloads(&device, &commands).await? {
            let lacking = wanted.iter().filter(|it| it.0.id == command.id).flat_map(|it| &it.1);
            for &taker in lacking {
                if !self.behind.contains(&taker) {
                    self.offer(&command, &payload, taker, takers[&taker]);
                }
            }
            if new.contains(&command.id) {
                // The others' acknowledgements do not count.
                let copy = self.message(&command, &payload, Route::Own);
                drop(shared.hub.offer(copy, |connection, principal, filter| {
                    !takers.contains_key(&connection) && !self.takes(principal, filter)
                }));
            }
        }
        Ok(())
    }

    fn offer(&mut self, command: &Command, payload: &[u8], taker: u64, route: Route) {
        let (id, message) = (command.id, self.message(command, payload, route));
        let offer = self.shared.hub.offer(message, |connection, principal, filter| {
            connection == taker && self.takes(principal, filter)
        });
        let Some(offer) = offer else { return self.behind.push(taker) };
        let (connections, open) = self.offered.entry(id).or_default();
        connections.insert(taker);
        *open += 1;
        self.offers.push(async move { (id, offer.delivered().await) }.boxed());
    }

    /// The connections that stand for the device.
    fn takers(&self) -> HashMap<u64, Route> {
        let hub = &self.shared.hub;
        let is_device = |it: &Rights| it.kind == Kind::Device && *it.scope == *self.device;
        let boards = RPC_TOPICS.into_iter().flat_map(|topic| {
            let connections = hub.listeners(topic, |principal, _| is_device(&principal.rights));
            connections.into_iter().map(move |connection| (connection, Route::ThingsBoard(topic)))
        });
        let own = hub.listeners(&self.topic, |principal, filter| self.takes(principal, filter));
        boards.chain(own.into_iter().map(|connection| (connection, Route::Own))).collect()
    }

    fn takes(&self, principal: &Principal, filter: &str) -> bool {
        permissions::commanded(&principal.rights, filter)
            .is_some_and(|it| it.includes(&self.device))
    }

    fn message(&self, command: &Command, payload: &[u8], route: Route) -> Message {
        let topic = match route {
            Route::Own => self.topic.clone(),
            Route::ThingsBoard(topic) => topic.replace("/0", &format!("/{}", command.id.number())),
        };
        let mut devices = DeviceSpan::default();
        devices.add(&self.device);
        let visibility = Visibility::Devices(devices);
        let mut message = Message::new(topic, payload.into(), QoS::AtLeastOnce, visibility);
        let seconds_left = (command.expires - time::now()).max(0) / 1_000_000_000;
        message.expiry = Some(u32::try_from(seconds_left).unwrap_or(u32::MAX).max(1));
        message.properties.push(USER_PROPERTY);
        for text in [COMMAND_ID_PROPERTY, &command.id.to_string()] {
            message.properties.extend((text.len() as u16).to_be_bytes());
            message.properties.extend(text.bytes());
        }
        message
    }
}
