//! `learn`: from what a command used under the root policy to the smallest manifest that covers it.

mod outputs;
mod paths;

use ambitgate::evidence::Log;
use ambitgate::lease::{
    Access, Action, AgentName, Allow, Budget, LeaseId, ListLeases, Manifest, Purpose, ToolName,
};
use ambitgate::{Engine, Result};
use serde::Deserialize;

pub use self::outputs::Outputs;
use self::paths::Usage;
use super::{Outcome, RUN_TOOL};

/// A manifest that asks for all that the root policy allows, and of its credentials for those that
/// are `wanted`.
pub fn widest_manifest(
    engine: &Engine,
    name: AgentName,
    purpose: Purpose,
    wanted: &[ToolName],
) -> Result<Manifest> {
    let policy = ambitgate::lease::policy(engine)?;
    let mut allow = policy.as_parent().allow;
    allow.tools.retain(|tool| policy.credentials.keys().all(|name| name.tool() != tool));
    allow.tools.extend_from_slice(wanted);
    Ok(Manifest { allow, ..Manifest::new(name, purpose) })
}

/// The manifest for a finished run, which must have been a [`Job`](super::Job) that learns.
///
/// `outputs` are those from before the run. It tells if they made the manifest wider than the run.
pub fn learned_manifest(
    engine: &Engine,
    outcome: &Outcome,
    outputs: &Outputs,
    tell: impl FnOnce(&str),
) -> Result<Manifest> {
    let grant = ambitgate::lease::grant(engine, outcome.lease_id)?;
    let widest = grant.manifest();
    let mut allow = Allow::default();
    for action in allowed_actions(engine, outcome.lease_id)? {
        match action {
            // An IPv6 address cannot be written, and only `*` can have allowed it.
            Action::Host(target) | Action::Connect { target, .. } => {
                allow.hosts.extend(target.host.to_string().parse().or_else(|_| "*".parse()));
            }
            Action::Command(name) => allow.commands.push(name),
            Action::Tool(name) => allow.tools.push(name),
            _ => {}
        }
    }
    let mut usage = Usage::new(&outcome.used, &outcome.workspace, outputs);
    if let Some(skipped) = outputs.skipped(&allow.commands) {
        usage.add_clean_build(outputs, &grant);
        let allowed = widest.allow.commands.iter().filter(|it| skipped.contains(&it.as_str()));
        allow.commands.extend(allowed.cloned());
        tell(
            "earlier output may have spared the build some work, so the manifest also reads every \
             source, writes that output and has the compilers; a clean tree gives a smaller one",
        );
    }
    allow.read_paths = usage.entries(Access::Read, &grant);
    allow.write_paths = usage.entries(Access::Write, &grant);
    allow.tools.extend(grant.credentials().map(|(name, _)| name.tool().clone()));
    // A lease must hold a tool.
    let mut tools = widest.allow.tools.iter();
    allow
        .tools
        .extend(tools.clone().find(|tool| tool.as_str() == RUN_TOOL).or(tools.next()).cloned());

    // A child gets only what its parent holds.
    let children = children(engine, outcome.lease_id)?;
    for child in &children {
        let child = ambitgate::lease::grant(engine, *child)?.manifest().allow.clone();
        allow.tools.extend(child.tools);
        allow.commands.extend(child.commands);
        allow.hosts.extend(child.hosts);
        allow.read_paths.extend(child.read_paths);
        allow.write_paths.extend(child.write_paths);
    }
    tidy(&mut allow.tools);
    tidy(&mut allow.commands);
    tidy(&mut allow.hosts);
    tidy(&mut allow.read_paths);
    tidy(&mut allow.write_paths);
    let budget = Budget { depth: children.is_empty().then_some(0), ..Budget::default() };
    Ok(Manifest {
        allow,
        budget,
        ..Manifest::new(widest.agent.name.clone(), widest.intent.purpose.clone())
    })
}

/// Every command, connection and tool call was recorded, so the journal knows what was used.
fn allowed_actions(engine: &Engine, lease_id: LeaseId) -> Result<Vec<Action>> {
    let mut search = Log { lease_id: Some(lease_id.to_string()), ..Log::default() };
    let mut actions = std::collections::HashSet::new();
    loop {
        let page = engine.call(search.clone())?;
        let allowed =
            page.iter().filter(|entry| entry.body.get("decision").is_some_and(|it| it == "allow"));
        actions.extend(
            allowed.filter_map(|entry| Action::deserialize(entry.body.get("action")?).ok()),
        );
        match page.last() {
            Some(last) if page.len() == Log::PAGE => search.after = Some(last.id),
            _ => return Ok(actions.into_iter().collect()),
        }
    }
}

fn children(engine: &Engine, parent: LeaseId) -> Result<Vec<LeaseId>> {
    let (mut children, mut after) = (Vec::new(), None);
    loop {
        let page =
            engine.call(ListLeases { parent: Some(parent), after, ..ListLeases::default() })?;
        children.extend(page.leases.iter().map(|lease| lease.lease_id));
        after = page.next;
        if after.is_none() {
            return Ok(children);
        }
    }
}

fn tidy<T: Ord>(entries: &mut Vec<T>) {
    entries.sort();
    entries.dedup();
}
