//! The user's git settings, as they hold inside.
//!
//! The supervisor reads them, so that no credential among them reaches a process in the sandbox.
//! Each file becomes one file inside, and git judges the condition of an include in each repository.

mod config;
mod credentials;
mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::Grant;
use ambitgate_core::text::quote;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use self::config::{Listing, Setting, Source};
use self::credentials::is_credential;
use super::{GIT_CONFIG, HOME, SearchPath, linked_repository};
use crate::Plan;
use crate::linux::paths::is_within;

const SYSTEM: usize = 0;
const GLOBAL: usize = 1;
/// Far above real use. Includes may form a circle.
const MAX_FILES: usize = 100;

/// Bytes of a kept home's `.gitconfig`.
const MAX_KEPT_SIZE: u64 = 1 << 20;

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '\\'];

const SIGNING: [&str; 4] =
    ["commit.gpgsign", "push.gpgsign", "tag.forcesignannotated", "tag.gpgsign"];

/// The settings whose value is a command line.
const COMMANDS: [&str; 15] = [
    "core.editor",
    "core.fsmonitor",
    "core.sshcommand",
    "diff.*.command",
    "diff.*.textconv",
    "diff.external",
    "filter.*.clean",
    "filter.*.process",
    "filter.*.smudge",
    "gpg.*.program",
    "gpg.program",
    "hook.*.command",
    "interactive.difffilter",
    "merge.*.driver",
    "sequence.editor",
];

/// Empty for a lease that does not grant git.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GitSettings {
    /// The text of each file. After [`SYSTEM`] and [`GLOBAL`] come those that are included.
    files: Vec<Vec<u8>>,
    /// What the settings name. It is visible inside, read-only.
    pub(super) shown: Vec<PathBuf>,
    /// The programs and directories of programs that run as part of git.
    pub(super) hooks: Vec<PathBuf>,
    /// Symbolic links on the way to them.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    /// What cannot hold.
    pub notices: Vec<String>,
}

impl GitSettings {
    pub fn read(grant: &Grant, plan: &Plan) -> Self {
        if !is_granted(grant, "git") {
            return Self::default();
        }
        let workspace = &*grant.place().workspace;
        let search = SearchPath::new(&plan.search_path, workspace);
        let Some(git) = search.find("git") else { return Self::default() };
        let user = Listing::start(search.command(&git), Source::User);
        // An agent must not learn what exists outside by naming it in a repository of its own.
        let is_checked = !plan.is_nested && workspace.join(".git").exists();
        let local =
            is_checked.then(|| Listing::start(search.command(&git), Source::Repository(workspace)));

        let mut reader = Reader {
            home: grant.place().user_home.as_deref(),
            repository: linked_repository(workspace),
            settings: Self { files: vec![Vec::new(); GLOBAL + 1], ..Self::default() },
            signing: BTreeSet::new(),
            withheld: BTreeSet::new(),
            ungranted: BTreeMap::new(),
            grant,
            workspace,
            search,
            git,
        };
        // Each keeps its scope, since programs switch off one or the other.
        let (system, global) = match user.finish() {
            Ok(listed) => {
                let (system, global): (Vec<_>, _) = listed.into_iter().partition(|it| it.is_system);
                let global = [reader.default_files(&system), global].concat();
                (system, Ok(global))
            }
            Err(error) => (Vec::new(), Err(error)),
        };
        reader.fill(SYSTEM, Ok(system), true);
        reader.fill(GLOBAL, global, true);
        // Git itself says what is wrong with a repository that it cannot read.
        if let Some(Ok(local)) = local.map(Listing::finish) {
            reader.check_repository(&local);
        }
        reader.finish()
    }

    /// Writes the files into the root that is being put together at `stage`.
    pub(super) fn install(&self, stage: &str) -> io::Result<()> {
        for (number, text) in self.files.iter().enumerate() {
            let path = format!("{stage}{}", path_of(number));
            fs::write(&path, text)?;
            rustix::fs::chmod(&path, Mode::from(0o444))?;
        }
        if self.files.is_empty() {
            return Ok(());
        }
        // A kept home is the agent's, and has whatever an earlier run left under this name.
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let own = rustix::fs::open(format!("{stage}{HOME}/.gitconfig"), flags, Mode::from(0o644))?;
        let mut own = File::from(own);
        let found = own.metadata()?;
        if !found.is_file() || found.len() > MAX_KEPT_SIZE {
            return Err(io::Error::other("it is not a file of up to 1 MiB"));
        }
        let include = format!("[include]\n\tpath = {}\n", path_of(GLOBAL)).into_bytes();
        let mut text = Vec::new();
        own.read_to_end(&mut text)?;
        if !text.starts_with(&include) {
            own.write_all_at(&[include, text].concat(), 0)?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    grant: &'a Grant,
    workspace: &'a Path,
    home: Option<&'a Path>,
    /// The main git directory, if the workspace is a linked worktree.
    repository: Option<PathBuf>,
    search: SearchPath,
    git: PathBuf,
    settings: GitSettings,
    signing: BTreeSet<String>,
    /// The keys of what is left out as a credential.
    withheld: BTreeSet<String>,
    /// Each command that a setting needs and the lease lacks, with the first such setting.
    ungranted: BTreeMap<String, String>,
}

impl Reader<'_> {
    /// Gives a file its text. `always` is false under the condition of an include.
    fn fill(&mut self, number: usize, listed: io::Result<Vec<Setting>>, always: bool) {
        let mut text = Vec::new();
        match listed {
            Ok(listed) => {
                let carried = listed.into_iter().filter_map(|it| self.carry(it, always));
                carried.for_each(|setting| setting.write(&mut text));
            }
            // Git must fail inside as it does outside, and not go on without them.
            Err(error) => {
                self.say(format!("git fails where it needs settings that cannot be read: {error}"));
                text.extend(b"[unreadable");
            }
        }
        self.settings.files[number] = text;
    }

    /// The setting as it is inside, unless it is left out.
    fn carry(&mut self, mut setting: Setting, always: bool) -> Option<Setting> {
        let key = setting.key();
        if setting.section == "credential" {
            return None;
        }
        if is_credential(&setting) {
            self.withheld.insert(key);
            return None;
        }
        let is_pager = key == "core.pager" || setting.section == "pager";
        match key.as_str() {
            "include.path" => return self.include(setting, always),
            "includeif.*.path" => return self.include(self.with_condition(setting)?, false),
            "http.proxy" | "http.*.proxy" | "remote.*.proxy" => {
                self.say(format!("git's {key} is left out: the only way out is the lease's proxy"));
                return None;
            }
            "url.*.insteadof" | "url.*.pushinsteadof"
                if is_ssh(&setting.subsection_text()) && !is_granted(self.grant, "ssh") =>
            {
                let base = quote(&setting.subsection_text());
                self.say(format!("git does not rewrite URLs to {base}: `ssh` is not granted"));
                return None;
            }
            _ if SIGNING.contains(&key.as_str()) => self.note_signing(&setting, always),
            _ if is_pager || COMMANDS.contains(&key.as_str()) => {
                if let Some(command) = self.lacking_for(&setting) {
                    self.ungranted.entry(command).or_insert(key);
                    // Git takes this for no pager. Anything else fails where it is needed.
                    if is_pager {
                        setting.set("cat");
                    }
                }
            }
            _ => self.carry_path(&mut setting),
        }
        Some(setting)
    }

    fn include(&mut self, mut setting: Setting, always: bool) -> Option<Setting> {
        let file = setting.directory.join(self.path_in(&setting)?);
        if !file.exists() {
            return None;
        }
        let listed = match self.settings.files.len() < MAX_FILES {
            true => Listing::start(self.search.command(&self.git), Source::File(&file)).finish(),
            false => Err(io::Error::other(format!("they include over {MAX_FILES} files"))),
        };
        let number = self.settings.files.len();
        self.settings.files.push(Vec::new());
        self.fill(number, listed, always);
        setting.set(path_of(number));
        Some(setting)
    }

    /// Spells a `gitdir` condition with real paths, the only ones inside. `None` if no repository
    /// there can meet it.
    fn with_condition(&self, setting: Setting) -> Option<Setting> {
        let condition = setting.subsection_text();
        let Some((kind @ ("gitdir" | "gitdir/i"), pattern)) = condition.split_once(':') else {
            return Some(setting);
        };
        let (base, rest) = match pattern.split_once('/') {
            Some(("~", rest)) => (self.home?, rest),
            Some((".", rest)) => (&*setting.directory, rest),
            Some(("", rest)) => (Path::new("/"), rest),
            _ => return Some(setting),
        };
        let literal = rest.split(GLOB_CHARACTERS).next().unwrap_or_default();
        let (directories, rest) = rest.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        let top = base.join(directories);
        let top = top.canonicalize().unwrap_or_else(|_| top.components().collect());
        let overlaps = |path: &Path| is_within(path, &top) || is_within(&top, path);
        let may_hold = overlaps(self.workspace) || self.repository.as_deref().is_some_and(overlaps);
        if kind == "gitdir" && !may_hold {
            return None;
        }
        let mut spelled = format!("{kind}:").into_bytes();
        for byte in top.join("").as_os_str().as_bytes() {
            spelled.extend(GLOB_CHARACTERS.contains(&char::from(*byte)).then_some(b'\\'));
            spelled.push(*byte);
        }
        spelled.extend(rest.bytes());
        Some(Setting { subsection: Some(spelled), ..setting })
    }

    fn note_signing(&mut self, setting: &Setting, always: bool) {
        if setting.as_bool() != Some(false) {
            self.signing.insert(setting.key());
        } else if always {
            self.signing.remove(&setting.key());
        }
    }

    /// The command that a setting's command line needs, if the lease does not grant it.
    fn lacking_for(&self, setting: &Setting) -> Option<String> {
        let line = setting.text();
        if setting.as_bool().is_some() || line == "cat" {
            return None;
        }
        let program = line.split_whitespace().find(|word| !word.contains('='))?;
        let program = program.trim_matches(['"', '\'']).rsplit('/').next()?;
        let needed = [program].into_iter().chain(line.contains(' ').then_some("sh"));
        needed.into_iter().find(|name| !is_granted(self.grant, name)).map(String::from)
    }

    fn say(&mut self, notice: String) {
        if !self.settings.notices.contains(&notice) {
            self.settings.notices.push(notice);
        }
    }

    fn finish(self) -> GitSettings {
        let Self { mut settings, signing, withheld, ungranted, .. } = self;
        let ungranted = ungranted.iter().map(|(name, key)| format!("{} for {key}", quote(name)));
        let lists = [
            ("your signing keys stay outside, so git fails where it must sign", signing),
            ("git's settings that look like credentials are left out", withheld),
            ("git's settings need commands that are not granted", ungranted.collect()),
        ];
        for (notice, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            settings.notices.push(format!("{notice}: {}", Vec::from_iter(list).join(", ")));
        }
        settings
    }
}

fn path_of(number: usize) -> String {
    if number == SYSTEM { GIT_CONFIG.into() } else { format!("{GIT_CONFIG}.{number}") }
}

fn is_granted(grant: &Grant, command: &str) -> bool {
    grant.commands().any(|name| name.as_str() == command)
}

/// `ssh://host/` or `user@host:`.
fn is_ssh(url: &str) -> bool {
    match url.split_once("://") {
        Some((scheme, _)) => scheme.contains("ssh"),
        None => {
            url.split('/').next().is_some_and(|host| host.contains(':') && !host.contains("::"))
        }
    }
}
