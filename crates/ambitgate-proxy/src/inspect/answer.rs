//! A server's answer on its way back: decompressed, scrubbed and metered, piece by piece.

use std::io::{self, Write as _};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use futures_util::stream;
use http_body_util::{BodyExt as _, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::http::response::Parts;
use hyper::{Response, Version};

use super::metering::Call;
use super::{Body, whole};
use crate::credentials::Scrubber;
use crate::headers;
use crate::refusal::Refusal;

/// Deflate expands a thousandfold at most, so this bounds the memory for one piece.
const MAX_COMPRESSED_PIECE: usize = 4 << 10;

pub(super) fn pass(
    answer: Response<Incoming>,
    scrubber: Scrubber,
    mut call: Option<Call>,
) -> Result<Response<Body>, Refusal> {
    let (parts, body) = answer.into_parts();
    let mut parts = head(parts, &scrubber);
    if let Some(call) = &mut call {
        call.answered(&mut parts);
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(parts, whole(Bytes::new())));
    }
    if !scrubber.has_secrets() {
        return Ok(Response::from_parts(parts, body.map_err(io::Error::other).boxed_unsync()));
    }
    let decoder = Decoder::take(&mut parts.headers)?;
    let passage = Passage {
        body,
        decoder,
        scrubber,
        call,
        unread: Bytes::new(),
        trailers: None,
        is_over: false,
    };
    let frames = stream::try_unfold(passage, |mut passage| async {
        Ok::<_, io::Error>(passage.next().await?.map(|frame| (frame, passage)))
    });
    Ok(Response::from_parts(parts, StreamBody::new(frames).boxed_unsync()))
}

pub(super) fn head(mut parts: Parts, scrubber: &Scrubber) -> Parts {
    headers::strip_hop(&mut parts.headers);
    parts.version = Version::HTTP_11;
    if scrubber.has_secrets() {
        // They hold the reason phrase, which is the server's own text.
        parts.extensions.clear();
        // A session that the secret has opened is as good as the secret.
        parts.headers.remove(header::SET_COOKIE);
        scrubber.fields(&mut parts.headers);
    }
    parts
}

struct Passage {
    body: Incoming,
    decoder: Option<Decoder>,
    scrubber: Scrubber,
    call: Option<Call>,
    unread: Bytes,
    trailers: Option<HeaderMap>,
    /// Whether the server has sent all of its data.
    is_over: bool,
}

impl Passage {
    async fn next(&mut self) -> io::Result<Option<Frame<Bytes>>> {
        while !self.is_over || !self.unread.is_empty() {
            if self.unread.is_empty() {
                self.receive().await?;
            }
            let piece = match &mut self.decoder {
                Some(decoder) => {
                    let piece = self.unread.split_to(self.unread.len().min(MAX_COMPRESSED_PIECE));
                    decoder.decode(&piece, self.is_over && self.unread.is_empty())?
                }
                None => std::mem::take(&mut self.unread),
            };
            let is_last = self.is_over && self.unread.is_empty();
            let mut piece = self.scrubber.next(piece, is_last);
            if let Some(call) = &mut self.call {
                piece = call.read(piece, is_last);
            }
            if let Some(call) = self.call.take_if(|_| is_last) {
                call.finish().await;
            }
            if !piece.is_empty() {
                return Ok(Some(Frame::data(piece)));
            }
        }
        Ok(self.trailers.take().map(Frame::trailers))
    }

    async fn receive(&mut self) -> io::Result<()> {
        let frame = self.body.frame().await.transpose().map_err(io::Error::other)?;
        match frame.map(Frame::into_data) {
            Some(Ok(data)) => {
                self.unread = data;
                // A client that knows the length asks for nothing after it.
                self.is_over = self.call.is_some() && self.body.size_hint().exact() == Some(0);
            }
            end => {
                self.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                self.trailers.iter_mut().for_each(|trailers| self.scrubber.fields(trailers));
                self.is_over = true;
            }
        }
        Ok(())
    }
}

/// For a server that compresses though it was asked not to.
enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    /// Takes the coding out of `fields`. One that cannot be undone could hide a secret.
    fn take(fields: &mut HeaderMap) -> Result<Option<Self>, Refusal> {
        let lists =
            [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|it| fields.get_all(it));
        let codings =
            lists.iter().flatten().flat_map(|it| it.as_bytes().split(|byte| *byte == b','));
        let codings = codings.map(|coding| coding.trim_ascii().to_ascii_lowercase());
        let codings: Vec<_> =
            codings.filter(|it| !matches!(&it[..], b"" | b"identity" | b"chunked")).collect();
        let decoder = match &codings[..] {
            [] => return Ok(None),
            [only] if only.ends_with(b"gzip") => Self::Gzip(MultiGzDecoder::new(Vec::new()).into()),
            [only] if only == b"deflate" => Self::Deflate(ZlibDecoder::new(Vec::new()).into()),
            _ => {
                return Err(Refusal::no_answer(
                    "it is compressed, and cannot be checked for secrets",
                ));
            }
        };
        for name in [header::CONTENT_ENCODING, header::TRANSFER_ENCODING, header::CONTENT_LENGTH] {
            fields.remove(name);
        }
        Ok(Some(decoder))
    }

    fn decode(&mut self, piece: &[u8], is_last: bool) -> io::Result<Bytes> {
        let decoded = match self {
            Self::Gzip(decoder) => {
                decoder.write_all(piece)?;
                if is_last { decoder.try_finish() } else { decoder.flush() }?;
                decoder.get_mut()
            }
            Self::Deflate(decoder) => {
                decoder.write_all(piece)?;
                if is_last { decoder.try_finish() } else { decoder.flush() }?;
                decoder.get_mut()
            }
        };
        Ok(std::mem::take(decoded).into())
    }
}
