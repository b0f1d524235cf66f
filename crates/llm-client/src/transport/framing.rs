//! Where the body of an HTTP/1 reply ends, by RFC 9112, sections 6.3 and 7.1.

use std::fmt::Display;
use std::io;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{self, HeaderMap, HeaderName};
use http::{Response, StatusCode};
use httparse::Status::{Complete, Partial};

/// What comes next on the connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    /// This many bytes, and then the end.
    Sized(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes of a chunk, and then a line break.
    Chunk(u64),
    Trailers,
    Ended,
}

impl Framing {
    pub(super) fn of(response: &Response<()>) -> io::Result<Self> {
        let headers = response.headers();
        if matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
            return Ok(Self::Ended);
        }
        if let Some(last) = tokens(headers, header::TRANSFER_ENCODING).last() {
            let is_chunked = last.eq_ignore_ascii_case(b"chunked");
            return Ok(if is_chunked { Self::ChunkSize } else { Self::UntilClose });
        }
        let mut lengths = tokens(headers, header::CONTENT_LENGTH);
        let Some(first) = lengths.next() else { return Ok(Self::UntilClose) };
        let length = str::from_utf8(first).ok().and_then(|digits| digits.parse().ok());
        let length = length.filter(|_| lengths.all(|other| other == first));
        length.map(Self::Sized).ok_or_else(|| malformed("its `content-length` is not one number"))
    }

    /// Takes from `unread` all that belongs to the body, and returns it without its framing.
    pub(super) fn take(&mut self, unread: &mut BytesMut) -> io::Result<Bytes> {
        let (mut read, mut kept) = (0, 0);
        loop {
            let (length, is_body) = match self.step(&unread[read..]) {
                Ok(Some(step)) => step,
                // What came before a fault is passed on first, and the next call meets it again.
                Err(fault) if kept == 0 => return Err(fault),
                Ok(None) | Err(_) => break,
            };
            if is_body {
                unread.copy_within(read..read + length, kept);
                kept += length;
            }
            read += length;
        }
        let piece = unread.split_to(kept).freeze();
        unread.advance(read - kept);
        Ok(piece)
    }

    /// Moves past the next part of `rest`. Returns its length, and whether it is of the body.
    #[inline]
    fn step(&mut self, rest: &[u8]) -> io::Result<Option<(usize, bool)>> {
        let at_most = |left: u64| usize::try_from(left).unwrap_or(usize::MAX).min(rest.len());
        let (next, length, is_body) = match (*self, rest) {
            (Self::Sized(0), _) => (Self::Ended, 0, false),
            (Self::Ended, _) | (_, []) | (Self::Chunk(0), [b'\r']) => return Ok(None),
            (Self::Sized(left), _) => {
                (Self::Sized(left - at_most(left) as u64), at_most(left), true)
            }
            (Self::UntilClose, _) => (Self::UntilClose, rest.len(), true),
            (Self::Chunk(0), [b'\r', b'\n', ..]) => (Self::ChunkSize, 2, false),
            (Self::Chunk(0), _) => return Err(malformed("a chunk is longer than it says")),
            (Self::Chunk(left), _) => {
                (Self::Chunk(left - at_most(left) as u64), at_most(left), true)
            }
            (Self::ChunkSize, [first, ..]) => match httparse::parse_chunk_size(rest) {
                Ok(Partial) => return Ok(None),
                Ok(Complete((length, size))) if first.is_ascii_hexdigit() => {
                    (if size == 0 { Self::Trailers } else { Self::Chunk(size) }, length, false)
                }
                _ => return Err(malformed("a chunk has no size")),
            },
            (Self::Trailers, _) => {
                let Some(end) = memchr::memchr(b'\n', rest) else { return Ok(None) };
                let is_last = rest[..end].trim_ascii().is_empty();
                (if is_last { Self::Ended } else { Self::Trailers }, end + 1, false)
            }
        };
        *self = next;
        Ok(Some((length, is_body)))
    }
}

pub(super) fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|given| given.eq_ignore_ascii_case(token.as_bytes()))
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

pub(super) fn malformed(why: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the reply is not HTTP: {why}"))
}
