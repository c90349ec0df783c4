//! The least that an MQTT server can do, to show what the load source and the kernel allow.

use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

const BUFFER_BYTES: usize = 64 << 10;

/// Bytes to sync, and whom to tell. A connection has one at a time, which bounds the queue.
type Entry = (Vec<u8>, oneshot::Sender<()>);

/// Serves on loopback until the process is killed. With a `log`, it syncs all bytes there before it answers.
pub fn serve(port: u16, log: Option<&Path>) -> Result<()> {
    let log = log.map(File::create).transpose()?.map(|file| {
        let (entries, inbox) = mpsc::channel();
        thread::spawn(move || sync_in_groups(file, &inbox));
        entries
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        loop {
            tokio::spawn(acknowledge(listener.accept().await?.0, log.clone()));
        }
    })
}

fn sync_in_groups(mut file: File, inbox: &mpsc::Receiver<Entry>) -> Result<()> {
    loop {
        let (bytes, waiting): (Vec<_>, Vec<_>) =
            [inbox.recv()?].into_iter().chain(inbox.try_iter()).unzip();
        file.write_all(&bytes.concat())?;
        file.sync_data()?;
        waiting.into_iter().for_each(|connection| _ = connection.send(()));
    }
}

async fn acknowledge(mut stream: TcpStream, log: Option<mpsc::Sender<Entry>>) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut received, mut answers) = (Vec::with_capacity(BUFFER_BYTES), Vec::new());
    while received.len() < BUFFER_BYTES && stream.read_buf(&mut received).await? > 0 {
        let mut rest = &received[..];
        while let Some(after) = answer(rest, &mut answers) {
            rest = after;
        }
        let answered = received.len() - rest.len();
        if let Some(log) = &log {
            let (tell, synced) = oneshot::channel();
            log.send((received[..answered].to_vec(), tell))?;
            synced.await?;
        }
        received.drain(..answered);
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
