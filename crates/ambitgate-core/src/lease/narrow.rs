//! Narrowing: a child gets what it declared and its parent holds, and nothing else.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashSet;
use serde_json::Map;

use super::matcher::{HostSet, is_literal};
use super::{AgentKind, Allow, AllowPath, Budget, Deny, Manifest, Refusal, RuntimeAgent};

/// Narrows `declared` against `parent`, a granted manifest whose budget is what remains of it.
///
/// The error holds every refusal that applies.
pub fn narrow(declared: &Manifest, parent: &Manifest) -> Result<Manifest, Vec<Refusal>> {
    let allow = narrow_allow(&declared.allow, &parent.allow);
    let blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    let must_be_known = matches!(declared.agent.kind, AgentKind::Native | AgentKind::DelegatedCli);
    let is_unknown = declared.agent.runtime_agent == RuntimeAgent::Unknown;
    let refusals: Vec<_> = [
        (Refusal::NoPurpose, declared.intent.purpose.chars().all(blank)),
        (Refusal::NoTools, allow.tools.is_empty()),
        (Refusal::UnknownRuntime, must_be_known && is_unknown),
        (Refusal::NoDepth, parent.budget.depth == Some(0)),
        (Refusal::NoFanOut, parent.budget.fan_out == Some(0)),
    ]
    .into_iter()
    .filter_map(|(refusal, applies)| applies.then_some(refusal))
    .collect();
    if !refusals.is_empty() {
        return Err(refusals);
    }
    Ok(Manifest {
        schema_version: declared.schema_version.clone(),
        agent: declared.agent.clone(),
        parent_lease_id: declared.parent_lease_id,
        intent: declared.intent.clone(),
        allow,
        deny: Deny {
            commands: distinct(declared.deny.commands.iter().chain(&parent.deny.commands)),
            paths: distinct(declared.deny.paths.iter().chain(&parent.deny.paths)),
            hosts: distinct(declared.deny.hosts.iter().chain(&parent.deny.hosts)),
            other: Map::new(),
        },
        budget: narrow_budget(&declared.budget, &parent.budget),
        approvals: distinct(declared.approvals.iter().chain(&parent.approvals)),
        attestation: declared.attestation.clone(),
        other: Map::new(),
    })
}

/// How a grant differs from its declaration, such as `tools -1; budget.depth 2 to 1`.
pub fn differences(declared: &Manifest, granted: &Manifest) -> Vec<String> {
    let lists =
        declared.lists().into_iter().zip(granted.lists()).map(|((name, asked), (_, got))| {
            (name, got.len() as isize - HashSet::from_iter(asked).len() as isize)
        });
    let lists = lists.filter(|(_, change)| *change != 0);
    let limits = declared.budget.limits().into_iter().zip(granted.budget.limits());
    let limits = limits.filter_map(|((name, asked), (_, got))| match (asked, got?) {
        (Some(asked), got) => (asked != got).then(|| format!("budget.{name} {asked} to {got}")),
        (None, got) => Some(format!("budget.{name} {got}")),
    });
    lists.map(|(name, change)| format!("{name} {change:+}")).chain(limits).collect()
}

fn narrow_allow(declared: &Allow, parent: &Allow) -> Allow {
    let hosts = HostSet::new(&parent.hosts);
    Allow {
        tools: listed(&declared.tools, &parent.tools),
        read_paths: contained_paths(&declared.read_paths, &parent.read_paths),
        write_paths: contained_paths(&declared.write_paths, &parent.write_paths),
        hosts: distinct(declared.hosts.iter().filter(|host| hosts.contains(host))),
        commands: listed(&declared.commands, &parent.commands),
        other: Map::new(),
    }
}

fn narrow_budget(declared: &Budget, parent: &Budget) -> Budget {
    fn least<T: PartialOrd>(one: Option<T>, other: Option<T>) -> Option<T> {
        match (one, other) {
            (Some(one), Some(other)) => Some(if other < one { other } else { one }),
            (one, other) => one.or(other),
        }
    }
    Budget {
        steps: least(declared.steps, parent.steps),
        wall_clock_ms: least(declared.wall_clock_ms, parent.wall_clock_ms),
        tokens: least(declared.tokens, parent.tokens),
        cost_usd: least(declared.cost_usd, parent.cost_usd),
        depth: least(declared.depth, parent.depth.map(|depth| depth.saturating_sub(1))),
        fan_out: least(declared.fan_out, parent.fan_out),
        other: Map::new(),
    }
}

fn listed<T: Clone + Eq + Hash>(declared: &[T], parent: &[T]) -> Vec<T> {
    let held: HashSet<&T> = parent.iter().collect();
    distinct(declared.iter().filter(|entry| held.contains(entry)))
}

/// A glob is contained by `**`, by itself, and by `DIR/**` for a literal `DIR` that it starts with.
fn contained_paths(declared: &[AllowPath], parent: &[AllowPath]) -> Vec<AllowPath> {
    let held: HashSet<&str> = parent.iter().map(Borrow::borrow).collect();
    let trees: HashSet<&str> =
        held.iter().filter_map(|glob| glob.strip_suffix("/**")).filter(|d| is_literal(d)).collect();
    distinct(declared.iter().filter(|glob| {
        let ends = glob.match_indices('/').map(|(at, _)| at).chain([glob.len()]);
        held.contains("**")
            || held.contains(glob.as_str())
            || ends.into_iter().any(|end| trees.contains(&glob[..end]))
    }))
}

/// The first occurrence of each entry, in order: grants are compared as bytes.
pub(super) fn distinct<'a, T: Clone + Eq + Hash + 'a>(
    entries: impl Iterator<Item = &'a T>,
) -> Vec<T> {
    let mut seen = HashSet::default();
    entries.filter(|&entry| seen.insert(entry)).cloned().collect()
}
