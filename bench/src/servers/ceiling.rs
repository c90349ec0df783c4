//! The least that an MQTT server can do, to show what the load source and the kernel allow.

use std::net::Ipv4Addr;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const BUFFER_BYTES: usize = 64 << 10;

/// Serves on loopback until the process is killed.
pub fn serve(port: u16) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        loop {
            tokio::spawn(acknowledge(listener.accept().await?.0));
        }
    })
}

async fn acknowledge(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut received, mut answers) = (Vec::with_capacity(BUFFER_BYTES), Vec::new());
    while received.len() < BUFFER_BYTES && stream.read_buf(&mut received).await? > 0 {
        let mut rest = &received[..];
        while let Some(after) = answer(rest, &mut answers) {
            rest = after;
        }
        received.drain(..received.len() - rest.len());
        stream.write_all(&answers).await?;
        answers.clear();
    }
    Ok(())
}

/// Answers the first packet if it is whole, and returns the bytes after it.
fn answer<'a>(bytes: &'a [u8], answers: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (kind, (body, after)) = match *bytes {
        [kind, length @ ..0x80, ref rest @ ..] => (kind, rest.split_at_checked(length.into())?),
        [kind, low, high @ ..0x80, ref rest @ ..] => {
            (kind, rest.split_at_checked(usize::from(low & 0x7f) | usize::from(high) << 7)?)
        }
        _ => return None,
    };
    if kind == 0x10 {
        answers.extend([0x20, 2, 0, 0]);
    } else if kind == 0x32 {
        let id_at = 2 + usize::from(u16::from_be_bytes(*body.first_chunk()?));
        let [high, low] = *body.get(id_at..)?.first_chunk()?;
        answers.extend([0x40, 2, high, low]);
    }
    Some(after)
}
