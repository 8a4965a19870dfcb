//! MCP's HTTP headers. Each comes from the message that was checked, so the two cannot differ.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::mirrored::Mirrored;
use crate::message::Message;
use crate::names::Unusable;

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// What the server has said that later requests must repeat.
#[derive(Default)]
pub(super) struct Headers {
    /// From `initialize`, up to 2025-11-25.
    session: HeaderMap,
    /// For each tool, the arguments that its schema marks with `x-mcp-header`.
    mirrored: HashMap<String, Vec<Mirrored>>,
}

impl Headers {
    pub fn session(&self) -> HeaderMap {
        self.session.clone()
    }

    pub fn has_session(&self) -> bool {
        self.session.contains_key(SESSION)
    }

    pub fn of(&self, message: &Message) -> HeaderMap {
        let (method, params) = (message.method(), message.params());
        let Some(version) = message.version() else {
            return if method == "initialize" { HeaderMap::new() } else { self.session() };
        };
        let mut headers =
            HeaderMap::from_iter([(VERSION, encode(version)), (METHOD, encode(method))]);
        let name = match method {
            "tools/call" | "prompts/get" => params["name"].as_str(),
            "resources/read" => params["uri"].as_str(),
            _ => params["taskId"].as_str().filter(|_| method.starts_with("tasks/")),
        };
        headers.extend(name.map(|name| (NAME, encode(name))));
        let tool = name.filter(|_| method == "tools/call").and_then(|it| self.mirrored.get(it));
        for Mirrored { path, header } in tool.into_iter().flatten() {
            match path.iter().fold(&params["arguments"], |value, key| &value[key]) {
                Value::String(text) => headers.insert(header, encode(text)),
                value @ (Value::Bool(_) | Value::Number(_)) => {
                    headers.insert(header, encode(&value.to_string()))
                }
                _ => None,
            };
        }
        headers
    }

    /// Notes the headers of the response to `initialize`.
    pub fn begin_session(&mut self, response: &HeaderMap) {
        self.session = response.get(SESSION).map(|id| (SESSION, id.clone())).into_iter().collect();
    }

    /// Notes the result of `initialize`.
    pub fn agree_on_version(&mut self, result: &Value) {
        if let Some(version) = result["protocolVersion"].as_str() {
            self.session.insert(VERSION, encode(version));
        }
    }

    /// Notes what the tools of a listing want mirrored. Takes out, and returns, those that cannot be.
    pub fn take_in_tools(&mut self, result: &mut Value) -> Vec<Unusable> {
        let mut unusable = Vec::new();
        let Some(tools) = result.get_mut("tools").and_then(Value::as_array_mut) else {
            return unusable;
        };
        tools.retain(|tool| {
            let name = tool["name"].as_str().unwrap_or_default().to_owned();
            match Mirrored::all_in(&tool["inputSchema"]) {
                Some(marked) if marked.is_empty() => drop(self.mirrored.remove(&name)),
                Some(marked) => drop(self.mirrored.insert(name, marked)),
                None => {
                    unusable.push(Unusable { name, reason: "its `x-mcp-header` is not valid" });
                    return false;
                }
            }
            true
        });
        unusable
    }
}

/// Text that would not survive as a header travels as `=?base64?...?=`.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text == text.trim()
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = match is_plain {
        true => HeaderValue::from_str(text),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into(),
    };
    value.expect("both are printable ASCII")
}
