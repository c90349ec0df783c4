//! A webhook that keeps what it is sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;

use crate::harness::wait_until;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    /// What it was answered.
    pub status: u16,
}

pub struct Receiver {
    address: std::net::SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    status: Arc<AtomicU16>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        let (requests, status) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(AtomicU16::new(200)));
        let (kept, answer) = (requests.clone(), status.clone());
        let handle = move |uri: Uri, headers, body| async move {
            let status = answer.load(Ordering::SeqCst);
            kept.lock().push(Request { path: uri.path().into(), headers, body, status });
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")])
        };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { address, requests, status, _runtime: runtime }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.requests.lock().iter().filter(|request| request.path == path).cloned().collect()
    }

    /// The bodies that it has taken.
    pub fn taken(&self, path: &str) -> Vec<Value> {
        let taken = self.requests(path).into_iter().filter(|request| request.status == 200);
        taken.map(|it| serde_json::from_str(&it.body).unwrap_or(it.body.into())).collect()
    }

    pub fn wait_for(&self, path: &str, count: usize) -> Vec<Value> {
        wait_until(&format!("{path} has taken {count}"), || self.taken(path).len() >= count);
        self.taken(path)
    }
}
