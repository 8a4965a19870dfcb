//! Holds a call to the sandbox's rule of protected files.
//!
//! The hook keeps nothing between calls and has no summary in which to name a new repository, so
//! it refuses the write that would make one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ambitgate::check::{Check, Subject};
use ambitgate::lease::{Access, Action, ActionKind, Grant, resolve, trace};
use ambitgate_client::supervisor;
use ambitgate_core::lease::protected::{Change, Disk as _, Effect, FileKind};
use ambitgate_core::lease::{Globs, Trace};
use ambitgate_sandbox::{ProtectedFiles, has_twin};

use crate::agent::Agent;
use crate::lease::Lease;
use crate::need::{Operand, Verb};
use crate::settings::Settings;

/// It reads nothing for a call that changes no file.
pub(super) struct Protection<'a> {
    lease: &'a Lease<'a>,
    agent: Agent,
    settings: Option<&'a Path>,
    guard: Option<Guard<'a>>,
    changes_ignores: bool,
}

struct Guard<'a> {
    grant: &'a Grant,
    files: ProtectedFiles,
}

impl<'a> Protection<'a> {
    pub fn new(lease: &'a Lease<'a>, agent: Agent, settings: Option<&'a Path>) -> Self {
        Self { lease, agent, settings, guard: None, changes_ignores: false }
    }

    /// `check`, or that of another hard link to the same file if that one is denied.
    pub fn read(&mut self, mut check: Check) -> Check {
        if let Subject::Path { resolved: Some(path), .. } = &mut check.subject
            && has_twin(path.as_ref())
        {
            let Guard { grant, files } = self.guard();
            if let Some(twin) = files.forbidden_twin(grant, Access::Read, path.as_ref()) {
                *path = twin.to_string_lossy().into();
            }
        }
        check
    }

    /// `check`, or the refusal of the protected file that it would change.
    pub fn write(&mut self, check: Check) -> Check {
        let Subject::Path { resolved: Some(path), .. } = &check.subject else { return check };
        let names = [Some(path.into()), self.lease.original(path.as_ref())].into_iter().flatten();
        let mut names = names.map(Operand::Exact);
        names.find_map(|name| self.change(&Verb::Write, &name)).unwrap_or(check)
    }

    /// The refusal of the first protected file that this would change.
    pub fn change(&mut self, verb: &Verb, operand: &Operand) -> Option<Check> {
        for path in operand.paths().filter(|path| path.is_absolute()) {
            self.changes_ignores |= path.ends_with(".gitignore") || path.ends_with("info/exclude");
            if let Some(file) = self.guard().first_protected(verb, &path) {
                return Some(self.refusal(&file));
            }
        }
        None
    }

    /// Whether the call writes a file that tells git what to ignore.
    pub fn changes_ignores(&self) -> bool {
        self.changes_ignores
    }

    pub fn refusal(&self, file: &Path) -> Check {
        let is_denied = self.lease.grant.check_path_not_denied(file).is_err();
        let (kind, named) = (ActionKind::Write, file.to_string_lossy().into_owned());
        let resolved = Some(named.clone());
        Check::of(self.lease.id, Subject::Path { kind, named, resolved, protected: !is_denied })
    }

    /// The files without which later conversations would not be held to this lease's manifest.
    /// There are none to ask git about where it cannot run, or a sandbox stops it anyway.
    pub fn hook_files(&self) -> Vec<PathBuf> {
        let grant = &*self.lease.grant;
        if grant.decide(&Action::command("git")).denial().is_some()
            || supervisor::socket().is_some()
        {
            return Vec::new();
        }
        let has_hook =
            |file: &PathBuf| Settings::open(self.agent, file).is_ok_and(|it| it.has_hook());
        let mut files = names(self.settings_files(grant).filter(has_hook));
        files.extend(grant.place().protected.iter().cloned());
        files.retain(|file| grant.check_protected(file).is_err());
        files
    }

    /// Each file that may hold the hook.
    fn settings_files(&self, grant: &Grant) -> impl Iterator<Item = PathBuf> + use<> {
        let (agent, place) = (self.agent, grant.place());
        let tops = [Some(place.workspace.clone()), place.user_home.clone(), agent.project()];
        let in_top =
            move |top: PathBuf| [true, false].map(|it| top.join(agent.project_settings(it)));
        let trust = agent.home().filter(|_| agent == Agent::Codex).map(|it| it.join("config.toml"));
        let others = [agent.user_settings(), trust, self.settings.map(PathBuf::from)];
        let files = tops.into_iter().flatten().flat_map(in_top).chain(others.into_iter().flatten());
        BTreeSet::from_iter(files).into_iter()
    }

    fn guard(&mut self) -> &mut Guard<'a> {
        let grant = &*self.lease.grant;
        let guard = self.guard.take().unwrap_or_else(|| {
            let mut place = grant.place().clone();
            let own = env::current_exe().ok().into_iter().chain(place.issuer_home.clone());
            place.protected.extend(own.chain(names(self.settings_files(grant))));
            Guard { grant, files: ProtectedFiles::new(&place) }
        });
        self.guard.insert(guard)
    }
}

impl Guard<'_> {
    fn first_protected(&mut self, verb: &Verb, path: &Path) -> Option<PathBuf> {
        match verb {
            Verb::Write => self.written(resolve(path).ok()?),
            Verb::MakeDirectory => {
                let path = resolve(path).ok().filter(|path| !path.exists())?;
                self.forbids(&path, FileKind::Directory, false).then_some(path)
            }
            Verb::Edit => {
                let path = resolve(path).ok().filter(|path| path.exists())?;
                self.carried(&path, &path, false).or_else(|| self.twin(&path))
            }
            Verb::Remove => {
                let path = entry(path).filter(|path| kind_of(path).is_some())?;
                self.carried(&path, &path, true)
            }
            Verb::RemoveNamed(names) => {
                self.named(&resolve(path).ok()?, &Globs::allowing(names.iter().map(String::as_str)))
            }
            Verb::Place { target, enters, links } => target.paths().find_map(|target| {
                let text = path.to_string_lossy();
                let is_folder = target.is_dir() || target.to_string_lossy().ends_with('/');
                let name =
                    path.file_name().filter(|_| *enters && is_folder && !text.ends_with("/."));
                let to = name.map_or(target.clone(), |name| target.join(name));
                // A copy writes through a link, and a move replaces it.
                let replaced = entry(&to).and_then(|to| match links {
                    true => self.forbids(&to, FileKind::Link, false).then_some(to),
                    false => self.carried(path, &to, false),
                });
                replaced.or_else(|| self.written(resolve(&to).ok().filter(|it| it.is_file())?))
            }),
        }
    }

    fn written(&mut self, path: PathBuf) -> Option<PathBuf> {
        if self.forbids(&path, FileKind::File, false) { Some(path) } else { self.twin(&path) }
    }

    fn twin(&mut self, path: &Path) -> Option<PathBuf> {
        self.files.forbidden_twin(self.grant, Access::Write, path).map(PathBuf::from)
    }

    /// The first protected file that is changed if all at `from` comes to be at `to`.
    fn carried(&mut self, from: &Path, to: &Path, removes: bool) -> Option<PathBuf> {
        let kind = kind_of(from).unwrap_or(FileKind::File);
        if self.forbids(to, kind, removes) {
            return Some(to.into());
        }
        let mut names = self.names_to_follow(from, to);
        names.find_map(|name| self.carried(&from.join(&name), &to.join(&name), removes))
    }

    fn named(&mut self, path: &Path, globs: &Globs) -> Option<PathBuf> {
        if path.file_name().is_some_and(|name| globs.at(name.as_ref()).matched().is_some()) {
            return self.carried(path, path, true);
        }
        let mut names = self.names_to_follow(path, path);
        names.find_map(|name| self.named(&path.join(name), globs))
    }

    /// The entries of `from`, if it is a directory and a protected file could be under `to`. So a
    /// tree such as `node_modules` is never walked.
    fn names_to_follow(&mut self, from: &Path, to: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let standing_in = Change { path: to, kind: FileKind::Link, removes: false };
        let leads = kind_of(from) == Some(FileKind::Directory)
            && self.files.effect(standing_in) == Effect::Protected;
        let entries = leads.then(|| fs::read_dir(from).ok()).flatten().into_iter().flatten();
        entries.flatten().map(|entry| entry.file_name().into())
    }

    fn forbids(&mut self, path: &Path, kind: FileKind, removes: bool) -> bool {
        let effect = self.files.effect(Change { path, kind, removes });
        if !removes {
            self.files.note_planned(path);
        }
        let is_protected = match effect {
            Effect::Harmless => false,
            Effect::Protected => true,
            Effect::Begins(git) => {
                git.iter().any(|name| name == ".git") || self.files.disk().is_git_directory(&git)
            }
        };
        is_protected && self.grant.check_protected(path).is_err()
    }
}

/// Each of `files`, with the links on the way to it.
fn names(files: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    files.filter_map(|file| trace(&file).ok()).flat_map(Trace::into_paths).collect()
}

/// The entry that `path` names, which is a link itself unless the path goes on past it.
fn entry(path: &Path) -> Option<PathBuf> {
    let text = path.to_string_lossy();
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !text.ends_with('/') && !text.ends_with("/.") => {
            Some(resolve(parent).ok()?.join(name))
        }
        _ => resolve(path).ok(),
    }
}

fn kind_of(path: &Path) -> Option<FileKind> {
    let found = path.symlink_metadata().ok()?;
    Some(match (found.is_dir(), found.is_symlink()) {
        (true, _) => FileKind::Directory,
        (_, true) => FileKind::Link,
        _ => FileKind::File,
    })
}
