//! Audits and plans for a store that Python reads, and hands over as an export.

use std::io::{self, Cursor, Read};

use ambitgate::{Error, ErrorKind};
use ambitgate_corpus::index::{Export, IndexError, Step, restamp_record};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::convert::{exception, to_python};
use crate::release::Release;

/// Steps in one call of a store's client. Chroma takes at most 5,461 ids.
const BATCH: usize = 1000;

#[pyfunction]
pub fn audit<'py>(
    py: Python<'py>,
    release: &Release,
    pages: Py<PyIterator>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut pages = Pages::new(pages);
    let audit = release
        .with(py, |manifest| Export(&mut pages).audit(manifest, ambitgate::now()).map_err(failure));
    to_python(py, &pages.finish(audit)?)
}

/// Plans a sync, and only then calls `apply` with the release's id and each batch of chunks' steps.
#[pyfunction]
pub fn plan<'py>(
    release: &Release,
    pages: Py<PyIterator>,
    confirmed_deletes: u64,
    apply: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut pages) = (apply.py(), Pages::new(pages));
    let plan = release.with(py, |manifest| {
        Export(&mut pages).plan(manifest, ambitgate::now(), confirmed_deletes).map_err(failure)
    });
    let mut plan = pages.finish(plan)?;
    let (audit, failed) = (plan.audit().clone(), |error| exception(failure(error)));
    let is_for_source = |step: &Result<Step, _>| matches!(step, Ok(Step { chunk_id: None, .. }));
    let mut steps = plan.steps().map_err(failed)?.filter(|step| !is_for_source(step));
    loop {
        let batch = steps.by_ref().take(BATCH).collect::<Result<Vec<_>, _>>().map_err(failed)?;
        if batch.is_empty() {
            return to_python(py, &audit);
        }
        apply.call1((&audit.release_id, to_python(py, &batch)?))?;
    }
}

#[pyfunction]
pub fn restamp(record: &str, planned: &str, release_id: &str) -> Option<String> {
    restamp_record(record, planned, release_id)
}

/// The library's remedies name flags, so these name keywords.
pub fn failure(error: IndexError) -> Error {
    let invalid = |help: &str| Error::invalid("index_invalid", &error).help(help);
    match &error {
        IndexError::MassDelete { deleted, .. } => {
            Error::refused("mass_delete", &error).help(format!(
                "if the release is this index's and is complete, pass `confirm_delete={deleted}`"
            ))
        }
        IndexError::NotStaged(_) => Error::refused("release_not_staged", &error).help("sync first"),
        IndexError::Export { line, message } => {
            Error::invalid("index_invalid", format!("chunk {line} of the store: {message}"))
        }
        IndexError::NoTable(_) => invalid("give NAME or SCHEMA.NAME, in its exact letter case"),
        IndexError::Layout { .. } => invalid("check `id_column=`, `metadata_column=` and `where=`"),
        IndexError::Shared { .. } => invalid("select one with `where=`"),
        IndexError::ForeignSideTable => invalid(&error.help().unwrap_or_default()),
        _ => Error::new(ErrorKind::Unavailable, "index_unavailable", &error),
    }
}

/// Reads the byte strings that a Python iterator yields.
struct Pages {
    source: Py<PyIterator>,
    page: Cursor<Vec<u8>>,
    raised: Option<PyErr>,
}

impl Pages {
    fn new(source: Py<PyIterator>) -> Self {
        Self { source, page: Cursor::default(), raised: None }
    }

    /// The client's own exception says more than the failed read that it caused.
    fn finish<T>(self, result: PyResult<T>) -> PyResult<T> {
        self.raised.map_or(result, Err)
    }
}

impl Read for Pages {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.page.position() == self.page.get_ref().len() as u64 {
            let next = |py: Python<'_>| {
                self.source.bind(py).clone().next().map(|page| page?.extract::<Vec<u8>>())
            };
            match Python::attach(next) {
                None => return Ok(0),
                Some(Ok(page)) => self.page = Cursor::new(page),
                Some(Err(error)) => {
                    self.raised = Some(error);
                    return Err(io::Error::other("the store's client raised an exception"));
                }
            }
        }
        self.page.read(buffer)
    }
}
