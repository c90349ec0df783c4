//! A thread for requests or for a connection, so that callers need no particular runtime.

use std::sync::mpsc;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Dropping it drops its tasks. Nothing waits for its end, since a name lookup may hang.
pub struct Runtime {
    pub handle: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl Runtime {
    pub fn start(name: &str) -> io::Result<Self> {
        let (keep_running, stopped) = oneshot::channel::<()>();
        let (sender, started) = mpsc::sync_channel(1);
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = sender.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
                runtime.shutdown_background();
            }
            Err(error) => drop(sender.send(Err(error))),
        };
        thread::Builder::new().name(name.into()).spawn(run)?;
        Ok(Self { handle: started.recv().map_err(io::Error::other)??, _keep_running: keep_running })
    }
}

#[cfg(feature = "query")]
impl Runtime {
    /// Dropping this future drops `work` and its connection, so that the gateway stops the query.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let (mut sender, answer) = oneshot::channel();
        self.handle.spawn(async move {
            tokio::select! {
                outcome = work => drop(sender.send(outcome)),
                () = sender.closed() => {}
            }
        });
        answer.await.map_err(io::Error::other)
    }

    /// Unlike tokio's ways to block, this does not panic inside a runtime.
    pub fn run_blocking<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, answer) = mpsc::sync_channel(1);
        self.handle.spawn(async move { drop(sender.send(work.await)) });
        answer.recv().map_err(io::Error::other)
    }
}
