//! The documents in a file, which is one JSON value or JSON Lines. Memory does not grow with it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use ambitgate_core::lease::MAX_DOCUMENT_BYTES;
use ambitgate_core::text::NotText;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;

/// A record holds a declared and a granted manifest.
pub(super) const MAX_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;

pub(super) enum Unreadable {
    NotText(NotText),
    TooLarge,
}

/// Whether a file's name says that it is JSON Lines. Only such a file can hold no document.
pub(super) fn is_named_as_lines(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("jsonl") || extension.eq_ignore_ascii_case("ndjson")
}

/// Gives each document, with the line that it starts on, to `visit`, until that returns false.
pub(super) fn each(
    path: &Path,
    file: impl Read,
    mut visit: impl FnMut(usize, Result<&str, Unreadable>) -> bool,
) -> io::Result<()> {
    let file = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut file = BufReader::with_capacity(1 << 16, file);
    let mut head = Vec::new();
    file.by_ref().take(MAX_BYTES as u64 + 1).read_to_end(&mut head)?;
    let is_empty_journal = is_named_as_lines(path) && head.trim_ascii().is_empty();
    if !is_empty_journal && !is_json_lines(&head) {
        visit(1, text_of(&head));
        return Ok(());
    }
    let (mut file, mut line) = (head.chain(file), Vec::new());
    for number in 1.. {
        line.clear();
        if file.by_ref().take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.len() > MAX_BYTES && !line.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        if !line.trim_ascii().is_empty() && !visit(number, text_of(&line)) {
            break;
        }
    }
    Ok(())
}

/// One value that spans lines starts with a line that is no value. So may a damaged journal, but
/// then its next line is a whole object, and the file as a whole is no value.
fn is_json_lines(head: &[u8]) -> bool {
    let is_value = |bytes: &[u8]| serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
    let mut lines = head.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    lines.next().is_some_and(is_value)
        || lines.next().is_some_and(|line| line.starts_with(b"{") && is_value(line))
            && !is_value(head)
}

fn text_of(bytes: &[u8]) -> Result<&str, Unreadable> {
    if bytes.len() > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    std::str::from_utf8(bytes).map_err(|_| Unreadable::NotText(NotText))
}
