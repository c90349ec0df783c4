//! Carries an answer from the task that computes it to its client, and ends that task if the client goes.

use std::io;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use futures_util::stream;
use tokio::sync::mpsc;

use crate::net::http::response::problem::Problem;

enum Message {
    Part(Bytes),
    End(Result<(), Problem>),
}

pub struct Pipe(mpsc::Sender<Message>);

impl Pipe {
    /// Waits while the client is behind. One that has stalled loses its connection, which ends the wait.
    pub async fn send(&self, part: Vec<u8>) -> Result<(), Problem> {
        let sent = self.0.send(Message::Part(part.into())).await;
        sent.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the client stopped reading"))
    }
}

/// What `produce` sends. If it fails before its first part, that is the error; later, the body is cut.
pub async fn body<Work>(produce: impl FnOnce(Pipe) -> Work) -> Result<Body, Problem>
where
    Work: Future<Output = Result<(), Problem>> + Send + 'static,
{
    let (sender, mut messages) = mpsc::channel(1);
    let work = produce(Pipe(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            outcome = work => drop(sender.send(Message::End(outcome)).await),
            () = sender.closed() => {}
        }
    });
    let first = match messages.recv().await {
        Some(Message::End(Err(problem))) => return Err(problem),
        first => first,
    };
    let parts = stream::try_unfold((first, messages), |(first, mut messages)| async move {
        let message = if first.is_some() { first } else { messages.recv().await };
        match message {
            Some(Message::Part(part)) => Ok(Some((part, (None, messages)))),
            Some(Message::End(Ok(()))) => Ok(None),
            Some(Message::End(Err(problem))) => {
                tracing::warn!("a query failed halfway: {}", problem.detail);
                Err(io::Error::other(problem.detail))
            }
            None => Err(io::Error::other("the query was cut off")),
        }
    });
    Ok(Body::from_stream(parts))
}
