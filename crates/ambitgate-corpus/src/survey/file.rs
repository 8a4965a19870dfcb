//! Reads a file once, so that its digest and its statements come from the same bytes.

use std::fs::File;
use std::io::{self, Read as _};
use std::path::Path;
use std::sync::LazyLock;

use ambitgate_core::{Digest, Hasher};
use regex::Regex;
use rustix::fs::{Mode, OFlags};

use super::placeholder;
use crate::stated::Page;
use crate::stated::settings::Settings;
use crate::{Exclusion, Reason};

/// Statements are looked for in this much of a file. The rest is only hashed.
const HEAD_BYTES: usize = 16 << 20;

/// Reads files one after another through one buffer.
pub(super) struct Reader(Vec<u8>);

impl Reader {
    pub fn new() -> Self {
        Self(vec![0; 64 << 10])
    }

    /// The digest, or why the file is no source; and either way, what it states.
    pub fn read(
        &mut self,
        source_id: &str,
        path: &Path,
        settings: &Settings,
    ) -> (Result<Digest, Exclusion>, Page) {
        match self.hash(path) {
            Ok((digest, head)) => examine(source_id, digest, head, settings),
            Err(error) => (Err(Reason::UnreadableFile.because(error.to_string())), Page::default()),
        }
    }

    fn hash(&mut self, path: &Path) -> io::Result<(Digest, &[u8])> {
        // The flags matter if the file has become a link or a pipe since it was listed.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let (mut hasher, mut length) = (Hasher::default(), 0);
        while length < HEAD_BYTES {
            if length == self.0.len() {
                self.0.resize(length * 2, 0);
            }
            match file.read(&mut self.0[length..]) {
                Ok(0) => break,
                Ok(more) => length += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        hasher.update(&self.0[..length]);
        if length == HEAD_BYTES {
            io::copy(&mut io::BufReader::with_capacity(256 << 10, file), &mut hasher)?;
        }
        Ok((hasher.finish(), &self.0[..length]))
    }
}

/// As [`Reader::read`], for a file that has this `digest` and starts with `head`.
pub(super) fn examine(
    source_id: &str,
    digest: Digest,
    head: &[u8],
    settings: &Settings,
) -> (Result<Digest, Exclusion>, Page) {
    if let Some(kind) = placeholder::kind(source_id, head) {
        return (Err(Reason::Placeholder.because(format!("it is {kind}"))), Page::default());
    }
    let head = &head[..head.len().min(HEAD_BYTES)];
    // A stray byte in the body is no reason to lose the front matter.
    let (text, ..) = encoding_rs::UTF_8.decode(if is_binary(head) { &[] } else { head });
    let content = key(source_id, &text).map_or(Ok(digest), |key| Err(Reason::KeyFile.because(key)));
    (content, Page::read(source_id, &text, settings))
}

/// Git's test, but for UTF-16 text and for a page whose front matter a stray NUL would hide.
fn is_binary(head: &[u8]) -> bool {
    let is_page = head.starts_with(b"---") || encoding_rs::Encoding::for_bom(head).is_some();
    !is_page && head[..head.len().min(8000)].contains(&0)
}

fn key(source_id: &str, text: &str) -> Option<&'static str> {
    if holds_private_key(text) {
        Some("it holds a private key")
    } else if source_id.ends_with(".pub") && text.starts_with("-----BEGIN PUBLIC KEY-----") {
        Some("it is a public key")
    } else {
        let stores = [".p12", ".pfx", ".jks"];
        stores.iter().any(|extension| source_id.ends_with(extension)).then_some("it is a key store")
    }
}

/// A PEM heading with key material after it. A page may show the heading alone.
fn holds_private_key(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{60}";
        Regex::new(pattern).expect("a valid pattern")
    });
    text.contains("PRIVATE KEY") && KEY.is_match(text)
}
