//! A request on an approver's terminal. Nothing that an agent wrote arrives there raw.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ambitgate::approval::{Answered, Approval, Stage};
use ambitgate::files;
use ambitgate_core::text::Printable;
use serde::Serialize;
use serde_json::value::RawValue;

pub(super) fn request(approval: &Approval, out: &mut dyn Write) -> io::Result<()> {
    let Approval { id, lease_id, kind, action, agent, purpose, expires_at, .. } = approval;
    let left = expires_at.saturating_since(ambitgate::now()).as_secs();
    writeln!(out, "{id}  {kind} {}", Printable(action))?;
    writeln!(out, "  agent      {}, lease {lease_id}", Printable(agent))?;
    if !approval.delegated_by.is_empty() {
        writeln!(out, "  under      {}", Printable(&approval.delegated_by.join(" > ")))?;
    }
    writeln!(out, "  workspace  {}", files::shown(&approval.workspace))?;
    writeln!(out, "  purpose    {}", Printable(purpose))?;
    writeln!(out, "  expires    in {}m {:02}s", left / 60, left % 60)?;
    let lines = match &approval.arguments {
        Some(arguments) => one_member_a_line(arguments.as_str()),
        None => vec![format!("sha256 {}", approval.arguments_sha256)],
    };
    for (place, line) in lines.iter().enumerate() {
        writeln!(out, "  {:<9}  {}", if place == 0 { "arguments" } else { "" }, harmless(line))?;
    }
    writeln!(out)
}

pub(super) fn request_as(json: bool, approval: &Approval, out: &mut dyn Write) -> io::Result<()> {
    if json { json_line(approval, out) } else { request(approval, out) }
}

pub(super) fn answer(answered: &Answered, out: &mut dyn Write) -> io::Result<()> {
    let Answered { id, kind, action, status, .. } = answered;
    let word = if *status == Stage::Approved { "approved" } else { "rejected" };
    writeln!(out, "{word} {id}: {kind} {}", Printable(action))
}

pub(super) fn json_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", harmless(&serde_json::to_string(value)?))
}

fn one_member_a_line(json: &str) -> Vec<String> {
    let line = |(key, value): (String, &RawValue)| format!("{}: {value}", serde_json::json!(key));
    match serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        Ok(members) if !members.is_empty() => members.into_iter().map(line).collect(),
        _ => vec![json.into()],
    }
}

/// The same JSON, with escapes for what JSON lets pass: C1 controls, and marks that hide or
/// reorder text.
fn harmless(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        let mut buffer = [0; 4];
        let text = &*c.encode_utf8(&mut buffer);
        if matches!(c, ' '..='~') || Printable(text).to_string() == text {
            shown.push(c);
        } else {
            shown.extend(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    shown
}
