//! The two ends of a connection.

use std::io;
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, WriteHalf};

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub type Reader = Pin<Box<dyn AsyncRead + Send>>;
pub type Wrap = Box<dyn FnMut(&[u8]) -> io::Result<Vec<u8>> + Send>;

pub struct Writer {
    socket: WriteHalf<Box<dyn Socket>>,
    /// Signs or encrypts a frame.
    pub wrap: Option<Wrap>,
}

pub fn split(socket: Box<dyn Socket>) -> (Reader, Writer) {
    let (reader, socket) = tokio::io::split(socket);
    (Box::pin(BufReader::new(reader)), Writer { socket, wrap: None })
}

impl Writer {
    pub async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        let wrapped = self.wrap.as_mut().map(|wrap| wrap(frame)).transpose()?;
        self.socket.write_all(wrapped.as_deref().unwrap_or(frame)).await?;
        self.socket.flush().await
    }
}
