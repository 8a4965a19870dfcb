//! Answers as Python values, and errors as Python exceptions.

use ambitgate::{Error, ErrorKind};
use pyo3::prelude::*;
use serde::Serialize;

mod python {
    pyo3::import_exception!(ambitgate._errors, Error);
    pyo3::import_exception!(ambitgate._errors, Denied);
}

/// `Denied` if a rule said no, else `Error`.
pub fn exception(Error { kind, code, reason, help }: Error) -> PyErr {
    // A place in a request is a place in JSON that the caller never saw.
    let placed = reason.rsplit_once(" (line ").filter(|_| code == "request_invalid");
    let reason = placed.map_or(&*reason, |(reason, _)| reason).to_owned();
    let arguments = (code.into_owned(), reason, help);
    match kind {
        ErrorKind::Refused => python::Denied::new_err(arguments),
        _ => python::Error::new_err(arguments),
    }
}

/// The same lists and dictionaries as `json.loads` makes of the command's `--json`.
pub fn to_python<'py>(py: Python<'py>, answer: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    let value = serde_json::to_value(answer);
    let value = value.map_err(|error| exception(Error::invalid("answer_invalid", error)))?;
    Ok(pythonize::pythonize(py, &value)?)
}
