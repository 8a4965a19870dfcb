//! How a run ended, and what it was denied on the way.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ambitgate::lease::{Action, Amount, Denial, Entry, Grant, LeaseId, List, Show, Status};
use ambitgate::{Engine, Result};
use ambitgate_sandbox::{GitStop, ReadMode, Use, is_repository};
use serde::{Deserialize, Serialize};

/// The distinct denials that an outcome lists. The journal has the rest, or their number.
const MAX_LISTED: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub lease_id: LeaseId,
    pub workspace: PathBuf,
    pub end: End,
    /// Each action once, in the order of its first denial.
    pub denied: Vec<Denied>,
    /// Denials beyond those listed.
    pub more_denied: u64,
    /// What the lease and its descendants have spent, if it has a metered credential.
    pub spent: Option<Amount>,
    /// Git directories that the command made, whose hooks and settings nothing protected.
    pub new_repositories: Vec<String>,
    /// The denied paths that git met, with what it was doing.
    pub git_stops: Vec<(GitStop, String)>,
    /// Who opened what the command read, if it had a sandbox.
    pub reads: Option<ReadMode>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) used: Vec<(String, Use)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Exited(u8),
    Signalled(u8),
    /// The command itself was denied.
    Refused,
    NotFound,
    /// The system would not start the command, for this reason.
    NotStarted(String),
    /// The lease ended, and the command with it.
    Lease(Status),
    Killed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denied {
    pub action: Action,
    #[serde(flatten)]
    pub denial: Denial,
    /// The root policy lacks the entry too, or denies the command, so a manifest alone cannot get it.
    pub beyond_policy: bool,
}

impl Outcome {
    /// The exit status of a run that failed for a reason of its own.
    pub const FAILED: u8 = 125;
    pub const REFUSED: u8 = 126;

    /// The command's own status, or a shell's way of saying why it has none.
    pub fn status(&self) -> u8 {
        match self.end {
            End::Exited(status) => status,
            End::Signalled(signal) => signal.saturating_add(128),
            End::Refused | End::NotStarted(_) | End::Lease(_) => Self::REFUSED,
            End::NotFound => 127,
            End::Killed => Self::FAILED,
        }
    }
}

/// Collects an outcome from the sandbox and the proxy.
#[derive(Debug, Default)]
pub(super) struct Tally {
    seen: HashSet<Action>,
    denied: Vec<(Action, Denial)>,
    pub more_denied: u64,
    pub new_repositories: Vec<String>,
    pub git_stops: Vec<(GitStop, String)>,
    pub used: Vec<(String, Use)>,
}

impl Tally {
    pub fn deny(&mut self, action: &Action, denial: &Denial) {
        if self.seen.contains(action) {
            return;
        }
        if self.denied.len() == MAX_LISTED {
            self.more_denied += 1;
            return;
        }
        self.seen.insert(action.clone());
        self.denied.push((action.clone(), denial.clone()));
    }

    pub fn finish(
        &mut self,
        engine: &Engine,
        lease_id: LeaseId,
        grant: &Grant,
        end: End,
    ) -> Result<Outcome> {
        let is_metered = grant.credentials().any(|(_, credential)| credential.meter.is_some());
        let shown = is_metered.then(|| engine.call(Show { lease_id })).transpose()?;
        let judged = |(action, mut denial): (Action, Denial)| {
            denial.would_allow.iter_mut().for_each(widen_for_git);
            Denied { beyond_policy: grant.is_beyond_policy(&action, &denial), action, denial }
        };
        self.new_repositories.retain(|path| is_repository(Path::new(path)));
        Ok(Outcome {
            spent: shown.map(|shown| shown.summary.spent),
            lease_id,
            workspace: grant.place().workspace.clone(),
            end,
            denied: self.denied.drain(..).map(judged).collect(),
            more_denied: self.more_denied,
            new_repositories: self.new_repositories.clone(),
            git_stops: std::mem::take(&mut self.git_stops),
            reads: None,
            used: std::mem::take(&mut self.used),
        })
    }
}

/// Git needs many files in its directory, and stops at the first that is denied.
fn widen_for_git(Entry { list, value }: &mut Entry) {
    let top = format!("/{value}").find("/.git/");
    if let (List::ReadPaths | List::WritePaths, Some(top)) = (list, top) {
        value.replace_range(top.., ".git/**");
    }
}
