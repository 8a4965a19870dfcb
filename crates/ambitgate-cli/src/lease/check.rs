//! `lease check` and `lease spend`.

use std::env;

use ambitgate::api::Operation as _;
use ambitgate::approval::Arguments;
use ambitgate::check::{self, LeaseDecision};
use ambitgate::lease::{self, ActionKind, LeaseId, Reason};
use ambitgate::{Error, Result};
use clap::{ArgGroup, Args};
use serde_json::json;

use crate::{Context, Exit, approvals};

#[derive(Args)]
#[command(group = ArgGroup::new("action").required(true))]
#[command(after_help = "\
Exit status: 0 allowed, 1 denied, 3 an approval is required.

Examples:
  ambitgate lease check $LEASE --host api.anthropic.com:443
  ambitgate lease check $LEASE --host api.github.com --method POST --path /repos/acme/app/pulls
  ambitgate lease check $LEASE --command git -- push origin main
  ambitgate lease check $LEASE --write src/main.rs
  ambitgate lease check $LEASE --tool deploy --arguments '{\"to\": \"prod\"}' --wait")]
pub(crate) struct Check {
    /// The lease
    id: LeaseId,
    /// A host, judged by its name with no DNS query
    #[arg(long, group = "action", value_name = "HOST[:PORT]")]
    host: Option<String>,
    /// A program's name or path. Its arguments follow `--`
    #[arg(long, group = "action")]
    command: Option<String>,
    /// A tool. If it is allowed, a step is spent
    #[arg(long, group = "action")]
    tool: Option<String>,
    /// A path to read, relative to the current directory
    #[arg(long, group = "action", value_name = "PATH")]
    read: Option<String>,
    /// A path to write, relative to the current directory
    #[arg(long, group = "action", value_name = "PATH")]
    write: Option<String>,
    /// The call's arguments, for the rules and an approver. Only their digest is recorded
    #[arg(long, value_name = "JSON", conflicts_with_all = ["read", "write", "path", "words"])]
    arguments: Option<Arguments>,
    /// With --path, the request's method [default: GET]
    #[arg(long, requires = "path")]
    method: Option<String>,
    /// With --host, a request's path and query, for the rules
    #[arg(long, conflicts_with_all = ["command", "tool", "read", "write"], value_parser = url_path)]
    path: Option<String>,
    /// With --command, its arguments, for the rules and an approver
    #[arg(last = true, value_name = "ARGUMENT", conflicts_with_all = ["host", "tool", "read", "write"])]
    words: Vec<String>,
    /// If it needs an approval, wait for a person's answer
    #[arg(long)]
    wait: bool,
}

impl Check {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self { id: lease_id, host, command, tool, read, write, wait, .. } = self;
        let input = match (self.path, &command) {
            (Some(path), _) => {
                let method = self.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
                Some(json!({"method": method, "path": path}))
            }
            (None, Some(command)) if !self.words.is_empty() => {
                Some(json!({"argv": Vec::from_iter([command].into_iter().chain(&self.words))}))
            }
            _ => None,
        };
        let input = input.as_ref().map(Arguments::try_from).transpose();
        let arguments = input.map_err(|error| Error::invalid("usage", error))?.or(self.arguments);
        use ActionKind::{Command, Host, Read, Tool, Write};
        let given = [(Host, host), (Command, command), (Tool, tool), (Read, read), (Write, write)];
        let given = given.into_iter().find_map(|(kind, text)| Some((kind, text?)));
        let (kind, text) = given.ok_or_else(|| Error::invalid("usage", "name one action"))?;
        let check = check::Check { arguments, ..check::Check::new(lease_id, kind, text) };
        let here = env::current_dir()
            .map_err(|error| Error::invalid("usage", error).about("the current directory"))?;
        let (backend, check) = (context.backend()?, check.resolved_from(&here));
        let decision = if wait { approvals::wait(&backend, &check) } else { backend.call(check) }?;
        context.print(&decision, |out| {
            let LeaseDecision { verdict, reason, action, rules, evidence, approval } = &decision;
            let rules = rules.as_ref().map(|rules| format!("{rules}; ")).unwrap_or_default();
            writeln!(out, "{} {action}: {reason} ({rules}record {})", verdict.word(), evidence.id)?;
            if verdict.denial().is_some_and(|denial| denial.code == Reason::MalformedRequest) {
                form_of(kind).iter().try_for_each(|form| writeln!(out, "  help: {form}"))?;
            }
            approval.filter(|_| !wait).map_or(Ok(()), |request| {
                writeln!(out, "  check again after `ambitgate approvals approve {}`", request.id)
            })
        })?;
        Ok(check::Check::outcome(&decision).into())
    }
}

/// The two that people get wrong, by pasting a URL or a whole command line.
fn form_of(kind: ActionKind) -> Option<&'static str> {
    match kind {
        ActionKind::Host => Some("give HOST or HOST:PORT, not a URL; a path goes in --path"),
        ActionKind::Command => Some("give the program alone, and its arguments after `--`"),
        _ => None,
    }
}

fn url_path(text: &str) -> Result<String, &'static str> {
    text.starts_with('/').then(|| text.into()).ok_or("a request's path starts with `/`")
}

#[derive(Args)]
#[command(group = ArgGroup::new("amount").required(true).multiple(true))]
#[command(after_help = "Example:\n  ambitgate lease spend $LEASE --tokens 1800 --cost-usd 0.02")]
pub(crate) struct Spend {
    /// The lease
    id: LeaseId,
    /// Turns, or tool calls that were not checked
    #[arg(long, group = "amount", value_name = "N")]
    steps: Option<u64>,
    /// Input plus output
    #[arg(long, group = "amount", value_name = "N")]
    tokens: Option<u64>,
    /// Money, in US dollars
    #[arg(long, alias = "cost", group = "amount", value_name = "DOLLARS")]
    cost_usd: Option<f64>,
}

impl Spend {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let spend = lease::Spend {
            lease_id: self.id,
            steps: self.steps.unwrap_or_default(),
            tokens: self.tokens.unwrap_or_default(),
            cost_usd: self.cost_usd.unwrap_or_default(),
        };
        context.answer(&context.backend()?, spend, |spent, out| {
            writeln!(
                out,
                "{}: {} (record {})",
                spent.verdict.word(),
                spent.reason,
                spent.evidence.id
            )?;
            let limits = spent.left.limits().into_iter();
            let mut left = limits.filter_map(|(name, left)| Some((name, left?)));
            left.try_for_each(|(name, left)| writeln!(out, "  {name} left: {left}"))
        })
    }
}
