//! Runs a [`Connection`] on a socket: its reads and writes, its timer, and its calls to ingest.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use saltline_engine::Commit;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Sleep, sleep_until, timeout};
use tokio_util::io::poll_write_buf;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Event};
use super::hub::{ClientHandle, Message};
use super::login::{self, Login};
use super::reader::{READ_BYTES_MAX, Reader};
use super::session::{Service, Session};
use crate::base::budget::Held;
use crate::base::metrics::Source;
use crate::base::secret;
use crate::ingest::{DecodePermit, PendingWrite, Sender};
use crate::net::tls::{Peer, Stream};

/// How long a closing connection gets to take its last acknowledgements.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);

pub async fn run(
    mut stream: Stream,
    peer: Peer,
    service: Arc<Service>,
    stopping: CancellationToken,
) {
    // What only the start or the end needs is boxed, so that an idle connection does not carry it.
    let login = Box::pin(stopping.run_until_cancelled(login::run(&mut stream, &peer, &service)));
    let Some(Some(Login { connection, client_id, principal, active: _active })) = login.await
    else {
        return;
    };
    let client = Arc::new(ClientHandle::new(principal.clone(), &service.backlogs));
    let sender = Sender::new(secret::mask(&client_id), Source::Mqtt, principal);
    let submitting = client.submitting.lock().await;
    let mut driver = Driver {
        session: Box::pin(Session::open(&service, client_id, &client)).await,
        connection,
        reader: Reader::new(&service.receiving, &service.sockets.pool),
        stream: &mut stream,
        service: &service,
        sender: &sender,
        permit: None,
        queueing: None,
    };
    driver.serve().await;
    Box::pin(driver.submit_last()).await;
    drop(submitting);
    Box::pin(driver.close()).await;
}

struct Driver<'a> {
    connection: Connection<InFlight>,
    reader: Reader<'a>,
    stream: &'a mut Stream,
    service: &'a Service,
    sender: &'a Sender,
    session: Session<'a>,
    /// The wait for memory to decode into.
    permit: Option<BoxFuture<'a, DecodePermit<'a>>>,
    /// The write that is waiting for room in the engine's queue.
    queueing: Option<BoxFuture<'a, InFlight>>,
}

struct InFlight {
    commit: Option<Commit>,
    /// For subscribers, once it is stored.
    messages: Vec<Message>,
    _messages_held: Option<Held>,
}

impl<'a> Driver<'a> {
    /// Serves the client until there is a reason to end.
    async fn serve(&mut self) {
        let (client, principal) = (self.session.client, &*self.sender.principal);
        let mut revoked = pin!(principal.revoked.cancelled());
        let mut changed = pin!(client.changed());
        // The wait for a takeover is not the client's silence.
        self.connection.handle_input(Instant::now());
        let mut timer = pin!(sleep_until(self.connection.deadline().into()));
        loop {
            let next = poll_fn(|context| {
                if !principal.is_open() && revoked.as_mut().poll(context).is_ready() {
                    self.connection.handle_revoked();
                }
                while changed.as_mut().poll(context).is_ready() {
                    changed.set(client.changed());
                    if let Some(reason) = client.close_reason() {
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
        while let Some(write) = self.connection.oldest_write() {
            let outcome = match &mut write.commit {
                Some(commit) => ready!(commit.poll_unpin(context)),
                None => Ok(()),
            };
            if let Err(error) = outcome {
                self.connection.handle_failed(error.to_string());
                self.queueing = None;
            } else if let Some(write) = self.connection.handle_stored() {
                self.session.publish_stored(write.messages);
            }
        }
        Poll::Ready(())
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.session.forward_messages(&mut self.connection);
        let output = &mut self.connection.output;
        if output.is_empty() {
            // TLS may have kept back the end of an earlier write, for which the client is waiting.
            let _ = Pin::new(&mut *self.stream).poll_flush(context);
            return Poll::Pending;
        }
        if !matches!(ready!(poll_write_buf(Pin::new(self.stream), context, output)), Ok(1..)) {
            // It cannot hear us, but what it sent before it left is still to be read.
            output.clear();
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
        let Self { connection, session, .. } = self;
        let (mut write, mut messages) = (self.service.ingest.begin(self.sender), Vec::new());
        write.expect_bytes(connection.input.len().min(READ_BYTES_MAX));
        while !write.is_full()
            && let Some(event) = connection.poll_event()
        {
            match event {
                Event::Publish(mut publish, bytes) => {
                    let rejected = session.publish(&mut publish, bytes, &mut write, &mut messages);
                    let rejected = rejected.await;
                    connection.acknowledge(&publish, rejected);
                }
                Event::Refused(message) => write.refuse(&message.0, &message.1, message.2),
                Event::Subscribe(request) => connection.send(session.subscribe(request)),
                Event::Unsubscribe(request) => connection.send(session.unsubscribe(request)),
            }
        }
        self.reader.release(&mut self.connection.input);
        self.submit(write, messages);
    }

    fn submit(&mut self, write: PendingWrite<'a>, messages: Vec<Message>) {
        let bytes: usize = messages.iter().map(|message| message.bytes).sum();
        let _messages_held = (bytes > 0).then(|| self.service.ingest.decoding.hold(bytes));
        let queueing = write.submit().map(|commit| InFlight { commit, messages, _messages_held });
        self.queueing = Some(queueing.boxed());
        let _ = self.poll_queueing(&mut Context::from_waker(Waker::noop()));
    }

    /// Queues the last of what was read, and then the will.
    async fn submit_last(&mut self) {
        if self.sender.principal.revoked.is_cancelled() {
            self.connection.handle_revoked();
        }
        poll_fn(|context| self.poll_queueing(context)).await;
        let Some(mut will) = self.connection.take_will() else { return };
        let (mut write, mut messages) = (self.service.ingest.begin(self.sender), Vec::new());
        self.session.publish(&mut will, 0, &mut write, &mut messages).await;
        self.submit(write, messages);
        poll_fn(|context| self.poll_queueing(context)).await;
    }

    async fn close(mut self) {
        poll_fn(|context| self.poll_outcomes(context)).await;
        self.session.forward_messages(&mut self.connection);
        let (output, end) = self.connection.finish();
        tracing::debug!(client = ?self.sender.name, "disconnected: {end:?}");
        drop((self.session, self.reader));
        let close = async {
            self.stream.write_all(&output).await?;
            self.stream.shutdown().await?;
            // Closing with unread input would reset the connection, and could discard what was just written.
            tokio::io::copy(self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSE_TIME_MAX, close).await;
    }
}
