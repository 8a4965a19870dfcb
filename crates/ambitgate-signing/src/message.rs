//! The bytes that a signature covers.

use std::cell::OnceCell;

use ambitgate_core::Digest;
use aws_lc_rs::digest::{self, SHA384, SHA512};
use sigstore_verify::types::HashAlgorithm;

/// Bytes with their digests, each computed once: a manifest may run to hundreds of megabytes.
pub(crate) struct Message<'a> {
    pub bytes: &'a [u8],
    pub sha256: Digest,
    sha384: OnceCell<Vec<u8>>,
    sha512: OnceCell<Vec<u8>>,
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, sha256: Digest::of(bytes), sha384: OnceCell::new(), sha512: OnceCell::new() }
    }

    pub fn digest(&self, algorithm: HashAlgorithm) -> &[u8] {
        let compute = |algorithm| digest::digest(algorithm, self.bytes).as_ref().to_vec();
        match algorithm {
            HashAlgorithm::Sha2384 => self.sha384.get_or_init(|| compute(&SHA384)),
            HashAlgorithm::Sha2512 => self.sha512.get_or_init(|| compute(&SHA512)),
            // An algorithm that the library adds later then fails to match.
            _ => &self.sha256.0,
        }
    }
}
