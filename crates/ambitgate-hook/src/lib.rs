//! Claude Code's `PreToolUse` hook: what a tool call would reach, judged before it runs.

#![forbid(unsafe_code)]

mod call;
mod checks;
mod git;
mod guard;
mod lease;
mod need;
mod needs;
mod protect;
mod search;
mod settings;
mod shell;
mod splice;
mod wildcards;

use std::cell::OnceCell;
use std::path::PathBuf;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::{CheckAll, LeaseDecision};
use ambitgate::lease::{
    Action, ActionKind, Authority, Issue, Observed, Origin, Reason, RecordDenials, Verdict,
};
use ambitgate_core::text::quote;
use serde_json::{Value, json};

pub use self::call::ToolCall;
pub use self::git::keep_out_of_git;
pub use self::guard::{DEADLINE, guarded, watch};
pub use self::settings::Settings;
use crate::lease::Lease;
use crate::need::Uncheckable;

/// What the hook tells Claude Code. Each text is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Not `allow`, which would skip the user's own permission rules.
    NoObjection,
    Ask(String),
    Block(String),
}

impl Answer {
    /// What goes on standard output.
    pub fn output(&self) -> Option<Value> {
        let Self::Ask(reason) = self else { return None };
        Some(json!({"hookSpecificOutput": {
            "hookEventName": call::EVENT,
            "permissionDecision": "ask",
            "permissionDecisionReason": reason,
        }}))
    }
}

/// Decides a whole tool call and records it in one commit. Call it inside [`guarded`].
pub fn judge(backend: &Backend, authority: &Authority, call: &ToolCall) -> Result<Answer> {
    let lease = Lease { backend, id: authority.current(backend)?, grant: OnceCell::new() };
    let checks = call.needs().map(|needs| needs.into_checks(&lease, call.settings.as_deref()));
    let checks = match checks.unwrap_or_else(|uncheckable| Ok(Err(uncheckable)))? {
        Ok(checks) => checks,
        Err(uncheckable) => return lease.block_unchecked(uncheckable),
    };
    if checks.len() > CheckAll::MAX {
        let why = format!("it names more than {} programs and files", CheckAll::MAX);
        return lease.block_unchecked(Uncheckable::new(ActionKind::Command, why));
    }
    let checks = checks.into_iter().map(|check| check.seen_by(Origin::Hook)).collect();
    let decisive = backend.call(CheckAll { checks })?;
    Ok(match decisive.first().map(|decision| &decision.verdict) {
        Some(Verdict::Allow) => Answer::NoObjection,
        Some(Verdict::ApprovalRequired) => Answer::Ask(lease.question(&decisive)?),
        _ => Answer::Block(denial_lines(&decisive)),
    })
}

/// One lease from `manifest` for each conversation. The workspace is by default the directory of
/// its first call.
pub fn conversation(
    call: &ToolCall,
    manifest: PathBuf,
    workspace: Option<PathBuf>,
    renew: bool,
) -> Result<Authority> {
    // The key leaves out what the file says, so that editing it cannot widen a conversation.
    let key = json!(["claude-code", call.conversation()?, manifest.to_string_lossy()]).to_string();
    let workspace = workspace.unwrap_or_else(|| call.cwd.clone());
    let issue = Box::new(move || Issue::from_file(&manifest)?.in_workspace(&workspace));
    Ok(Authority::Manifest { issue, key, renew })
}

impl Lease<'_> {
    fn block_unchecked(&self, Uncheckable { kind, why }: Uncheckable) -> Result<Answer> {
        let (action, denial) = (Action::Malformed(kind), Reason::CannotBeChecked.into());
        let denials = vec![Observed { action, denial, repeats: 0 }];
        self.backend.call(RecordDenials {
            lease_id: self.id,
            denials,
            unrecorded: 0,
            origin: Origin::Hook,
        })?;
        Ok(Answer::Block(format!("this call cannot be checked beforehand: {why}")))
    }

    fn question(&self, decisions: &[LeaseDecision]) -> Result<String> {
        let actions: Vec<_> = decisions.iter().map(|it| it.action.to_string()).collect();
        let purpose = quote(&self.grant()?.manifest().intent.purpose);
        Ok(format!(
            "ambitgate: the lease for {purpose} needs your approval of {}",
            actions.join(", ")
        ))
    }
}

/// One line for each reason, naming the first action that it holds for.
fn denial_lines(decisions: &[LeaseDecision]) -> String {
    const MAX: usize = 10;
    let mut told: Vec<&LeaseDecision> = Vec::new();
    for decision in decisions {
        if told.len() < MAX && told.iter().all(|earlier| earlier.reason != decision.reason) {
            told.push(decision);
        }
    }
    let line =
        |it: &&LeaseDecision| format!("{}: {} (evidence {})", it.action, it.reason, it.evidence.id);
    told.iter().map(line).collect::<Vec<_>>().join("\n")
}
