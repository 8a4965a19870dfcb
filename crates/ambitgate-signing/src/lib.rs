//! cosign keys and bundles; the only maker of verified bytes. Nothing here uses the network.
//!
//! ```
//! use ambitgate_signing::{SigningKey, Trust};
//!
//! let key = SigningKey::generate()?;
//! let bundle = key.sign(b"a manifest")?;
//!
//! let trust = Trust::Key(key.public_key());
//! assert_eq!(trust.verify(b"a manifest", &bundle)?.bytes(), b"a manifest");
//! assert!(trust.verify(b"another manifest", &bundle).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod bundle;
mod chunk;
mod error;
mod key_file;
mod legacy;
mod message;
mod public_key;
mod root;
mod signing_key;
mod trust;

pub use chunk::TextCheck;
pub use error::{KeyError, VerifyError};
pub use public_key::PublicKey;
pub use root::TrustedRoot;
pub use signing_key::SigningKey;
pub use trust::{Trust, Verified};

/// The largest key file. An encrypted RSA-4096 key takes under 5 kB.
pub const MAX_KEY_BYTES: usize = 64 << 10;
/// The largest bundle. A keyless one with a log proof and a timestamp takes about 10 kB.
pub const MAX_BUNDLE_BYTES: usize = 1 << 20;
/// The largest trusted root. Sigstore's public one takes about 7 kB.
pub const MAX_ROOT_BYTES: usize = 1 << 20;
