//! A retrieved chunk, read once: its stamp, and the digest of its text.

use std::sync::Arc;

use ambitgate::Digest;
use ambitgate::context::{Candidate, Candidates, ChunkText, StoredChunk, limits, stamp_keys};
use ambitgate_core::json::JsonError;
use ambitgate_corpus::index::keys;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::candidates::string_of;
use crate::convert::to_python;

#[pyclass(frozen, module = "ambitgate._native")]
pub struct Chunk {
    stamp: Arc<Stamp>,
    /// What prompts are searched for. A chunk that is known from history has none.
    #[pyo3(get)]
    text: Py<PyString>,
    #[pyo3(get)]
    item: Py<PyAny>,
    /// All that a decision rests on, as one line of JSON. Provenance is made of these.
    #[pyo3(get)]
    row: Py<PyString>,
}

#[derive(Clone)]
struct Stamp {
    corpus: Option<String>,
    chunk: StoredChunk,
    text: ChunkText,
    /// The first member that is missing or unfit, as a pointer below the candidate's, and why.
    fault: Option<(String, String)>,
}

/// The corpus, a candidate's four members, the text's digest, the signature, and the digest of the
/// metadata stamp.
type Row<S> = (Option<S>, S, S, S, S, Digest, Option<S>, Option<Digest>);

#[pymethods]
impl Chunk {
    /// A bad stamp is no error here: the gate refuses it, and records that.
    #[staticmethod]
    #[pyo3(signature = (chunk_id, metadata, text, item, stamped_text=None))]
    fn of(
        chunk_id: &Bound<'_, PyAny>,
        metadata: Option<&Bound<'_, PyAny>>,
        text: Bound<'_, PyString>,
        item: Py<PyAny>,
        stamped_text: Option<&Bound<'_, PyString>>,
    ) -> PyResult<Self> {
        let stamp = Stamp::read(chunk_id, metadata, stamped_text.unwrap_or(&text))?;
        Ok(Self::with_stamp(stamp, text, item))
    }

    /// `None` if this is not a chunk's [`Self::row`].
    #[staticmethod]
    fn from_row(row: &Bound<'_, PyString>) -> Option<Self> {
        let py = row.py();
        let row: Row<String> = serde_json::from_str(row.to_str().ok()?).ok()?;
        let (
            corpus,
            id,
            source,
            version,
            release,
            text_sha256,
            chunk_signature,
            metadata_stamp_sha256,
        ) = row;
        let candidate = Candidate::from_row([&id, &source, &version, &release]);
        Candidates::new([candidate]).ok()?;
        let chunk = candidate.into();
        let text = ChunkText {
            chunk_id: id,
            text_sha256,
            chunk_sha256: None,
            chunk_signature,
            metadata_stamp_sha256,
        };
        let stamp = Stamp { corpus, chunk, text, fault: None };
        Some(Self::with_stamp(stamp, PyString::new(py, ""), py.None()))
    }

    /// Text that was cut or rewritten from this chunk, and is answered for by it.
    fn piece(&self, text: Bound<'_, PyString>, item: Py<PyAny>) -> Self {
        let row = self.row.clone_ref(text.py());
        Self { stamp: self.stamp.clone(), text: text.unbind(), item, row }
    }

    /// The same chunk and row, for a decision that has another chunk with its id.
    fn renamed(&self, py: Python<'_>, chunk_id: String) -> Self {
        let mut stamp = Stamp::clone(&self.stamp);
        (stamp.chunk.chunk_id, stamp.text.chunk_id) = (chunk_id.clone(), chunk_id);
        Self {
            stamp: stamp.into(),
            ..self.piece(self.text.bind(py).clone(), self.item.clone_ref(py))
        }
    }

    #[getter]
    fn id(&self) -> &str {
        &self.stamp.chunk.chunk_id
    }

    #[getter]
    fn corpus(&self) -> Option<&str> {
        self.stamp.corpus.as_deref()
    }

    /// Whether it names a source, a version and a release.
    #[getter]
    fn is_stamped(&self) -> bool {
        !self.stamp.chunk.candidate().row()[1..].contains(&"")
    }

    /// The corpus, and the version of the source in it.
    #[getter]
    fn page(&self) -> String {
        let [_, source, version, release] = self.stamp.chunk.candidate().row();
        [self.corpus().unwrap_or_default(), source, version, release].join("\0")
    }

    /// The id and the stamp, whatever has become of the text.
    #[getter]
    fn key(&self) -> String {
        [self.id(), &self.page()].join("\0")
    }

    /// The stamp alone, if it has a digest that tells this chunk from the source's others.
    #[getter]
    fn origin(&self) -> Option<String> {
        Some([&*self.page(), self.stamp.text.chunk_sha256.as_ref()?].join("\0"))
    }

    /// Whether the stamp has the digest of this text, or `None` if it has no digest.
    #[getter]
    fn is_intact(&self) -> Option<bool> {
        self.stamp.text.chunk_sha256.as_ref().map(|_| !self.stamp.text.is_altered())
    }

    /// Its entry in a request's `texts`.
    fn text_entry<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.stamp.text)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.item)
    }
}

impl Chunk {
    fn with_stamp(stamp: Stamp, text: Bound<'_, PyString>, item: Py<PyAny>) -> Self {
        let [id, source, version, release] = stamp.chunk.candidate().row();
        let ChunkText { text_sha256, chunk_signature, metadata_stamp_sha256, .. } = &stamp.text;
        let (corpus, signature) = (stamp.corpus.as_deref(), chunk_signature.as_deref());
        let row: Row<&str> =
            (corpus, id, source, version, release, *text_sha256, signature, *metadata_stamp_sha256);
        let row = serde_json::to_string(&row).expect("strings can be written to memory");
        let row = PyString::new(text.py(), &row).unbind();
        Self { stamp: stamp.into(), text: text.unbind(), item, row }
    }

    pub fn stored(chunks: &[Bound<'_, Self>]) -> Vec<StoredChunk> {
        chunks.iter().map(|it| it.get().stamp.chunk.clone()).collect()
    }

    pub fn texts(chunks: &[Bound<'_, Self>]) -> Vec<ChunkText> {
        chunks.iter().map(|it| it.get().stamp.text.clone()).collect()
    }

    pub fn candidates(chunks: &[Bound<'_, Self>]) -> Result<Candidates, JsonError> {
        let mut candidates = Candidates::with_capacity(chunks.len());
        for (place, chunk) in chunks.iter().enumerate() {
            let Stamp { chunk, fault, .. } = &*chunk.get().stamp;
            if let Some((member, fault)) = fault {
                return Err(JsonError::at(format!("/{place}{member}"), fault));
            }
            candidates.push(chunk.candidate())?;
        }
        Ok(candidates)
    }
}

impl Stamp {
    fn read<'py>(
        chunk_id: &Bound<'py, PyAny>,
        metadata: Option<&Bound<'py, PyAny>>,
        text: &Bound<'py, PyString>,
    ) -> PyResult<Self> {
        let py = text.py();
        let get = |key: &Bound<'py, PyString>| metadata.and_then(|it| it.get_item(key).ok());
        let member = |key, name| get(key).or_else(|| get(&PyString::new(py, name)));
        let names = Candidate::MEMBERS;
        let values = [
            Some(id_as_text(chunk_id)?),
            member(intern!(py, keys::SOURCE_ID), names[1]),
            member(intern!(py, keys::SOURCE_CONTENT_SHA256), names[2]),
            member(intern!(py, keys::CONTEXT_RELEASE_ID), names[3]),
        ];
        let (mut row, mut fault) = ([""; 4], None);
        for ((slot, value), name) in row.iter_mut().zip(&values).zip(names) {
            let problem = match value.as_ref().map(string_of) {
                Some(Ok(text)) if text.len() <= limits::VALUE_BYTES => {
                    *slot = text;
                    continue;
                }
                Some(Ok(_)) => {
                    (format!("/{name}"), format!("is over {} bytes", limits::VALUE_BYTES))
                }
                Some(Err(problem)) => (format!("/{name}"), problem),
                None => (String::new(), format!("lacks `{name}`")),
            };
            fault.get_or_insert(problem);
        }
        Ok(Self {
            corpus: optional(metadata, intern!(py, stamp_keys::CORPUS)),
            chunk: Candidate::from_row(row).into(),
            text: text_of(row[0], metadata, text)?,
            fault,
        })
    }
}

/// The digest of `text`, with what `metadata` says of it.
pub fn text_of(
    chunk_id: &str,
    metadata: Option<&Bound<'_, PyAny>>,
    text: &Bound<'_, PyString>,
) -> PyResult<ChunkText> {
    let py = text.py();
    let text_sha256 = match text.to_str() {
        Ok(text) => Digest::of(text),
        // A bad PDF can leave a lone surrogate.
        Err(_) => {
            let bytes = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
            Digest::of(bytes.cast::<PyBytes>()?.as_bytes())
        }
    };
    let metadata_stamp = optional(metadata, intern!(py, stamp_keys::METADATA_STAMP));
    Ok(ChunkText {
        chunk_id: chunk_id.into(),
        text_sha256,
        chunk_sha256: optional(metadata, intern!(py, stamp_keys::CHUNK_SHA256)),
        chunk_signature: optional(metadata, intern!(py, stamp_keys::CHUNK_SIGNATURE)),
        metadata_stamp_sha256: metadata_stamp.map(Digest::of),
    })
}

/// A value that is not a string reads as empty, which is no text's digest or signature.
fn optional(metadata: Option<&Bound<'_, PyAny>>, key: &Bound<'_, PyString>) -> Option<String> {
    let metadata = metadata.filter(|it| it.contains(key).unwrap_or(false))?;
    let value = metadata.get_item(key).ok().filter(|value| !value.is_none())?;
    Some(string_of(&value).unwrap_or_default().into())
}

/// Stores also give numbers and UUIDs as ids.
fn id_as_text<'py>(id: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let is_uuid = || id.is_instance(&id.py().import("uuid")?.getattr("UUID")?);
    if !id.is_instance_of::<PyString>() && (id.is_instance_of::<PyInt>() || is_uuid()?) {
        return Ok(id.str()?.into_any());
    }
    Ok(id.clone())
}
