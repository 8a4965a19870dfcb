//! The folder that holds an installation's keys, policy and embedded journal.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Error, Result, files};

/// Where state lives. Naming a home touches nothing; opening an engine creates it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home(PathBuf);

impl Home {
    /// `folder` if given, else `$AMBITGATE_HOME`, else the user's state directory.
    pub fn locate(folder: Option<&Path>) -> Result<Self> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = || {
            let xdg = variable("XDG_STATE_HOME").filter(|path| path.is_absolute());
            Some(xdg.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("ambitgate"))
        };
        let folder =
            folder.map(PathBuf::from).or_else(|| variable("AMBITGATE_HOME")).or_else(state);
        let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
        folder.map(Self).ok_or_else(|| {
            Error::invalid("home_unknown", "there is no folder to keep state in")
                .help("pass --home, or set AMBITGATE_HOME")
        })
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The root policy, which need not exist.
    pub fn policy_file(&self) -> PathBuf {
        self.0.join("policy.toml")
    }

    /// The embedded journal's database.
    pub fn journal_file(&self) -> PathBuf {
        self.0.join("journal").join("journal.db")
    }

    /// A file among the home's keys.
    pub fn key_file(&self, name: &str) -> PathBuf {
        self.0.join("keys").join(name)
    }

    /// The signers that this home's operator has activated releases from.
    pub(crate) fn trust_folder(&self) -> PathBuf {
        self.0.join("trust")
    }

    /// The text of a key file, made by `generate` on first use. Racing processes get the same one.
    pub(crate) fn secret(
        &self,
        name: &str,
        generate: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let path = self.key_file(name);
        if !path.exists() {
            files::create(&path, generate()?.as_bytes())?;
        }
        files::read_text(&path, files::SMALL)
    }
}

/// Bytes from the operating system's generator.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::unavailable("no_randomness", error))?;
    Ok(bytes)
}
