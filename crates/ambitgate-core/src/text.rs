//! Text on its way in from a saved file, and on its way out to a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write as _};

/// `1 chunk`, or `2 chunks`.
pub fn counted(count: impl fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The bytes of a file were not text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not UTF-8 text; save the file as UTF-8")]
pub struct NotText;

/// Decodes a file that a person saved: UTF-8, or whatever its byte order mark says.
///
/// Never use this on signed bytes, which are taken exactly.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err(NotText) } else { Ok(text) }
}

/// Displays someone else's text so that it cannot steer a terminal, start a line or reorder one.
#[derive(Debug, Clone, Copy)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            if steers(c) {
                write!(shown, "{}", c.escape_default())?;
            } else {
                shown.push(c);
            }
        }
        f.pad(&shown)
    }
}

/// Control characters, line separators, and the marks that hide text or change its direction.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// Quotes a value for a message, cut short so that a huge input cannot make a huge error.
pub fn quote(value: &str) -> String {
    format!("`{}`", Printable(&shorten(value, 80)))
}

/// The first `most` characters of `value`, with an ellipsis if there were more.
pub fn shorten(value: &str, most: usize) -> Cow<'_, str> {
    match value.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &value[..end]).into(),
        None => value.into(),
    }
}

/// A token that may have been saved with its scheme, as `Bearer TOKEN`.
pub fn without_bearer(token: &str) -> &str {
    let parts = token.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    parts.map_or(token, |(_, rest)| rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        assert_eq!(decode(b"\xef\xbb\xbf[]").unwrap(), "[]");
        assert_eq!(decode(b"\xff\xfe[\0]\0").unwrap(), "[]");
        assert_eq!(decode(b"caf\xe9"), Err(NotText));
    }

    #[test]
    fn escapes_and_overrides_are_shown_not_obeyed() {
        let shown = Printable("é\x1b[2J\n\u{202e}\u{9b}").to_string();
        assert_eq!(shown, r"é\u{1b}[2J\n\u{202e}\u{9b}");
    }

    #[test]
    fn a_long_value_is_cut_at_a_character() {
        assert_eq!(quote(&"é".repeat(99)), format!("`{}…`", "é".repeat(80)));
    }
}
