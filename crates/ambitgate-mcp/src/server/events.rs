//! Server-sent events, as the HTML standard reads them.

use std::time::Duration;

use crate::message::MAX_MESSAGE_BYTES;

/// Reads a stream that arrives in pieces, and keeps what is needed to resume it.
#[derive(Default)]
pub struct Events {
    /// The id of the last whole event.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants a client to wait before it reconnects.
    pub retry: Option<Duration>,
    partial: Partial,
}

#[derive(Default)]
struct Partial {
    line: Vec<u8>,
    after_carriage_return: bool,
    data: Vec<u8>,
    id: Option<Vec<u8>>,
    is_other_type: bool,
}

#[derive(Debug, PartialEq)]
pub struct TooLarge;

impl Events {
    /// Returns the data of each message event that `piece` completes.
    pub fn read(&mut self, piece: &[u8]) -> Result<Vec<Vec<u8>>, TooLarge> {
        let mut messages = Vec::new();
        for part in piece.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let partial = &mut self.partial;
            let ends_crlf = partial.after_carriage_return && part == b"\n";
            partial.after_carriage_return = part.ends_with(b"\r");
            if partial.line.len() + partial.data.len() + part.len() > MAX_MESSAGE_BYTES + 8 {
                return Err(TooLarge);
            }
            match part {
                _ if ends_crlf => {}
                [text @ .., b'\r' | b'\n'] => {
                    partial.line.extend(text);
                    messages.extend(self.end_line());
                }
                text => partial.line.extend(text),
            }
        }
        Ok(messages)
    }

    /// Drops the event that a broken connection left unfinished.
    pub fn restart(&mut self) {
        self.partial = Partial::default();
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let partial = &mut self.partial;
        let line = std::mem::take(&mut partial.line);
        if line.is_empty() {
            self.last_id = partial.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            let (data, is_other_type) =
                (std::mem::take(&mut partial.data), std::mem::take(&mut partial.is_other_type));
            // An event without data only gives an id to resume from.
            return (!is_other_type && !data.trim_ascii().is_empty()).then_some(data);
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => partial.data.extend(value.iter().chain(b"\n")),
            b"event" => partial.is_other_type = !matches!(value, b"" | b"message"),
            b"id" => partial.id = Some(value.into()),
            b"retry" => {
                self.retry = Some(Duration::from_millis(str::from_utf8(value).ok()?.parse().ok()?));
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_and_every_split_gives_the_same_events() {
        let stream = "\u{feff}id: 1\ndata:\n\n: hi\nretry: 5\ndata: a\ndata:b\n\n\
                      event: other\ndata: c\n\nevent: message\nid: 2\ndata: d\n\nid: 3\ndata: cut\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..stream.len() {
                let mut events = Events::default();
                let pieces = stream.as_bytes().chunks(size);
                let read: Vec<_> = pieces.flat_map(|piece| events.read(piece).unwrap()).collect();
                assert_eq!(read, [&b"a\nb\n"[..], b"d\n"], "{ending:?} in pieces of {size}");
                assert_eq!(events.last_id.as_deref(), Some(&b"2"[..]));
                assert_eq!(events.retry, Some(Duration::from_millis(5)));
            }
        }
    }

    #[test]
    fn an_event_without_end_is_refused() {
        let (mut events, piece) = (Events::default(), vec![b'x'; MAX_MESSAGE_BYTES / 2 + 8]);
        assert_eq!(events.read(&piece), Ok(Vec::new()));
        assert_eq!(events.read(&piece), Err(TooLarge));
    }
}
