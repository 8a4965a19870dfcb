//! `approvals watch`.

use std::collections::HashSet;
use std::io::{self, IsTerminal as _};
use std::time::Duration;

use ambitgate::api::Backend;
use ambitgate::approval::{Approval, Approve, ListApprovals, Reject};
use ambitgate::{ErrorKind, Result};
use ambitgate_core::text::Printable;
use rustix::termios::{QueueSelector, tcflush};

use super::{display, in_full};
use crate::{Context, Exit, output};

const POLL: Duration = Duration::from_millis(250);

pub(super) fn watch(context: &Context, backend: &Backend) -> Result<Exit> {
    let asks = !context.json() && io::stdin().is_terminal() && io::stdout().is_terminal();
    if asks {
        output::print(|out| {
            writeln!(out, "watching for calls that need a person; Ctrl-C stops\n")
        })?;
    }
    let mut seen = HashSet::new();
    loop {
        let waiting = backend.call(ListApprovals::default())?;
        seen.retain(|id| waiting.iter().any(|approval| approval.id == *id));
        // One at a time: while a person thinks, the others may expire or be answered elsewhere.
        let Some(approval) = waiting.into_iter().find(|approval| seen.insert(approval.id)) else {
            std::thread::sleep(POLL);
            continue;
        };
        let Some(approval) = in_full(backend, approval)? else { continue };
        let is_read = output::print(|out| display::request_as(context.json(), &approval, out))?;
        if !is_read || (asks && !ask(backend, &approval)?) {
            return Ok(Exit::OK);
        }
    }
}

/// Returns false at the end of input.
fn ask(backend: &Backend, approval: &Approval) -> Result<bool> {
    let Approval { id, kind, action, .. } = approval;
    let answered = loop {
        // Keys that were pressed before this request was on the screen are no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let action = Printable(action);
        output::print(|out| write!(out, "Allow {kind} {action}? yes, no [REASON] or skip: "))?;
        let Some(Ok(line)) = io::stdin().lines().next() else { return Ok(false) };
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match (word.trim_end_matches([',', ':']).to_lowercase().as_str(), rest.trim()) {
            ("y" | "yes", "") => break backend.call(Approve { id: *id }),
            ("n" | "no", why) => break backend.call(Reject { id: *id, reason: Some(why.into()) }),
            ("s" | "skip", "") => return output::print(|out| writeln!(out)),
            _ => {}
        }
    };
    match answered {
        Ok(answered) => output::print(|out| display::answer(&answered, out).and(writeln!(out))),
        Err(error) if matches!(error.kind, ErrorKind::Refused | ErrorKind::Invalid) => {
            output::error(&error);
            Ok(true)
        }
        Err(error) => Err(error),
    }
}
