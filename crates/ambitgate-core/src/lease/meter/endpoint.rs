//! Which requests to a provider are model calls.

use super::Meter;

/// A kind of call whose answer states its usage. It goes by the path alone, since providers serve
/// each other's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    /// Anthropic's `/messages`.
    Messages,
    /// OpenAI's `/chat/completions`.
    Chat,
    Completions,
    Responses,
    /// OpenAI's calls that take no limit on their output: `/embeddings`, `/responses/compact`.
    Embeddings,
    /// Gemini's `:generateContent` and `:streamGenerateContent`.
    GenerateContent,
    EmbedContent,
}

impl Api {
    /// Whose form of error its clients expect.
    pub fn meter(self) -> Meter {
        match self {
            Self::Messages => Meter::Anthropic,
            Self::Chat | Self::Completions | Self::Responses | Self::Embeddings => Meter::OpenAi,
            Self::GenerateContent | Self::EmbedContent => Meter::Gemini,
        }
    }
}

/// What a request to a metered host does to a budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    /// It runs no model.
    Free,
    Model(Api),
    /// It may cost what no answer states, as a batch does.
    Unmetered,
}

/// How paths end. The first that fits decides.
const POSTED: [(&str, Endpoint); 16] = [
    ("/v1/messages", Endpoint::Model(Api::Messages)),
    ("/chat/completions", Endpoint::Model(Api::Chat)),
    ("/completions", Endpoint::Model(Api::Completions)),
    ("/responses", Endpoint::Model(Api::Responses)),
    ("/responses/compact", Endpoint::Model(Api::Embeddings)),
    ("/embeddings", Endpoint::Model(Api::Embeddings)),
    (":generateContent", Endpoint::Model(Api::GenerateContent)),
    (":streamGenerateContent", Endpoint::Model(Api::GenerateContent)),
    (":embedContent", Endpoint::Model(Api::EmbedContent)),
    (":batchEmbedContents", Endpoint::Model(Api::EmbedContent)),
    ("/v1/messages/count_tokens", Endpoint::Free),
    ("/responses/input_tokens", Endpoint::Free),
    (":countTokens", Endpoint::Free),
    ("/v1/moderations", Endpoint::Free),
    ("/v1/files", Endpoint::Free),
    ("/v1beta/files", Endpoint::Free),
];

impl Endpoint {
    /// `path` has no query. One that a server could read in another way is unmetered.
    pub fn of(method: &str, path: &str) -> Self {
        let is_plain = |segment: &str| {
            !["", ".", ".."].contains(&segment)
                && segment.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.:@".contains(&it))
        };
        let posted = POSTED.iter().find(|(end, _)| path.ends_with(end)).map(|(_, found)| *found);
        match (method, posted) {
            _ if path != "/" && !path.split('/').skip(1).all(is_plain) => Self::Unmetered,
            ("POST", Some(endpoint)) => endpoint,
            // Google takes a call's method from a parameter too, so its verbs are never free.
            (_, Some(Self::Model(Api::GenerateContent | Api::EmbedContent))) => Self::Unmetered,
            ("GET" | "HEAD" | "OPTIONS" | "DELETE", _) => Self::Free,
            _ => Self::Unmetered,
        }
    }
}
