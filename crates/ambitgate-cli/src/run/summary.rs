//! What is said after a run: how it ended, what was denied, and what would allow it.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};
use std::path::Path;

use ambitgate::Result;
use ambitgate::lease::{Action, Entry, List, Manifest, Reason};
use ambitgate_core::text::{Printable, counted, quote, shorten};
use ambitgate_run::{Denied, End, Outcome, Withheld};
use serde_json::json;

use crate::Context;

/// Lines for each kind of action. The journal has the rest.
const MAX_PER_KIND: usize = 6;

/// A run that ended by itself, was denied nothing and spent nothing says nothing.
pub(super) fn report(
    context: &Context,
    outcome: &Outcome,
    program: &str,
    learned: Option<&Manifest>,
) -> Result<()> {
    let Outcome { lease_id, end, denied, more_denied, new_repositories, .. } = outcome;
    let mut answer = json!({
        "lease_id": lease_id,
        "status": outcome.status(),
        "end": end,
        "denied": denied,
        "more_denied": more_denied,
        "new_repositories": new_repositories,
    });
    if let Some(reads) = &outcome.reads {
        answer["reads"] = json!(reads);
    }
    if let Some(spent) = outcome.spent {
        answer["spent"] = json!(spent);
    }
    if let Some(manifest) = learned {
        answer["manifest"] = manifest.to_json();
    }
    context.print(&answer, |_| {
        // A closed standard error must not change the command's status.
        let _ = write(outcome, &quote(program), &mut io::stderr().lock());
        Ok(())
    })
}

fn write(outcome: &Outcome, program: &str, out: &mut dyn Write) -> io::Result<()> {
    let ending = match &outcome.end {
        End::Exited(_) | End::Signalled(_) => None,
        End::Refused => Some(format!("{program} was not allowed to start")),
        End::NotFound => Some(format!("{program} was not found")),
        End::NotStarted(reason) => Some(format!("{program} cannot start: {}", Printable(reason))),
        End::Lease(status) => Some(format!("the lease is {status}, so {program} was ended")),
        End::Killed => Some(format!("{program} was ended from outside")),
    };
    if let Some(ending) = ending {
        writeln!(out, "ambitgate: {ending}")?;
    }
    write_denials(outcome, out)?;
    let tops = outcome.denied.iter().filter_map(|it| protected_write(it)?.split_once("/.git/"));
    let is_gutted = |top: &&str| {
        let git = Path::new(top).join(".git");
        git.is_dir() && !git.join("HEAD").exists()
    };
    for top in BTreeSet::from_iter(tops.map(|it| it.0)).into_iter().filter(is_gutted) {
        let top = relative(top, &outcome.workspace);
        writeln!(
            out,
            "ambitgate: the repository in {top} is removed but for its protected files\n  to finish: repeat the removal outside"
        )?;
    }
    let stops = outcome.git_stops.iter();
    super::git_stops::write(
        stops.map(|(stop, path)| (*stop, relative(path, &outcome.workspace))),
        out,
    )?;
    if let Some(spent) = outcome.spent.filter(|spent| spent.tokens > 0) {
        let cost =
            if spent.cost_usd > 0.0 { format!(" and ${}", spent.cost_usd) } else { String::new() };
        writeln!(out, "ambitgate: spent {}{cost}", counted(spent.tokens as usize, "token"))?;
    }
    // All are named, or a few harmless ones could hide another.
    for path in &outcome.new_repositories {
        let path = relative(path, &outcome.workspace);
        writeln!(
            out,
            "ambitgate: {path} is new; read this repository's hooks and config before you run git there"
        )?;
    }
    Ok(())
}

fn write_denials(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let Outcome { denied, lease_id, workspace, .. } = outcome;
    if denied.is_empty() {
        return Ok(());
    }
    let total = denied.len() + outcome.more_denied as usize;
    writeln!(out, "ambitgate: denied {}", counted(total, "action"))?;
    let mut shown: Vec<&Denied> = Vec::new();
    for next in denied {
        let alike = shown.iter().filter(|shown| shown.action.kind() == next.action.kind());
        if alike.count() < MAX_PER_KIND {
            shown.push(next);
        }
    }
    for Denied { action, denial, .. } in &shown {
        let what = match action {
            Action::Program(path) => format!("program {}", relative(path, workspace)),
            Action::Read(path) | Action::Write(path) => {
                format!("{} {}", action.kind(), relative(path, workspace))
            }
            _ => action.to_string(),
        };
        writeln!(out, "  {what}: {denial}")?;
    }
    if shown.iter().any(|denied| protected_write(denied).is_some()) {
        writeln!(
            out,
            "  for hooks and settings, `ambitgate policy allow --unprotect GLOB` lifts the protection"
        )?;
    }
    if total > shown.len() {
        writeln!(
            out,
            "  and {} more: ambitgate journal log --lease {lease_id}",
            total - shown.len()
        )?;
    }
    // An agent chose these, so the command has only what the lines above show.
    let beyond = shown.iter().filter(|denied| denied.beyond_policy);
    let lifts = beyond
        .clone()
        .filter_map(|it| it.denial.denied_by.clone())
        .flat_map(|denied| [Entry { list: List::Commands, value: denied.value.clone() }, denied]);
    if let Some(command) = policy_command(Vec::from_iter(lifts).iter()) {
        writeln!(out, "  to lift the root policy's deny: {command}")?;
    }
    match policy_command(beyond.filter_map(|denied| denied.denial.would_allow.as_ref())) {
        Some(command) => writeln!(out, "  the root policy must allow it first: {command}"),
        None => Ok(()),
    }
}

fn protected_write(denied: &Denied) -> Option<&str> {
    match (&denied.action, denied.denial.code) {
        (Action::Write(path), Reason::PathProtected) => Some(path),
        _ => None,
    }
}

/// Says how to get what profiles ask for and the root policy withholds.
pub(super) fn tell_beyond_policy(entries: &[Entry]) {
    if let Some(command) = policy_command(entries.iter()) {
        let notice =
            "the root policy withholds some of what the profiles ask for. To allow it all:";
        let _ = writeln!(io::stderr(), "ambitgate: {notice}\n  {command}");
    }
}

/// Says how a secret that stays outside can be used.
pub(super) fn tell_withheld(Withheld { variable, lacking }: &Withheld) {
    let name = Printable(variable);
    let held = policy_command(lacking.iter())
        .map(|command| format!(" To have the proxy put it in:\n  {command}"));
    let notice = format!("{name} stays outside, unless you add `--env {name}`.");
    let _ = writeln!(io::stderr(), "ambitgate: {notice}{}", held.unwrap_or_default());
}

fn policy_command<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<String> {
    let mut seen = HashSet::new();
    let flags = Vec::from_iter(entries.filter(|it| seen.insert(*it)).filter_map(policy_flag));
    (!flags.is_empty()).then(|| format!("ambitgate policy allow {}", flags.join(" ")))
}

/// The arguments of `policy allow` for an entry, quoted for a shell since an agent chose the text.
fn policy_flag(Entry { list, value }: &Entry) -> Option<String> {
    let flag = match list {
        List::Commands => "command",
        List::Tools => "tool",
        List::DenyCommands | List::DenyHosts => "lift",
        List::Hosts => "host",
        List::ReadPaths => "read",
        List::WritePaths => "write",
        List::Ports => "port",
        List::Providers => "provider",
        List::Resolve => "resolve",
        List::Credentials => "credential",
        List::Executable => "executable",
        _ => return None,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._/:+=-".contains(c);
    Some(match value.chars().all(is_plain) && !value.starts_with('-') {
        true => format!("--{flag} {value}"),
        false => format!("--{flag}='{}'", Printable(&value.replace('\'', r"'\''"))),
    })
}

fn relative(path: &str, workspace: &Path) -> String {
    let inside = Path::new(path).strip_prefix(workspace).ok().and_then(Path::to_str);
    let path = inside.map_or(path, |inside| if inside.is_empty() { "." } else { inside });
    Printable(&shorten(path, 200)).to_string()
}
