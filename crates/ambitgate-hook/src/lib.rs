//! An agent's pre-tool hook: what a tool call would reach, judged before it runs.

#![forbid(unsafe_code)]

mod agent;
mod call;
mod checks;
mod find;
mod git;
mod guard;
mod lease;
mod need;
mod needs;
mod own_files;
mod protect;
mod search;
mod settings;
mod shell;
mod wildcards;
mod worktrees;

use std::path::PathBuf;

use ambitgate::api::Backend;
use ambitgate::approval::Arguments;
use ambitgate::check::{Check, CheckAll, LeaseDecision};
use ambitgate::lease::{
    Action, ActionKind, Authority, Issue, LeaseId, Observed, Origin, Reason, RecordDenials, Verdict,
};
use ambitgate::{Error, ErrorKind, Result};
use ambitgate_client::supervisor;
use ambitgate_core::json;
use ambitgate_core::text::{Printable, quote};
use serde_json::{Value, json};

pub use self::agent::Agent;
pub use self::call::ToolCall;
pub use self::git::keep_out_of_git;
pub use self::guard::{Watchdog, guarded};
pub use self::settings::{CodexTrust, Settings};
use crate::checks::Checks;
use crate::guard::with_stack_for;
use crate::lease::Lease;
use crate::need::Uncheckable;

/// What the hook tells the agent. Each text is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Not `allow`, which would skip the user's own permission rules.
    NoObjection,
    /// Only for an agent that [can ask](Agent::can_ask).
    Ask(String),
    Block(String),
}

impl Answer {
    /// What goes on standard output.
    pub fn output(&self) -> Option<Value> {
        let Self::Ask(reason) = self else { return None };
        Some(json!({"hookSpecificOutput": {
            "hookEventName": Agent::ClaudeCode.event(),
            "permissionDecision": "ask",
            "permissionDecisionReason": reason,
        }}))
    }
}

/// Decides a whole tool call and records it. Call it inside [`guarded`].
///
/// `enclosing` is the lease of the run around the agent. `keep_waiting` is called ten times a
/// second while a person is asked, and withdraws the request by returning false.
pub fn judge(
    backend: &Backend,
    authority: &Authority,
    call: &ToolCall,
    enclosing: Option<LeaseId>,
    keep_waiting: impl FnMut() -> bool,
) -> Result<Answer> {
    let id = authority.current(backend)?;
    let is_enforced = enclosing == Some(id) && supervisor::socket().is_some();
    let lease = match Lease::open(backend, id, is_enforced, &call.cwd) {
        Ok(lease) => lease,
        // A call under a lease that does not exist is denied, and that is recorded too.
        Err(error) if error.kind == ErrorKind::NotFound => {
            let tool = Check::new(id, ActionKind::Tool, call.tool(&[]).unwrap_or_default());
            return Ok(Answer::Block(denial_lines(
                &[backend.call(tool.seen_by(Origin::Hook))?],
                &[],
            )));
        }
        Err(error) => return Err(error),
    };
    let mut checks = match with_stack_for(&call.tool_input, || Checks::of(call, &lease)) {
        Ok(checks) if checks.list.len() <= CheckAll::MAX => checks,
        Ok(_) => {
            let why = format!("it names more than {} programs and files", CheckAll::MAX);
            return block_unchecked(backend, id, Uncheckable::new(ActionKind::Command, why));
        }
        Err(uncheckable) => return block_unchecked(backend, id, uncheckable),
    };
    checks.list.iter_mut().for_each(|check| check.origin = Origin::Hook);
    let mut decisive = backend.call(CheckAll { checks: checks.list.clone() })?;
    if decisive.iter().any(|it| it.verdict == Verdict::ApprovalRequired) {
        if call.agent.can_ask() {
            return Ok(Answer::Ask(question(&lease, &decisive)));
        }
        let waits = |it: &Check| decisive.iter().any(|one| one.action == checks.action(it));
        let (waiting, others) = checks.list.iter().cloned().partition(waits);
        decisive = after_approval(backend, call, waiting, others, keep_waiting)?;
    }
    Ok(match decisive.first() {
        Some(decision) if decision.verdict.is_allow() => Answer::NoObjection,
        _ => Answer::Block(denial_lines(&decisive, &checks.hints)),
    })
}

/// One lease from `manifest` for each conversation. The workspace is by default its project.
pub fn conversation(
    call: &ToolCall,
    manifest: PathBuf,
    workspace: Option<PathBuf>,
    renew: bool,
) -> Result<Authority> {
    // The key leaves out what the file says, so that editing it cannot widen a conversation.
    let key = json!([call.agent.name(), call.conversation()?, manifest.to_string_lossy()]);
    let workspace = workspace.or_else(|| call.agent.project()).unwrap_or_else(|| call.cwd.clone());
    let issue = Box::new(move || Issue::from_file(&manifest)?.in_workspace(&workspace));
    Ok(Authority::Manifest { issue, key: key.to_string(), renew })
}

/// Puts each of `waiting` to a person, who sees the whole call, and then decides the `others`.
fn after_approval(
    backend: &Backend,
    call: &ToolCall,
    waiting: Vec<Check>,
    others: Vec<Check>,
    mut keep_waiting: impl FnMut() -> bool,
) -> Result<Vec<LeaseDecision>> {
    let invalid = |error| Error::invalid("hook_input_invalid", error);
    let mut decisions = Vec::new();
    for check in waiting {
        let mut shown = match &check.arguments {
            Some(arguments) => json::parse(arguments.as_str().as_bytes()).map_err(invalid)?,
            None if check.subject.kind() == ActionKind::Tool => call.tool_input.clone(),
            None => json!({}),
        };
        if check.subject.kind() != ActionKind::Tool {
            (shown["call"], shown["cwd"]) = (call.tool_input.clone(), json!(call.cwd));
        }
        let arguments = Some(Arguments::try_from(&shown).map_err(invalid)?);
        let check = Check { arguments, arguments_sha256: None, ..check };
        decisions = vec![backend.check_and_wait(&check, |_| keep_waiting())?];
        if !decisions[0].verdict.is_allow() {
            return Ok(decisions);
        }
    }
    if others.is_empty() { Ok(decisions) } else { backend.call(CheckAll { checks: others }) }
}

fn block_unchecked(backend: &Backend, lease_id: LeaseId, cause: Uncheckable) -> Result<Answer> {
    let (action, denial) = (Action::Malformed(cause.kind), Reason::CannotBeChecked.into());
    let denials = vec![Observed { action, denial, repeats: 0 }];
    backend.call(RecordDenials { lease_id, denials, unrecorded: 0, origin: Origin::Hook })?;
    Ok(Answer::Block(format!("this call cannot be checked beforehand: {}", cause.why)))
}

fn question(lease: &Lease, decisions: &[LeaseDecision]) -> String {
    let actions: Vec<_> = decisions.iter().map(|it| it.action.to_string()).collect();
    let purpose = quote(&lease.grant.manifest().intent.purpose);
    format!("ambitgate: the lease for {purpose} needs your approval of {}", actions.join(", "))
}

/// One line for each reason, naming the first action that it holds for, and then the hints.
fn denial_lines(decisions: &[LeaseDecision], hints: &[String]) -> String {
    const MAX: usize = 10;
    let mut told: Vec<&LeaseDecision> = Vec::new();
    for decision in decisions {
        if told.len() < MAX && told.iter().all(|earlier| earlier.reason != decision.reason) {
            told.push(decision);
        }
    }
    let line =
        |it: &&LeaseDecision| format!("{}: {} (evidence {})", it.action, it.reason, it.evidence.id);
    let hints = hints.iter().take(MAX).map(|hint| format!("help: {}", Printable(hint)));
    told.iter().map(line).chain(hints).collect::<Vec<_>>().join("\n")
}
