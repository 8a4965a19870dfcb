//! What running a file means to the lease. Grants are by name, but it is the file that counts.

use std::ffi::OsStr;
use std::path::Path;

use ambitgate_core::lease::{Action, CommandName, Denial, Grant, List, Reason, Verdict};

use super::program::is_copy;
use super::rules::Rules;
use crate::linux::paths::Found;
use crate::linux::view::{Area, Commands, Role};

/// A file that is about to run.
pub struct Candidate<'a> {
    /// The absolute path as the caller wrote it.
    pub invoked_as: &'a Path,
    pub path: &'a Path,
    pub found: &'a Found,
    /// Whether a `#!` line named it.
    pub is_interpreter: bool,
}

pub enum Identity {
    /// It needs no grant.
    Free,
    /// It is a helper of this granted command.
    PartOf(CommandName),
    /// The lease decides this action.
    Action(Action),
    Refused(Action, Denial),
}

pub fn identify(file: &Candidate, commands: &Commands, rules: &Rules) -> Identity {
    let grant = &rules.grant;
    let spellings = [file.invoked_as, file.path];
    let names = || spellings.into_iter().filter_map(name_of);
    let as_program = || Action::Program(rules.as_leased(file.path).to_string_lossy().into_owned());
    let as_command =
        || spellings.into_iter().find(|path| commands.is_on_path(path)).and_then(name_of);

    if let Some(name) = names().find(|name| grant.manifest().deny.commands.contains(name)) {
        return refused(grant, Action::Command(name));
    }
    // One approval covers all that a command starts of its own. Otherwise each start is recorded.
    let part_of = |command: &CommandName| match grant.needs_approval(command) {
        true => Identity::PartOf(command.clone()),
        false => Identity::Action(Action::Command(command.clone())),
    };
    let id = file.found.id();
    let is_granted = names().any(|name| grant.manifest().allow.commands.contains(&name));
    let subcommand =
        names().find_map(|name| commands.subcommand_of(id, &name)).filter(|_| !is_granted);
    match (commands.role(id, file.path), rules.view.area(file.path)) {
        (Role::Denied(name), _) => refused(grant, Action::Command(name.clone())),
        (Role::Own, _) => Identity::Free,
        // `#!/usr/bin/env bash` needs a grant of bash alone. What env starts is judged in its turn.
        _ if file.is_interpreter && file.invoked_as == Path::new("/usr/bin/env") => Identity::Free,
        (Role::Helper(command), _) => Identity::PartOf(command.clone()),
        _ if let Some(command) = subcommand => part_of(command),
        (Role::Granted(granted), _) => {
            let named = names().find(|name| granted.contains(name));
            // `ls` and `rm` can be one file, and a grant of the one is none of the other.
            if named.is_none()
                && commands.is_on_path(file.invoked_as)
                && let Some(other) = name_of(file.invoked_as)
            {
                return refused(grant, Action::Command(other));
            }
            // Nor is a second name a way around an approval.
            let mut choices = named.iter().chain(granted);
            let name = choices.clone().find(|name| grant.needs_approval(name)).or(choices.next());
            Identity::Action(name.cloned().map_or_else(as_program, Action::Command))
        }
        (Role::Unknown, Area::Programs) if let Some(name) = as_command() => {
            refused(grant, Action::Command(name))
        }
        (Role::Unknown, Area::Programs) if let Some(it) = commands.package_of(id, file.path) => {
            part_of(it)
        }
        (Role::Unknown, area)
            if matches!(area, Area::Workspace | Area::Repository) || grant.runs_any_code() =>
        {
            match commands.denied().find(|(original, _)| is_copy(file.found, original)) {
                Some((_, name)) => {
                    let denial =
                        Denial::by(Reason::CommandDenied, List::DenyCommands, name.as_str());
                    Identity::Refused(as_program(), denial)
                }
                None => Identity::Action(as_program()),
            }
        }
        (Role::Unknown, _) => refused(grant, as_command().map_or_else(as_program, Action::Command)),
    }
}

/// A file that no granted name stood for at the start does not run, whatever it is called now.
fn refused(grant: &Grant, action: Action) -> Identity {
    match grant.decide(&action) {
        Verdict::Deny(denial) => Identity::Refused(action, denial),
        Verdict::Allow | Verdict::ApprovalRequired => {
            Identity::Refused(action, Reason::ProgramNotTrusted.into())
        }
    }
}

fn name_of(path: &Path) -> Option<CommandName> {
    path.file_name().and_then(OsStr::to_str)?.parse().ok()
}
