//! JSON points over MQTT 3.1.1 at QoS 1, from one thread, with one write for all that a window allows.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{timeout, timeout_at};

use super::{Outcome, Schedule};
use crate::base::mqtt::{CONNACK, Login, Session, connect_packet, packet_id};
use crate::base::process::TIMEOUT;
use crate::base::tls::Trust;
use crate::workload::generator::{Generator, Publishes, shares};

/// The acknowledgements of a full window fit a socket's buffer, so writing it cannot deadlock.
pub const IN_FLIGHT_MAX: u16 = 4096;
/// Stays below the shortest usual listen queue.
const CONNECTING_MAX: usize = 64;
const PUBACK_BYTES: usize = 4;

/// With or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Open connections to one server.
pub struct Connections {
    /// Each with its number, which is that of its first device.
    streams: Vec<(u32, Box<dyn Stream>)>,
    runtime: Runtime,
    in_flight: u16,
    pub lead: Option<Lead>,
}

/// Keeps the senders within so many messages of their subscribers, so that no server's queue decides its rate.
#[derive(Clone)]
pub struct Lead {
    /// By all subscribers together.
    pub received: Arc<AtomicU64>,
    pub subscribers: u64,
    pub messages_max: u64,
}

impl Connections {
    /// Each will have up to `in_flight` unacknowledged messages.
    pub fn connect(address: SocketAddr, connections: u32, in_flight: u16) -> Result<Self> {
        Self::open(address, (0..connections).map(|_| None), in_flight)
    }

    /// Over TLS. `logins` are those of a fleet's devices, in their order.
    pub fn log_in(
        address: SocketAddr,
        trust: &Trust,
        logins: &[Login],
        in_flight: u16,
    ) -> Result<Self> {
        Self::open(
            address,
            logins.iter().map(|login| Some((trust.clone(), login.clone()))),
            in_flight,
        )
    }

    fn open(
        address: SocketAddr,
        connections: impl Iterator<Item = Option<(Trust, Login)>>,
        in_flight: u16,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let fleet = fastrand::u32(..);
        let streams = runtime.block_on(async {
            let (mut streams, mut connecting) = (Vec::new(), JoinSet::new());
            for (secure, index) in connections.zip(0..) {
                if connecting.len() == CONNECTING_MAX
                    && let Some(stream) = connecting.join_next().await
                {
                    streams.push(stream???);
                }
                let stream = connect(address, format!("bench{fleet:x}n{index}"), secure);
                connecting
                    .spawn(timeout(TIMEOUT, async move { anyhow::Ok((index, stream.await?)) }));
            }
            for stream in connecting.join_all().await {
                streams.push(stream??);
            }
            anyhow::Ok(streams)
        });
        let streams = streams.with_context(|| format!("cannot connect to MQTT at {address}"))?;
        Ok(Self { streams, runtime, in_flight, lead: None })
    }

    pub fn publish(&mut self, generator: &impl Generator, schedule: Schedule) -> Result<Outcome> {
        self.try_publish(generator, schedule).into_result()
    }

    /// The same, for a server that may die meanwhile.
    pub fn try_publish(&mut self, generator: &impl Generator, schedule: Schedule) -> Outcome {
        let connections = self.streams.len().min(generator.fleet().devices as usize);
        let run = Rc::new(Run {
            schedule,
            in_flight: self.in_flight.clamp(1, IN_FLIGHT_MAX).into(),
            connections: connections as u64,
            lead: self.lead.clone(),
            sent: Cell::new(0),
            started: Instant::now(),
            outcome: Outcome::new(generator).into(),
        });
        let (tasks, mut senders) = (LocalSet::new(), JoinSet::new());
        self.streams.sort_by_key(|&(index, _)| index);
        for (index, mut stream) in self.streams.drain(..connections) {
            let devices: Vec<u32> =
                (index..generator.fleet().devices).step_by(connections).collect();
            let mut sender = Sender {
                run: run.clone(),
                append: generator.publishes(&devices),
                points: devices.len() as u64 * u64::from(generator.fleet().rounds),
                index: index.into(),
                sent: 0,
                acknowledged: 0,
                intended: VecDeque::new(),
            };
            let task = async move {
                let end = sender.send_all(&mut stream).await;
                let shares = shares(devices.into_iter(), sender.acknowledged);
                sender.run.outcome.borrow_mut().add_shares(shares, end);
                (index, stream)
            };
            senders.spawn_local_on(task, &tasks);
        }
        self.streams.extend(tasks.block_on(&self.runtime, senders.join_all()));
        Outcome { elapsed: run.started.elapsed(), ..run.outcome.replace(Outcome::new(generator)) }
    }
}

async fn connect(
    address: SocketAddr,
    client: String,
    secure: Option<(Trust, Login)>,
) -> Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut stream, login): (Box<dyn Stream>, _) = match &secure {
        Some((trust, login)) => (Box::new(trust.handshake(stream).await?), Some(login)),
        None => (Box::new(stream), None),
    };
    write(&mut stream, &connect_packet(&client, Session::Clean, login)).await?;
    let mut answer = [0; 4];
    stream.read_exact(&mut answer).await?;
    ensure!(answer == CONNACK, "the server answered CONNECT with {answer:02x?}");
    Ok(stream)
}

async fn write(stream: &mut Box<dyn Stream>, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    // TLS keeps what the socket did not take.
    stream.flush().await
}

/// What all senders share.
struct Run {
    schedule: Schedule,
    in_flight: u64,
    connections: u64,
    lead: Option<Lead>,
    sent: Cell<u64>,
    started: Instant,
    outcome: RefCell<Outcome>,
}

struct Sender {
    run: Rc<Run>,
    append: Publishes,
    points: u64,
    index: u64,
    sent: u64,
    acknowledged: u64,
    /// When each message in flight was due.
    intended: VecDeque<Instant>,
}

impl Sender {
    async fn send_all(&mut self, stream: &mut Box<dyn Stream>) -> Result<()> {
        let mut out = Vec::new();
        let mut answers = Vec::with_capacity(self.run.in_flight as usize * PUBACK_BYTES);
        loop {
            let now = Instant::now();
            let whole = answers.len() - answers.len() % PUBACK_BYTES;
            self.take_acknowledgements(&answers[..whole], now)?;
            answers.drain(..whole);

            let next_due = self.fill(&mut out, now);
            if !out.is_empty() {
                let written = timeout(TIMEOUT, write(stream, &out)).await;
                written.context("the server stopped reading")??;
                out.clear();
            }
            if next_due.is_none() && self.sent == self.acknowledged {
                return Ok(());
            }
            let wake_at = next_due.unwrap_or(now + TIMEOUT);
            match timeout_at(wake_at.into(), stream.read_buf(&mut answers)).await {
                Ok(read) => ensure!(read? > 0, "the server closed the connection"),
                Err(_) => ensure!(next_due.is_some(), "the server stopped acknowledging"),
            }
        }
    }

    /// Encodes what may leave now, and returns the time of the next point if no acknowledgement holds it back.
    fn fill(&mut self, out: &mut Vec<u8>, now: Instant) -> Option<Instant> {
        let run = &*self.run;
        if run.schedule.is_over(run.started, now) {
            return None;
        }

        let allowed = run.lead.as_ref().map_or(u64::MAX, |lead| {
            lead.received.load(Ordering::Relaxed) / lead.subscribers + lead.messages_max
        });
        while self.sent - self.acknowledged < run.in_flight && self.sent < self.points {
            if run.sent.get() >= allowed {
                return Some(now + Duration::from_millis(1));
            }
            let due = run
                .schedule
                .due(run.started, self.sent * run.connections + self.index)
                .unwrap_or(now);
            if due > now {
                return Some(due);
            }
            (self.append)(packet_id(self.sent), out);
            self.intended.push_back(due);
            self.sent += 1;
            run.sent.set(run.sent.get() + 1);
        }
        None
    }

    fn take_acknowledgements(&mut self, answers: &[u8], now: Instant) -> Result<()> {
        let latency = &mut self.run.outcome.borrow_mut().latency;
        for answer in answers.chunks_exact(PUBACK_BYTES) {
            let [high, low] = packet_id(self.acknowledged);
            ensure!(answer == [0x40, 2, high, low], "{answer:02x?} is not the next PUBACK");
            latency.record(now - self.intended.pop_front().context("a PUBACK for nothing")?, 1);
            self.acknowledged += 1;
        }
        Ok(())
    }
}
