//! A PostgreSQL table of chunks, kept in step through the side table.

use std::collections::BTreeMap;

use ambitgate::context::Manifest;
use ambitgate_corpus::index::{self, Audit, Filter, IndexError, Staging, SyncOptions, Table};
use pyo3::prelude::*;
use serde::Serialize;

use crate::convert::to_python;
use crate::release::Release;
use crate::store::failure;

/// Each call has a connection of its own, so none is left to a forked child.
#[pyclass(frozen, module = "ambitgate._native")]
pub struct Pgvector {
    url: String,
    table: Table,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    audit: Audit,
    side_table: Staging,
}

#[pymethods]
impl Pgvector {
    #[new]
    fn new(
        url: String,
        table: &str,
        id_column: Option<String>,
        metadata_column: Option<String>,
        scope: BTreeMap<String, String>,
    ) -> Self {
        Self { url, table: Table { id_column, metadata_column, scope, ..Table::named(table) } }
    }

    fn audit<'py>(&self, py: Python<'py>, release: &Release) -> PyResult<Bound<'py, PyAny>> {
        self.answer(py, release, |mut store, manifest| {
            let (audit, side_table) = store.audit(manifest, ambitgate::now())?;
            Ok(Report { audit, side_table })
        })
    }

    fn sync<'py>(
        &self,
        py: Python<'py>,
        release: &Release,
        confirmed_deletes: u64,
        retire: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.answer(py, release, |store, manifest| {
            let options = SyncOptions { retire, confirmed_deletes };
            let (mut plan, side_table, sync) =
                store.prepare(manifest, ambitgate::now(), options)?;
            sync.apply(&mut plan)?;
            Ok(Report { audit: plan.audit().clone(), side_table })
        })
    }

    fn filter<'py>(&self, py: Python<'py>, release: &Release) -> PyResult<Bound<'py, PyAny>> {
        self.answer(py, release, |mut store, manifest| {
            Ok(store.staged_table(manifest)?.filter(&Filter::new(manifest, ambitgate::now())))
        })
    }
}

impl Pgvector {
    fn answer<'py, T: Serialize + Send>(
        &self,
        py: Python<'py>,
        release: &Release,
        work: impl FnOnce(index::Pgvector, &Manifest) -> Result<T, IndexError> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let answer = release.with(py, |manifest| {
            let store = index::Pgvector::connect(&self.url, self.table.clone());
            store.and_then(|store| work(store, manifest)).map_err(failure)
        });
        to_python(py, &answer?)
    }
}
