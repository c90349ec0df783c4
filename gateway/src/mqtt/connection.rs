//! One client's socket. Whatever a read brings becomes one write, and many writes are in flight.
//!
//! Acknowledgements wait in order behind their writes. While the engine or the client's own reading
//! is behind, the socket is not read, which slows the sender and drops nothing.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use rmqtt_codec::v5::{Disconnect, DisconnectReasonCode, Packet};
use saltline_engine::Commit;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::handshake;
use super::inbox::{Inbox, READ_BYTES_MAX, READ_BYTES_MIN};
use super::mailbox::Mailbox;
use super::session::{Deferred, End, Session};
use crate::access::secret;
use crate::capacity::{Held, Turn};
use crate::gateway::Gateway;
use crate::ingest::{Intake, Sender};
use crate::limits::GREETING_TIME_MAX;
use crate::metrics::{Counted, Source};
use crate::tls::Stream;

const UNSENT_BYTES_MAX: usize = 64 << 10;
const WRITES_IN_FLIGHT_MAX: usize = 256;
/// A dismissed connection is read until it is quiet at several looks in a row, so that what it had sent is
/// stored. One long look would not do: on a busy machine its time can pass without a read being tried.
const QUIET_LOOK_TIME: Duration = Duration::from_millis(5);
const QUIET_LOOKS: u32 = 12;
/// One that never falls quiet is cut off after this.
const LAST_READS_TIME_MAX: Duration = Duration::from_secs(5);
/// How long a closing connection gets to take its last acknowledgements.
const LAST_WRITE_TIME: Duration = Duration::from_secs(2);
const NO_KEEP_ALIVE: Duration = Duration::from_secs(365 * 86_400);

pub async fn run(mut stream: Stream, gateway: Arc<Gateway>, stopping: CancellationToken) {
    let _counted = Counted::new(&gateway.metrics.mqtt_connections);
    let mut input = BytesMut::with_capacity(READ_BYTES_MIN);
    let connect =
        timeout(GREETING_TIME_MAX, handshake::accept(&mut stream, &mut input, &gateway.access));
    let Some(Ok(Some((mut codec, connect, pass)))) =
        Box::pin(stopping.run_until_cancelled(connect)).await
    else {
        return;
    };
    let mut out = BytesMut::new();
    let _busy = match stream.peer.seat.occupy() {
        Ok(busy) => busy,
        Err(limit) => return Box::pin(handshake::turn_away(&mut stream, codec, limit)).await,
    };

    let assigned_id =
        connect.client_id.is_empty().then(|| format!("anonymous-{:016x}", fastrand::u64(..)));
    let client_id = assigned_id.as_deref().unwrap_or(&connect.client_id);
    // Each token has client ids of its own, so that none can take over another's connection.
    let hub_id: Arc<str> = format!("{}\0{client_id}", pass.id).into();
    let sender = Sender { name: secret::mask(client_id).into(), source: Source::Mqtt, pass };
    let max_packet_bytes = gateway.settings.max_message_bytes() as u32;
    codec.set_max_incoming(max_packet_bytes);
    codec.encode(handshake::acceptance(assigned_id.as_deref(), max_packet_bytes), &mut out);

    let mailbox = Arc::new(Mailbox::new(sender.pass.clone(), &gateway.capacity.backlogs));
    let submitting = mailbox.submitting.lock().await;
    let previous = gateway.hub.join(hub_id.clone(), &mailbox);
    let mut session = Session::new(codec, &gateway, hub_id, &mailbox);
    if let Some(previous) = previous {
        // Or a value still in the old connection could land on top of its correction from this one.
        drop(previous.submitting.lock().await);
    }
    let keep_alive = Duration::from_millis(u64::from(connect.keep_alive_secs) * 1500);
    session.will = connect.will;

    let mut connection = Connection {
        gateway: &gateway,
        sender: &sender,
        mailbox: &mailbox,
        session,
        inbox: Inbox::new(input, &gateway.capacity),
        out,
        queueing: None,
        in_flight: VecDeque::new(),
        end: None,
    };
    connection
        .exchange(&mut stream, if keep_alive.is_zero() { NO_KEEP_ALIVE } else { keep_alive })
        .await;
    connection.submit_the_rest().await;
    drop(submitting);
    Box::pin(connection.close(&mut stream)).await;
}

struct Connection<'a> {
    gateway: &'a Gateway,
    sender: &'a Sender,
    mailbox: &'a Arc<Mailbox>,
    session: Session<'a>,
    inbox: Inbox<'a>,
    out: BytesMut,
    /// The write that is waiting for room in the engine's queue.
    queueing: Option<BoxFuture<'a, InFlight>>,
    in_flight: VecDeque<InFlight>,
    end: Option<End>,
}

struct InFlight {
    commit: Option<Commit>,
    deferred: Deferred,
    /// For the copies in `deferred`.
    _held: Option<Held>,
}

impl<'a> Connection<'a> {
    /// Serves the client until there is a reason to end.
    async fn exchange(
        &mut self,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
        keep_alive: Duration,
    ) {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut last_heard = Instant::now();
        let mut alarm = pin!(sleep_until(last_heard + keep_alive));
        let (mut dismissal, mut has_input) = (None, self.session.has_packet(&self.inbox.bytes));
        let mut quiet_looks = 0;
        let (capacity, mut awaited_turn) = (&self.gateway.capacity, None);
        let sender = self.sender;
        let pass = &*sender.pass;
        let mut revoked = pin!(pass.revoked.cancelled());
        let mailbox = self.mailbox;
        let mut changed = pin!(mailbox.changed());
        while self.end.is_none() {
            let engine_has_room =
                self.queueing.is_none() && self.in_flight.len() < WRITES_IN_FLIGHT_MAX;
            if has_input && engine_has_room && awaited_turn.is_none() {
                if let Some(turn) = capacity.turn_now(self.inbox.bytes.len()) {
                    has_input = self.take_input(turn);
                    if has_input {
                        // A few bytes can hold seconds of work, and others share this thread.
                        tokio::task::yield_now().await;
                    }
                    continue;
                }
                awaited_turn = Some(capacity.turn(self.inbox.bytes.len()).boxed());
            }
            self.session.forward_live(&mut self.out, UNSENT_BYTES_MAX / 2);
            let may_read = engine_has_room && !has_input && self.out.len() < UNSENT_BYTES_MAX;
            tokio::select! {
                Some(turn) = OptionFuture::from(awaited_turn.as_mut()) => {
                    awaited_turn = None;
                    has_input = self.take_input(turn);
                }
                Some(write) = OptionFuture::from(self.queueing.as_mut()) => {
                    self.queueing = None;
                    self.in_flight.push_back(write);
                }
                stored = oldest_outcome(&mut self.in_flight), if !self.in_flight.is_empty() => self.release(stored),
                written = writer.write_buf(&mut self.out), if !self.out.is_empty() => {
                    if !matches!(written, Ok(1..)) {
                        // It cannot hear us, but what it sent before it left is still to be read.
                        self.out.clear();
                    }
                }
                read = self.inbox.read(&mut reader), if may_read => {
                    (last_heard, has_input) = (Instant::now(), self.session.has_packet(&self.inbox.bytes));
                    (self.end, quiet_looks) = (read.err(), 0);
                }
                () = &mut revoked, if !pass.is_open() => {
                    let reason = "its token or certificate is no longer trusted".into();
                    self.end = Some(End::ByServer(DisconnectReasonCode::NotAuthorized, reason));
                }
                () = &mut changed => {
                    changed.set(mailbox.changed());
                    if dismissal.is_none() && let Some(reason) = self.mailbox.dismissal() {
                        dismissal = Some((reason, Instant::now() + LAST_READS_TIME_MAX));
                        alarm.as_mut().reset(Instant::now() + QUIET_LOOK_TIME);
                    }
                }
                () = &mut alarm => {
                    // A client is not to blame for silence while we are not listening.
                    if !engine_has_room || has_input || self.inbox.is_waiting_for_room() {
                        (last_heard, quiet_looks) = (Instant::now(), 0);
                    }
                    if quiet_looks < QUIET_LOOKS && dismissal.is_some_and(|(_, cut_off)| Instant::now() < cut_off) {
                        quiet_looks += 1;
                        alarm.as_mut().reset(Instant::now() + QUIET_LOOK_TIME);
                        continue;
                    }
                    let silent = (last_heard.elapsed() >= keep_alive).then_some(DisconnectReasonCode::KeepAliveTimeout);
                    self.end = dismissal.map(|(reason, _)| reason).or(silent).map(|reason| End::ByServer(reason, String::new()));
                    alarm.as_mut().reset(last_heard + keep_alive);
                }
            }
        }
    }

    /// Turns buffered packets into a write. Returns whether more whole packets are buffered.
    fn take_input(&mut self, _turn: Turn<'_>) -> bool {
        let (mut intake, mut deferred) =
            (Intake::new(self.gateway, self.sender), Deferred::default());
        let input = &mut self.inbox.bytes;
        intake.expect_bytes(input.len().min(READ_BYTES_MAX));
        self.end = self.session.receive(input, &mut intake, &mut deferred, &mut self.out).err();
        self.inbox.release();
        self.queue(intake, deferred);
        self.session.has_packet(&self.inbox.bytes)
    }

    fn queue(&mut self, intake: Intake<'a>, deferred: Deferred) {
        let copied: usize = deferred.live.iter().map(|live| live.bytes).sum();
        let _held = (copied > 0).then(|| self.gateway.capacity.decoded.hold(copied));
        let mut queueing =
            intake.submit().map(|commit| InFlight { commit, deferred, _held }).boxed();
        match queueing.as_mut().now_or_never() {
            Some(write) => self.in_flight.push_back(write),
            None => self.queueing = Some(queueing),
        }
    }

    /// Sends what waited for the oldest write, and for those behind it that are stored too.
    fn release(&mut self, oldest: Result<(), saltline_engine::Error>) {
        let mut outcome = Some(oldest);
        while let Some(stored) = outcome {
            if let Err(error) = stored {
                // Nothing after it is acknowledged either, so the client sends it all again, in order.
                self.in_flight.clear();
                self.queueing = None;
                self.end = Some(End::ByServer(DisconnectReasonCode::ServerBusy, error.to_string()));
                return;
            }
            let Some(InFlight { deferred, .. }) = self.in_flight.pop_front() else { return };
            self.out.extend_from_slice(&deferred.acks);
            deferred
                .live
                .into_iter()
                .for_each(|message| self.gateway.hub.publish(message, self.mailbox));
            outcome = oldest_outcome(&mut self.in_flight).now_or_never();
        }
    }

    /// Queues the last of what was read, and the will.
    async fn submit_the_rest(&mut self) {
        if matches!(self.end, Some(End::ByServer(DisconnectReasonCode::ServerShuttingDown, _)))
            || self.sender.pass.revoked.is_cancelled()
        {
            self.session.will = None;
        }
        self.in_flight.extend(OptionFuture::from(self.queueing.take()).await);
        let (mut intake, mut deferred) =
            (Intake::new(self.gateway, self.sender), Deferred::default());
        self.session.publish_will(&mut intake, &mut deferred);
        self.in_flight.push_back(InFlight { commit: intake.submit().await, deferred, _held: None });
    }

    async fn close(mut self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
        while !self.in_flight.is_empty() {
            let stored = oldest_outcome(&mut self.in_flight).await;
            self.release(stored);
        }
        self.session.forward_live(&mut self.out, UNSENT_BYTES_MAX);
        if let Some(End::ByServer(reason_code, reason)) = self.end.take() {
            tracing::debug!(client = ?self.sender.name, "disconnecting: {reason_code:?} {reason}");
            let reason_string = (!reason.is_empty()).then(|| reason.into());
            let disconnect = Disconnect { reason_string, ..Disconnect::new(reason_code) };
            self.session.codec.encode(Packet::Disconnect(disconnect), &mut self.out);
        }
        drop((self.session, self.inbox));
        let farewell = async {
            stream.write_all(&self.out).await?;
            stream.shutdown().await?;
            // Closing with unread input would reset the connection, and could discard what was just written.
            tokio::io::copy(stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(LAST_WRITE_TIME, farewell).await;
    }
}

/// Never resolves while there is no write in flight.
fn oldest_outcome(
    in_flight: &mut VecDeque<InFlight>,
) -> impl Future<Output = Result<(), saltline_engine::Error>> {
    poll_fn(|context| match in_flight.front_mut() {
        Some(InFlight { commit: Some(commit), .. }) => Pin::new(commit).poll(context),
        Some(_) => Poll::Ready(Ok(())),
        None => Poll::Pending,
    })
}
