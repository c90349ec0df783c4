//! Runs a [`Connection`] on a socket: its reads and writes, its timer, and its calls to ingest.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use saltline_engine::{Commit, Error};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Sleep, sleep_until, timeout};
use tokio_util::io::poll_write_buf;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::codec::Reason;
use super::connection::{Connection, End, Event};
use super::hub::Post;
use super::login::{self, Login};
use super::reader::{READ_BYTES_MAX, Reader, shrink};
use super::service::Service;
use crate::base::budget::{ALLOWANCE_BYTES, Held};
use crate::base::time;
use crate::ingest::{DecodePermit, Delivery, PendingWrite, Sender};
use crate::net::tls::{Peer, Stream};
use crate::store::broker::Stamp;

/// How long a closing connection gets to take its last acknowledgements.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);

pub async fn run(
    mut stream: Stream,
    peer: Peer,
    service: Arc<Service>,
    stopping: CancellationToken,
) {
    // What only the start or the end needs is boxed, so that an idle connection does not carry it.
    let login = Box::pin(login::run(&mut stream, &peer, &service, &stopping));
    let Some(Login { connection, client, sender, active: _active }) = login.await else { return };
    let mut driver = Driver {
        client,
        connection,
        reader: Reader::new(&service.receiving, &service.sockets.pool),
        stream: &mut stream,
        service: &service,
        sender: &sender,
        permit: None,
        queueing: None,
        second_steps: Vec::new(),
        has_large_output: false,
    };
    driver.serve().await;
    Box::pin(driver.leave()).await;
    Box::pin(driver.close()).await;
}

struct Driver<'a> {
    connection: Connection<InFlight<'a>>,
    reader: Reader<'a>,
    stream: &'a mut Stream,
    service: &'a Service,
    sender: &'a Sender,
    client: Client<'a>,
    /// The wait for memory to decode into.
    permit: Option<BoxFuture<'a, DecodePermit<'a>>>,
    /// The write that is waiting for room in the engine's queue.
    queueing: Option<BoxFuture<'a, InFlight<'a>>>,
    /// Writes in two steps that came after a failed one. Their messages may be stored, and must be known as such.
    second_steps: Vec<BoxFuture<'a, Result<(), Error>>>,
    has_large_output: bool,
}

#[derive(Default)]
struct InFlight<'a> {
    outcome: Option<Either<Commit, BoxFuture<'a, Result<(), Error>>>>,
    /// The hub's, if it has seen the write.
    stamp: Option<Stamp>,
    /// The entries that it removes from a queue which is read again.
    removed: Vec<Stamp>,
    _messages_held: Option<Held>,
}

impl<'a> Driver<'a> {
    /// Serves the client until there is a reason to end.
    async fn serve(&mut self) {
        let (link, principal) = (self.client.seat.link.clone(), &*self.sender.principal);
        let mut revoked = pin!(principal.revoked.cancelled());
        let mut changed = pin!(link.changed.notified());
        let mut timer = pin!(sleep_until(self.connection.deadline().into()));
        loop {
            let next = poll_fn(|context| {
                if !principal.is_open() && revoked.as_mut().poll(context).is_ready() {
                    self.connection.handle_revoked();
                }
                while changed.as_mut().poll(context).is_ready() {
                    changed.set(link.changed.notified());
                    if let Some(reason) = link.close_reason() {
                        self.connection.drain(Instant::now(), reason);
                    }
                }
                self.poll_io(context, timer.as_mut())
            });
            let Some(permit) = next.await else { return };
            self.fill_write(permit).await;
            if self.connection.wants_write() {
                // A few bytes can hold seconds of work, and others share this thread.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Ready with a permit once there are packets to take, or with `None` once the connection has ended.
    fn poll_io(
        &mut self,
        context: &mut Context<'_>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Option<DecodePermit<'a>>> {
        // Each step is tried once in a round, so that none starves another.
        while !self.connection.has_ended() {
            let _ = self.poll_queueing(context);
            let _ = self.poll_outcomes(context);
            let steps = [
                self.poll_send(context),
                self.reader.poll_read(context, self.stream, &mut self.connection),
                self.poll_timer(context, timer.as_mut()),
            ];
            if let Poll::Ready(permit) = self.poll_permit(context) {
                return Poll::Ready(Some(permit));
            }
            if steps.iter().all(Poll::is_pending) && !self.connection.has_ended() {
                return Poll::Pending;
            }
        }
        // Or it would keep its place in the line.
        self.permit = None;
        Poll::Ready(None)
    }

    /// Ready once no write waits for the engine's queue.
    fn poll_queueing(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(queueing) = &mut self.queueing {
            self.connection.handle_submitted(ready!(queueing.poll_unpin(context)));
            self.queueing = None;
        }
        Poll::Ready(())
    }

    /// Ready once no write is in flight.
    fn poll_outcomes(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let Some(write) = self.oldest_write() {
            let outcome = match &mut write.outcome {
                Some(outcome) => ready!(outcome.poll_unpin(context)),
                None => Ok(()),
            };
            if let Err(error) = outcome {
                let later =
                    self.connection.writes().skip(1).filter_map(|it| match it.outcome.take()? {
                        Either::Left(_) => None,
                        Either::Right(steps) => Some(steps),
                    });
                self.second_steps.extend(later);
                self.connection.handle_failed(error.to_string());
                self.queueing = None;
            } else if let Some(write) = self.connection.handle_stored()
                && let Some(feed) = &mut self.client.feed
            {
                feed.handle_removed(write.removed);
            }
        }
        Poll::Ready(())
    }

    fn oldest_write(&mut self) -> Option<&mut InFlight<'a>> {
        self.connection.writes().next()
    }

    /// Sends the messages that wait for the client, as far as the connection has room.
    fn forward_messages(&mut self, context: &mut Context<'_>) {
        let Self { connection, client: Client { feed: Some(feed), .. }, .. } = self else { return };
        let (now, clock) = (Instant::now(), time::now());
        let own_write = connection.writes().find_map(|write| write.stamp);
        connection.send_messages(now, clock);
        while connection.wants_messages() {
            match feed.poll_fill(context, &mut connection.outbox, own_write) {
                Poll::Ready(Ok(())) => connection.send_messages(now, clock),
                Poll::Ready(Err(error)) => {
                    return connection.end(End::ByServer(Reason::ServerBusy, error.to_string()));
                }
                Poll::Pending => {
                    if connection.output.is_empty() {
                        connection.outbox.shrink();
                        if std::mem::take(&mut self.has_large_output) {
                            shrink(&mut connection.output.tail);
                        }
                    }
                    break;
                }
            }
        }
        self.has_large_output |= connection.output.len() > ALLOWANCE_BYTES;
        let (tally, metrics) =
            (std::mem::take(&mut connection.outbox.tally), &self.service.hub.options.metrics);
        for (counter, count) in [
            (&metrics.delivered, tally.sent),
            (&metrics.dropped_for_expiry, tally.expired),
            (&metrics.dropped_for_size, tally.too_large),
        ] {
            if count > 0 {
                counter.inc_by(count);
            }
        }
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.forward_messages(context);
        let output = &mut self.connection.output;
        let bytes = output.len();
        if output.is_empty() {
            // TLS may have kept back the end of an earlier write, for which the client is waiting.
            let _ = Pin::new(&mut *self.stream).poll_flush(context);
            return Poll::Pending;
        }
        if !matches!(ready!(poll_write_buf(Pin::new(self.stream), context, output)), Ok(1..)) {
            // It cannot hear us, but what it sent before it left is still to be read.
            output.clear();
        } else if !output.is_empty() {
            self.connection.handle_sent(Instant::now(), bytes);
        }
        Poll::Ready(())
    }

    fn poll_timer(&mut self, context: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        // Every read moves the deadline on, and the timer follows only when it fires.
        if self.connection.deadline() < timer.deadline().into_std() {
            timer.as_mut().reset(self.connection.deadline().into());
        }
        ready!(timer.as_mut().poll(context));
        let now = Instant::now();
        if self.reader.is_waiting_for_room() {
            self.connection.handle_input(now);
        }
        self.connection.handle_timeout(now);
        timer.reset(self.connection.deadline().into());
        Poll::Ready(())
    }

    fn poll_permit(&mut self, context: &mut Context<'_>) -> Poll<DecodePermit<'a>> {
        if !self.connection.wants_write() {
            return Poll::Pending;
        }
        let (budget, bytes) = (&self.service.ingest.decoding, self.connection.input.len());
        if self.permit.is_none()
            && let Some(permit) = budget.try_permit(bytes)
        {
            return Poll::Ready(permit);
        }
        let waiting = self.permit.get_or_insert_with(|| budget.permit(bytes).boxed());
        let permit = ready!(waiting.poll_unpin(context));
        self.permit = None;
        Poll::Ready(permit)
    }

    /// Turns buffered packets into a write.
    async fn fill_write(&mut self, _permit: DecodePermit<'_>) {
        let Self { connection, client, service, .. } = self;
        let (mut write, mut post) = (service.ingest.begin(self.sender), Post::default());
        write.expect_bytes(connection.input.len().min(READ_BYTES_MAX));
        while !write.is_full()
            && !post.is_full()
            && let Some(event) = connection.poll_event()
        {
            match event {
                Event::Publish(mut publish) => {
                    write.set_delivery(
                        client.seat.link.number,
                        if publish.dup { Delivery::Resent } else { Delivery::Direct },
                    );
                    let (from, is_told) = (&client.session, connection.has_reason_codes());
                    let rejected =
                        service.publish(from, is_told, &mut publish, &mut write, &mut post).await;
                    connection.acknowledge(&publish, rejected);
                }
                Event::Refused(message) => write.refuse(&message.0, &message.1, message.2),
                Event::Subscribe(request) => {
                    connection
                        .subscribed(request.packet_id, &client.subscribe(&request, &mut post));
                }
                Event::Unsubscribe(request) => {
                    connection
                        .unsubscribed(request.packet_id, &client.unsubscribe(&request, &mut post));
                }
            }
        }
        self.reader.release(&mut self.connection.input);
        self.submit(write, post);
    }

    fn submit(&mut self, write: PendingWrite<'a>, mut post: Post) {
        let (service, session) = (self.service, &self.client.session);
        let (progress, mut flight) = (self.connection.close_write(time::now), InFlight::default());
        let mut then = Vec::new();
        if !progress.is_empty() {
            if service.hub.reads_store(session) {
                flight.removed.clone_from(&progress.entries);
            }
            service.hub.count_queued(session, progress.bytes);
            progress.add_to(session.id, &mut post.changes, &mut then);
            // Only a shared store can keep part of a write and lose the rest.
            if !service.hub.is_shared() {
                post.changes.append(&mut then);
            }
        }
        self.queueing = Some(if post.is_empty() && then.is_empty() {
            write
                .submit()
                .map(move |commit| InFlight { outcome: commit.map(Either::Left), ..flight })
                .boxed()
        } else {
            flight._messages_held = Some(service.ingest.decoding.hold(post.bytes));
            let session = session.clone();
            Box::pin(async move {
                let (commit, stamp) = service.submit(&session, write, post).await;
                let outcome = commit.map(|commit| match then.is_empty() {
                    true => Either::Left(commit),
                    false => Either::Right(
                        async move {
                            commit.await?;
                            service.hub.store(then).await
                        }
                        .boxed(),
                    ),
                });
                InFlight { outcome, stamp, ..flight }
            })
        });
        let _ = self.poll_queueing(&mut Context::from_waker(Waker::noop()));
    }

    /// Stores the last of what was read, then the will, and then what the session needs to be resumed.
    async fn leave(&mut self) {
        if self.sender.principal.revoked.is_cancelled() {
            self.connection.handle_revoked();
        }
        poll_fn(|context| self.poll_queueing(context)).await;
        poll_fn(|context| self.poll_outcomes(context)).await;
        for steps in std::mem::take(&mut self.second_steps) {
            let _ = steps.await;
        }
        let (service, session) = (self.service, self.client.session.clone());
        if !session.is_persistent {
            // Such as the receipts of those writes.
            self.forward_messages(&mut Context::from_waker(Waker::noop()));
        }
        let (mut will, expiry) = (self.connection.take_will(), self.connection.session_expiry);
        let mut outcome = Ok(());
        if let Some(will) = will.take_if(|will| will.delay.min(expiry) == 0) {
            outcome = service.publish_alone(&session, self.sender, (*will).into()).await;
        }
        let progress = self.connection.last_progress();
        let scans =
            self.client.feed.as_ref().map(|feed| feed.unfinished_scans()).unwrap_or_default();
        if let Err(error) =
            outcome.and(service.hub.detach(&session, expiry, will, progress, scans).await)
        {
            tracing::debug!(client = ?self.sender.name, "its will or session was not stored: {error}");
        }
    }

    async fn close(self) {
        let (mut output, end) = self.connection.finish();
        tracing::debug!(client = ?self.sender.name, "disconnected: {end:?}");
        drop((self.client, self.reader));
        let close = async {
            self.stream.write_all_buf(&mut output).await?;
            self.stream.shutdown().await?;
            // Closing with unread input would reset the connection, and could discard what was just written.
            tokio::io::copy(self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSE_TIME_MAX, close).await;
    }
}
