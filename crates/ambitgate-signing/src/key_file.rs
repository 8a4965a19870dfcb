//! cosign's key files: one PEM block, which for a private key holds a password-sealed box.

use ambitgate_core::json::{self, Object};
use ambitgate_core::text;
use crypto_secretbox::aead::Aead as _;
use crypto_secretbox::{KeyInit as _, XSalsa20Poly1305};
use pem::{EncodeConfig, LineEnding, Pem};
use serde::{Deserialize, Serialize};
// The library's name for bytes that JSON holds as base64.
use sigstore_verify::types::PayloadBytes as Base64;
use zeroize::Zeroizing;

use crate::error::detail;
use crate::{KeyError, MAX_KEY_BYTES};

pub const PUBLIC: &str = "PUBLIC KEY";
pub const PRIVATE: &str = "ENCRYPTED SIGSTORE PRIVATE KEY";
pub const OLDER_PRIVATE: &str = "ENCRYPTED COSIGN PRIVATE KEY";

const KDF: &str = "scrypt";
const CIPHER: &str = "nacl/secretbox";

pub fn read(file: &[u8]) -> Result<Pem, KeyError> {
    if file.len() > MAX_KEY_BYTES {
        return Err(KeyError::TooLarge { limit: MAX_KEY_BYTES });
    }
    let text = text::decode(file).map_err(|cause| KeyError::NotPem(detail(cause)))?;
    let blocks = pem::parse_many(&*text).map_err(|cause| KeyError::NotPem(detail(cause)))?;
    match <[Pem; 1]>::try_from(blocks) {
        Ok([block]) => Ok(block),
        Err(blocks) if blocks.is_empty() => {
            Err(KeyError::NotPem("it has no `-----BEGIN` line with a matching `-----END`".into()))
        }
        Err(blocks) => Err(KeyError::SeveralBlocks(blocks.len())),
    }
}

pub fn write(label: &str, contents: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, contents), config)
}

/// Encrypts `secret` under a fresh salt and nonce, giving the contents of a private key's block.
pub fn seal(secret: &[u8], password: &[u8]) -> Result<Vec<u8>, KeyError> {
    let (salt, nonce) = (random::<32>()?, random::<24>()?);
    let params = Cost { n: 65_536, r: 8, p: 1 };
    let kdf = Kdf { name: KDF.into(), params, salt: Base64::from_bytes(&salt) };
    let failed = KeyError::Library("encrypt the key");
    let ciphertext =
        kdf.cipher(password)?.encrypt(&nonce.into(), secret).or(Err(failed.clone()))?;
    let cipher = Cipher { name: CIPHER.into(), nonce: Base64::from_bytes(&nonce) };
    serde_json::to_vec(&Sealed { kdf, cipher, ciphertext: Base64::new(ciphertext) }).or(Err(failed))
}

pub fn unseal(contents: &[u8], password: &[u8]) -> Result<Zeroizing<Vec<u8>>, KeyError> {
    let value = json::parse(contents).map_err(|cause| KeyError::Damaged(detail(cause)))?;
    let Object(Sealed { kdf, cipher, ciphertext }) =
        Deserialize::deserialize(&value).map_err(|cause| KeyError::Damaged(detail(cause)))?;
    if kdf.name != KDF || cipher.name != CIPHER {
        return Err(KeyError::Damaged(format!("it is not sealed with {KDF} and {CIPHER}")));
    }
    let nonce = <[u8; 24]>::try_from(cipher.nonce.as_bytes())
        .map_err(|_| KeyError::Damaged("its nonce is not 24 bytes long".into()))?;
    let secret = kdf.cipher(password)?.decrypt(&nonce.into(), ciphertext.as_bytes());
    secret.map(Zeroizing::new).or(Err(KeyError::WrongPassword))
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    kdf: Kdf,
    cipher: Cipher,
    ciphertext: Base64,
}

#[derive(Serialize, Deserialize)]
struct Cipher {
    name: String,
    nonce: Base64,
}

#[derive(Serialize, Deserialize)]
struct Kdf {
    name: String,
    params: Cost,
    salt: Base64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cost {
    #[serde(rename = "N")]
    n: u64,
    r: u32,
    p: u32,
}

impl Kdf {
    /// Takes only the three costs that cosign does, so a file cannot demand all our memory.
    fn cipher(&self, password: &[u8]) -> Result<XSalsa20Poly1305, KeyError> {
        let Cost { n, r, p } = self.params;
        let params = match (n, r, p) {
            (32_768 | 65_536 | 131_072, 8, 1) => scrypt::Params::new(n.ilog2() as u8, r, p).ok(),
            _ => None,
        };
        let params = params.ok_or(KeyError::KeyDerivation { n, r, p })?;
        let mut key = Zeroizing::new([0; 32]);
        scrypt::scrypt(password, self.salt.as_bytes(), &params, &mut *key)
            .or(Err(KeyError::Library("derive a key from the password")))?;
        Ok(XSalsa20Poly1305::new((&*key).into()))
    }
}

fn random<const N: usize>() -> Result<[u8; N], KeyError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).or(Err(KeyError::Library("get random bytes")))?;
    Ok(bytes)
}
