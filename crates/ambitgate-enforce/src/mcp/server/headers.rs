//! MCP's HTTP headers. Each comes from the message that was checked, so the two cannot differ.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::mcp::message::Message;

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

struct Mirrored {
    path: Vec<String>,
    header: HeaderName,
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

    /// Notes the result of a request.
    pub fn learn(&mut self, method: &str, result: &Value) {
        if let ("initialize", Some(version)) = (method, result["protocolVersion"].as_str()) {
            self.session.insert(VERSION, encode(version));
        }
        if let ("tools/list", Some(tools)) = (method, result["tools"].as_array()) {
            let named = tools.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool)));
            let found =
                named.map(|(name, tool)| (name.into(), mirrored(&tool["inputSchema"], &[])));
            self.mirrored.extend(found);
        }
    }
}

fn mirrored(schema: &Value, above: &[String]) -> Vec<Mirrored> {
    let mut found = Vec::new();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = [above, std::slice::from_ref(key)].concat();
        found.extend(mirrored(property, &path));
        let header = property["x-mcp-header"].as_str().map(|name| format!("mcp-param-{name}"));
        found.extend(header.and_then(|it| it.parse().ok()).map(|header| Mirrored { path, header }));
    }
    found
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
