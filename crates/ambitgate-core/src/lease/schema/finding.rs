//! One fault in a document, and where its text is.

use std::fmt;
use std::ops::Range;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::text::{Printable, quote};

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "DocumentError")]
pub struct Finding {
    /// A JSON Pointer, or `/` for the whole document.
    pub path: String,
    pub message: String,
    /// `L1`, `L2` or `L3`, for what no schema can say.
    pub rule: Option<String>,
    /// The rule that was broken, in words.
    pub help: Option<String>,
    /// The accepted spelling of an entry.
    pub suggestion: Option<String>,
    /// Whether the suggestion grants more than the text seems to ask for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub grants_more: bool,
    #[serde(skip)]
    source: Source,
}

/// What to underline.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
enum Source {
    #[default]
    Value,
    Key(String),
    Offset(usize),
    /// Showing the line would show a credential.
    Secret,
}

impl Finding {
    pub fn new(pointer: impl fmt::Display, message: impl Into<String>) -> Self {
        let pointer = pointer.to_string();
        let path = if pointer.is_empty() { "/".into() } else { pointer };
        Self { path, message: message.into(), ..Self::default() }
    }

    /// The bytes of `document` at fault, if they can be found.
    pub fn span(&self, document: &str) -> Option<Range<usize>> {
        if let Source::Offset(offset) = self.source {
            return Some(
                document.floor_char_boundary(offset)..document.ceil_char_boundary(offset + 1),
            );
        }
        let steps = self.path.split('/').skip(if self.path == "/" { 2 } else { 1 });
        let mut value = document.trim();
        for step in steps {
            value = child(value, &step.replace("~1", "/").replace("~0", "~"))?;
        }
        let start = |part: &str| part.as_ptr().addr() - document.as_ptr().addr();
        let Source::Key(key) = &self.source else {
            return Some(start(value)..start(value) + value.len());
        };
        let before = document[..start(child(value, key)?)].trim_end().strip_suffix(':')?.trim_end();
        Some(before[..before.len() - 1].rfind('"')?..before.len())
    }

    /// Whether the text at fault may be a credential, and must not be shown.
    pub fn is_secret(&self) -> bool {
        self.source == Source::Secret
    }

    pub(super) fn secret(self) -> Self {
        Self { source: Source::Secret, ..self }
    }

    pub(super) fn at_offset(self, offset: usize) -> Self {
        Self { source: Source::Offset(offset), ..self }
    }

    /// Underlines `key`, in the object that this is about.
    pub(super) fn at_key(self, key: &str) -> Self {
        Self { source: Source::Key(key.into()), ..self }
    }

    /// The contract reports a bad key at the object that holds it.
    pub(super) fn of_key(self, object: impl fmt::Display, key: &str) -> Self {
        let Self { path, message, .. } =
            Self::new(object, format!("bad key {}: {}", quote(key), self.message));
        let source = if self.is_secret() { Source::Secret } else { Source::Key(key.into()) };
        Self { path, message, source, ..self }
    }
}

fn child<'a>(json: &'a str, step: &str) -> Option<&'a str> {
    let raw: &RawValue = if json.starts_with('[') {
        serde_json::from_str::<Vec<_>>(json).ok()?.into_iter().nth(step.parse().ok()?)?
    } else {
        serde_json::from_str::<HashMap<String, _>>(json).ok()?.remove(step)?
    };
    Some(raw.get())
}

/// One line, safe for a terminal.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Printable(&self.path), self.message)?;
        self.rule.iter().try_for_each(|rule| write!(f, " (rule {rule})"))
    }
}
