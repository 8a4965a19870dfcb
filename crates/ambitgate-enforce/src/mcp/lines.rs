//! The stdio transport's framing: one message on each line.

use std::io::{self, BufRead, BufReader, Read};

use super::message::{LARGEST_MESSAGE, Message, Unreadable};

/// How much more of a line that is too long is searched for its id, which may come last.
const SEARCHED: u64 = 3 * LARGEST_MESSAGE as u64;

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
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<Message, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        if std::mem::take(&mut self.mid_line) {
            self.input.skip_until(b'\n').ok()?;
        }
        let mut line = Vec::with_capacity(512);
        while line.trim_ascii().is_empty() && line.len() <= LARGEST_MESSAGE {
            line.clear();
            let mut most = self.input.by_ref().take(LARGEST_MESSAGE as u64 + 1);
            most.read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        }
        if line.len() <= LARGEST_MESSAGE || line.ends_with(b"\n") {
            return Some(Message::parse(line));
        }
        self.mid_line = true;
        let rest = RestOfLine(&mut self.input).take(SEARCHED);
        Some(Err(Unreadable::too_large(BufReader::new(line.chain(rest)))))
    }
}

/// Reads up to the next line feed, and leaves that unread.
struct RestOfLine<B>(B);

impl<B: BufRead> Read for RestOfLine<B> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let ready = self.0.fill_buf()?;
        let length = ready.iter().take(into.len()).take_while(|&&byte| byte != b'\n').count();
        self.0.read(&mut into[..length])
    }
}
