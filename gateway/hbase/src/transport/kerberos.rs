//! SASL's GSSAPI mechanism (RFC 4752), as HBase frames it: each token has its size before it, and the server's a status too.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use cross_krb5::{ClientCtx, InitiateFlags, K5Ctx, Step};
use futures_util::stream;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::socket::{self, Reader, Socket, Writer};
use crate::{Kerberos, Protection, frame};

/// Magic, RPC version 0, Kerberos.
const PREAMBLE: &[u8] = b"HBas\x00\x51";
/// In place of a token's size, from a server that is not secured.
const SWITCH_TO_SIMPLE: i32 = -88;
const TOKEN_BYTES_MAX: usize = 1 << 20;

pub async fn log_in(
    socket: Box<dyn Socket>,
    host: &str,
    kerberos: &Kerberos,
) -> io::Result<(Reader, Writer)> {
    let (mut reader, mut writer) = socket::split(socket);
    let principal = kerberos.principal.replace("_HOST", &host.to_lowercase());
    // This may ask the KDC for tickets. Each connection does it anew, so none starts with an expired one.
    let (pending, first) = tokio::task::spawn_blocking(move || {
        let started = ClientCtx::new(InitiateFlags::empty(), None, &principal, None);
        let (pending, token) =
            started.map_err(|cause| failed(format!("no ticket for {principal}: {cause}")))?;
        io::Result::Ok((pending, sized(&token)))
    })
    .await??;
    writer.send(&[PREAMBLE, &first].concat()).await?;
    let answer = challenge(&mut reader).await?;
    let (mut context, last) = match pending.step(&answer).map_err(failed)? {
        Step::Finished((context, token)) => (context, sized(token.as_deref().unwrap_or_default())),
        Step::Continue(_) => return Err(failed("the server did not prove who it is")),
    };
    writer.send(&last).await?;

    let offer = challenge(&mut reader).await?;
    let offered = context.unwrap(&offer).map_err(failed)?.first().copied().unwrap_or(0);
    let levels = [Protection::Privacy, Protection::Integrity, Protection::Authentication];
    let mut levels = levels.into_iter().filter(|&level| offered & level as u8 != 0);
    let level = levels.find(|&level| kerberos.protection.is_none_or(|wanted| wanted == level));
    let level = level
        .ok_or_else(|| failed("its hbase.rpc.protection lacks the level that was asked for"))?;
    let choice = sized(&context.wrap(false, &[level as u8, 0xff, 0xff, 0xff]).map_err(failed)?);
    writer.send(&choice).await?;
    if level == Protection::Authentication {
        return Ok((reader, writer));
    }

    let context = Arc::new(Mutex::new(context));
    let (wrapping, encrypts) = (context.clone(), level == Protection::Privacy);
    writer.wrap = Some(Box::new(move |frame| {
        Ok(sized(&wrapping.lock().wrap(encrypts, frame).map_err(failed)?))
    }));
    let frames = stream::try_unfold((reader, context), |(mut reader, context)| async move {
        let token = frame::read(&mut reader).await?;
        let bytes = Bytes::copy_from_slice(&context.lock().unwrap(&token).map_err(failed)?);
        io::Result::Ok(Some((bytes, (reader, context))))
    });
    Ok((Box::pin(StreamReader::new(frames)), writer))
}

fn sized(token: &[u8]) -> Vec<u8> {
    [&(token.len() as u32).to_be_bytes(), token].concat()
}

/// The server's next token. After a bad status come a class name and a message instead.
async fn challenge(reader: &mut Reader) -> io::Result<Vec<u8>> {
    let hung_up = |cause| failed(format!("the server hung up ({cause})"));
    let status = reader.read_u32().await.map_err(hung_up)?;
    let first = token(reader).await?;
    if status == 0 {
        return Ok(first);
    }
    let [class, message] =
        [&first, &token(reader).await?].map(|text| String::from_utf8_lossy(text).into_owned());
    Err(failed(format!("the server answered {class}: {message}")))
}

async fn token(reader: &mut Reader) -> io::Result<Vec<u8>> {
    let size = match reader.read_i32().await? {
        SWITCH_TO_SIMPLE => return Err(failed("the cluster does not use Kerberos")),
        size => usize::try_from(size).ok().filter(|&size| size <= TOKEN_BYTES_MAX),
    };
    let mut token = vec![0; size.ok_or_else(|| failed("is this an HBase RPC port?"))?];
    reader.read_exact(&mut token).await?;
    Ok(token)
}

fn failed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("Kerberos failed: {cause}"))
}
