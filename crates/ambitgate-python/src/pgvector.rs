//! A PostgreSQL table of chunks.

use std::collections::BTreeMap;

use ambitgate_corpus::index::{self, IndexError, ManifestRef, Report, SyncOptions, Table};
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::json;

use crate::convert::to_python;
use crate::release::Release;
use crate::store::failure;

/// Each call has a connection of its own, so none is left to a forked child.
#[pyclass(frozen, module = "ambitgate._native")]
pub struct Pgvector {
    url: String,
    table: Table,
}

#[pymethods]
impl Pgvector {
    #[new]
    fn new(
        url: String,
        table: &str,
        id_column: Option<String>,
        metadata_column: Option<String>,
        text_column: Option<String>,
        scope: BTreeMap<String, String>,
        direct: Option<bool>,
    ) -> Self {
        Self {
            url,
            table: Table {
                id_column,
                metadata_column,
                text_column,
                scope,
                direct,
                ..Table::named(table)
            },
        }
    }

    fn audit<'py>(&self, py: Python<'py>, release: &Release) -> PyResult<Bound<'py, PyAny>> {
        self.answer(py, release, |mut store, manifest| {
            let (audit, side_table) = store.audit(manifest, ambitgate::now())?;
            Ok(json!(Report::new(&audit, Some(&side_table), false)))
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
            let (plan, side_table, sync) = store.prepare(manifest, ambitgate::now(), options)?;
            sync.apply(&plan)?;
            Ok(json!(Report::new(plan.audit(), Some(&side_table), false)))
        })
    }

    fn filter<'py>(&self, py: Python<'py>, release: &Release) -> PyResult<Bound<'py, PyAny>> {
        self.answer(py, release, |mut store, manifest| store.filter(manifest, ambitgate::now()))
    }
}

impl Pgvector {
    fn answer<'py, T: Serialize + Send>(
        &self,
        py: Python<'py>,
        release: &Release,
        work: impl FnOnce(index::Pgvector, ManifestRef<'_>) -> Result<T, IndexError> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let answer = release.with(py, |manifest| {
            let store = index::Pgvector::connect(&self.url, self.table.clone());
            store.and_then(|store| work(store, manifest)).map_err(failure)
        });
        to_python(py, &answer?)
    }
}
