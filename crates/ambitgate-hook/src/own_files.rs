//! Files outside the workspace that belong to a conversation, and that no lease could name.

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};

use ambitgate::lease::{Access, Place, resolve};
use serde_json::Value;

use crate::agent::{Agent, directory};
use crate::call::ToolCall;
use crate::worktrees::Repository;

impl ToolCall {
    /// Whether the agent keeps this file for this conversation. `real` is where `named` leads.
    pub(crate) fn owns(&self, access: Access, named: &Path, real: &Path, place: &Place) -> bool {
        let Some(home) = self.agent.home() else { return false };
        if access == Access::Read && is_skill(&home, named, real) {
            return true;
        }
        let (reads, in_home) = (access == Access::Read, names_under(&home, real));
        match (self.agent, &in_home[..]) {
            (Agent::ClaudeCode, ["projects", _, id, ..]) if self.is_this(id) => reads,
            (Agent::ClaudeCode, ["projects", project, "memory", ..]) => {
                self.is_this_project(project, &place.workspace)
            }
            (Agent::ClaudeCode, ["plans", plan]) => self.is_its_plan(plan, real),
            (Agent::ClaudeCode, ["plugins", "cache" | "marketplaces", _, ..]) => reads,
            (Agent::ClaudeCode, _) => {
                temporary_directories().any(|top| match names_under(&top, real)[..] {
                    [user, "bundled-skills", _, ..] => is_claudes(user) && reads,
                    [user, _, id, ..] => is_claudes(user) && self.is_this(id),
                    _ => false,
                })
            }
            (Agent::Codex, ["plugins", "cache", _, ..]) => reads,
            (Agent::Gemini, ["tmp", _, id, ..]) if self.is_this(id) => true,
            (Agent::Gemini, ["tmp", _, "tool-outputs", folder, ..]) => {
                reads && folder.strip_prefix("session-").is_some_and(|id| self.is_this(id))
            }
            (Agent::Gemini, ["tmp", project, "memory", ..]) => self.transcript_is_in(2, project),
            _ => false,
        }
    }

    fn is_this(&self, conversation: &str) -> bool {
        self.session_id.as_deref() == Some(conversation)
    }

    /// Whether the folder `levels` above the transcript has this name.
    fn transcript_is_in(&self, levels: usize, name: &str) -> bool {
        let folder = self.transcript_path.as_ref().and_then(|it| it.ancestors().nth(levels));
        folder.is_some_and(|it| it.ends_with(name))
    }

    /// Claude Code names a project's folder after its path, and all of a repository share a memory.
    fn is_this_project(&self, name: &str, workspace: &Path) -> bool {
        let is_named = |path: &Path| {
            path.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-") == name
        };
        self.transcript_is_in(1, name)
            || is_named(workspace)
            || Repository::around(workspace).is_some_and(|it| it.git.parent().is_some_and(is_named))
    }

    /// A plan's name is random, and only the transcript says whose it is. A new one is nobody's.
    fn is_its_plan(&self, name: &str, real: &Path) -> bool {
        let Some(stem) = name.strip_suffix(".md") else { return false };
        let slug = stem.split_once("-agent-").map_or(stem, |(slug, _)| slug);
        let names_it = |line: &String| {
            let entry: Value = serde_json::from_str(line).unwrap_or_default();
            let attached = entry["attachment"]["planFilePath"].as_str();
            entry["slug"] == slug || attached.is_some_and(|it| Path::new(it).ends_with(name))
        };
        let transcript = self.transcript_path.as_ref().and_then(|it| File::open(it).ok());
        let mut lines =
            transcript.into_iter().flat_map(|it| BufReader::new(it).lines().map_while(Result::ok));
        !real.exists() || lines.any(|line| line.contains(slug) && names_it(&line))
    }
}

/// Whether `real` is in a temporary directory, and is no agent's file or project.
pub(crate) fn is_temporary(real: &Path, place: &Place) -> bool {
    let homes = Agent::ALL.into_iter().filter_map(|it| resolve(&it.home()?).ok());
    let taken = homes.chain([place.workspace.clone()]).chain(place.user_home.clone());
    let taken = Vec::from_iter(taken.chain(place.issuer_home.clone()));
    // One temporary directory may be inside another.
    let is_agents = |top: PathBuf| names_under(&top, real).first().is_some_and(|it| is_claudes(it));
    if temporary_directories().any(is_agents) {
        return false;
    }
    temporary_directories().any(|top| {
        // A checkout in `/tmp/job/project` gains nothing in `/tmp/job`.
        let is_free = |name: &&str| taken.iter().all(|it| !it.starts_with(top.join(name)));
        let is_apart = !taken.contains(&top);
        is_apart && names_under(&top, real).first().is_some_and(is_free)
    })
}

fn temporary_directories() -> impl Iterator<Item = PathBuf> {
    let named = ["TMPDIR", "CLAUDE_CODE_TMPDIR"].into_iter().filter_map(directory);
    named.chain(["/tmp".into(), "/var/tmp".into()]).filter_map(|it| fs::canonicalize(it).ok())
}

/// `claude-UID`, which holds the temporary files of all that user's conversations.
fn is_claudes(name: &str) -> bool {
    name.strip_prefix("claude-").is_some_and(|user| user.parse::<u32>().is_ok())
}

/// A skill's folder is often a link to where its author keeps it.
fn is_skill(home: &Path, named: &Path, real: &Path) -> bool {
    let shared = std::env::home_dir().map(|it| it.join(".agents/skills"));
    [home.join("skills")].into_iter().chain(shared).any(|skills| {
        let skill = named.strip_prefix(&skills).ok().and_then(|rest| rest.iter().next());
        let linked = skill.map(|name| skills.join(name)).filter(|it| it.join("SKILL.md").is_file());
        resolve(&linked.unwrap_or(skills)).is_ok_and(|folder| real.starts_with(folder))
    })
}

/// Empty if `real` is not under `top`.
fn names_under<'a>(top: &Path, real: &'a Path) -> Vec<&'a str> {
    let rest = resolve(top).ok().and_then(|top| real.strip_prefix(top).ok());
    rest.into_iter().flatten().map(|name| name.to_str().unwrap_or_default()).collect()
}
