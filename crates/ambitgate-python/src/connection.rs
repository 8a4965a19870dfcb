//! The way to an engine or a server, and the calls that are made on it.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate::api::{Backend, Caller, Wire as _};
use ambitgate::check::Check;
use ambitgate::context::Manifest;
use ambitgate::gate::{Decision, GateRequest};
use ambitgate::lease::Issue;
use ambitgate::release::FetchManifest;
use ambitgate::{Digest, Error, Result};
use ambitgate_core::json::JsonError;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::candidates;
use crate::chunk::Chunk;
use crate::convert::{exception, to_python};
use crate::fork::{PerProcess, between_forks};
use crate::settings::{Given, Settings};

#[pyclass(frozen, module = "ambitgate._native")]
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    settings: Settings,
    backend: PerProcess,
    /// The manifest that a server last handed out. Like `PerProcess`, locked only while attached.
    fetched: Mutex<Option<(Digest, Arc<Manifest>)>>,
}

#[pymethods]
impl Connection {
    #[new]
    fn open(py: Python<'_>, given: Given) -> PyResult<Self> {
        let connection = Self::new(Settings::new(given));
        connection.run(py, |_| Ok(()))?;
        Ok(connection)
    }

    /// The one that the environment describes now, so it does not matter when variables are set.
    /// It is opened on first use.
    #[staticmethod]
    fn of_environment() -> Self {
        // Like `PerProcess`, locked only while attached.
        static SHARED: Mutex<Option<Connection>> = Mutex::new(None);
        let settings = Settings::new(Given::default());
        if let Some(same) = SHARED.lock().as_ref().filter(|shared| shared.0.settings == settings) {
            return same.clone();
        }
        let connection = Self::new(settings);
        let replaced = SHARED.lock().replace(connection.clone());
        drop(replaced);
        connection
    }

    /// Whatever goes wrong is a status. `texts` is a JSON array.
    #[pyo3(signature = (request_id, candidates, lease_id, texts=None))]
    fn decide<'py>(
        &self,
        request_id: &Bound<'py, PyAny>,
        candidates: &Bound<'py, PyAny>,
        lease_id: Option<String>,
        texts: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut request = GateRequest { lease_id, ..candidates::request(request_id, candidates) };
        match texts.map(serde_json::from_str).transpose() {
            Ok(texts) => request.texts = texts.unwrap_or_default(),
            Err(error) => request.candidates = Err(JsonError::at("/texts", error)),
        }
        self.ask_gate(request_id.py(), request)
    }

    /// As `decide`, with each chunk's text checked. `screen` is `retrieval` or `history`.
    fn decide_chunks<'py>(
        &self,
        py: Python<'py>,
        request_id: String,
        chunks: Vec<Bound<'py, Chunk>>,
        screened: Vec<Bound<'py, Chunk>>,
        screen: Option<&str>,
        lease_id: Option<String>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let candidates = Chunk::candidates(&chunks);
        let screen = screen.map(|name| serde_json::from_value(name.into())).transpose();
        let request = GateRequest {
            request_id: Some(request_id),
            lease_id,
            texts: if candidates.is_ok() { Chunk::texts(&chunks) } else { Vec::new() },
            screened: Chunk::stored(&screened),
            screen: screen.map_err(|error| exception(Error::invalid("usage", error)))?,
            ..candidates.into()
        };
        self.ask_gate(py, request)
    }

    /// Any operation, by its name, from JSON to JSON.
    fn call(&self, py: Python<'_>, name: &str, request: &str) -> PyResult<Vec<u8>> {
        self.run_briefly(py, |backend| match backend {
            Backend::Embedded(engine) => {
                Ok(ambitgate::api::dispatch(engine, &Caller::Operator, name, request.as_bytes())?.1)
            }
            Backend::Remote(transport) => transport.send(name, request.into()),
        })
    }

    /// The manifest in `file`, if there is one, takes the place of the request's.
    fn issue<'py>(
        &self,
        py: Python<'py>,
        request: &str,
        file: Option<PathBuf>,
        workspace: PathBuf,
    ) -> PyResult<Bound<'py, PyAny>> {
        let issued = self.run_briefly(py, |backend| {
            let mut issue = Issue::decode(request.as_bytes())?;
            if let Some(file) = file {
                issue = Issue { parent: issue.parent, ..Issue::from_file(&file)? };
            }
            backend.call(issue.in_workspace(&workspace)?)?.into_lease()
        });
        to_python(py, &issued?)
    }

    /// With `keep_waiting`, a call that needs a person waits for as long as that returns true.
    fn check<'py>(
        &self,
        py: Python<'py>,
        request: &str,
        keep_waiting: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut interruption = None;
        let decision = self.run(py, |backend| {
            let here =
                env::current_dir().map_err(|error| Error::invalid("directory_unknown", error))?;
            let check = Check::decode(request.as_bytes())?.resolved_from(&here);
            let Some(keep_waiting) = &keep_waiting else {
                return between_forks(backend, || backend.call(check));
            };
            backend.check_and_wait(&check, |pending| {
                let answer = Python::attach(|py| {
                    py.check_signals()?;
                    keep_waiting.call1(py, (pending.id.to_string(),))?.is_truthy(py)
                });
                answer.map_err(|error| interruption = Some(error)).unwrap_or(false)
            })
        });
        interruption.map_or_else(|| to_python(py, &decision?), Err)
    }
}

impl Connection {
    /// Runs `work` detached, on this process's own backend.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Backend) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.backend(py).and_then(|backend| py.detach(move || work(&backend))).map_err(exception)
    }

    /// For work that never attaches, and that a fork can wait for.
    pub fn run_briefly<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Backend) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run(py, |backend| between_forks(backend, || work(backend)))
    }

    /// The corpus to name in a request. An engine has its own in its settings.
    pub fn corpus(&self, backend: &Backend) -> Option<String> {
        self.0.settings.release.corpus.clone().filter(|_| matches!(backend, Backend::Remote(_)))
    }

    /// Lends `work` the manifest that the gate would use now, and its digest.
    pub fn with_edition<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Manifest, Digest) -> Result<T> + Send,
    ) -> PyResult<T> {
        let backend = self.backend(py).map_err(exception)?;
        if let Backend::Embedded(engine) = &backend {
            let done = py.detach(|| {
                ambitgate::release::with_current_release(engine, None, |it| {
                    work(it.manifest(), it.reference().manifest_sha256)
                })?
            });
            return done.map_err(exception);
        }
        let (corpus, known) = (self.corpus(&backend), self.0.fetched.lock().clone());
        let (digest, manifest) = py.detach(|| fetch(&backend, corpus, known)).map_err(exception)?;
        *self.0.fetched.lock() = Some((digest, manifest.clone()));
        py.detach(|| work(&manifest, digest)).map_err(exception)
    }

    fn ask_gate<'py>(
        &self,
        py: Python<'py>,
        mut request: GateRequest,
    ) -> PyResult<Bound<'py, PyAny>> {
        let decision = match self.backend(py) {
            Ok(backend) => {
                request.corpus = self.corpus(&backend);
                py.detach(move || between_forks(&backend, || backend.decide(request)))
            }
            Err(error) => Decision::unrecorded(request.id().into(), error),
        };
        to_python(py, &decision)
    }

    fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings,
            backend: PerProcess::default(),
            fetched: Mutex::default(),
        }))
    }

    fn backend(&self, py: Python<'_>) -> Result<Backend> {
        self.0.backend.get(py, || self.0.settings.open())
    }
}

/// A server's current manifest, which is sent only if it is not the `known` one.
fn fetch(
    server: &Backend,
    corpus: Option<String>,
    known: Option<(Digest, Arc<Manifest>)>,
) -> Result<(Digest, Arc<Manifest>)> {
    let unless_sha256 = known.as_ref().map(|(digest, _)| *digest);
    let current = server.call(FetchManifest { corpus, unless_sha256 })?;
    if let Some(known) = known.filter(|(digest, _)| *digest == current.manifest_sha256) {
        return Ok(known);
    }
    let manifest = Manifest::parse(current.manifest.unwrap_or_default().as_bytes());
    let manifest = manifest.map_err(|error| Error::unavailable("answer_invalid", error))?;
    Ok((current.manifest_sha256, manifest.into()))
}
