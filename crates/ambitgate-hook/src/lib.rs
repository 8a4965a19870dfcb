//! Claude Code's `PreToolUse` hook: what a tool call would reach, judged before it runs.

#![forbid(unsafe_code)]

mod call;
mod git;
mod guard;
mod needs;
mod protect;
mod search;
mod settings;
mod shell;
mod splice;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::{Check, CheckAll, LeaseDecision};
use ambitgate::lease::{
    Action, ActionKind, Authority, Grant, Issue, LeaseId, Observed, Origin, Reason, RecordDenials,
    Show, Verdict,
};
use ambitgate_core::text::quote;
use serde_json::{Value, json};

pub use self::call::ToolCall;
pub use self::git::keep_out_of_git;
pub use self::guard::{DEADLINE, guarded, watch};
use self::needs::Unknowable;
pub use self::settings::Settings;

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
    let checks = match checks.unwrap_or_else(|unknowable| Ok(Err(unknowable)))? {
        Ok(checks) => checks,
        Err(unknowable) => return lease.block_unchecked(unknowable),
    };
    if checks.len() > CheckAll::MOST {
        let why = format!("it names more than {} programs and files", CheckAll::MOST);
        return lease.block_unchecked(Unknowable::new(ActionKind::Command, why));
    }
    let checks = checks.into_iter().map(|check| check.seen_by(Origin::Hook)).collect();
    let gravest = backend.call(CheckAll { checks })?;
    Ok(match gravest.first().map(|decision| &decision.verdict) {
        Some(Verdict::Allow) => Answer::NoObjection,
        Some(Verdict::ApprovalRequired) => Answer::Ask(lease.question(&gravest)?),
        _ => Answer::Block(objections(&gravest)),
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

/// The lease of one call.
struct Lease<'a> {
    backend: &'a Backend,
    id: LeaseId,
    grant: OnceCell<Arc<Grant>>,
}

impl Lease<'_> {
    /// Fetched only by the calls that need it.
    fn grant(&self) -> Result<&Grant> {
        if let Some(grant) = self.grant.get() {
            return Ok(grant);
        }
        let grant = match self.backend {
            Backend::Embedded(engine) => ambitgate::lease::grant(engine, self.id)?,
            remote => remote.call(Show { lease_id: self.id })?.grant().into(),
        };
        Ok(self.grant.get_or_init(|| grant))
    }

    fn check(&self, kind: ActionKind, text: impl Into<String>) -> Check {
        Check::new(self.id, kind, text)
    }

    fn block_unchecked(&self, Unknowable { kind, why }: Unknowable) -> Result<Answer> {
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
fn objections(decisions: &[LeaseDecision]) -> String {
    const MOST: usize = 10;
    let mut told: Vec<&LeaseDecision> = Vec::new();
    for decision in decisions {
        if told.len() < MOST && told.iter().all(|earlier| earlier.reason != decision.reason) {
            told.push(decision);
        }
    }
    let line =
        |it: &&LeaseDecision| format!("{}: {} (evidence {})", it.action, it.reason, it.evidence.id);
    told.iter().map(line).collect::<Vec<_>>().join("\n")
}
