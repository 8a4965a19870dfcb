//! The two Landlock domains: init's, and inside it the command's.
//!
//! The command can change no file by its own power, and read only where programs live, or what
//! its [`ReadMode`] leaves to the kernel. Everything else is done for it by init, so a call that
//! somehow passes the filter untrapped fails.

use std::os::fd::AsFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus,
};

use super::command::Stream;
use super::paths::public_files;
use super::view::{Area, OWN_DIRECTORY, SUPERVISOR_SOCKET, View};
use super::{Kernel, Step};
use crate::{Error, ReadMode};

/// Where the system's settings are. Landlock cannot go by a file's mode, so each gets a rule.
const SETTINGS: [&str; 3] = ["/etc", "/usr/etc", "/usr/local/etc"];

/// A set of rules that a process has yet to enter.
#[derive(Debug)]
pub struct Domain {
    ruleset: RulesetCreated,
    handled: BitFlags<AccessFs>,
}

impl Domain {
    /// Bounds what a fault in init could do: it writes only where the lease may.
    pub fn of_init(kernel: &Kernel, view: &View, streams: &[Stream]) -> Result<Self, Error> {
        let mut domain = Self::handling(kernel, AccessFs::Execute | AccessFs::ResolveUnix)?;
        domain = domain.allow("/", AccessFs::ReadFile | AccessFs::ReadDir)?;
        let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
        for (path, area) in view.areas() {
            domain = match area {
                Area::Workspace | Area::Repository | Area::Private => {
                    domain.allow(path, !devices)?
                }
                Area::Devices => domain.allow(path, AccessFs::WriteFile | AccessFs::Truncate)?,
                Area::Programs | Area::Public | Area::Processes => domain,
            };
        }
        // So that `/dev/stdout` can be opened, wherever the user pointed it.
        for stream in streams.iter().filter(|stream| stream.has_path) {
            let mut rights = BitFlags::empty();
            rights.set(AccessFs::ReadFile, stream.direction.reads);
            rights.set(AccessFs::WriteFile | AccessFs::Truncate, stream.direction.writes);
            domain = domain.allow_file(&stream.file, rights).step("allow a standard stream")?;
        }
        Ok(domain)
    }

    pub fn of_command(kernel: &Kernel, view: &View) -> Result<Self, Error> {
        let mut domain = Self::handling(kernel, BitFlags::empty())?;
        // The kernel wants both rights to start a program. Mounts decide which files can.
        for path in view.program_trees() {
            domain = domain.allow(path, AccessFs::ReadFile | AccessFs::Execute)?;
        }
        for path in view.socket_directories() {
            domain = domain.allow(path, AccessFs::MakeSock.into())?;
        }
        // A program gets the near end of a new terminal by `ioctl`, which names no path.
        domain = domain.allow("/dev/pts", AccessFs::ReadFile | AccessFs::WriteFile)?;
        domain.allow(SUPERVISOR_SOCKET, AccessFs::ResolveUnix.into())
    }

    /// Adds what the command opens by its own power in this mode.
    pub fn reading(
        mut self,
        mode: &ReadMode,
        view: &View,
        streams: &[Stream],
    ) -> Result<Self, Error> {
        if !matches!(mode, ReadMode::Trapped { .. }) {
            self = self.allow("/", AccessFs::ReadDir.into())?;
        }
        if *mode != ReadMode::Direct {
            return Ok(self);
        }
        let read = AccessFs::ReadFile.into();
        for path in view.areas().map(|(path, _)| path).chain([OWN_DIRECTORY.as_ref()]) {
            self = self.allow(path, read)?;
        }
        for stream in streams.iter().filter(|it| it.has_path && it.direction.reads) {
            self = self.allow_file(&stream.file, read).step("allow a standard stream")?;
        }
        for file in SETTINGS.into_iter().flat_map(|top| public_files(top.as_ref())) {
            self = self.allow_file(file, read).step("allow the system's settings")?;
        }
        Ok(self)
    }

    /// Binds this process and its descendants, for good.
    pub fn enter(self) -> Result<(), Error> {
        let status = self.ruleset.restrict_self().step("enter a Landlock domain")?;
        match status.ruleset {
            RulesetStatus::FullyEnforced => Ok(()),
            _ => Err("the kernel enforces only part of it").step("enter a Landlock domain"),
        }
    }

    /// Restricts every right that this kernel knows, but for `free` and requests to devices.
    fn handling(kernel: &Kernel, free: BitFlags<AccessFs>) -> Result<Self, Error> {
        let abi = ABI::from(kernel.landlock_abi.min(Kernel::UNIX_SOCKET_ABI).cast_signed());
        let handled = AccessFs::from_all(abi) & !(free | AccessFs::IoctlDev);
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(handled).and_then(Ruleset::create);
        Ok(Self { ruleset: ruleset.step("create a Landlock ruleset")?, handled })
    }

    fn allow(self, path: impl AsRef<Path>, rights: BitFlags<AccessFs>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = PathFd::new(path).step("open a path for Landlock")?;
        self.allow_file(file, rights).step(format_args!("allow {}", path.display()))
    }

    fn allow_file(
        self,
        file: impl AsFd,
        rights: BitFlags<AccessFs>,
    ) -> Result<Self, landlock::RulesetError> {
        let rights = rights & self.handled;
        if rights.is_empty() {
            return Ok(self);
        }
        Ok(Self { ruleset: self.ruleset.add_rule(PathBeneath::new(file, rights))?, ..self })
    }
}
