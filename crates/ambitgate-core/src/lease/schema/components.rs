//! The forms of what a plugin can hold: commands, hooks, servers and options.

use super::form::{COUNT, Form, NON_EMPTY, Object, Sign, TEXT, list, map, object, pattern};
use crate::lease::Budget;

const HOOK_EVENTS: &[&str] = &[
    "ConfigChange",
    "CwdChanged",
    "DirectoryAdded",
    "Elicitation",
    "ElicitationResult",
    "FileChanged",
    "InstructionsLoaded",
    "MessageDisplay",
    "Notification",
    "PermissionDenied",
    "PermissionRequest",
    "PostCompact",
    "PostModelSwitch",
    "PostToolBatch",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreModelSwitch",
    "PreToolUse",
    "SessionEnd",
    "SessionStart",
    "Setup",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "TaskCompleted",
    "TaskCreated",
    "TeammateIdle",
    "UserPromptExpansion",
    "UserPromptSubmit",
    "WorktreeCreate",
    "WorktreeRemove",
];

/// The seven shapes of credential that the contract knows.
const CREDENTIALS: [&str; 7] = [
    "-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----",
    "(^|[^A-Za-z0-9])AKIA[0-9A-Z]{16}([^A-Za-z0-9]|$)",
    "(^|[^A-Za-z0-9])gh[pousr]_[A-Za-z0-9]{36,}",
    "(^|[^A-Za-z0-9])sk-[A-Za-z0-9_-]{20,}",
    "(^|[^A-Za-z0-9])xox[baprs]-[A-Za-z0-9-]{10,}",
    "Bearer +[A-Za-z0-9._~+/-]{16,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
];

pub fn add_to(plugin: Object) -> Object {
    let channel = object()
        .closed()
        .required("server", NON_EMPTY)
        .optional("displayName", TEXT)
        .optional("userConfig", options());
    let monitor = object()
        .closed()
        .required("name", NON_EMPTY)
        .required("command", NON_EMPTY)
        .required("description", NON_EMPTY)
        .optional("when", TEXT);
    let experimental = object()
        .optionals(&["themes", "evals"], paths)
        .optional("monitors", Form::Either(vec![NON_EMPTY, list(monitor)]));
    plugin
        .optionals(&["skills", "agents", "outputStyles", "workflows", "themes"], paths)
        .optional("commands", Form::Either(vec![NON_EMPTY, list(NON_EMPTY), map(command()).into()]))
        .optional("hooks", files_or_inline(hooks))
        .optional("mcpServers", files_or_inline(|| map(mcp_server())))
        .optional("lspServers", files_or_inline(|| map(language_server())))
        .optional("userConfig", options())
        .optional("channels", list(channel))
        .optional("experimental", experimental)
}

pub fn no_credential() -> Form {
    let meaning = "a string with no credential in it; refer to a variable, such as `${TOKEN}`";
    pattern(CREDENTIALS.join("|"), meaning).forbidden().into()
}

fn paths() -> Form {
    Form::Either(vec![NON_EMPTY, list(NON_EMPTY)])
}

/// A file's name, the contents themselves, or a list that mixes both.
fn files_or_inline(inline: fn() -> Object) -> Form {
    let mixed = list(Form::Either(vec![NON_EMPTY, inline().into()]));
    Form::Either(vec![NON_EMPTY, inline().into(), mixed])
}

fn command() -> Object {
    Object { exactly_one_of: &["source", "content"], ..object() }
        .optional("source", NON_EMPTY)
        .optionals(&["content", "description", "argumentHint", "model"], || TEXT)
        .optional("allowedTools", list(NON_EMPTY))
}

fn hooks() -> Object {
    let handler = || {
        object()
            .optional("timeout", Form::Number(Sign::Positive))
            .optionals(&["if", "statusMessage"], || TEXT)
            .optional("once", Form::Boolean)
    };
    let command = handler()
        .required("command", NON_EMPTY)
        .optional("args", list(TEXT))
        .optionals(&["async", "asyncRewake"], || Form::Boolean)
        .optional("shell", Form::Choice(&["bash", "powershell"]));
    let prompted = || handler().required("prompt", NON_EMPTY).optional("model", TEXT);
    let http = handler()
        .required("url", NON_EMPTY)
        .optional("headers", map(no_credential()))
        .optional("allowedEnvVars", list(TEXT));
    let tool = handler()
        .required("server", NON_EMPTY)
        .required("tool", NON_EMPTY)
        .optional("input", object());
    let variants = vec![
        ("command", command),
        ("prompt", prompted().optional("continueOnBlock", Form::Boolean)),
        ("agent", prompted()),
        ("http", http),
        ("mcp_tool", tool),
    ];
    let handlers = list(Form::Tagged { tag: "type", variants });
    map(list(object().required("hooks", handlers).optional("matcher", TEXT)))
        .keys(Form::Choice(HOOK_EVENTS))
}

fn mcp_server() -> Object {
    const TYPES: &[&str] = &["stdio", "http", "sse", "ws", "streamable-http"];
    let (local, remote) = TYPES.split_at(1);
    object()
        .optional("type", Form::Choice(TYPES))
        .optionals(&["command", "url"], || NON_EMPTY)
        .optional("args", list(TEXT))
        .optionals(&["env", "headers"], || map(no_credential()).into())
        .optional("headersHelper", TEXT)
        .optional("timeout", COUNT)
        .optional("alwaysLoad", Form::Boolean)
        .optional("oauth", object())
        .needs("type", local, &["command"])
        .needs("type", remote, &["url"])
}

fn language_server() -> Object {
    let languages = map(NON_EMPTY).keys(pattern(r"^\.", "a file extension with its dot"));
    let timeouts = &["startupTimeout", "shutdownTimeout", "requestTimeout"];
    object()
        .closed()
        .required("command", NON_EMPTY)
        .required("extensionToLanguage", Object { non_empty: true, ..languages })
        .optional("args", list(TEXT))
        .optional("transport", Form::Choice(&["stdio", "socket"]))
        .optional("env", map(TEXT))
        .optionals(&["initializationOptions", "settings"], || object().into())
        .optional("workspaceFolder", TEXT)
        .optionals(timeouts, || Form::Integer { least: 1, most: Budget::MAX })
        .optional("maxRestarts", COUNT)
        .optionals(&["restartOnCrash", "diagnostics"], || Form::Boolean)
}

fn options() -> Object {
    let default = Form::Either(vec![TEXT, Form::Number(Sign::Any), Form::Boolean, list(TEXT)]);
    let option = object()
        .closed()
        .required("type", Form::Choice(&["string", "number", "boolean", "directory", "file"]))
        .required("title", NON_EMPTY)
        .required("description", TEXT)
        .optionals(&["required", "multiple", "sensitive"], || Form::Boolean)
        .optional("default", default)
        .optional("options", list(Form::Text { least: 1, most: Some(64) }))
        .optionals(&["min", "max"], || Form::Number(Sign::Any));
    map(option).keys(pattern("^[A-Za-z_][A-Za-z0-9_]*$", "a variable's name"))
}
