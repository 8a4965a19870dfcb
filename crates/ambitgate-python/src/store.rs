//! Audits and plans for a store that Python reads, and hands over as an export.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::time::Duration;

use ambitgate::{Error, ErrorKind};
use ambitgate_corpus::index::{self, Action, Change, Export, Filter, IndexError, Report};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use serde_json::json;

use crate::convert::{exception, to_python};
use crate::release::Release;

/// The filter for queries that start within `valid_for`: in a store's dialect, or else as facts.
#[pyfunction]
pub fn condition<'py>(
    py: Python<'py>,
    release: &Release,
    valid_for: Duration,
    max_sources: usize,
    dialect: Option<&str>,
    prefix: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let until = ambitgate::now().saturating_add(valid_for);
    let filter = release.with(py, |it| Ok(Filter::listing(&it, until, max_sources)))?;
    let answer = match dialect {
        Some("chroma") => filter.chroma(prefix),
        Some("qdrant") => filter.qdrant(prefix),
        _ => json!(filter),
    };
    to_python(py, &answer)
}

#[pyfunction]
pub fn audit<'py>(
    py: Python<'py>,
    release: &Release,
    pages: Py<PyIterator>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut pages = Pages::new(pages);
    let audit = release
        .with(py, |manifest| Export(&mut pages).audit(manifest, ambitgate::now()).map_err(failure));
    to_python(py, &Report::new(&pages.finish(audit)?, None, false))
}

/// A sync that has passed the mass-delete guard, and has changed nothing yet.
#[pyclass(frozen, module = "ambitgate._native")]
pub struct Plan(index::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(
        py: Python<'_>,
        release: &Release,
        pages: Py<PyIterator>,
        confirmed_deletes: u64,
    ) -> PyResult<Self> {
        let mut pages = Pages::new(pages);
        let plan = release.with(py, |manifest| {
            Export(&mut pages).plan(manifest, ambitgate::now(), confirmed_deletes).map_err(failure)
        });
        pages.finish(plan).map(Self)
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &Report::new(self.0.audit(), None, false))
    }

    /// For each `batch` of chunks, `read` gives their records by id. Then `write` takes the new
    /// records by id, and the ids to delete.
    fn apply(
        &self,
        batch: usize,
        read: &Bound<'_, PyAny>,
        write: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let failed = |error| exception(failure(error));
        let changes_chunk = |action| matches!(action, Action::Restamp | Action::Delete);
        for steps in self.0.batches(batch, changes_chunk).map_err(failed)? {
            let steps = steps.map_err(failed)?;
            let steps = BTreeMap::from_iter(
                steps.iter().filter_map(|it| Some((it.chunk_id.as_ref()?, it))),
            );
            let records: BTreeMap<String, String> =
                read.call1((Vec::from_iter(steps.keys()),))?.extract()?;
            let (mut replaced, mut deleted) = (BTreeMap::new(), Vec::new());
            for (id, record) in records {
                match steps.get(&id).and_then(|step| self.0.change(step, &record)) {
                    Some(Change::Replace(record)) => drop(replaced.insert(id, record)),
                    Some(Change::Delete) => deleted.push(id),
                    None => {}
                }
            }
            write.call1((replaced, deleted))?;
        }
        Ok(())
    }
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
        IndexError::OtherCorpus { deleted, .. } => {
            Error::refused("other_corpus", &error).help(format!(
                "give `sync` a list with the release of each corpus in the store; \
             if they are all this one's, pass `confirm_delete={deleted}`"
            ))
        }
        IndexError::NotStaged(_) => Error::refused("release_not_staged", &error).help("sync first"),
        IndexError::Export { line, message } => {
            Error::invalid("index_invalid", format!("chunk {line} of the store: {message}"))
        }
        IndexError::NoTable(_) => invalid("give NAME or SCHEMA.NAME, in its exact letter case"),
        IndexError::Layout { .. } => {
            invalid("check `id_column=`, `metadata_column=`, `text_column=` and `where=`")
        }
        IndexError::Shared { .. } => invalid("select one with `where=`"),
        IndexError::ForeignSideTable | IndexError::Key(_) => {
            invalid(&error.help().unwrap_or_default())
        }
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
