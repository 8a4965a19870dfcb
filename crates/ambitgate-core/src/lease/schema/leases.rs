//! The forms of a manifest, a lease and a record.

use super::form::{
    COUNT, Form, NON_EMPTY, Object, Pattern, Sign, TEXT, list, map, object, pattern,
};
use crate::lease::record::{MAX_PLATFORM_LEN, MAX_REASON_LEN};
use crate::lease::{Budget, LeaseId, Rule};

pub fn manifest() -> Object {
    let model = object()
        .required("vendor", NON_EMPTY)
        .required("family", NON_EMPTY)
        .optional("version", TEXT);
    let runtimes = &[
        "codex-cli",
        "claude-code",
        "gemini-code-assist",
        "github-copilot",
        "cdf-native",
        "unknown",
    ];
    let agent = object()
        .required("name", Rule::AgentName)
        .required("kind", Form::Choice(&["native", "delegated-cli", "plugin", "external"]))
        .required("runtime_agent", Form::Choice(runtimes))
        .optionals(&["provider", "harness_version"], || TEXT)
        .optional("model", model);
    let intent =
        object().required("purpose", Rule::Purpose).optionals(&["spec_slug", "task_id"], || TEXT);
    let deny = object()
        .described("A deny wins over any allow, and passes to every descendant.")
        .required("commands", list(Rule::Command))
        .required("paths", list(Rule::DenyPath))
        .required("hosts", list(Rule::Host));
    let budget = object()
        .described("Limits on a lease and its descendants together.")
        .optionals(&["steps", "wall_clock_ms", "tokens"], || COUNT)
        .optional("cost_usd", Form::Number(Sign::NotNegative))
        .optional("depth", Form::Integer { least: 0, most: Budget::MAX_DEPTH })
        .optional("fan_out", Form::Integer { least: 0, most: Budget::MAX_FAN_OUT });
    object()
        .described("What an agent asks for, or what it was granted.")
        .required("schema_version", version())
        .required("agent", agent)
        .optional("parent_lease_id", uuid())
        .required("intent", intent)
        .required("allow", allow())
        .required("deny", deny)
        .required("budget", budget)
        .required("approvals", list(Rule::Tool))
        .optional("attestation", attestation(digest()))
}

pub fn lease() -> Object {
    object()
        .described("A granted manifest, signed by its issuer, for a limited time.")
        .required("schema_version", version())
        .required("lease_id", uuid())
        .optional("parent_lease_id", uuid())
        .required("manifest", manifest())
        .required("declared_hash", digest())
        .required("issued_at", time())
        .required("expires_at", time())
        .required("issuer_session_id", NON_EMPTY)
        .required("key_fingerprint", NON_EMPTY)
        .required("signature", digest())
}

pub fn record() -> Object {
    let events = &[
        "granted",
        "refused",
        "narrowed",
        "heartbeat",
        "attached",
        "revoked",
        "stopped",
        "completed",
        "expired",
    ];
    let code = pattern(
        "^(R[1-9][0-9]?|runtime_error:[a-z0-9_]{1,64}|vendor:[a-z0-9-]{1,32}:[A-Za-z0-9_.-]{1,64})$",
        "a code such as `R2`, `runtime_error:NAME` or `vendor:VENDOR:CODE`",
    );
    let by = pattern(format!("^issuer$|{}", LeaseId::pattern()), "`issuer` or a lease id");
    let usage =
        object().optional("tokens", COUNT).optional("cost_usd", Form::Number(Sign::NotNegative));
    object()
        .described("One event in the life of a lease.")
        .required("schema_version", version())
        .required("at", time())
        .required("event", Form::Choice(events))
        .required("lease_id", uuid())
        .optional("parent_lease_id", uuid())
        .optional("lease", lease())
        .optional("declared", manifest())
        .optionals(&["declared_hash", "granted_hash", "signature"], || digest().into())
        .optional("reasons", Form::List { item: Box::new(code.into()), non_empty: true })
        .optional("reason", Form::Text { least: 0, most: Some(MAX_REASON_LEN) })
        .optional("by", by)
        .optional("usage", usage)
        .optional("containment", Form::Choice(&["enforced", "advisory"]))
        .optional("platform", Form::Text { least: 0, most: Some(MAX_PLATFORM_LEN) })
        .needs("event", &["granted"], &["lease"])
        .needs("event", &["refused"], &["reasons", "declared_hash"])
        .needs("event", &["narrowed", "stopped"], &["reason"])
        .needs("event", &["attached"], &["containment", "platform"])
        .needs("event", &["revoked"], &["by", "reason"])
}

/// A manifest's `allow`, and with every member optional a plugin's `capabilities`.
pub fn allow() -> Object {
    let tool_args =
        map(object()).keys(Rule::Tool).described("A hint for each tool, never authority.");
    object()
        .required("tools", list(Rule::Tool))
        .required("read_paths", list(Rule::AllowPath))
        .required("write_paths", list(Rule::AllowPath))
        .required("hosts", list(Rule::Host))
        .required("commands", list(Rule::Command))
        .optional("tool_args", tool_args)
}

pub fn attestation(signature: Pattern) -> Object {
    object()
        .required("issuer", Form::Choice(&["agent", "bridge", "harness", "plugin"]))
        .optional("signature", signature)
        .optional("key_fingerprint", NON_EMPTY)
}

pub fn digest() -> Pattern {
    pattern("^[0-9a-f]{64}$", "64 lower-case hex digits").tested_by(|text| {
        text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

fn version() -> Pattern {
    pattern(r"^[0-9]+\.[0-9]+$", "a version such as `1.2`").tested_by(|text| {
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        text.split_once('.').is_some_and(|(major, minor)| is_number(major) && is_number(minor))
    })
}

fn uuid() -> Pattern {
    pattern(LeaseId::pattern(), "a UUID in lower case")
        .tested_by(|text| LeaseId::parse(text).is_some())
}

fn time() -> Pattern {
    pattern(
        r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z$",
        "a UTC time to the millisecond, such as `2027-03-01T12:00:00.000Z`",
    )
}
