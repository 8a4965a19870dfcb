//! What each request needs from the lease. A method that is not named here is refused.

use ambitgate::approval::Arguments;
use ambitgate_core::text::quote;
use serde_json::{Value, json};

use super::message::{Code, Fault, Message, refuse_lookalikes};
use super::names::{PROMPTS, RESOURCES};

pub(super) const LISTEN: &str = "subscriptions/listen";
pub(super) const CANCEL_TASK: &str = "tasks/cancel";

/// The parameters that carry the protocol, and are no part of what is asked.
const PLUMBING: [&str; 3] = ["_meta", "inputResponses", "requestState"];

pub(super) enum Need {
    Nothing,
    /// A live lease with this grant, if one is named. Without, there is nothing to see.
    ToSee {
        grant: Option<&'static str>,
        nothing: Value,
    },
    /// That an allowed call made this task, and that its lease is still live.
    Task(String),
    /// A recorded decision, which spends a step.
    Decision(Use),
}

/// A use of a tool, or of the server's resources or prompts.
pub(super) struct Use {
    /// What follows the server's name in the lease's entry.
    pub name: String,
    pub is_tool: bool,
    pub arguments: Arguments,
}

impl Need {
    pub fn of(request: &Message) -> Result<Self, Fault> {
        let params = request.params();
        let invalid = |why| Fault::new(Code::InvalidParams, why);
        let exact =
            |object: &Value, names: &[&str]| refuse_lookalikes(object, names).map_err(invalid);
        let list = |grant, member: &str| Ok(Self::ToSee { grant, nothing: json!({member: []}) });
        exact(params, &["name", "arguments", "uri", "ref", "notifications", "requestState"])?;
        match request.method() {
            "initialize" | "server/discover" | "ping" | "logging/setLevel" => Ok(Self::Nothing),
            "resources/unsubscribe" => Ok(Self::Nothing),
            "tasks/get" | "tasks/result" | "tasks/update" | CANCEL_TASK => {
                exact(params, &["taskId"])?;
                let id = params["taskId"].as_str().map(|id| Self::Task(id.into()));
                id.ok_or_else(|| invalid("`taskId` must be text".into()))
            }
            "tasks/list" => list(None, "tasks"),
            "tools/list" => list(None, "tools"),
            "resources/list" => list(Some(RESOURCES), "resources"),
            "resources/templates/list" => list(Some(RESOURCES), "resourceTemplates"),
            // A skill's files are resources.
            "skills/list" => list(Some(RESOURCES), "skills"),
            "prompts/list" => list(Some(PROMPTS), "prompts"),
            "completion/complete" => {
                exact(&params["ref"], &["type"])?;
                let grant = if params["ref"]["type"] == "ref/prompt" { PROMPTS } else { RESOURCES };
                Ok(Self::ToSee {
                    grant: Some(grant),
                    nothing: json!({"completion": {"values": []}}),
                })
            }
            "tools/call" => Use::of_tool(request).map(Self::Decision).map_err(invalid),
            "resources/read"
            | "resources/subscribe"
            | "resources/directory/read"
            | "skills/get" => Use::of(RESOURCES, params),
            "prompts/get" => Use::of(PROMPTS, params),
            LISTEN => {
                exact(&params["notifications"], &["resourceSubscriptions"])?;
                match &params["notifications"]["resourceSubscriptions"] {
                    Value::Null => Ok(Self::Nothing),
                    Value::Array(uris) if uris.is_empty() => Ok(Self::Nothing),
                    _ => Use::of(RESOURCES, params),
                }
            }
            other => {
                let why = format!("no lease can grant the method {}", quote(other));
                Err(Fault::new(Code::MethodNotFound, why))
            }
        }
    }
}

impl Use {
    fn of_tool(request: &Message) -> Result<Self, String> {
        let name = request.params()["name"].as_str().ok_or("`name` must be text")?.into();
        let arguments = match request.arguments().map(|arguments| arguments.get()) {
            Some(text) if text.starts_with('{') => text.parse().map_err(|it| format!("{it}"))?,
            Some(_) => return Err("`arguments` must be an object".into()),
            None => Arguments::default(),
        };
        Ok(Self { name, is_tool: true, arguments })
    }

    fn of(grant: &str, params: &Value) -> Result<Need, Fault> {
        let members = params.as_object().into_iter().flatten();
        let asked = members.filter(|(key, _)| !PLUMBING.contains(&key.as_str()));
        let asked: Value = asked.map(|(key, value)| (key.clone(), value.clone())).collect();
        let arguments = (&asked).try_into().map_err(|it| Fault::new(Code::InvalidParams, it))?;
        Ok(Need::Decision(Self { name: grant.into(), is_tool: false, arguments }))
    }
}
