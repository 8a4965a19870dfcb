//! Keys and releases, made by the same code as the command's.

use std::env;
use std::fmt::Display;
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ambitgate::release::{self, Activate, TrustSettings};
use ambitgate::{Error, Result, files};
use ambitgate_corpus::{Build, Document, InMemory, Options, Stamp, Survey, keys, parse_period};
use ambitgate_signing::SigningKey;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::connection::Connection;
use crate::convert::{exception, to_python};
use crate::fork::between_forks;
use crate::settings::Signer;

/// A folder, or for each source its id, its content and what is stated about it.
#[derive(FromPyObject)]
pub enum Corpus {
    Folder(PathBuf),
    Sources(Vec<Source>),
}

type Source = (String, PyBackedBytes, Vec<(String, String)>);

/// The keywords of `build`, with dates and periods as the command's flags spell them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    out: Option<PathBuf>,
    key: Option<PathBuf>,
    password: Option<String>,
    release_id: Option<String>,
    ingestion_key: Option<PathBuf>,
    register: Option<PathBuf>,
    sheet: Option<String>,
    owner: Option<String>,
    max_age: Option<String>,
    reviewed: Option<String>,
    date_order: Option<String>,
    at: Option<String>,
}

#[pyfunction]
pub fn keygen(
    py: Python<'_>,
    prefix: PathBuf,
    password: Option<String>,
) -> PyResult<Bound<'_, PyAny>> {
    let pair = py.detach(|| keys::generate(&prefix, || password_or_variable(password)));
    to_python(py, &pair.map_err(exception)?)
}

/// What `release build --json` prints, and the exception to raise if that is an error.
#[pyfunction]
pub fn build(
    py: Python<'_>,
    corpus: Corpus,
    given: Keywords,
) -> PyResult<(Bound<'_, PyAny>, Option<PyErr>)> {
    let (answer, error) = in_parallel(py, || {
        let options = Options {
            release_id: parsed("release_id", given.release_id, FromStr::from_str)?,
            ingestion_key: given.ingestion_key,
            register: given.register,
            sheet: given.sheet,
            date_order: parsed("date_order", given.date_order, FromStr::from_str)?,
            owner: given.owner,
            max_age: parsed("max_age", given.max_age, parse_period)?,
            reviewed: parsed("reviewed", given.reviewed, FromStr::from_str)?,
            out: given.out,
        };
        let at = Build::time(parsed("at", given.at, FromStr::from_str)?, options.reviewed)?;
        let key = given.key.filter(|_| options.out.is_some());
        let key = key.map(|path| signing_key(&path, given.password)).transpose()?;
        let survey = match &corpus {
            Corpus::Folder(root) => Survey::take(root, &options, at, |_| {})?,
            Corpus::Sources(_) if options.register.is_some() => {
                return Err(Error::invalid("usage", "a register is for a folder")
                    .help("give each `Source` its owner and its dates"));
            }
            Corpus::Sources(sources) => {
                InMemory { sources: documents(sources), ..<_>::default() }.survey(&options, at)?
            }
        };
        let build = Build::run(&survey, options.out.as_deref(), key.as_ref());
        Ok((serde_json::json!(build), build.error))
    })?;
    Ok((to_python(py, &answer)?, error.map(exception)))
}

#[pyfunction]
pub fn sign(
    py: Python<'_>,
    path: PathBuf,
    key: PathBuf,
    password: Option<String>,
) -> PyResult<Bound<'_, PyAny>> {
    let (manifest, signature) = release::locate(&path, None);
    let open = |path: &Path| signing_key(path, password);
    to_python(py, &py.detach(|| keys::sign(&manifest, &signature, &key, open)).map_err(exception)?)
}

#[pyfunction]
pub fn activate<'py>(
    py: Python<'py>,
    connection: &Connection,
    path: PathBuf,
    signer: Signer,
    corpus: Option<String>,
    rollback: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let trust = TrustSettings::from(signer).or_environment();
    let (manifest, signature) = release::locate(&path, None);
    let activated = connection.run(py, |backend| {
        let activate = Activate::from_files(&manifest, &signature, trust.load()?)?;
        between_forks(backend, || backend.call(Activate { corpus, rollback, ..activate }))
    });
    to_python(py, &activated?)
}

/// The id and the digest of every source.
#[pyfunction]
pub fn snapshot(py: Python<'_>, corpus: Corpus) -> PyResult<Vec<(String, String)>> {
    in_parallel(py, || {
        let stamps = match &corpus {
            Corpus::Folder(root) => Stamp::of_folder(root)?,
            Corpus::Sources(sources) => Stamp::of_documents(&documents(sources))?,
        };
        Ok(stamps.into_iter().map(|it| (it.source_id, it.content_sha256.to_string())).collect())
    })
}

fn signing_key(path: &Path, password: Option<String>) -> Result<SigningKey> {
    keys::open(
        path,
        &files::shown(path),
        |path| files::read(path, files::SMALL),
        || password_or_variable(password),
    )
}

fn password_or_variable(given: Option<String>) -> Result<Vec<u8>> {
    let password = given.map(Into::into).or_else(|| env::var_os(keys::PASSWORD_VARIABLE));
    password.map(|password| password.into_vec()).ok_or_else(|| {
        Error::invalid("password_missing", "the key's password is not given")
            .help("pass `password=`, or set COSIGN_PASSWORD; it may be empty")
    })
}

fn documents(sources: &[Source]) -> Vec<Document<'_>> {
    let documents = sources.iter().map(|(id, content, stated)| Document {
        id,
        content,
        stated: stated.iter().map(|(key, value)| (&**key, &**value)).collect(),
    });
    documents.collect()
}

fn parsed<T, E: Display>(
    keyword: &str,
    text: Option<String>,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let value = text.as_deref().map(parse).transpose();
    value.map_err(|error| Error::invalid("usage", error).about(format!("`{keyword}`")))
}

/// Runs `work` detached, on threads of its own: a forked child would lack those of a shared pool.
fn in_parallel<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let done = py.detach(|| {
        let pool = rayon::ThreadPoolBuilder::new().build();
        pool.map_err(|error| Error::unavailable("threads_unavailable", error))?.install(work)
    });
    done.map_err(exception)
}
