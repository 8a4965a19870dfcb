//! Git's configuration: listed by git itself, and written back in its syntax.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// One setting. Git gives its section and its name in lower case.
#[derive(Debug, Clone, Default)]
pub struct Setting {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
    /// `None` for a name that stands alone, which means true.
    pub value: Option<Vec<u8>>,
    /// The directory of the file that it is in.
    pub directory: PathBuf,
    pub is_system: bool,
}

/// Which settings to list.
pub enum Source<'a> {
    /// The system's, the user's and the environment's, without what they include.
    User,
    /// One file's, without what it includes.
    File(&'a Path),
    /// Those of the repository in this directory, with what they include.
    Repository(&'a Path),
}

/// A `git config --list` that is under way.
pub struct Listing {
    git: io::Result<Child>,
    directory: PathBuf,
}

impl Listing {
    pub fn start(mut command: Command, source: Source) -> Self {
        command
            .args(["config", "--list", "--null", "--show-scope", "--show-origin"])
            .env_remove("GIT_CONFIG");
        // This keeps git from finding a repository.
        command.env("GIT_DIR", "/dev/null").current_dir("/");
        match source {
            Source::User => command.arg("--no-includes"),
            Source::File(file) => command.args(["--no-includes", "--file"]).arg(file),
            Source::Repository(top) => {
                command.args(["--includes", "--local"]).env_remove("GIT_DIR").current_dir(top)
            }
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let directory = command.get_current_dir().map(Path::to_owned).unwrap_or_default();
        Self { git: command.spawn(), directory }
    }

    pub fn finish(self) -> io::Result<Vec<Setting>> {
        let output = self.git?.wait_with_output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
        }
        let fields: Vec<&[u8]> = output.stdout.split(|byte| *byte == 0).collect();
        let settings = fields.as_chunks().0.iter().filter_map(|[scope, origin, setting]| {
            let file = OsStr::from_bytes(origin.strip_prefix(b"file:").unwrap_or_default());
            let directory = self.directory.join(Path::new(file).parent().unwrap_or("".as_ref()));
            Some(Setting { directory, is_system: *scope == b"system", ..Setting::parse(setting)? })
        });
        Ok(settings.collect())
    }
}

impl Setting {
    /// From the key and, after a line break, the value.
    pub fn parse(listed: &[u8]) -> Option<Self> {
        let mut parts = listed.splitn(2, |byte| *byte == b'\n');
        let (key, value) = (parts.next()?, parts.next());
        let is_dot = |byte: &u8| *byte == b'.';
        let (first, last) = (key.iter().position(is_dot)?, key.iter().rposition(is_dot)?);
        Some(Self {
            section: String::from_utf8_lossy(&key[..first]).into(),
            subsection: (first < last).then(|| key[first + 1..last].into()),
            name: String::from_utf8_lossy(&key[last + 1..]).into(),
            value: value.map(Vec::from),
            ..Self::default()
        })
    }

    /// With `*` for its subsection, which may hold a password.
    pub fn key(&self) -> String {
        let middle = if self.subsection.is_some() { ".*." } else { "." };
        [&self.section, middle, &self.name].concat()
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default())
    }

    pub fn subsection_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.subsection.as_deref().unwrap_or_default())
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.text().to_lowercase().as_str() {
            _ if self.value.is_none() => Some(true),
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" | "" => Some(false),
            _ => None,
        }
    }

    /// The value as a path, with `~` expanded.
    pub fn path(&self, home: Option<&Path>) -> PathBuf {
        let value = self.value.as_deref().unwrap_or_default();
        let path =
            Path::new(OsStr::from_bytes(value.strip_prefix(b":(optional)").unwrap_or(value)));
        match (path.strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        }
    }

    pub fn set(&mut self, value: impl AsRef<OsStr>) {
        self.value = Some(value.as_ref().as_bytes().into());
    }

    pub fn write(&self, file: &mut Vec<u8>) {
        let quoted = |before: &str, text: &Option<Vec<u8>>, file: &mut Vec<u8>| {
            let Some(text) = text else { return };
            file.extend(before.bytes().chain([b'"']));
            for byte in text {
                match byte {
                    b'\n' => file.extend(br"\n"),
                    b'"' | b'\\' => file.extend([b'\\', *byte]),
                    _ => file.push(*byte),
                }
            }
            file.push(b'"');
        };
        file.extend(format!("[{}", self.section).bytes());
        quoted(" ", &self.subsection, file);
        file.extend(format!("]\n\t{}", self.name).bytes());
        quoted(" = ", &self.value, file);
        file.push(b'\n');
    }
}
