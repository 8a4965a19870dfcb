//! The files that the lease's command names stand for, fixed when the sandbox starts.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{CommandName, Grant};
use ambitgate_core::text::quote;

use super::search::{SearchPath, follow};
use super::{GitSettings, OWN_BIN, is_system, toolchain};
use crate::Plan;
use crate::linux::paths::{FileId, entries, is_program, is_within};

/// What a file is to the lease.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role<'a> {
    /// The `ambitgate` program.
    Own,
    Denied(&'a CommandName),
    /// A program that is part of a granted command.
    Helper(&'a CommandName),
    /// One file may be granted under several names.
    Granted(&'a [CommandName]),
    Unknown,
}

#[derive(Debug)]
pub struct Commands {
    search: SearchPath,
    own: Option<FileId>,
    granted: HashMap<FileId, Vec<CommandName>>,
    denied: Vec<(FileId, PathBuf, CommandName)>,
    helpers: Vec<(PathBuf, CommandName)>,
    trees: Vec<PathBuf>,
    links: Vec<(PathBuf, PathBuf)>,
    rustup_home: Option<PathBuf>,
    notices: Vec<String>,
}

impl Commands {
    /// Looks at the host's file system, so it comes before the new root is entered.
    pub fn resolve(grant: &Grant, plan: &Plan, git: &GitSettings) -> Self {
        let search = SearchPath::new(&plan.search_path, &grant.place().workspace);
        let denied = grant.manifest().deny.commands.iter().flat_map(|name| {
            search.programs(name).filter_map(move |path| Some((id_of(&path)?, path, name.clone())))
        });
        let mut commands = Self {
            own: plan.own_program.as_deref().and_then(id_of),
            granted: HashMap::new(),
            denied: denied.collect(),
            helpers: Vec::new(),
            trees: plan.own_program.iter().chain(&git.shown).cloned().collect(),
            links: git.links.clone(),
            rustup_home: None,
            notices: Vec::new(),
            search,
        };
        for name in grant.commands() {
            let programs: Vec<PathBuf> = commands.search.programs(name).collect();
            for program in &programs {
                commands.add(name, program, grant);
                commands.add_rust_toolchains(name, program, grant);
            }
            if name.as_str() == "git" {
                commands.helpers.extend(git.hooks.iter().map(|hook| (hook.clone(), name.clone())));
            }
        }
        commands
    }

    /// The role of a file, which is at the resolved `path`.
    pub fn role(&self, id: FileId, path: &Path) -> Role<'_> {
        if let Some((.., name)) = self.denied.iter().find(|(denied, ..)| *denied == id) {
            Role::Denied(name)
        } else if self.own == Some(id) {
            Role::Own
        } else if let Some((_, name)) = self.helpers.iter().find(|(top, _)| is_within(path, top)) {
            Role::Helper(name)
        } else {
            self.granted.get(&id).map_or(Role::Unknown, |names| Role::Granted(names))
        }
    }

    /// Each denied program that is installed, with its name.
    pub fn denied(&self) -> impl Iterator<Item = (&Path, &CommandName)> {
        self.denied.iter().map(|(_, path, name)| (path.as_path(), name))
    }

    /// Whether `path` is a name on the `PATH`, and so a command in its own right.
    pub fn is_on_path(&self, path: &Path) -> bool {
        path.parent().is_some_and(|directory| self.search.has(directory))
    }

    pub fn environment(&self) -> Vec<(String, OsString)> {
        let directories = [Path::new(OWN_BIN)].into_iter().chain(self.search.directories());
        let path = std::env::join_paths(directories).unwrap_or_else(|_| "/usr/bin:/bin".into());
        let rustup = self.rustup_home.clone().map(|home| ("RUSTUP_HOME".into(), home.into()));
        rustup.into_iter().chain([("PATH".into(), path)]).collect()
    }

    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// What must be visible for the granted commands to work.
    pub(super) fn trees(&self) -> &[PathBuf] {
        &self.trees
    }

    pub(super) fn links(&self) -> &[(PathBuf, PathBuf)] {
        &self.links
    }

    fn add(&mut self, name: &CommandName, program: &Path, grant: &Grant) {
        let place = grant.place();
        let Some(real) = follow(program, &place.workspace, &mut self.links) else { return };
        let Some(id) = id_of(&real) else { return };
        if let Role::Denied(denied) = self.role(id, &real) {
            let notice = format!(
                "`{name}` is granted and `{denied}` is denied, but they are one program, {}, so \
                 neither runs",
                quote(&real.to_string_lossy())
            );
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
            return;
        }
        self.granted.entry(id).or_default().push(name.clone());
        self.helpers
            .extend(toolchain::helpers(name, &real).into_iter().map(|top| (top, name.clone())));
        if is_system(&real) {
            self.trees.push(real);
        } else {
            self.trees.extend(toolchain::trees(
                &real,
                place.user_home.as_deref(),
                &place.workspace,
            ));
        }
    }

    /// Rustup's proxy for a name starts the program of that name in one of its toolchains.
    fn add_rust_toolchains(&mut self, name: &CommandName, program: &Path, grant: &Grant) {
        let place = grant.place();
        let home = toolchain::rustup_home(program, place.user_home.as_deref());
        let Some(home) = home.and_then(|home| follow(&home, &place.workspace, &mut self.links))
        else {
            return;
        };
        let programs = entries(&home.join("toolchains")).map(|top| top.join("bin").join(&**name));
        for program in programs.filter(|program| is_program(program)) {
            self.add(name, &program, grant);
            // So that one use is one record, and one approval.
            self.helpers.push((program, name.clone()));
        }
        if home.is_dir() {
            self.trees.push(home.clone());
            self.rustup_home = Some(home);
        }
    }
}

fn id_of(path: &Path) -> Option<FileId> {
    rustix::fs::stat(path).ok().as_ref().map(FileId::from)
}
