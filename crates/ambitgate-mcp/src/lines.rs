//! The stdio transport's framing: one message on each line.

use std::io::{BufRead, BufReader, Read};

use super::message::{MAX_MESSAGE_BYTES, Message, Unreadable};

/// How much of the end of a line that is too long is searched for its id, which may come last.
const TAIL: usize = 2048;

/// The messages of a stream, until it ends or fails. A line of any length takes bounded memory.
pub struct Lines<R> {
    input: BufReader<R>,
    /// The rest of a line that was too long is still to come.
    mid_line: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(1 << 16, input), mid_line: false }
    }

    /// Reads on to the end of the line, and keeps only its last bytes.
    fn tail(&mut self, mut line: Vec<u8>) -> Option<Vec<u8>> {
        while !line.ends_with(b"\n") {
            line.drain(..line.len().saturating_sub(TAIL));
            if self.input.by_ref().take(1 << 16).read_until(b'\n', &mut line).ok()? == 0 {
                break;
            }
        }
        Some(line.split_off(line.len().saturating_sub(TAIL)))
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<Message, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        if std::mem::take(&mut self.mid_line) {
            self.input.skip_until(b'\n').ok()?;
        }
        let mut line = Vec::with_capacity(512);
        while line.trim_ascii().is_empty() && line.len() <= MAX_MESSAGE_BYTES {
            line.clear();
            let mut most = self.input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1);
            most.read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        }
        if line.len() <= MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            return Some(Message::parse(line));
        }
        let mut refused = Unreadable::too_large(&line);
        self.mid_line = refused.is_placed();
        if !self.mid_line {
            refused.read_end(&self.tail(line)?);
        }
        Some(Err(refused))
    }
}
