//! Standard output and standard error.

use std::io::{self, BufWriter, Write};

use ambitgate::{Error, Result};
use ambitgate_core::text::Printable;
use serde::Serialize;

/// Writes to standard output. Returns false if its reader has gone, as `head` does, which changes
/// no exit status.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::unavailable("output_failed", error).about("standard output")),
    }
}

pub(crate) fn json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Tells the user about an error, on standard error.
pub(crate) fn error(error: &Error) {
    let help = error.help.as_deref().map(|help| format!("  help: {}\n", Printable(help)));
    let _ =
        write!(io::stderr(), "error: {}\n{}", Printable(&error.reason), help.unwrap_or_default());
}

pub(crate) fn error_json(error: &Error) {
    let _ = print(|out| json_line(out, error));
}

/// A list that is printed as it arrives: one JSON array, or one line for each item.
pub(crate) struct Stream {
    as_array: bool,
    started: bool,
}

impl Stream {
    pub fn new(as_array: bool) -> Self {
        Self { as_array, started: false }
    }

    /// Returns false if nobody is reading any more.
    pub fn extend<T: Serialize>(
        &mut self,
        items: &[T],
        line: impl Fn(&T, &mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        print(|out| {
            items.iter().try_for_each(|item| match self.as_array {
                true => {
                    let later = std::mem::replace(&mut self.started, true);
                    out.write_all(if later { b",\n" } else { b"[" })?;
                    Ok(serde_json::to_writer(&mut *out, item)?)
                }
                false => line(item, out),
            })
        })
    }

    pub fn finish(self) -> Result<()> {
        if self.as_array {
            print(|out| out.write_all(if self.started { b"]\n" } else { b"[]\n" }))?;
        }
        Ok(())
    }
}
