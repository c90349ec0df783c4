//! Telling Sparkplug nodes at a broker whether their primary host is there.

use std::time::Duration;

use parking_lot::Mutex;

use super::events::Message;
use super::fault::Fault;
use super::link::{Requests, Will};
use crate::base::time;
use crate::decode::sparkplug::{HostId, State};

/// For what nodes have sent before they hear that the host is leaving. No broker keeps it for us.
const LEAVING_TIME: Duration = Duration::from_millis(500);

pub struct Host {
    pub topic: String,
    /// A connection's will and all that it publishes have one timestamp.
    state: Mutex<State>,
}

impl Host {
    pub fn new(id: &HostId) -> Self {
        Self { topic: id.state_topic.clone(), state: Mutex::default() }
    }

    /// For a new connection.
    pub fn next_will(&self) -> Will {
        let (mut state, now) = (self.state.lock(), State::online_at(time::now()).timestamp);
        *state = State { online: false, timestamp: now.max(state.timestamp.saturating_add(1)) };
        Will { topic: self.topic.clone(), payload: state.payload() }
    }

    /// If it cannot be sent, the connection is over and its will speaks for it.
    pub fn announce(&self, requests: &Requests, online: bool) {
        let mut state = self.state.lock();
        state.online = online;
        requests.retain(&self.topic, state.payload());
    }

    pub async fn leave(&self, requests: &Requests) {
        self.announce(requests, false);
        tokio::time::sleep(LEAVING_TIME).await;
    }

    /// Contradicts whoever says that the host is offline: a late will, or another gateway with its id.
    pub fn hear(&self, requests: &Requests, message: &Message) -> Result<(), Fault> {
        if message.topic != self.topic {
            return Ok(());
        }
        let Ok(State { online: false, timestamp }) = serde_json::from_slice(&message.payload)
        else {
            return Ok(());
        };
        let mut state = self.state.lock();
        if timestamp > state.timestamp {
            // Nodes would ignore this connection's will from now on.
            state.timestamp = timestamp;
            return Err(Fault::HostOffline);
        }
        if state.online {
            requests.retain(&self.topic, state.payload());
        }
        Ok(())
    }
}
