//! What is visible inside, and which rules hold in each part of it.

mod commands;
mod git;
mod home;
pub mod mounts;
mod package;
mod root;
mod search;
mod toolchain;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{Access, Below, Grant};
use ambitgate_core::text::quote;
pub use commands::{Commands, Role};
pub use git::GitSettings;
pub use root::{Root, own_file, own_path};
use search::SearchPath;

use super::paths::{entries, is_within};
use crate::{CACHE, Error, HOME, InHome, Plan};

/// Where `ambitgate` commands inside reach their supervisor.
pub const SUPERVISOR_SOCKET: &str = "/run/ambitgate/socket";
/// Holds the certificates that clients of the proxy trust.
pub const TRUST_DIRECTORY: &str = "/run/ambitgate/trust";
pub const PASSWD: &str = "/etc/passwd";
pub const OWN_DIRECTORY: &str = "/run/ambitgate";
const OWN_BIN: &str = "/run/ambitgate/bin";
const GIT_CONFIG: &str = "/run/ambitgate/gitconfig";
/// The temporary directory when the workspace itself is under `/tmp`.
const SPARE_TMP: &str = "/run/ambitgate/tmp";
const PRIVATE: [&str; 6] = [HOME, CACHE, SPARE_TMP, "/tmp", "/var/tmp", "/dev/shm"];

/// Mounted read-only in every sandbox, where the system has them.
const SYSTEM: [&str; 11] = [
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/sys/devices/system/cpu",
];

/// The names in `/usr` and `/usr/local` that hold settings and people's work rather than programs.
const NOT_PROGRAMS: [&str; 5] = ["etc", "home", "local", "src", "var"];

/// Credentials in a user's home. They stay unreadable even in a directory that is made visible.
const SECRET_DIRECTORIES: [&str; 8] =
    [".aws", ".azure", ".config/gcloud", ".config/gh", ".gnupg", ".kube", ".postgresql", ".ssh"];
const SECRET_FILES: [&str; 15] = [
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/git/credentials",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".netrc",
    ".npmrc",
    ".pg_service.conf",
    ".pgpass",
    ".pypirc",
];

/// A part of the file system with one set of rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// The lease decides.
    Workspace,
    /// The git directory of a workspace that is a linked worktree. It is judged as `.git`.
    Repository,
    /// The sandbox's own home, cache and temporary directories.
    Private,
    /// System programs, toolchains and the policy's `read_only`: readable unless denied.
    Programs,
    /// `/etc` and the rest: only what every user of the machine may read.
    Public,
    Devices,
    Processes,
}

/// A directory or file of the host's that appears inside, at the same path.
#[derive(Debug)]
struct Mount {
    path: PathBuf,
    writable: bool,
}

/// The layout of one sandbox.
#[derive(Debug)]
pub struct View {
    workspace: PathBuf,
    /// Longest path first, so that the first match is the innermost.
    areas: Vec<(PathBuf, Area)>,
    /// Outermost first.
    mounts: Vec<Mount>,
    /// Symbolic links on the way to something that is mounted.
    links: Vec<(PathBuf, PathBuf)>,
    secret_directories: Vec<PathBuf>,
    secret_files: Vec<PathBuf>,
    /// Listed apart, since it may be in the workspace.
    own_program: Option<PathBuf>,
    runs_workspace_programs: bool,
    runs_private_programs: bool,
    kernel_may_read: bool,
    notices: Vec<String>,
}

impl View {
    /// Looks at the host's file system, so it comes before the new root is entered.
    pub fn new(grant: &Grant, plan: &Plan, commands: &Commands) -> Result<Self, Error> {
        let workspace = grant.place().workspace.clone();
        check_workspace(&workspace)?;
        let user_home = grant.place().user_home.as_deref();
        let in_home = |name: &&str| Some(user_home?.join(name));
        // Most are absent, which takes one call to learn rather than one for each name.
        let real = |path: &Path| path.exists().then(|| path.canonicalize().ok()).flatten();
        let with_real = |path: PathBuf| real(&path).into_iter().chain([path]);
        let directories = SECRET_DIRECTORIES.iter().filter_map(in_home).flat_map(with_real);
        let files = SECRET_FILES.iter().filter_map(in_home);
        let files = files.chain(grant.credential_files().iter().cloned()).flat_map(with_real);
        let mut view = Self {
            areas: vec![("/dev".into(), Area::Devices), ("/proc".into(), Area::Processes)],
            mounts: Vec::new(),
            links: commands.links().to_vec(),
            secret_directories: directories.chain(commands.hidden()).collect(),
            secret_files: files.collect(),
            own_program: plan.own_program.clone(),
            runs_workspace_programs: grant.runs_any_code()
                || !grant.policy().sandbox.executable.is_empty(),
            runs_private_programs: grant.runs_any_code(),
            kernel_may_read: false,
            notices: Vec::new(),
            workspace,
        };
        view.areas.extend(PRIVATE.map(|path| (path.into(), Area::Private)));
        view.areas.extend(system_programs().map(|path| (path, Area::Programs)));

        let mut read_only = commands.trees().to_vec();
        for entry in &grant.policy().sandbox.read_only {
            read_only.extend(view.find_read_only(entry, user_home));
        }
        let settings = plan.in_home.values().filter_map(|entry| match entry {
            InHome::Shown(path) => Some(path),
            _ => None,
        });
        for path in settings.chain(&plan.read_only).filter(|path| path.exists()) {
            let found = search::follow(path, &view.workspace, &mut view.links);
            read_only.extend(found.filter(|path| !is_reserved(path)));
        }
        read_only.sort();
        for path in read_only {
            view.show_read_only(path);
        }
        view.areas.retain(|(path, _)| !is_within(path, &view.workspace));
        view.mounts.retain(|mount| !is_within(&mount.path, &view.workspace));

        let writable = grant.allowed(Access::Write).root().below() != Below::Nothing;
        let repository = linked_repository(&view.workspace).map(|path| (path, Area::Repository));
        for (path, area) in
            repository.into_iter().chain([(view.workspace.clone(), Area::Workspace)])
        {
            view.mounts.push(Mount { path: path.clone(), writable });
            view.areas.push((path, area));
        }
        view.mounts.sort_by(|one, other| one.path.cmp(&other.path));
        view.areas.sort_by_key(|(path, _)| std::cmp::Reverse(path.as_os_str().len()));
        view.links.extend(
            plan.own_program.clone().map(|own| (Path::new(OWN_BIN).join("ambitgate"), own)),
        );

        let holds_nothing_hidden = |tree: &Path| {
            let mut guarded = view.areas().filter(|(_, area)| *area != Area::Programs);
            !guarded.any(|(path, _)| is_within(path, tree))
                && !view.has_secret_in(tree)
                && grant.denied_below(tree) == Below::Nothing
        };
        let kernel_may_read = view.program_trees().all(holds_nothing_hidden);
        Ok(Self { kernel_may_read, ..view })
    }

    pub fn area(&self, path: &Path) -> Area {
        self.innermost(path).map_or(Area::Public, |(_, area)| area)
    }

    /// The area of `path`, with the directory where that area starts.
    pub fn innermost(&self, path: &Path) -> Option<(&Path, Area)> {
        self.areas().find(|(root, _)| is_within(path, root))
    }

    pub fn areas(&self) -> impl Iterator<Item = (&Path, Area)> {
        self.areas.iter().map(|(path, area)| (path.as_path(), *area))
    }

    /// Whether an area starts at or under `path`. Moving it would carry files out of their rules.
    pub fn is_fixed(&self, path: &Path) -> bool {
        self.areas().any(|(root, _)| is_within(root, path))
    }

    /// Whether `path` is the same directory inside as outside.
    pub fn is_shown(&self, path: &Path) -> bool {
        is_system(path) || self.mounts.iter().any(|mount| is_within(path, &mount.path))
    }

    /// The top of each part of the host's file system that appears inside.
    pub fn shown(&self) -> impl Iterator<Item = &Path> {
        SYSTEM.iter().map(Path::new).chain(self.mounts.iter().map(|mount| mount.path.as_path()))
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        self.secrets().any(|secret| is_within(path, secret))
    }

    pub fn has_secret_in(&self, tree: &Path) -> bool {
        self.secrets().any(|secret| overlaps(secret, tree))
    }

    pub fn has_secret_directory_in(&self, tree: &Path) -> bool {
        self.secret_directories.iter().any(|secret| overlaps(secret, tree))
    }

    fn secrets(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_directories.iter().chain(&self.secret_files)
    }

    /// Where the command's own Landlock domain may read, as it must to start a program.
    pub fn program_trees(&self) -> impl Iterator<Item = &Path> {
        let has_programs = |area| match area {
            Area::Programs => true,
            Area::Workspace | Area::Repository => self.runs_workspace_programs,
            Area::Private => self.runs_private_programs,
            Area::Public | Area::Devices | Area::Processes => false,
        };
        let trees = self.areas().filter(move |(_, area)| has_programs(*area));
        trees.map(|(path, _)| path).chain(self.own_program.as_deref())
    }

    /// Whether every file in [`program_trees`](Self::program_trees) is the command's to read. If
    /// so, a read can be left to the kernel: swapping its path after the check gains nothing.
    pub fn kernel_may_read(&self) -> bool {
        self.kernel_may_read
    }

    pub fn runs_workspace_programs(&self) -> bool {
        self.runs_workspace_programs
    }

    /// Where a Unix socket can be made. A Landlock rule also covers whatever is mounted below it.
    pub fn socket_directories(&self) -> impl Iterator<Item = &Path> {
        let has_files = |path: &Path| {
            self.mounts.iter().any(|mount| mount.writable && is_within(&mount.path, path))
        };
        let private = self.areas().filter(|(_, area)| *area == Area::Private);
        private.map(|(path, _)| path).filter(move |path| !has_files(path))
    }

    pub fn environment(&self) -> Vec<(String, OsString)> {
        let has_tmp = self.socket_directories().any(|path| path == Path::new("/tmp"));
        let tmp = if has_tmp { "/tmp" } else { SPARE_TMP };
        [
            ("HOME", HOME),
            ("TMPDIR", tmp),
            ("XDG_CACHE_HOME", CACHE),
            ("GIT_CONFIG_SYSTEM", GIT_CONFIG),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
    }

    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    fn find_read_only(&mut self, entry: &str, user_home: Option<&Path>) -> Option<PathBuf> {
        let path = match Path::new(entry).strip_prefix("~") {
            Ok(rest) => user_home?.join(rest),
            Err(_) => entry.into(),
        };
        let found = search::follow(&path, &self.workspace, &mut self.links);
        match found.filter(|path| path.exists()) {
            Some(path) if !is_reserved(&path) => return Some(path),
            Some(_) => self.notices.push(format!(
                "{} in sandbox.read_only is left out: the sandbox has its own",
                quote(entry)
            )),
            None => {}
        }
        None
    }

    /// Callers go outermost first, so that a path inside a visible one needs no mount of its own.
    fn show_read_only(&mut self, path: PathBuf) {
        if self.areas().any(|(root, area)| area == Area::Programs && is_within(&path, root)) {
            return;
        }
        if !is_system(&path) {
            self.mounts.push(Mount { path: path.clone(), writable: false });
        }
        self.areas.retain(|(root, area)| *area != Area::Private || !is_within(root, &path));
        self.areas.push((path, Area::Programs));
    }
}

fn overlaps(one: &Path, other: &Path) -> bool {
    is_within(one, other) || is_within(other, one)
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| is_within(path, system.as_ref()))
}

/// Whether mounting `path` would cover something that every sandbox needs, or show the host's.
fn is_reserved(path: &Path) -> bool {
    let covers = ["/dev", OWN_DIRECTORY].iter().any(|own| is_within(own.as_ref(), path));
    covers || ["/proc", OWN_DIRECTORY].iter().any(|own| is_within(path, own.as_ref()))
}

fn check_workspace(workspace: &Path) -> Result<(), Error> {
    let shown = quote(&workspace.to_string_lossy());
    if is_reserved(workspace) || SYSTEM.iter().any(|system| is_within(system.as_ref(), workspace)) {
        return Err(Error::with_remedy(
            format!("{shown} cannot be a workspace: it holds the system's own files"),
            "run from the project's directory, or name it with --workspace",
        ));
    }
    if fs::canonicalize(workspace).ok().is_none_or(|real| real != workspace || !real.is_dir()) {
        return Err(Error::with_remedy(
            format!("the lease's workspace, {shown}, is no longer a directory"),
            "issue a new lease where the project is now",
        ));
    }
    Ok(())
}

fn system_programs() -> impl Iterator<Item = PathBuf> {
    let in_usr = ["/usr", "/usr/local"].into_iter().flat_map(|parent| entries(parent.as_ref()));
    let in_usr = in_usr.filter(|path| !NOT_PROGRAMS.iter().any(|name| path.ends_with(name)));
    let others = SYSTEM.into_iter().filter(|path| !["/usr", "/etc"].contains(path));
    let is_directory = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    in_usr.chain(others.map(PathBuf::from)).filter(is_directory)
}

/// The main git directory, if the workspace is a linked worktree of one outside it.
///
/// An agent could have written the `.git` file, so the repository must name the workspace too, in a
/// file that is not the agent's either.
fn linked_repository(workspace: &Path) -> Option<PathBuf> {
    let named_in = |file: &Path, prefix: &str| {
        let is_small_file =
            file.metadata().is_ok_and(|found| found.is_file() && found.len() < 8192);
        let text = is_small_file.then(|| fs::read_to_string(file).ok())??;
        file.parent()?.join(text.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
    };
    let link = workspace.join(".git");
    let own = named_in(&link, "gitdir: ")?;
    let main = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let is_ours = named_in(&own.join("gitdir"), "")? == link;
    let is_apart = !is_within(&own, workspace) && !is_reserved(main);
    (is_ours && is_apart).then(|| main.to_owned())
}
