//! Sending the notices of alerts, until they are delivered.

mod forms;
mod sender;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use saltline_engine::Error;
use tokio::task::{AbortHandle, JoinSet};

pub use self::forms::IncidentView;
use self::sender::Sender;
use crate::alerts::Alerts;
use crate::base::limits::PAGE_MAX;
use crate::net::mqtt::Hub;
use crate::store::alerts::definition::Definition;
use crate::store::alerts::notices::{Channel, Queue};

const TIDY_EVERY: Duration = Duration::from_secs(600);

/// Runs until it is dropped.
pub async fn deliver(alerts: Arc<Alerts>, hub: Arc<Hub>) {
    alerts.while_leading("delivered", || keep_senders(&alerts, &hub)).await;
}

/// Each queue has a task of its own, so that a webhook that is down holds up no other.
async fn keep_senders(alerts: &Arc<Alerts>, hub: &Arc<Hub>) -> Result<(), Error> {
    let (mut changes, mut tasks) = (alerts.entries.subscribe(), JoinSet::new());
    let mut running = HashMap::<Queue, (Definition, AbortHandle)>::default();
    loop {
        let stored = Queue::all(&*alerts.engine).await?;
        let (entries, mut old) =
            (changes.borrow_and_update().clone(), std::mem::take(&mut running));
        for (name, entry) in entries.iter() {
            let Some(definition) = entry.definition() else { continue };
            for channel in Channel::ALL.into_iter().filter(|it| entry.address(*it).is_some()) {
                let queue = Queue { alert: name.clone(), channel };
                let same = old.get(&queue).is_some_and(|(earlier, _)| earlier == definition);
                let task = same.then(|| old.remove(&queue)).flatten().unwrap_or_else(|| {
                    let sender =
                        Sender::new(alerts.clone(), hub.clone(), queue.clone(), definition);
                    (definition.clone(), tasks.spawn(sender.run()))
                });
                running.insert(queue, task);
            }
        }
        old.into_values().for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for queue in stored.iter().filter(|queue| !running.contains_key(queue)) {
            give_up(alerts, queue).await?;
        }
        let _ = tokio::time::timeout(TIDY_EVERY, changes.changed()).await;
    }
}

/// Empties a queue that no longer has an address.
async fn give_up(alerts: &Alerts, queue: &Queue) -> Result<(), Error> {
    loop {
        let notices = queue.first(&*alerts.engine, PAGE_MAX).await?;
        if notices.is_empty() {
            return Ok(());
        }
        alerts.write_in_order([queue.removal(&notices)]).await?;
        alerts.metrics.dropped.inc_by(notices.len() as u64);
        let (alert, count) = (&queue.alert, notices.len());
        tracing::warn!(alert, count, "gave up notices that no longer have an address");
    }
}
