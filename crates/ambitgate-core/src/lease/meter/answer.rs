//! Finds the provider's usage in an answer as it passes, streamed or not.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::cost::MAX_TOKENS;
use super::{Api, Meter, ModelRequest, Usage};

/// The most of one event, or of an answer that is not streamed, that is kept to be read.
const MAX_DOCUMENT: usize = 256 << 20;

/// Reads one answer.
#[derive(Debug)]
pub struct UsageReader {
    api: Api,
    is_stream: bool,
    hides_usage: bool,
    /// The event that has not ended yet, or the whole of an answer that is not streamed.
    pending: Vec<u8>,
    is_too_large: bool,
    usage: Option<Usage>,
    is_final: bool,
}

/// The members of any provider's answer or event that bear on usage.
#[derive(Deserialize)]
struct Document {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Value>,
    #[serde(alias = "response")]
    message: Option<Inner>,
    choices: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Inner {
    usage: Option<Value>,
}

impl UsageReader {
    /// `is_stream` says that the answer is of server-sent events.
    pub fn new(request: &ModelRequest, is_stream: bool) -> Self {
        Self {
            api: request.api,
            is_stream,
            hides_usage: is_stream && request.adds_usage(),
            pending: Vec::new(),
            is_too_large: false,
            usage: None,
            is_final: false,
        }
    }

    /// Whether what is passed on differs from what is read.
    pub fn changes_answer(&self) -> bool {
        self.hides_usage
    }

    /// Takes the next bytes, and returns those to pass on. An event of usage that the client did
    /// not ask for is left out, as it has no choices and the client may expect one.
    pub fn read<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_too_large || self.pending.len() + bytes.len() > MAX_DOCUMENT {
            self.is_too_large = true;
            return [&self.take_withheld(), bytes].concat().into();
        }
        if !self.is_stream {
            self.pending.extend_from_slice(bytes);
            return bytes.into();
        }
        let mut passed = Vec::new();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend_from_slice(line);
            if self.pending.ends_with(b"\n\n") || self.pending.ends_with(b"\n\r\n") {
                passed.extend(self.end_event());
            }
        }
        if self.hides_usage { passed.into() } else { bytes.into() }
    }

    /// Takes the answer's proper end, and returns the last bytes to pass on.
    pub fn finish(&mut self) -> Vec<u8> {
        let rest = if self.is_stream { self.end_event() } else { self.end_document() };
        // These two state some usage early, so a stream counts only with its last event.
        let has_last_event = self.is_stream && matches!(self.api, Api::Messages | Api::Responses);
        self.is_final |= !has_last_event && !self.is_too_large;
        rest
    }

    /// What the provider has stated so far.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Whether that is the whole of the call's usage.
    pub fn is_final(&self) -> bool {
        self.is_final && self.usage.is_some()
    }

    fn take_withheld(&mut self) -> Vec<u8> {
        let pending = std::mem::take(&mut self.pending);
        if self.hides_usage { pending } else { Vec::new() }
    }

    fn end_event(&mut self) -> Vec<u8> {
        let lines = self.pending.split_inclusive(|byte| *byte == b'\n');
        let data =
            lines.filter_map(|line| line.strip_prefix(b"data:")).collect::<Vec<_>>().concat();
        self.is_final |= data.trim_ascii() == b"[DONE]";
        if let Ok(event) = serde_json::from_slice::<Document>(&data) {
            self.note(&event);
            if event.usage.is_some() && event.choices.is_none_or(|choices| choices.is_empty()) {
                self.pending.clear();
            }
        }
        self.take_withheld()
    }

    /// Gemini streams a list of documents, unless it is asked for events.
    fn end_document(&mut self) -> Vec<u8> {
        let documents = match self.pending.trim_ascii_start().first() {
            Some(b'[') => serde_json::from_slice(&self.pending),
            _ => serde_json::from_slice(&self.pending).map(|one| vec![one]),
        };
        documents.iter().flatten().for_each(|document| self.note(document));
        self.take_withheld()
    }

    fn note(&mut self, document: &Document) {
        let inner = document.message.as_ref().and_then(|inner| inner.usage.as_ref());
        let stated = document.usage.as_ref().or(inner).and_then(|it| usage(self.api.meter(), it));
        self.usage = match (self.usage, stated) {
            // Anthropic's later events state running totals, and leave out what has not changed.
            (Some(before), Some(stated)) if self.api == Api::Messages => {
                Some(before.combine(stated, u64::max))
            }
            (before, stated) => stated.or(before),
        };
        let last = ["message_stop", "response.completed", "response.incomplete", "response.failed"];
        self.is_final |= document.kind.as_deref().is_some_and(|kind| last.contains(&kind));
    }
}

/// `None` if `stated` has no count that is known.
fn usage(meter: Meter, stated: &Value) -> Option<Usage> {
    let found = |pointer: &str| Some(stated.pointer(pointer)?.as_u64()?.min(MAX_TOKENS));
    let count = |pointer: &str| found(pointer).unwrap_or(0);
    match meter {
        Meter::Anthropic => {
            let own = Usage {
                input: count("/input_tokens"),
                output: found("/output_tokens")?,
                cache_read: count("/cache_read_input_tokens"),
                cache_write: count("/cache_creation_input_tokens"),
            };
            // The totals leave out steps such as a compaction, which are listed beside them.
            let steps = stated["iterations"].as_array().into_iter().flatten();
            let steps = steps.filter_map(|step| usage(meter, step));
            let all = steps.fold(Usage::default(), |sum, it| sum.combine(it, u64::saturating_add));
            Some(own.combine(all, u64::max))
        }
        Meter::OpenAi => {
            let (input, output) = match found("/prompt_tokens") {
                Some(_) => ("/prompt_tokens", "/completion_tokens"),
                None => ("/input_tokens", "/output_tokens"),
            };
            let prompt = found(input)?;
            let cache_read = count(&format!("{input}_details/cached_tokens")).min(prompt);
            let cache_write = count(&format!("{input}_details/cache_write_tokens"));
            let cache_write = cache_write.min(prompt - cache_read);
            // Some servers count reasoning only in the total.
            let output = count(output).max(count("/total_tokens").saturating_sub(prompt));
            Some(Usage {
                input: prompt - cache_read - cache_write,
                output,
                cache_read,
                cache_write,
            })
        }
        Meter::Gemini => {
            let prompt = found("/promptTokenCount")?;
            let cache_read = count("/cachedContentTokenCount").min(prompt);
            Some(Usage {
                input: prompt - cache_read + count("/toolUsePromptTokenCount"),
                output: count("/candidatesTokenCount") + count("/thoughtsTokenCount"),
                cache_read,
                cache_write: 0,
            })
        }
    }
}
