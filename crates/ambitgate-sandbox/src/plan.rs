//! What a supervisor says to a sandbox, and what it hears back.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate_core::Time;
use ambitgate_core::lease::{Action, Denial, Manifest, Place, Policy};
use serde::{Deserialize, Serialize};

/// The private home, inside.
pub const HOME: &str = "/run/ambitgate/home";
/// The private cache, inside.
pub const CACHE: &str = "/run/ambitgate/cache";

/// Everything that a sandbox is built from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub manifest: Manifest,
    pub policy: Arc<Policy>,
    pub place: Place,
    /// The sandbox ends itself at this time, even if its supervisor is stopped.
    pub expires_at: Time,
    pub launch: Launch,
    /// The supervisor's `PATH`, on which granted names are resolved.
    pub search_path: OsString,
    /// The `ambitgate` program, which runs inside without a grant.
    pub own_program: Option<PathBuf>,
    /// A directory to keep the private home in. Without one, the home lives in memory.
    pub kept_home: Option<PathBuf>,
    /// Files for the command to read in `TRUST_DIRECTORY`, by name, in base64.
    pub trust_files: BTreeMap<String, String>,
    /// The same for the private cache.
    pub kept_cache: Option<PathBuf>,
    /// What is put in the private home, by its relative path.
    pub in_home: BTreeMap<PathBuf, InHome>,
    /// What is visible beyond the policy's `sandbox.read_only`, on the same terms.
    pub read_only: Vec<PathBuf>,
    /// Whether an agent asked for this run, from inside another.
    pub is_nested: bool,
    /// Whether to report each [`Use`] of the workspace.
    pub report_use: bool,
    /// Uses no Landlock feature above this ABI, as on an older kernel.
    pub landlock_cap: Option<u32>,
}

/// A file or a directory in the private home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum InHome {
    /// This directory of the host's, writable.
    Kept(PathBuf),
    /// A link to this path of the user's, which is read-only. Nothing, if the path is absent.
    Shown(PathBuf),
    /// A link to a read-only file with this text.
    Text(String),
    /// A writable file with this text, unless an earlier run has left one.
    Initial(String),
    /// The same, but written anew whenever this text has changed.
    Copy(String),
}

/// The command to start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub arguments: Vec<OsString>,
    /// The sandbox sets `PATH`, `HOME` and its other directories itself.
    pub environment: BTreeMap<String, OsString>,
    /// The workspace is used instead if this directory is not visible inside.
    pub directory: PathBuf,
    /// Gives the command a terminal of its own, in place of the one on its standard streams.
    pub terminal: bool,
}

/// Who opens what the command reads. The less is trapped, the faster a search is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum ReadMode {
    /// The sandbox opens every file and directory.
    Trapped { reason: String },
    /// The kernel opens directories, and the sandbox files.
    Directories { reason: String },
    /// The kernel opens both.
    Direct,
}

/// Something that happened inside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A program is about to start, and waits for the supervisor's answer.
    Exec(Exec),
    /// The process behind this [`Exec`] has died, and waits for no approval any more.
    Abandoned(u64),
    /// Sent once for each action, however often it is tried.
    Denied(Action, Denial),
    /// How many more denials there were, of a kind that has too many to report one by one.
    Unreported(u64),
    Used(String, Use),
    /// A `.git` that was not there at the start, so that nothing protects its hooks.
    NewRepository(String),
    /// It was git that was denied this path.
    GitStopped(GitStop, String),
    /// The command was stopped, as by Ctrl-Z.
    Stopped,
    /// The last event. No process is left.
    Ended(Ending),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exec {
    pub id: u64,
    pub action: Action,
    /// Set if a person must approve the program first.
    pub to_approve: Option<Invocation>,
    /// Its arguments, if the policy has rules for it and no person is asked.
    pub argv: Option<Vec<OsString>>,
}

/// What git was doing when a denial stopped it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GitStop {
    Add,
    Switch,
    Reset,
    /// Or a pull, a cherry-pick, a revert, or applying a stash.
    Merge,
    Rebase,
    Settings,
}

/// A command line, and the directory that it is run in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub arguments: Vec<OsString>,
    /// Each `NAME=VALUE` as it was passed, which may repeat a name.
    pub environment: Vec<OsString>,
    pub directory: OsString,
}

/// What was done to a path, which is relative to the workspace.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Use {
    Read,
    Listed,
    Written,
    /// Made under a name that had to be new, as temporary files are.
    MadeFile,
    MadeDirectory,
    RenamedTo(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(u8),
    /// The command itself was denied.
    Refused,
    NotFound,
    /// The kernel would not start the command, for this reason.
    NotStarted(String),
    /// The command's own restrictions could not be set up, so it never ran.
    NotConfined(Error),
    /// The sandbox was ended from outside, or its time ran out.
    Killed,
}

/// The sandbox could not be built. Nothing ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub remedy: Option<String>,
}
