//! A verified release, for stamping chunks and for keeping an index in step.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ambitgate::context::{Reason, Reasons};
use ambitgate::gate::ScreenChunks;
use ambitgate::release::{self, ReleaseFiles, TrustSettings};
use ambitgate::{Error, Result};
use ambitgate_corpus::Stamp;
use ambitgate_corpus::index::{Filter, ManifestRef, corpus_sample};
use pyo3::prelude::*;

use crate::chunk::Chunk;
use crate::connection::Connection;
use crate::convert::{exception, to_python};
use crate::settings::Signer;

#[pyclass(frozen, module = "ambitgate._native")]
pub struct Release {
    origin: Origin,
    corpus: Option<String>,
    /// The other corpora of a store.
    others: Vec<Py<Release>>,
}

impl From<Origin> for Release {
    fn from(origin: Origin) -> Self {
        Self { origin, corpus: None, others: Vec::new() }
    }
}

#[derive(Clone)]
enum Origin {
    Files(Arc<release::Release>),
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
        Ok(Origin::Files(release.map_err(exception)?.into()).into())
    }

    #[staticmethod]
    fn of_gate(connection: &Connection) -> Self {
        Origin::Gate(connection.clone()).into()
    }

    /// The same release, for a store that may hold other corpora too.
    fn among(&self, corpus: Option<String>, others: Vec<Py<Self>>) -> Self {
        Self { origin: self.origin.clone(), corpus, others }
    }

    fn sample(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |manifest| Ok(corpus_sample(&manifest)))
    }

    fn edition(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |manifest| Ok(manifest.sha256.to_string()))
    }

    /// For each chunk: 2 if it would pass, 1 if only its source is known here, and else 0.
    fn fit(&self, py: Python<'_>, chunks: Vec<Bound<'_, Chunk>>) -> PyResult<Vec<u32>> {
        let request = ScreenChunks { corpus: None, chunks: Chunk::stored(&chunks) };
        let screening = match &self.origin {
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

    /// The release's id and edition, and for each source id and digest whether it has that version.
    fn approves(
        &self,
        py: Python<'_>,
        stamps: Vec<(String, String)>,
    ) -> PyResult<(String, String, Vec<bool>)> {
        self.with(py, |manifest| {
            let approved = stamps.iter().map(|(source_id, digest)| {
                manifest.source(source_id).is_some_and(|source| source.content_sha256.is(digest))
            });
            Ok((manifest.release_id().into(), manifest.sha256.to_string(), approved.collect()))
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
        self.with_others(py, &[], work)
    }

    /// A manifest can only be borrowed, so each of the others is lent inside the one before.
    fn with_others<T: Send>(
        &self,
        py: Python<'_>,
        others: &[ManifestRef<'_>],
        work: impl FnOnce(ManifestRef<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Some(next) = self.others.get(others.len()) else {
            return self.with_own(py, |own| work(ManifestRef { others, ..own }));
        };
        next.get().with_own(py, |next| {
            Ok(Python::attach(|py| self.with_others(py, &[others, &[next]].concat(), work)))
        })?
    }

    fn with_own<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(ManifestRef<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let work = |it: ManifestRef<'_>| work(ManifestRef { corpus: self.corpus.as_deref(), ..it });
        match &self.origin {
            Origin::Files(release) => py.detach(|| work((&**release).into())).map_err(exception),
            Origin::Gate(connection) => connection
                .with_edition(py, |manifest, sha256| work(ManifestRef::new(manifest, sha256))),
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
