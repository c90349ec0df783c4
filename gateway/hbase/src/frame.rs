//! The bytes of a connection's opening, of a request and of a response.
//!
//! ```text
//! u32 size of the rest | varint size, header | varint size, message | cell block
//! ```

use std::io;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Error, proto};

const RESPONSE_BYTES_MAX: usize = 256 << 20;
/// The most that is reserved on the word of a size field. Beyond it memory follows the bytes that came.
const RESERVE_BYTES_MAX: usize = 4 << 20;
/// Decoding turns two bytes into a struct, so messages have a far lower limit than cell blocks.
const MESSAGE_BYTES_MAX: usize = 32 << 20;

pub fn opening(user: Option<&str>, service: &str) -> Vec<u8> {
    let header = proto::ConnectionHeader {
        user: user.map(|user| proto::UserInformation { effective_user: user.into() }),
        service: service.into(),
        cell_codec: "org.apache.hadoop.hbase.codec.KeyValueCodec".into(),
        // A client that names no version is taken for one that predates cell blocks in gets.
        version: proto::VersionInfo {
            version: "2.5.0".into(),
            major: 2,
            minor: 5,
            ..Default::default()
        },
    };
    [&(header.encoded_len() as u32).to_be_bytes()[..], &header.encode_to_vec()].concat()
}

pub fn request(
    call_id: u32,
    method: &str,
    timeout: Duration,
    message: &impl Message,
    cells: &[&[u8]],
) -> Vec<u8> {
    let cell_bytes: usize = cells.iter().map(|cells| cells.len()).sum();
    let header = proto::RequestHeader {
        call_id,
        method: method.into(),
        has_request: true,
        cell_bytes: (cell_bytes > 0).then_some(cell_bytes as u32),
        timeout_ms: timeout.as_millis() as u32,
    };
    let (header, message) =
        (header.encode_length_delimited_to_vec(), message.encode_length_delimited_to_vec());
    let size = header.len() + message.len() + cell_bytes;
    let mut frame = Vec::with_capacity(4 + size);
    frame.extend_from_slice(&(size as u32).to_be_bytes());
    for part in [&header[..], &message[..]].iter().chain(cells) {
        frame.extend_from_slice(part);
    }
    frame
}

/// Reads one frame, and returns it without its size.
pub async fn read(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    let size = socket.read_u32().await? as usize;
    if size > RESPONSE_BYTES_MAX {
        return Err(io::Error::other(format!(
            "it announced a frame of {size} bytes: is this an HBase RPC port?"
        )));
    }
    let mut frame = Vec::with_capacity(size.min(RESERVE_BYTES_MAX));
    let mut body = socket.take(size as u64);
    while frame.len() < size {
        if body.read_buf(&mut frame).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame.into())
}

pub struct Response {
    pub header: proto::ResponseHeader,
    body: Bytes,
}

impl Response {
    pub fn parse(mut frame: Bytes) -> Result<Self, Error> {
        Ok(Self { header: take_message(&mut frame)?, body: frame })
    }

    /// The message and its cell block, or the exception that came in their position.
    pub fn decode<M: Message + Default>(mut self) -> Result<(M, Bytes), Error> {
        if let Some(exception) = &self.header.exception {
            return Err(Error::of_call(exception));
        }
        let message = take_message(&mut self.body)?;
        if self.body.len() != self.header.cell_bytes.unwrap_or(0) as usize {
            return Err(Error::Protocol("the cell block is not of the announced size".into()));
        }
        Ok((message, self.body))
    }
}

fn take_message<M: Message + Default>(bytes: &mut Bytes) -> Result<M, Error> {
    let size = prost::decode_length_delimiter(&mut *bytes)?;
    if size > bytes.len().min(MESSAGE_BYTES_MAX) {
        return Err(Error::Protocol(format!("a message claims {size} bytes")));
    }
    Ok(M::decode(bytes.split_to(size))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_size_that_is_absurd_or_unmet_is_an_error() {
        let error = read(&mut &b"HTTP/1.1 400 Bad Request"[..]).await.unwrap_err();
        assert!(error.to_string().contains("is this an HBase RPC port?"), "{error}");
        let error = read(&mut &b"\x0f\xff\xff\xffshort"[..]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }

    #[test]
    fn a_damaged_response_never_panics_and_a_cut_one_is_an_error() {
        let header = proto::ResponseHeader { call_id: 7, exception: None, cell_bytes: Some(3) };
        let message = proto::ScanResponse {
            cells_per_result: vec![1, 2],
            scanner_id: Some(9),
            ..Default::default()
        };
        let frame = [
            header.encode_length_delimited_to_vec(),
            message.encode_length_delimited_to_vec(),
            b"abc".into(),
        ]
        .concat();
        let decode = |bytes: &[u8]| {
            Response::parse(Bytes::copy_from_slice(bytes))?.decode::<proto::ScanResponse>()
        };

        assert_eq!(decode(&frame).unwrap(), (message, Bytes::from("abc")));
        for size in 0..frame.len() {
            assert!(decode(&frame[..size]).is_err());
        }
        for (at, byte) in (0..frame.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = frame.clone();
            damaged[at] = byte;
            assert!(decode(&damaged).map_or(true, |(_, cells)| cells.len() <= frame.len()));
        }
    }
}
