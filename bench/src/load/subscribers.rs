//! Subscribers at QoS 1, on one thread of their own. Each must get exactly what was sent.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Outcome;
use crate::base::figure::count;
use crate::base::mqtt::{Client, PUBACK, Packet, QOS_1, Session, ack_packet, packet_id};
use crate::base::process::TIMEOUT;
use crate::workload::generator::Generator;

/// Once all is sent, messages count as lost if none arrives for this long.
const SILENCE_MAX: Duration = Duration::from_secs(20);

/// Stands for some messages, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub messages: u64,
    sum: u64,
}

impl Digest {
    pub fn add(&mut self, topic: &[u8], payload: &[u8]) {
        self.messages += 1;
        self.sum = self.sum.wrapping_add(xxh3_64_with_seed(payload, xxh3_64(topic)));
    }

    /// Of the messages that were acknowledged, which are generated again.
    pub fn of(generator: &impl Generator, outcome: &Outcome) -> Result<Self> {
        let (mut digest, mut packet) = (Self::default(), Vec::new());
        for (device, &rounds) in (0..).zip(&outcome.acknowledged) {
            let mut append = generator.publishes(&[device]);
            for _ in 0..rounds {
                packet.clear();
                append(packet_id(0), &mut packet);
                let Packet::Publish(publish) = Packet::parse(&packet)? else { bail!("no PUBLISH") };
                digest.add(publish.topic, publish.payload);
            }
        }
        Ok(digest)
    }
}

pub struct Subscribers {
    /// Of all of them together.
    pub received: Arc<AtomicU64>,
    /// How many messages each must get, once that is known.
    due: watch::Sender<u64>,
    thread: JoinHandle<Result<Vec<(Digest, Instant)>>>,
}

impl Subscribers {
    pub fn start(address: SocketAddr, number: u32, session: Session, filter: &str) -> Result<Self> {
        let subscribe = |index| {
            let mut client = Client::connect(address, &format!("reader{index}"), session, TIMEOUT)?;
            client.subscribe(filter, 1)?;
            anyhow::Ok(client.into_parts())
        };
        let clients = (0..number).map(subscribe).collect::<Result<Vec<_>>>()?;
        let (received, (due, end)) = (Arc::<AtomicU64>::default(), watch::channel(u64::MAX));
        let total = received.clone();
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async {
                let start = |client| tokio::spawn(read(client, end.clone(), total.clone()));
                let tasks = Vec::from_iter(clients.into_iter().map(start));
                try_join_all(tasks.into_iter().map(|task| async { task.await? })).await
            })
        });
        Ok(Self { received, due, thread })
    }

    /// Waits until each has `messages`, and fails unless those are the ones that were `sent`.
    /// Returns when the last one arrived.
    pub fn finish(self, messages: u64, sent: impl FnOnce() -> Result<Digest>) -> Result<Instant> {
        self.due.send_replace(messages);
        let ends = self.thread.join().ok().context("a subscriber panicked")??;
        let sent = sent()?;
        let are_exact = ends.iter().all(|(digest, _)| *digest == sent);
        ensure!(are_exact, "a subscriber got other messages than the {} sent", count(messages));
        ends.into_iter().map(|(_, at)| at).max().context("no subscriber")
    }
}

/// Returns what it got, and when the last of it came.
async fn read(
    (stream, mut input): (std::net::TcpStream, Vec<u8>),
    mut due: watch::Receiver<u64>,
    total: Arc<AtomicU64>,
) -> Result<(Digest, Instant)> {
    stream.set_nonblocking(true)?;
    let (mut stream, mut digest) = (TcpStream::from_std(stream)?, Digest::default());
    let (mut acks, mut last) = (Vec::new(), Instant::now());
    input.reserve(64 << 10);
    loop {
        let (before, mut start) = (digest.messages, 0);
        while let Some(length) = Packet::length(&input[start..]) {
            match Packet::parse(&input[start..start + length])? {
                Packet::Publish(publish) if publish.flags & QOS_1 != 0 => {
                    digest.add(publish.topic, publish.payload);
                    acks.extend(ack_packet(PUBACK, publish.id));
                }
                other => bail!("a subscriber got {other:?} in place of a message at QoS 1"),
            }
            start += length;
        }
        if start > 0 {
            last = Instant::now();
            input.drain(..start);
            total.fetch_add(digest.messages - before, Ordering::Relaxed);
            stream.write_all(&acks).await?;
            acks.clear();
        }
        let wanted = *due.borrow_and_update();
        if digest.messages >= wanted {
            return Ok((digest, last));
        }
        tokio::select! {
            biased;
            read = stream.read_buf(&mut input) => {
                ensure!(read? > 0, "a subscriber was cut off after {} messages", digest.messages);
            }
            changed = due.changed() => changed?,
            () = tokio::time::sleep(SILENCE_MAX), if wanted < u64::MAX => {
                bail!("a subscriber got only {} of {} messages", count(digest.messages), count(wanted));
            }
        }
    }
}
