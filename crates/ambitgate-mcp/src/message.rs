//! One JSON-RPC message, read so that the gateway and the far end cannot take it in two ways.

use std::fmt::{self, Display};

use ambitgate_core::json;
use ambitgate_core::text::quote;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use ambitgate_core::json::check_value_count;

/// The most bytes in one message, in either direction.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Where a request of the stateless era states its protocol version.
pub(super) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(super) const CANCELLED: &str = "notifications/cancelled";
pub(super) const PROGRESS: &str = "notifications/progress";

const MAX_ID_LEN: usize = 256;
/// JavaScript rounds larger integers, and would answer under another id.
const MAX_ID: u64 = 1 << 53;

/// A well-formed message. It is relayed as the text that was parsed, so that unknown members and
/// the digits of numbers are kept.
pub struct Message {
    pub kind: Kind,
    value: Value,
    line: String,
}

pub enum Kind {
    Request(Id),
    Notification,
    /// Only an error can lack an id.
    Response(Option<Id>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Id {
    Number(i64),
    Text(String),
}

impl Message {
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Unreadable> {
        let invalid = |code, why: &dyn Display| Unreadable::of(&bytes, Fault::new(code, why));
        check_value_count(&bytes).map_err(|why| invalid(Code::InvalidRequest, &why))?;
        let value = json::parse(&bytes).map_err(|error| invalid(Code::Parse, &error))?;
        let kind = Kind::of(&value).map_err(|why| invalid(Code::InvalidRequest, &why))?;
        let mut line = String::from_utf8(bytes).expect("JSON that parses is UTF-8");
        line.truncate(line.trim_end().len());
        // In valid JSON these are only spacing, but a reader of lines would split there.
        if line.contains('\r') || line.contains('\n') {
            line = line.replace(['\r', '\n'], " ");
        }
        line.push('\n');
        Ok(Self { kind, value, line })
    }

    pub fn request(id: Id, method: &str, params: Value) -> Self {
        let value = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        Self::new(Kind::Request(id), value)
    }

    pub fn notification(method: &str, params: Value) -> Self {
        Self::new(Kind::Notification, json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    pub fn success(id: Id, result: Value) -> Self {
        let value = json!({"jsonrpc": "2.0", "id": id, "result": result});
        Self::new(Kind::Response(Some(id)), value)
    }

    pub fn failure(id: Option<Id>, error: impl Serialize) -> Self {
        // JSON-RPC would have a null id, which MCP does not allow.
        let value = match &id {
            Some(id) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
            None => json!({"jsonrpc": "2.0", "error": error}),
        };
        Self::new(Kind::Response(id), value)
    }

    fn new(kind: Kind, value: Value) -> Self {
        Self { kind, line: format!("{value}\n"), value }
    }

    /// The same message with another result.
    pub fn with_result(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.value["result"]);
        Self::new(self.kind, self.value)
    }

    /// One line, with its line feed.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// Empty for a response.
    pub fn method(&self) -> &str {
        self.value["method"].as_str().unwrap_or_default()
    }

    pub fn params(&self) -> &Value {
        &self.value["params"]
    }

    pub fn result(&self) -> Option<&Value> {
        self.value.get("result")
    }

    pub fn error(&self) -> Option<&Value> {
        self.value.get("error")
    }

    /// The protocol version of a request of the stateless era.
    pub fn version(&self) -> Option<&str> {
        self.params()["_meta"][VERSION_KEY].as_str()
    }

    /// The request that this notification cancels.
    pub fn cancels(&self) -> Option<Id> {
        Id::of(&self.params()["requestId"]).filter(|_| self.method() == CANCELLED)
    }

    /// `params.arguments` as it was written.
    pub fn arguments(&self) -> Option<&RawValue> {
        #[derive(Deserialize)]
        struct Request<'a> {
            #[serde(borrow)]
            params: Params<'a>,
        }
        #[derive(Deserialize)]
        struct Params<'a> {
            #[serde(borrow)]
            arguments: Option<&'a RawValue>,
        }
        serde_json::from_str::<Request<'_>>(&self.line).ok()?.params.arguments
    }
}

impl Kind {
    fn of(message: &Value) -> Result<Self, String> {
        if !message.is_object() {
            let why = if message.is_array() { "batches are refused" } else { "not an object" };
            return Err(why.into());
        }
        refuse_lookalikes(message, &["jsonrpc", "id", "method", "params", "result", "error"])?;
        if message["jsonrpc"] != "2.0" {
            return Err(r#"`jsonrpc` must be "2.0""#.into());
        }
        let has = |member| message.get(member).is_some();
        let id = || {
            Id::of(&message["id"]).ok_or_else(|| {
                format!("`id` must be an integer within 2^53, or text of up to {MAX_ID_LEN} bytes")
            })
        };
        match (message.get("method"), has("result"), has("error")) {
            (Some(Value::String(_)), false, false) => match &message["params"] {
                Value::Null | Value::Object(_) if has("id") => id().map(Self::Request),
                Value::Null | Value::Object(_) => Ok(Self::Notification),
                _ => Err("`params` must be an object".into()),
            },
            (None, false, true) if message["id"].is_null() => Ok(Self::Response(None)),
            (None, true, false) | (None, false, true) => Ok(Self::Response(Some(id()?))),
            _ => Err("expected exactly one of `method` (text), `result` and `error`".into()),
        }
    }
}

/// Go's decoder matches member names in any letter case, and some in C end them at a NUL. Such a
/// server would read a member that the gateway had passed over.
pub(super) fn refuse_lookalikes(object: &Value, names: &[&str]) -> Result<(), String> {
    let keys = object.as_object().into_iter().flat_map(|members| members.keys());
    for key in keys.filter(|key| !names.contains(&key.as_str())) {
        let folded = || {
            let letters = key.chars().take_while(|&c| c != '\0').flat_map(char::to_uppercase);
            letters.flat_map(char::to_lowercase)
        };
        let is_like = |name: &&&str| name.chars().map(|c| c.to_ascii_lowercase()).eq(folded());
        if let Some(name) = names.iter().find(is_like) {
            return Err(format!("the member {} collides with `{name}`", quote(key)));
        }
    }
    Ok(())
}

impl Id {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) if text.len() <= MAX_ID_LEN => Some(Self::Text(text.clone())),
            _ => value.as_i64().filter(|n| n.unsigned_abs() <= MAX_ID).map(Self::Number),
        }
    }
}

/// A JSON-RPC error of the gateway's own.
#[derive(Debug, Clone, Serialize, derive_more::Display)]
#[display("{message}")]
pub struct Fault {
    code: i32,
    pub message: String,
}

#[derive(Clone, Copy)]
pub enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    // MCP wants any other code outside the range that JSON-RPC reserves. These are HTTP's.
    Denied = 403,
    Timeout = 504,
}

impl Fault {
    pub fn new(code: Code, why: impl Display) -> Self {
        Self { code: code as i32, message: why.to_string() }
    }

    /// As the client sees it, which cannot otherwise tell the gateway's words from the server's.
    pub fn to(&self, id: Option<Id>) -> Message {
        Message::failure(id, Self { code: self.code, message: format!("ambitgate: {self}") })
    }
}

/// What can be told of a message that is refused, so that whoever waits on it gets an answer.
pub struct Unreadable {
    pub fault: Fault,
    pub id: Option<Id>,
    pub has_method: bool,
    pub has_outcome: bool,
}

impl Unreadable {
    pub fn too_large(start: &[u8]) -> Self {
        let why = format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
        // A number that was cut short would be another request's id.
        let digits = start.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        Self::of(&start[..start.len() - digits], Fault::new(Code::InvalidRequest, why))
    }

    /// Reads as far as the text makes sense, keeping none of its content.
    fn of(text: &[u8], fault: Fault) -> Self {
        let mut found = Self { fault, id: None, has_method: false, has_outcome: false };
        found.read(text);
        found
    }

    /// Whether it is known who waits on the message.
    pub fn is_placed(&self) -> bool {
        self.id.is_some() && (self.has_method || self.has_outcome)
    }

    /// Reads the members that lie whole in the message's last bytes. Only after one of the
    /// message's own commas is the rest a valid object: a deeper one leaves a bracket over.
    pub fn read_end(&mut self, end: &[u8]) {
        let commas = (0..end.len()).filter(|&at| end[at] == b',');
        let mut rests = commas.map(|at| [b"{", &end[at + 1..]].concat());
        if let Some(members) = rests.find(|it| serde_json::from_slice::<IgnoredAny>(it).is_ok()) {
            self.read(&members);
        }
    }

    fn read(&mut self, text: &[u8]) {
        let _ = serde_json::Deserializer::from_slice(text).deserialize_map(self);
    }
}

impl<'de> Visitor<'de> for &mut Unreadable {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.has_method |= key == "method";
            self.has_outcome |= key == "result" || key == "error";
            if key == "id" {
                // Read as text first, since anything may stand here, of any size.
                let raw: Box<RawValue> = members.next_value()?;
                let is_scalar = !raw.get().starts_with(['[', '{']);
                self.id =
                    is_scalar.then(|| raw.get().parse().ok()).flatten().as_ref().and_then(Id::of);
            }
            if self.is_placed() {
                break;
            }
            if key != "id" {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
