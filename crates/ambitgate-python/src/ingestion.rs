//! Stamping a chunk's own text, and signing it.

use std::path::PathBuf;

use ambitgate::{Error, files};
use ambitgate_corpus::index::keys;
use ambitgate_corpus::keys::{PASSWORD_VARIABLE, key_error};
use ambitgate_signing::{MAX_KEY_BYTES, SigningKey};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::chunk::text_of;
use crate::convert::exception;
use crate::release::Release;

/// The private key that signs chunks, from `release keygen`. Its password is by default
/// `$COSIGN_PASSWORD`.
#[pyclass(frozen, module = "ambitgate")]
pub struct IngestionKey(SigningKey);

#[pymethods]
impl IngestionKey {
    #[new]
    #[pyo3(signature = (file, password=None))]
    fn open(py: Python<'_>, file: PathBuf, password: Option<String>) -> PyResult<Self> {
        let password = password.or_else(|| std::env::var(PASSWORD_VARIABLE).ok());
        let key = py.detach(|| {
            let pem = files::read(&file, MAX_KEY_BYTES as u64)?;
            SigningKey::from_encrypted_pem(&pem, password.unwrap_or_default().as_bytes())
                .map_err(|error| key_error(error).about(files::shown(&file)))
        });
        key.map(Self).map_err(exception)
    }
}

/// Fails unless chunks that `key` signs, or unsigned ones if there is none, can pass `release`.
#[pyfunction]
pub fn require_key(py: Python<'_>, release: &Release, key: Option<&IngestionKey>) -> PyResult<()> {
    let given = key.map(|key| key.0.public_key());
    release.with(py, |manifest| {
        let reason = match (manifest.ingestion_key(), &given) {
            (Some(_), None) => "the release names an ingestion key, and none was given",
            (Some(named), Some(given)) if named != given.to_der() => {
                "the release names another ingestion key"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid("key_invalid", reason)
            .help("give its private half, as `key=IngestionKey(file)`"))
    })
}

/// The digest of one chunk's text and, with a key, its signature.
#[pyfunction]
pub fn stamp_text(
    metadata: &Bound<'_, PyAny>,
    text: &Bound<'_, PyString>,
    key: Option<&IngestionKey>,
) -> PyResult<(String, Option<String>)> {
    let text = text_of("", Some(metadata), text)?;
    let sign = |key: &IngestionKey| {
        let source_id: String = metadata.get_item(keys::SOURCE_ID)?.extract()?;
        let version: String = metadata.get_item(keys::SOURCE_CONTENT_SHA256)?.extract()?;
        key.0.sign_chunk(&source_id, &version, &text).map_err(|error| exception(key_error(error)))
    };
    Ok((text.text_sha256.to_string(), key.map(sign).transpose()?))
}
