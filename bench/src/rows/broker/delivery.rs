//! From publishers to connected subscribers at QoS 1, while Saltline also stores the points.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::Result;

use crate::base::figure::count;
use crate::base::mqtt::{Session, TOPIC};
use crate::config::RUNS;
use crate::load::mqtt::{Connections, Lead};
use crate::load::subscribers::{Digest, Subscribers};
use crate::load::{Outcome, Schedule};
use crate::report::Bound::AtLeast;
use crate::report::Row;
use crate::rows::{Runner, tolerate_peer_failure};
use crate::servers::broker::{Broker, PERSISTENT_MOSQUITTOS};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

const ARRIVED: &str = "every message arrived";

#[derive(Clone, Copy)]
struct Traffic {
    publishers: u32,
    in_flight: u16,
    subscribers: u32,
    session: Session,
    /// How many messages the publishers may be ahead of the subscribers.
    lead: u64,
    seconds: u32,
}

pub fn relay(runner: &mut Runner) -> Result<()> {
    for (name, session) in [("relay", Session::Clean), ("relay-persistent", Session::Persistent)] {
        let traffic = Traffic {
            publishers: 50,
            in_flight: 64,
            subscribers: 1,
            session,
            lead: 10_000,
            seconds: 5,
        };
        traffic.measure(runner, name, 3.0)?;
    }
    Ok(())
}

pub fn fan_out(runner: &mut Runner) -> Result<()> {
    let many = runner.config.count(1000, 50);
    for (name, subscribers, session) in [
        ("fan-out-1", 1, Session::Clean),
        ("fan-out-30", 30, Session::Clean),
        ("fan-out-1000", many, Session::Clean),
        ("fan-out-persistent", many, Session::Persistent),
    ] {
        let traffic =
            Traffic { publishers: 1, in_flight: 256, subscribers, session, lead: 512, seconds: 3 };
        traffic.measure(runner, name, 1.0)?;
    }
    Ok(())
}

impl Traffic {
    /// `times` is the target, as a multiple of Mosquitto's better rate.
    fn measure(self, runner: &mut Runner, name: &str, times: f64) -> Result<()> {
        if !runner.wants(name) {
            return Ok(());
        }
        let config = runner.config;
        let Workload { devices, rounds, .. } = config.day();
        let workload = Workload::new(devices.max(self.publishers), config.pick(rounds, 40));
        let schedule = Schedule::flat_out_for(config.seconds(self.seconds));
        let mut row = Row::new(name, self.describe(), "messages/s");
        for _ in 0..config.runs(RUNS) {
            let gateway = Gateway::start(config)?;
            let send = || self.deliver(gateway.endpoint.mqtt, &workload, schedule);
            gateway.record_rate(&workload, send, SALTLINE, &mut row)?;
            row.entry(SALTLINE).note(ARRIVED);
            drop(gateway);
            for peer in PERSISTENT_MOSQUITTOS {
                let result = Broker::mosquitto(config, peer).and_then(|broker| {
                    runner.report.add_server(&broker.info);
                    let send = || self.deliver(broker.address, &workload, schedule);
                    let (outcome, usage) = broker.process.measure(send)?;
                    row.record(peer, outcome.rate()).usage(usage).note(ARRIVED);
                    Ok(())
                });
                tolerate_peer_failure(peer, result, [&mut row])?;
            }
        }
        row.compare_with_best(SALTLINE, AtLeast(times));
        runner.add([row]);
        Ok(())
    }

    fn describe(self) -> String {
        let several = |number: u32, what: &str| {
            format!("{} {what}{}", count(number), if number == 1 { "" } else { "s" })
        };
        let kind = if self.session == Session::Clean { "clean" } else { "persistent" };
        let to = several(self.subscribers, &format!("{kind} subscriber"));
        format!("MQTT JSON, QoS 1, from {} to {to}", several(self.publishers, "publisher"))
    }

    /// Its time runs until the last subscriber has the last message.
    fn deliver(
        self,
        address: SocketAddr,
        workload: &Workload,
        schedule: Schedule,
    ) -> Result<Outcome> {
        let filter = TOPIC.replace("{}", "+");
        let subscribers = Subscribers::start(address, self.subscribers, self.session, &filter)?;
        let mut publishers = Connections::connect(address, self.publishers, self.in_flight)?;
        publishers.lead = Some(Lead {
            received: subscribers.received.clone(),
            subscribers: self.subscribers.into(),
            messages_max: self.lead,
        });
        let started = Instant::now();
        let outcome = publishers.publish(workload, schedule)?;
        let last = subscribers.finish(outcome.points(), || Digest::of(workload, &outcome))?;
        Ok(Outcome { elapsed: outcome.elapsed.max(last - started), ..outcome })
    }
}
