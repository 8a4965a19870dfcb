//! A verified release, for stamping chunks and for keeping an index in step.

use std::path::PathBuf;
use std::time::Duration;

use ambitgate::context::{Reason, Reasons};
use ambitgate::gate::ScreenChunks;
use ambitgate::release::{self, ReleaseFiles, TrustSettings};
use ambitgate::{Error, Result};
use ambitgate_corpus::Stamp;
use ambitgate_corpus::index::{Filter, ManifestRef};
use pyo3::prelude::*;

use crate::chunk::Chunk;
use crate::connection::Connection;
use crate::convert::{exception, to_python};
use crate::settings::Signer;

#[pyclass(frozen, module = "ambitgate._native")]
pub struct Release(Origin);

enum Origin {
    Files(Box<release::Release>),
    /// Whichever release that gate would use at the time.
    Gate(Connection),
}

#[pymethods]
impl Release {
    /// Checks the signature. Nothing is activated or recorded.
    #[new]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        signature: Option<PathBuf>,
        signer: Signer,
    ) -> PyResult<Self> {
        let trust = TrustSettings::from(signer).or_environment();
        let (manifest, signature) = release::locate(&path, signature.as_deref());
        let release = py.detach(|| {
            let verified = ReleaseFiles::read(&manifest, &signature)?.verify(&trust.load()?, None);
            verified.map_err(|error| error.about(ambitgate::files::shown(&manifest)))
        });
        Ok(Self(Origin::Files(release.map_err(exception)?.into())))
    }

    #[staticmethod]
    fn of_gate(connection: &Connection) -> Self {
        Self(Origin::Gate(connection.clone()))
    }

    fn edition(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |manifest| Ok(manifest.sha256.to_string()))
    }

    /// For each chunk: 2 if it would pass, 1 if only its source is known here, and else 0.
    fn fit(&self, py: Python<'_>, chunks: Vec<Bound<'_, Chunk>>) -> PyResult<Vec<u32>> {
        let request = ScreenChunks { corpus: None, chunks: Chunk::stored(&chunks) };
        let screening = match &self.0 {
            Origin::Files(release) => request.against(release.manifest()),
            Origin::Gate(connection) => connection.run_briefly(py, |backend| {
                backend.call(ScreenChunks { corpus: connection.corpus(backend), ..request })
            })?,
        };
        let fit = |reasons: Reasons| {
            u32::from(reasons.is_empty())
                + u32::from(!reasons.contains(Reason::SourceNotInSignedRelease))
        };
        Ok(screening.reasons.into_iter().map(fit).collect())
    }

    /// The release's id, and for each source id and digest whether the release has that version.
    fn approves(
        &self,
        py: Python<'_>,
        stamps: Vec<(String, String)>,
    ) -> PyResult<(String, Vec<bool>)> {
        self.with(py, |manifest| {
            let approved = stamps.iter().map(|(source_id, digest)| {
                manifest.source(source_id).is_some_and(|source| source.content_sha256.is(digest))
            });
            Ok((manifest.release_id().into(), approved.collect()))
        })
    }

    /// The condition for queries that start within `valid_for`.
    fn filter<'py>(&self, py: Python<'py>, valid_for: Duration) -> PyResult<Bound<'py, PyAny>> {
        let until = ambitgate::now().saturating_add(valid_for);
        let filter = self.with(py, |manifest| Ok(Filter::new(&manifest, until)))?;
        to_python(py, &filter)
    }
}

impl Release {
    /// Lends the manifest to `work`, which runs detached.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(ManifestRef<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        match &self.0 {
            Origin::Files(release) => py.detach(|| work((&**release).into())).map_err(exception),
            Origin::Gate(connection) => connection
                .with_edition(py, |manifest, sha256| work(ManifestRef { manifest, sha256 })),
        }
    }
}

/// The source id and the digest that `release build ROOT` gives this file.
#[pyfunction]
pub fn stamp(py: Python<'_>, root: PathBuf, file: PathBuf) -> PyResult<(String, String)> {
    let stamp = py.detach(|| Stamp::of(&root, &file)).map_err(|error| {
        let help = error.help().map(Into::into);
        exception(Error { help, ..Error::invalid("source_invalid", error) })
    })?;
    Ok((stamp.source_id, stamp.content_sha256.to_string()))
}
