//! cosign's key files, and signing a release that is already in its folder.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use ambitgate::files::{self, shown};
use ambitgate::{Digest, Error, Result};
use ambitgate_signing::{KeyError, SigningKey};
use serde::Serialize;

use crate::release::replace_file;
use crate::{Edition, Published};

pub const PASSWORD_VARIABLE: &str = "COSIGN_PASSWORD";

/// The files of a new key.
#[derive(Debug, Serialize)]
pub struct KeyPair {
    pub private_key: String,
    pub public_key: String,
    pub fingerprint: Digest,
}

/// Writes `PREFIX.key` and `PREFIX.pub`, neither of which may exist.
pub fn generate(prefix: &Path, password: impl FnOnce() -> Result<Vec<u8>>) -> Result<KeyPair> {
    let [private, public] = ["key", "pub"].map(|ending| prefix.with_added_extension(ending));
    if prefix.as_os_str().as_encoded_bytes().ends_with(b"/") || private == public {
        let error = Error::invalid("usage", "is a folder").about(shown(prefix));
        return Err(error.help("add a name for the key files, as in `keys/docs`"));
    }
    let exists = |path: &Path| {
        let error = Error::invalid("key_exists", "already exists, and a key is never replaced");
        error.about(shown(path)).help("choose another name, or move the old pair away")
    };
    if let Some(taken) = [&private, &public].iter().find(|p| p.symlink_metadata().is_ok()) {
        return Err(exists(taken));
    }
    let password = password()?;
    let key = SigningKey::generate().map_err(key_error)?;
    let encrypted = key.to_encrypted_pem(&password).map_err(key_error)?;
    for (path, pem) in [(&private, encrypted), (&public, key.public_key().to_pem())] {
        if !files::create(path, pem.as_bytes())? {
            return Err(exists(path));
        }
    }
    // A gate may run under another account. Some file systems have no modes.
    let _ = fs::set_permissions(&public, fs::Permissions::from_mode(0o644));
    Ok(KeyPair {
        private_key: private.to_string_lossy().into(),
        public_key: public.to_string_lossy().into(),
        fingerprint: key.public_key().fingerprint(),
    })
}

/// Decrypts the private key that `read` finds at `path`, which messages call `name`.
pub fn open(
    path: &Path,
    name: &str,
    read: impl FnOnce(&Path) -> Result<Vec<u8>>,
    password: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<SigningKey> {
    if let Some(remote) = KeyError::for_remote(&path.to_string_lossy()) {
        return Err(key_error(remote));
    }
    let key = SigningKey::from_encrypted_pem(&read(path)?, &password()?);
    key.map_err(|error| key_error(error).about(name))
}

/// A release, and the bundle that was written for it.
#[derive(Debug, Serialize)]
pub struct Signed {
    #[serde(flatten)]
    pub edition: Edition,
    pub signature: String,
}

/// Signs the manifest with the key that `open` reads from `key_file`.
pub fn sign(
    manifest: &Path,
    signature: &Path,
    key_file: &Path,
    open: impl FnOnce(&Path) -> Result<SigningKey>,
) -> Result<Signed> {
    let (bytes, parsed) = Published::read_manifest(manifest)?;
    let target = signature.canonicalize().ok();
    if target.is_some() && [manifest, key_file].iter().any(|p| p.canonicalize().ok() == target) {
        let error = Error::invalid("usage", "the bundle would replace this file");
        return Err(error.about(shown(signature)).help("give `--signature` another path"));
    }
    replace_file(signature, &open(key_file)?.sign(&bytes).map_err(key_error)?)?;
    let edition = Edition::of(parsed.release_id(), &bytes);
    Ok(Signed { edition, signature: signature.to_string_lossy().into() })
}

pub fn key_error(error: KeyError) -> Error {
    Error { help: error.help().map(Into::into), ..Error::invalid("key_invalid", error) }
}
