//! SHA-256 digests.

use std::io;
use std::str::FromStr;

use derive_more::Display;
use schemars::json_schema;
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest, written as 64 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug, Display)]
#[debug("{}", self)]
#[display("{}", const_hex::Buffer::<32>::new().format(_0))]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// Computes a [`Digest`] piece by piece.
#[derive(Clone, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(bytes);
        self
    }

    /// The digest of everything so far. The hasher starts afresh.
    pub fn finish(&mut self) -> Digest {
        Digest(self.0.finalize_reset().into())
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The text was not a digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected a SHA-256 digest of 64 hex digits")]
pub struct InvalidDigest;

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        // The decoder would also take a `0x` prefix.
        if text.len() != 64 {
            return Err(InvalidDigest);
        }
        const_hex::decode_to_array(text).map(Self).map_err(|_| InvalidDigest)
    }
}

crate::serde_as_text!(Digest);
crate::json_schema_by!(
    Digest,
    |_| json_schema!({"type": "string", "pattern": "^[0-9a-fA-F]{64}$"})
);

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn matches_the_fips_180_example() {
        assert_eq!(Digest::of("abc").to_string(), ABC);
        assert_eq!(Hasher::default().update("a").update("bc").finish(), ABC.parse().unwrap());
    }

    #[test]
    fn only_64_hex_digits_parse() {
        for text in [&ABC[1..], &format!("0x{ABC}"), &format!("0x{}", &ABC[2..])] {
            assert_eq!(text.parse::<Digest>(), Err(InvalidDigest), "{text}");
        }
    }
}
