//! Handing commands to the program, on a thread of their own so that a slow one holds up no points.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::{io, thread};

use rumqttc::v5::AsyncClient;
use rumqttc::v5::mqttbytes::v5::Publish;

use crate::wire;

/// How many a server may send before the first is acknowledged. Receipts may wait behind the next.
pub(super) const UNACKNOWLEDGED_MAX: u16 = 512;
const WAITING_MAX: usize = 1024;
const REMEMBERED_MAX: usize = 1024;

/// A command for a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// The device that it is for.
    pub device: String,
    /// The id that its sender was given. `None` for a message that was published on the topic directly.
    pub id: Option<String>,
    /// Its JSON, as it was sent.
    pub payload: Vec<u8>,
}

pub(crate) type OnCommand = Arc<dyn Fn(&Command) + Send + Sync>;

/// Its thread ends with it, once a callback that is running has returned.
pub(crate) struct Inbox {
    /// By topic.
    handlers: BTreeMap<String, (String, OnCommand)>,
    waiting: SyncSender<(Publish, AsyncClient)>,
}

impl Inbox {
    /// `panics` counts the calls that end in one.
    pub(crate) fn start(
        by_device: BTreeMap<String, OnCommand>,
        panics: Arc<AtomicU64>,
    ) -> io::Result<Arc<Self>> {
        let (waiting, arrivals) = sync_channel(WAITING_MAX);
        let handlers = by_device.into_iter().map(|it| (wire::command_topic(&it.0), it)).collect();
        let inbox = Arc::new(Self { handlers, waiting });
        let weak = Arc::downgrade(&inbox);
        thread::Builder::new()
            .name("saltline-commands".into())
            .spawn(move || run(&weak, arrivals, &panics))?;
        Ok(inbox)
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &String> {
        self.handlers.keys()
    }

    /// `false` if too many are waiting. `client` is the connection's, for the acknowledgement.
    pub(super) fn add(&self, publish: Publish, client: &AsyncClient) -> bool {
        self.waiting.try_send((publish, client.clone())).is_ok()
    }
}

fn run(inbox: &Weak<Inbox>, arrivals: Receiver<(Publish, AsyncClient)>, panics: &AtomicU64) {
    // One whose acknowledgement was lost with its connection comes again.
    let mut handled = VecDeque::new();
    for (publish, client) in arrivals {
        let topic = String::from_utf8_lossy(&publish.topic);
        let Some(found) = inbox.upgrade().map(|inbox| inbox.handlers.get(&*topic).cloned()) else {
            return;
        };
        let mut pairs = publish.properties.iter().flat_map(|it| &it.user_properties);
        let id = pairs.find(|(key, _)| key == wire::COMMAND_ID_PROPERTY).map(|(_, id)| id.clone());
        let is_repeat = id.as_ref().is_some_and(|id| handled.contains(id));
        if let Some((device, callback)) = found.filter(|_| !is_repeat) {
            let command = Command { device, id, payload: publish.payload.to_vec() };
            if catch_unwind(AssertUnwindSafe(|| callback(&command))).is_err() {
                // An acknowledgement would tell its sender that it was carried out.
                panics.fetch_add(1, Ordering::Relaxed);
                continue;
            }
            handled.truncate(REMEMBERED_MAX - 1);
            command.id.into_iter().for_each(|id| handled.push_front(id));
        }
        let _ = client.try_ack(&publish);
    }
}
