//! Reads a file once, so that its digest and its statements come from the same bytes.

use std::fs::File;
use std::io::{self, Read as _};
use std::path::Path;
use std::sync::LazyLock;

use ambitgate_core::{Digest, Hasher};
use regex::Regex;
use rustix::fs::{Mode, OFlags};

use crate::settings::Settings;
use crate::stated::Page;
use crate::{Objection, Reason};

/// Statements are looked for in this much of a file. The rest is only hashed.
const HEAD_BYTES: usize = 16 << 20;

/// Reads files one after another through one buffer.
pub(super) struct Reader(Vec<u8>);

impl Reader {
    pub fn new() -> Self {
        Self(vec![0; 64 << 10])
    }

    pub fn read(
        &mut self,
        source_id: &str,
        path: &Path,
        settings: &Settings,
    ) -> Result<(Digest, Page), Objection> {
        let unreadable = |error: io::Error| Reason::UnreadableFile.because(error.to_string());
        let (digest, head) = self.hash(path).map_err(unreadable)?;
        // Git's test for a binary file, which UTF-16 text would fail.
        if encoding_rs::Encoding::for_bom(head).is_none()
            && head[..head.len().min(8000)].contains(&0)
        {
            return Ok((digest, Page::default()));
        }
        // A stray byte in the body is no reason to lose the front matter.
        let (text, ..) = encoding_rs::UTF_8.decode(head);
        if holds_private_key(&text) {
            return Err(Reason::KeyFile.because("it holds a private key"));
        }
        if source_id.ends_with(".pub") && text.starts_with("-----BEGIN PUBLIC KEY-----") {
            return Err(Reason::KeyFile.because("it is a public key"));
        }
        Ok((digest, Page::read(source_id, &text, settings)))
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

/// A PEM heading with key material after it. A page may show the heading alone.
fn holds_private_key(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{60}";
        Regex::new(pattern).expect("a valid pattern")
    });
    text.contains("PRIVATE KEY") && KEY.is_match(text)
}
