//! Wording that messages share.

use std::fmt::Display;

/// `1 chunk`, or `2 chunks`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
