//! The files that the lease's command names stand for, fixed when the sandbox starts.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::iter;
use std::path::{Component, Path, PathBuf};

use ambitgate_core::lease::{CommandName, Grant, Manifest};
use ambitgate_core::text::{Printable, quote};

use super::search::{SearchPath, follow};
use super::{Area, GitSettings, OWN_BIN, View, is_reserved, is_system, package, toolchain};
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
    /// Each program such as `cargo-fmt`, with its name and the command that it is part of.
    subcommands: Vec<(FileId, CommandName, CommandName)>,
    packages: Vec<(PathBuf, CommandName)>,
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
            subcommands: Vec::new(),
            packages: Vec::new(),
            trees: plan.own_program.iter().chain(&git.shown).cloned().collect(),
            links: git.links.clone(),
            rustup_home: None,
            notices: Vec::new(),
            search,
        };
        for name in grant.commands() {
            let programs: Vec<PathBuf> = commands.search.programs(name).collect();
            for program in &programs {
                commands.add(name, name, program, grant);
                commands.add_rust_toolchains(name, name, program, grant);
            }
            if name.as_str() == "node" {
                commands.trees.extend(package::hoisted_above(&grant.place().workspace));
            }
            if name.as_str() == "git" {
                commands.helpers.extend(git.hooks.iter().map(|hook| (hook.clone(), name.clone())));
            }
        }
        commands.add_subcommands(grant);
        commands
    }

    /// The granted command that a file is a subcommand of, when it is run under this name.
    pub fn subcommand_of(&self, id: FileId, name: &CommandName) -> Option<&CommandName> {
        let mut known = self.subcommands.iter();
        known.find(|(file, called, _)| *file == id && called == name).map(|(.., command)| command)
    }

    /// The granted command in whose package a file is, unless it is a command in its own right.
    pub fn package_of(&self, id: FileId, path: &Path) -> Option<&CommandName> {
        let (_, command) = self.packages.iter().find(|(top, _)| is_within(path, top))?;
        let mut namesakes = self.search.programs(path.file_name()?.to_str()?);
        (!namesakes.any(|program| id_of(&program) == Some(id))).then_some(command)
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

    /// Whether the machine has the program that the run starts. An agent is always told that it may.
    pub fn may_have_program(&self, plan: &Plan) -> bool {
        let name = plan.launch.arguments.first().map(|name| name.to_string_lossy());
        plan.is_nested || self.search.programs(&name.unwrap_or_default()).next().is_some()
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

    /// Speaks of each file on the command line that is absent inside, which no denial would explain.
    pub fn note_absent_arguments(&mut self, plan: &Plan, view: &View) {
        // An agent must not learn what exists outside.
        let arguments = plan.launch.arguments.iter().filter(|_| !plan.is_nested);
        let named = arguments.filter(|word| word.as_encoded_bytes().contains(&b'/'));
        for file in named.filter_map(|word| spelled_out(&plan.launch.directory.join(word))) {
            let absent = absent_for(&file, plan, view);
            let shown = |path: &PathBuf| format!("`{}`", Printable(&path.to_string_lossy()));
            let Some(first) = absent.first() else { continue };
            let lacks_python = virtual_environment(&file).is_some() && !view.runs_private_programs;
            self.notices.push(format!(
                "{} is outside the sandbox; to show it, add {} to the root policy's \
                 sandbox.read_only{}",
                shown(if view.is_shown(&file) { first } else { &file }),
                Vec::from_iter(absent.iter().map(shown)).join(" and "),
                if lacks_python { ", and to run it, grant python3 too" } else { "" }
            ));
        }
    }

    /// What must be visible for the granted commands to work.
    pub(super) fn trees(&self) -> &[PathBuf] {
        &self.trees
    }

    /// What is in those trees and no part of any command.
    pub(super) fn hidden(&self) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().flat_map(|tree| package::build_caches(tree))
    }

    pub(super) fn links(&self) -> &[(PathBuf, PathBuf)] {
        &self.links
    }

    /// A name that the lease itself speaks of keeps its own rule.
    fn add_subcommands(&mut self, grant: &Grant) {
        let commands: Vec<_> = grant.commands().filter(|it| package::has_subcommands(it)).collect();
        if commands.is_empty() {
            return;
        }
        let owned = |name: String| {
            let command = commands.iter().find(|it| package::is_subcommand(it, &name))?;
            Some((name.parse::<CommandName>().ok()?, *command))
        };
        let found: BTreeSet<_> = self.search.names().filter_map(owned).collect();
        let Manifest { allow, deny, .. } = grant.manifest();
        for (name, command) in found {
            let is_listed = allow.commands.contains(&name) || deny.commands.contains(&name);
            if is_listed || grant.needs_approval(&name) {
                continue;
            }
            for program in self.search.programs(&name).collect::<Vec<_>>() {
                self.add(&name, command, &program, grant);
                self.add_rust_toolchains(&name, command, &program, grant);
            }
        }
    }

    /// Adds the program `name`, which is the granted `command` or one of its subcommands.
    fn add(&mut self, name: &CommandName, command: &CommandName, program: &Path, grant: &Grant) {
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
        if name == command {
            self.granted.entry(id).or_default().push(name.clone());
        } else {
            self.subcommands.push((id, name.clone(), command.clone()));
        }
        let owned = |top| (top, command.clone());
        self.helpers.extend(toolchain::helpers(name, &real).into_iter().map(owned));
        let package = package::directories(name, &real);
        self.trees.extend(package.iter().filter(|top| is_within(&real, top)).cloned());
        self.packages.extend(package.into_iter().map(owned));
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
    fn add_rust_toolchains(
        &mut self,
        name: &CommandName,
        command: &CommandName,
        program: &Path,
        grant: &Grant,
    ) {
        let place = grant.place();
        let home = toolchain::rustup_home(program, place.user_home.as_deref());
        let Some(home) = home.and_then(|home| follow(&home, &place.workspace, &mut self.links))
        else {
            return;
        };
        let programs = entries(&home.join("toolchains")).map(|top| top.join("bin").join(&**name));
        for program in programs.filter(|program| is_program(program)) {
            self.add(name, command, &program, grant);
            // So that one use is one record, and one approval.
            self.helpers.push((program, command.clone()));
        }
        if home.is_dir() {
            self.trees.push(home.clone());
            self.rustup_home = Some(home);
        }
    }
}

/// A file's path with no `..`. Its links stay where they can, since it is opened through them.
fn spelled_out(file: &Path) -> Option<PathBuf> {
    let (directory, name) = (file.parent().filter(|_| file.is_file())?, file.file_name()?);
    match directory.components().any(|part| part == Component::ParentDir) {
        true => Some(directory.canonicalize().ok()?.join(name)),
        false => Some(file.components().collect()),
    }
}

/// The entries of `sandbox.read_only` that `file` lacks. A virtual environment's program needs the
/// whole environment, and the Python that it was made from.
fn absent_for(file: &Path, plan: &Plan, view: &View) -> Vec<PathBuf> {
    let environment = virtual_environment(file);
    let program = environment.map_or_else(|| file.into(), |top| top.join("bin/python"));
    let Ok(real) = program.canonicalize() else { return Vec::new() };
    let installation = environment.and(real.ancestors().nth(2)).filter(|top| {
        let mut private = plan.place.user_home.iter().chain([&view.workspace]);
        !private.any(|it| is_within(it, top)) && !top.ends_with(".local")
    });
    let target = installation.or(package::modules(&real)).unwrap_or(&real);
    let mut links =
        iter::successors(Some(program), |it| spelled_out(&it.with_file_name(it.read_link().ok()?)));

    let is_absent = |path: &Path| {
        !view.is_shown(path)
            && !view.links.iter().any(|(link, _)| is_within(path, link))
            && !is_reserved(path)
            && view.area(path) != Area::Devices
            && follow(path, &view.workspace, &mut Vec::new()).is_some()
    };
    let mut absent = Vec::from_iter(environment.filter(|top| is_absent(top)).map(PathBuf::from));
    absent.extend(is_absent(&real).then(|| target.to_owned()));
    // One entry brings every link from there on.
    let link = links.find(|it| is_absent(it) && !absent.iter().any(|top| is_within(it, top)));
    absent.extend(link);
    absent
}

fn virtual_environment(program: &Path) -> Option<&Path> {
    let top = program.parent().filter(|directory| directory.ends_with("bin"))?.parent()?;
    top.join("pyvenv.cfg").is_file().then_some(top)
}

fn id_of(path: &Path) -> Option<FileId> {
    rustix::fs::stat(path).ok().as_ref().map(FileId::from)
}
