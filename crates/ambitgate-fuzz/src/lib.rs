//! A fuzz target for each of our parsers of outside bytes.
//!
//! A target takes any bytes, and panics if the parser does or if a property fails. `cargo test`
//! gives each a few random edits of its seeds, and `scripts/fuzz` runs each under libFuzzer.

#![forbid(unsafe_code)]
#![expect(clippy::unwrap_used, reason = "a panic here is a finding")]

mod context;
mod corpus;
mod hook;
mod journal;
mod lease;
mod mcp;
mod meter;
mod proxy;
mod proxy_parsers;
mod signing;

use std::fmt::{Debug, Display};
use std::panic;
use std::str::FromStr;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Well-formed inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    context::JSON,
    context::TIME,
    context::MANIFEST,
    context::REQUEST,
    lease::DOCUMENT,
    lease::VALIDATE,
    lease::POLICY,
    lease::GLOB,
    lease::HOST,
    signing::KEY_FILE,
    signing::SEALED_KEY,
    signing::BUNDLE,
    signing::ROOT,
    journal::CHECKPOINT,
    journal::RECEIPT,
    journal::NAMES,
    journal::SEGMENT,
    corpus::FRONT_MATTER,
    corpus::COMMENT,
    corpus::DATE,
    corpus::CODEOWNERS,
    corpus::REGISTER,
    corpus::WORKBOOK,
    corpus::SETTINGS,
    corpus::EXPORT,
    proxy::HEAD,
    proxy::SOCKS,
    proxy::TUNNEL,
    proxy_parsers::CONNECT,
    proxy_parsers::SOCKS,
    proxy_parsers::SNIFFER,
    proxy_parsers::HELLO,
    meter::REQUEST,
    meter::ANSWER,
    mcp::MESSAGES,
    mcp::EVENTS,
    hook::INPUT,
    hook::SHELL,
    hook::SETTINGS,
];

/// Keeps from the panic handler, which sees every panic, those that the product turns into a
/// refusal: the shell tokenizer's.
pub fn pass_over_caught_panics() {
    let handler = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let file = info.location().map_or("", |place| place.file());
        if !(file.contains("brush-parser") && file.ends_with("tokenizer.rs")) {
            handler(info);
        }
    }));
}

fn seeds<T: AsRef<[u8]>>(all: impl IntoIterator<Item = T>) -> Vec<Vec<u8>> {
    all.into_iter().map(|seed| seed.as_ref().into()).collect()
}

/// The value, if the bytes spell one.
fn parsed<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

/// Whatever is read is written in a form that reads as the same value.
fn round_trip<T: FromStr + Display + Debug + PartialEq>(bytes: &[u8]) {
    if let Some(value) = parsed::<T>(bytes) {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}
