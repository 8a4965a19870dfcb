//! A request to the gate from whatever Python passed. A fault becomes part of the request.

use ambitgate::context::{Candidate, Candidates};
use ambitgate::gate::GateRequest;
use ambitgate_core::json::JsonError;
use ambitgate_core::text::quote;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

pub fn request(request_id: &Bound<'_, PyAny>, candidates: &Bound<'_, PyAny>) -> GateRequest {
    // The id only labels the request, so a UUID or a number will do.
    let request_id = Some(request_id).filter(|id| !id.is_none()).and_then(text_of);
    let candidates = match (candidates.cast::<PyList>(), candidates.cast::<PyTuple>()) {
        (Ok(list), _) => read(list.iter()),
        (_, Ok(tuple)) => read(tuple.iter()),
        // An iterator may be partly used up, and then it is not the complete set.
        _ => Err(JsonError::at("", format!("the candidates are {}, not a list", kind(candidates)))),
    };
    GateRequest { request_id, ..candidates.into() }
}

fn read<'py>(
    items: impl ExactSizeIterator<Item = Bound<'py, PyAny>>,
) -> Result<Candidates, JsonError> {
    let mut candidates = Candidates::with_capacity(items.len());
    for (place, item) in items.enumerate() {
        let values = members(&item).map_err(|fault| JsonError::at(format!("/{place}"), fault))?;
        let mut row = [""; 4];
        for ((text, value), name) in row.iter_mut().zip(&values).zip(Candidate::MEMBERS) {
            *text = string_of(value).map_err(|it| JsonError::at(format!("/{place}/{name}"), it))?;
        }
        candidates.push(Candidate::from_row(row))?;
    }
    Ok(candidates)
}

/// The values of a dictionary that has exactly [`Candidate::MEMBERS`], in their order.
fn members<'py>(item: &Bound<'py, PyAny>) -> Result<[Bound<'py, PyAny>; 4], String> {
    const NAMES: [&str; 4] = Candidate::MEMBERS;
    let py = item.py();
    let dict = item.cast::<PyDict>().map_err(|_| format!("is {}, not a dict", kind(item)))?;
    let get = |name: &Bound<'py, PyString>| {
        dict.get_item(name).ok().flatten().ok_or_else(|| format!("lacks `{name}`"))
    };
    let values = [
        get(intern!(py, NAMES[0]))?,
        get(intern!(py, NAMES[1]))?,
        get(intern!(py, NAMES[2]))?,
        get(intern!(py, NAMES[3]))?,
    ];
    if dict.len() == NAMES.len() {
        return Ok(values);
    }
    let extra = dict.keys().iter().filter_map(|key| text_of(&key)).find(|k| !NAMES.contains(&&**k));
    Err(format!("has the extra member {}", quote(&extra.unwrap_or_default())))
}

pub fn string_of<'a>(value: &'a Bound<'_, PyAny>) -> Result<&'a str, String> {
    let string =
        value.cast::<PyString>().map_err(|_| format!("is {}, not a string", kind(value)))?;
    string.to_str().map_err(|_| "has a lone surrogate".into())
}

fn text_of(value: &Bound<'_, PyAny>) -> Option<String> {
    value.str().ok().map(|text| text.to_string_lossy().into_owned())
}

/// The type alone: the value may be the text of a chunk, which no record may hold.
fn kind(value: &Bound<'_, PyAny>) -> String {
    let name = value.get_type().name().map(|name| name.to_string_lossy().into_owned());
    format!("of type {}", quote(&name.unwrap_or_default()))
}
