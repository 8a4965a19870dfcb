//! The body of a model call: what it asks for, and the changes that hold it to a budget.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::cost::MAX_TOKENS;
use super::{Api, Estimate, Hold};
use crate::json::Strict;
use crate::lease::Host;

/// The limit of a call that states none. Each is within what the API's current models accept.
const DEFAULT_OUTPUT: u64 = 32_768;
const DEFAULT_CHAT_OUTPUT: u64 = 16_384;
/// An answer that is cut shorter than this is of little use, so the call is denied instead.
const MIN_STATED_OUTPUT: u64 = 4096;
const MIN_UNSTATED_OUTPUT: u64 = 256;
/// Anthropic's least budget for thinking, and the room that is left for the answer after it.
const MIN_THINKING: u64 = 1024;
const BYTES_PER_TOKEN: u64 = 4;
/// A longer run of base64 is an encoded image, which costs far less than its length.
const MAX_WORD: usize = 8192;
/// Settings are parsed whole, which takes many times their size.
const MAX_SETTINGS_BYTES: usize = 1 << 20;
const MAX_MEMBERS: usize = 1024;
const MAX_MODEL_LENGTH: usize = 200;
/// It states a stream's usage unasked, and refuses a call that asks for it.
const MISTRAL: &str = "api.mistral.ai";
/// Gemini takes each name in two spellings.
const GENERATION_CONFIG: [&str; 2] = ["generationConfig", "generation_config"];

/// A call that can be metered.
#[derive(Debug)]
pub struct ModelRequest {
    pub api: Api,
    pub estimate: Estimate,
    /// The members that state a limit on the output.
    limits: Vec<&'static str>,
    /// A stream that states its usage only if it is asked to, and was not.
    lacks_usage: bool,
}

impl ModelRequest {
    /// Fails, with the cause, if the body does not say plainly what it asks for, or its usage will
    /// not be stated.
    pub fn parse(api: Api, path: &str, body: &[u8]) -> Result<Self, String> {
        let members: Members = serde_json::from_slice(body).map_err(|_| {
            format!("its body is not a plain JSON object of up to {MAX_MEMBERS} distinct members")
        })?;
        let unclear = |name: &str| format!("its `{name}` is not valid");
        let model = match api {
            Api::GenerateContent | Api::EmbedContent => {
                path.rsplit('/').next().and_then(|last| Some(last.rsplit_once(':')?.0.to_owned()))
            }
            _ => members.get("model").flatten(),
        };
        // It is recorded, so it must be a name and not a text.
        let is_name = |model: &String| {
            (1..=MAX_MODEL_LENGTH).contains(&model.len())
                && model.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let model = model.filter(is_name).ok_or("it has no valid `model`")?;
        if members.get("background").ok_or_else(|| unclear("background"))? == Some(true) {
            return Err("a `background` call does not state its usage".into());
        }
        let config = members.config(api).ok_or_else(|| unclear(GENERATION_CONFIG[0]))?;
        let settings = config.as_ref().map_or(&members, |(_, config)| config);
        let (mut limits, mut stated) = (Vec::new(), None);
        for &name in limit_names(api) {
            let limit = settings.count(name).ok_or_else(|| unclear(name))?;
            limits.extend(limit.map(|_| name));
            stated = stated.max(limit);
        }
        let mut choices = 1;
        for name in ["n", "best_of", "candidateCount", "candidate_count"] {
            choices = choices.max(settings.count(name).ok_or_else(|| unclear(name))?.unwrap_or(1));
        }
        if api == Api::Completions {
            choices = choices.saturating_mul(members.prompts());
        }
        let (max_output, min_output) = match (api, stated) {
            (Api::Embeddings | Api::EmbedContent, _) => (0, 0),
            // To some servers a limit of zero means none.
            (_, Some(0)) if api != Api::Messages => return Err("it limits its output to 0".into()),
            (_, Some(stated)) => (stated, stated.min(MIN_STATED_OUTPUT)),
            (Api::Completions, None) => (16, 16),
            (Api::Chat, None) => (DEFAULT_CHAT_OUTPUT, MIN_UNSTATED_OUTPUT),
            (_, None) => (DEFAULT_OUTPUT, MIN_UNSTATED_OUTPUT),
        };
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        let words = body.split(|byte| !is_base64(byte)).map(|word| word.len().min(MAX_WORD) + 1);
        let input = words.sum::<usize>() as u64 / BYTES_PER_TOKEN;
        // Whatever `within` may change must be readable, or the call would go out unchanged.
        let object = |name| members.object(name).ok_or_else(|| unclear(name));
        object(config.as_ref().map_or("thinking", |(name, _)| name))?;
        let lacks_usage = matches!(api, Api::Chat | Api::Completions)
            && members.get("stream").ok_or_else(|| unclear("stream"))? == Some(true)
            && object("stream_options")?.get("include_usage") != Some(&Value::Bool(true));
        let estimate = Estimate { model, input, max_output, min_output, choices };
        Ok(Self { api, estimate, limits, lacks_usage })
    }

    /// The same call, as the server at `host` needs it.
    #[must_use]
    pub fn for_host(self, host: &Host) -> Self {
        Self { lacks_usage: self.lacks_usage && host.as_str() != MISTRAL, ..self }
    }

    /// Whether the answer will have an event of usage that the client did not ask for.
    pub fn adds_usage(&self) -> bool {
        self.lacks_usage
    }

    /// The body to send in place of the one that was parsed, if it must change. What is not
    /// changed keeps its bytes.
    pub fn within(&self, hold: &Hold, body: &[u8]) -> Option<Vec<u8>> {
        let is_needed = |limit: &u64| {
            *limit < self.estimate.max_output || (self.limits.is_empty() && *limit > 0)
        };
        let limit = hold.max_output.filter(is_needed);
        if limit.is_none() && !self.lacks_usage {
            return None;
        }
        let members: Members = serde_json::from_slice(body).ok()?;
        let mut changes = Map::new();
        if self.lacks_usage {
            let mut options = members.object("stream_options")?;
            options.insert("include_usage".into(), true.into());
            changes.insert("stream_options".into(), options.into());
        }
        if let Some(limit) = limit {
            changes.extend(self.limited(&members, limit)?);
        }
        members.with(&changes).map(|changed| changed.get().into())
    }

    fn limited(&self, members: &Members, limit: u64) -> Option<Map<String, Value>> {
        let model = self.estimate.model.as_str();
        let is_openai = model.starts_with("gpt-")
            || matches!(model.as_bytes(), [b'o', digit, ..] if digit.is_ascii_digit());
        // OpenAI's own models want the newer name, which other servers may not know.
        let unstated = match self.api {
            Api::Chat if is_openai => "max_completion_tokens",
            api => limit_names(api).first()?,
        };
        let names = if self.limits.is_empty() { &[unstated][..] } else { &self.limits };
        let mut changes: Map<_, _> =
            names.iter().map(|name| ((*name).into(), limit.into())).collect();
        if let Some((name, _)) = members.config(self.api)? {
            let mut config = members.object(name)?;
            config.extend(changes);
            return Some(Map::from_iter([(name.into(), config.into())]));
        }
        // Anthropic refuses a call that may think for as long as it may write.
        let mut thinking = members.object("thinking")?;
        if let Some(budget) = thinking.get_mut("budget_tokens")
            && budget.as_u64() >= Some(limit)
        {
            *budget = limit.saturating_sub(MIN_THINKING).into();
            changes.insert("thinking".into(), thinking.into());
        }
        Some(changes)
    }
}

fn limit_names(api: Api) -> &'static [&'static str] {
    match api {
        Api::Messages | Api::Completions => &["max_tokens"],
        Api::Chat => &["max_tokens", "max_completion_tokens"],
        Api::Responses => &["max_output_tokens"],
        Api::GenerateContent => &["maxOutputTokens", "max_output_tokens"],
        Api::Embeddings | Api::EmbedContent => &[],
    }
}

/// An object whose values are not parsed until they are wanted, so that a prompt never is.
#[derive(Default)]
struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Members<'a> {
    /// `None` if the member has another type, and `Some(None)` if it is absent or null.
    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<Option<T>> {
        self.0.get(name).map_or(Some(None), |value| serde_json::from_str(value.get()).ok())
    }

    fn count(&self, name: &str) -> Option<Option<u64>> {
        self.get(name).filter(|count| *count <= Some(MAX_TOKENS))
    }

    fn object(&self, name: &str) -> Option<Map<String, Value>> {
        if self.0.get(name).is_some_and(|value| value.get().len() > MAX_SETTINGS_BYTES) {
            return None;
        }
        match self.get(name)? {
            Some(Strict(Value::Object(members))) => Some(members),
            Some(_) => None,
            None => Some(Map::new()),
        }
    }

    /// Where Gemini's settings are, under which name. Other APIs have them at the top.
    fn config(&self, api: Api) -> Option<Option<(&'static str, Self)>> {
        if api != Api::GenerateContent {
            return Some(None);
        }
        match GENERATION_CONFIG.map(|name| Some((name, self.0.get(name)?))) {
            [None, None] => Some(Some((GENERATION_CONFIG[0], Self::default()))),
            [Some((name, config)), None] | [None, Some((name, config))] => {
                let config: Option<Self> = serde_json::from_str(config.get()).ok()?;
                Some(Some((name, config.unwrap_or_default())))
            }
            _ => None,
        }
    }

    /// A list is several prompts, unless it is one prompt's tokens.
    fn prompts(&self) -> u64 {
        let is_tokens = self.get::<Vec<u64>>("prompt").is_some();
        let list = self.get::<Vec<IgnoredAny>>("prompt").flatten().filter(|_| !is_tokens);
        list.map_or(1, |list| list.len().max(1) as u64)
    }

    fn with(&self, changes: &Map<String, Value>) -> Option<Box<RawValue>> {
        let raw = |(name, value)| Some((name, to_raw_value(value).ok()?));
        let changes: Vec<(&String, _)> = changes.iter().map(raw).collect::<Option<_>>()?;
        let mut all: BTreeMap<_, _> = self.0.iter().map(|(name, value)| (name, *value)).collect();
        all.extend(changes.iter().map(|(name, value)| (*name, &**value)));
        to_raw_value(&all).ok()
    }
}

/// A repeated name is refused, since the provider might read the other one.
impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry()? {
            if self.0.insert(name, value).is_some() {
                return Err(A::Error::custom("a name is repeated"));
            }
            if self.0.len() > MAX_MEMBERS {
                return Err(A::Error::custom("it has too many members"));
            }
        }
        Ok(self)
    }
}
