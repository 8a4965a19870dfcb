//! Users' names and values as SQL text.

use std::fmt::Write as _;

/// A name, taken exactly, letter case included.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A string constant that means the same whatever `standard_conforming_strings` is.
///
/// A filter is pasted into other programs' queries, so whatever a driver could take for a
/// placeholder (`%s`, `:name`, `?`, `$1`) is escaped too.
pub fn literal(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || " -_./=,#+".contains(c);
    if text.chars().all(plain) {
        return format!("'{text}'");
    }
    let mut constant = String::from("E'");
    for c in text.chars() {
        let _ = match u32::from(c) {
            _ if plain(c) => constant.write_char(c),
            code @ ..=0xffff => write!(constant, "\\u{code:04x}"),
            code => write!(constant, "\\U{code:08x}"),
        };
    }
    constant + "'"
}
