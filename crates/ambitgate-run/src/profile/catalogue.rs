//! The profiles that can be named: the user's own, then those that are built in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ambitgate::lease::CommandName;
use ambitgate::{Error, Home, Result, files};
use ambitgate_core::text::{Printable, quote};
use serde::Serialize;

use super::file::Profile;
use crate::Variable;

const MAX_FILE_BYTES: u64 = 1 << 20;

const BUILT_IN: &[(&str, &str)] = &[
    ("c", include_str!("../../profiles/c.toml")),
    ("claude", include_str!("../../profiles/claude.toml")),
    ("codex", include_str!("../../profiles/codex.toml")),
    ("gemini", include_str!("../../profiles/gemini.toml")),
    ("go", include_str!("../../profiles/go.toml")),
    ("java", include_str!("../../profiles/java.toml")),
    ("node", include_str!("../../profiles/node.toml")),
    ("python", include_str!("../../profiles/python.toml")),
    ("rust", include_str!("../../profiles/rust.toml")),
    ("shell", include_str!("../../profiles/shell.toml")),
];

pub struct Catalogue {
    folder: PathBuf,
}

/// A line of `profile list`.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    /// `None` for one that is built in.
    pub file: Option<PathBuf>,
}

impl Catalogue {
    pub fn new(home: &Home) -> Self {
        Self { folder: home.path().join("profiles") }
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        let listed = |name: String| {
            let description = self.load(&name)?.description;
            Ok(Listed { file: self.file(&name), name, description })
        };
        self.names().into_iter().map(listed).collect()
    }

    /// The profile's file, as it was written.
    pub fn text(&self, name: &str) -> Result<String> {
        if let Some(file) = self.file(name) {
            return files::read_text(&file, MAX_FILE_BYTES);
        }
        let found = BUILT_IN.iter().find(|(known, _)| *known == name);
        found.map(|(_, text)| text.to_string()).ok_or_else(|| {
            let names = Vec::from_iter(self.names()).join(", ");
            Error::invalid("profile_unknown", format!("there is no profile {}", quote(name))).help(
                format!("use one of {names}, or write your own in {}", files::shown(&self.folder)),
            )
        })
    }

    /// Each profile once, after those that it includes.
    pub(super) fn with_included(&self, names: &[String]) -> Result<Vec<(String, Profile)>> {
        let mut found = Vec::new();
        self.collect(names, &mut BTreeSet::new(), &mut found).map(|()| found)
    }

    fn collect(
        &self,
        names: &[String],
        seen: &mut BTreeSet<String>,
        found: &mut Vec<(String, Profile)>,
    ) -> Result<()> {
        for name in names {
            if seen.insert(name.clone()) {
                let profile = self.load(name)?;
                self.collect(&profile.include, seen, found)?;
                found.push((name.clone(), profile));
            }
        }
        Ok(())
    }

    fn load(&self, name: &str) -> Result<Profile> {
        let text = self.text(name)?;
        let invalid = |reason: String| {
            let file = self.file(name).map_or_else(|| name.into(), |file| files::shown(&file));
            Error::invalid("profile_invalid", Printable(&reason)).about(file)
        };
        let profile: Profile = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            invalid(format!("line {}: {}", before.split('\n').count(), error.message()))
        })?;
        for variable in profile.environment.pass.iter().chain(profile.environment.set.keys()) {
            Variable::new(variable, None)
                .map_err(|reason| invalid(format!("{}: {reason}", quote(variable))))?;
        }
        profile.check().map_err(invalid)?;
        Ok(profile)
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        // A command's name has the same safe shape: one part of a path, with no dot in front.
        let file = self.folder.join(format!("{}.toml", name.parse::<CommandName>().ok()?));
        file.symlink_metadata().is_ok().then_some(file)
    }

    fn names(&self) -> BTreeSet<String> {
        let name = |path: &Path| Some(path.file_name()?.to_str()?.strip_suffix(".toml")?.into());
        let own = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = own.filter_map(|entry| name(&entry.path()));
        let own = own.filter(|name: &String| self.file(name).is_some());
        own.chain(BUILT_IN.iter().map(|(name, _)| name.to_string())).collect()
    }
}
