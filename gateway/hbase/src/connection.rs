//! One socket to one service of one server, with many calls in flight.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::frame::{self, Response};
use crate::transport::{self, Reader, Writer};
use crate::{Address, Error, Security};

/// A connection that owes an answer and stays silent for this long is replaced.
const SILENCE_MAX: Duration = Duration::from_secs(30);
const QUEUED_FRAMES_MAX: usize = 32;
/// The id under which a server refuses the connection itself.
const REFUSAL_CALL_ID: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Service(&'static str);

impl Service {
    pub const REGISTRY: Self = Self("ClientMetaService");
    pub const DATA: Self = Self("ClientService");
    pub const MASTER: Self = Self("MasterService");
    pub const REGION_ADMIN: Self = Self("AdminService");
}

pub struct Connection {
    server: Address,
    frames: mpsc::Sender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
    _driver: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Calls {
    last_id: u32,
    waiting: HashMap<u32, oneshot::Sender<Response>>,
    silent_since: Option<Instant>,
    failure: Option<Error>,
}

impl Calls {
    fn next_id(&mut self) -> u32 {
        // The server reads ids as signed, and gives the negative ones meanings of its own.
        self.last_id = self.last_id % i32::MAX as u32 + 1;
        self.last_id
    }
}

impl Connection {
    /// Returns at once. Calls queue up while the socket connects, and fail together if it cannot.
    pub fn open(server: &Address, service: Service, user: &str, security: &Security) -> Self {
        let (frames, queue) = mpsc::channel(QUEUED_FRAMES_MAX);
        let calls = Arc::<Mutex<Calls>>::default();
        let (address, user, security) = (server.clone(), user.to_owned(), security.clone());
        let connecting =
            async move { transport::connect(&address, service.0, &user, &security).await };
        let driver = tokio::spawn(drive(server.clone(), connecting, queue, calls.clone()));
        Self { server: server.clone(), frames, calls, _driver: AbortOnDropHandle::new(driver) }
    }

    pub fn is_usable(&self) -> bool {
        let calls = self.calls.lock();
        calls.failure.is_none()
            && calls.silent_since.is_none_or(|since| since.elapsed() < SILENCE_MAX)
    }

    /// Calls `method` and returns its answer and cell block. Dropping the future abandons the call.
    pub async fn call<M: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        cells: &[&[u8]],
        limit: Duration,
    ) -> Result<(M, Bytes), Error> {
        let (answer, answered) = oneshot::channel();
        let id = {
            let mut calls = self.calls.lock();
            if let Some(failure) = &calls.failure {
                return Err(failure.clone());
            }
            let id = calls.next_id();
            calls.waiting.insert(id, answer);
            calls.silent_since.get_or_insert_with(Instant::now);
            id
        };
        // Also when the caller stops waiting.
        let _forget = scopeguard::guard((), |()| drop(self.calls.lock().waiting.remove(&id)));
        let exchange = async {
            self.frames
                .reserve()
                .await
                .ok()?
                .send(frame::request(id, method, limit, request, cells));
            answered.await.ok()
        };
        let late = |_| unreachable(&self.server, format_args!("{method} took over {limit:.0?}"));
        let Some(response) = timeout(limit, exchange).await.map_err(late)? else {
            let failure = self.calls.lock().failure.clone();
            return Err(failure.unwrap_or_else(|| unreachable(&self.server, "closed")));
        };
        response.decode()
    }

    /// Sends a call if there is room for it, and ignores the answer.
    pub fn notify(&self, method: &str, request: &impl Message) {
        let id = self.calls.lock().next_id();
        let _ = self.frames.try_send(frame::request(id, method, SILENCE_MAX, request, &[]));
    }
}

async fn drive(
    server: Address,
    connecting: impl Future<Output = io::Result<(Reader, Writer)>>,
    mut queue: mpsc::Receiver<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
) {
    let failure = match connecting.await {
        Err(error) => unreachable(&server, error),
        Ok((reader, writer)) => {
            let receiving = receive(&server, reader, &calls);
            tokio::pin!(receiving);
            tokio::select! {
                failure = &mut receiving => failure,
                // A server that hangs up may have said why, and that is still to be read.
                () = send(writer, &mut queue) => receiving.await,
            }
        }
    };
    tracing::debug!(%failure, "an HBase connection ended");
    let mut calls = calls.lock();
    calls.failure = Some(failure);
    calls.waiting.clear();
}

async fn send(mut socket: Writer, queue: &mut mpsc::Receiver<Vec<u8>>) {
    while let Some(frame) = queue.recv().await
        && socket.send(&frame).await.is_ok()
    {}
}

async fn receive(server: &Address, mut socket: Reader, calls: &Mutex<Calls>) -> Error {
    // ZooKeeper, whose address other clients take, hangs up like this.
    let mut end_of_stream = "it hung up without a word: is this the RPC port of a master or region server, and does it want TLS?";
    loop {
        let response = match frame::read(&mut socket).await.map(Response::parse) {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return unreachable(server, error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return unreachable(server, end_of_stream);
            }
            Err(error) => return unreachable(server, error),
        };
        end_of_stream = "it hung up";
        if let (REFUSAL_CALL_ID, Some(exception)) =
            (response.header.call_id, &response.header.exception)
        {
            return Error::of_refusal(server, exception);
        }
        let mut calls = calls.lock();
        if let Some(answer) = calls.waiting.remove(&response.header.call_id) {
            let _ = answer.send(response);
        }
        calls.silent_since = (!calls.waiting.is_empty()).then(Instant::now);
    }
}

fn unreachable(server: &Address, cause: impl Display) -> Error {
    Error::Unreachable { server: server.clone(), cause: cause.to_string() }
}
