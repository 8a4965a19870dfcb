//! From folders of documents to releases, through the public API.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod files;
mod git;
mod pages;
mod register;
mod release;
mod reports;
mod rules;
mod workbook;

use std::fs;
use std::path::PathBuf;

use ambitgate_core::Time;
use ambitgate_corpus::{Error, Exclusion, Options, Published, Release, Source, Survey};
use tempfile::TempDir;

const NOW: &str = "2025-11-15T12:00:00Z";

/// A corpus in a temporary folder, with the options of its next build.
struct Corpus {
    folder: TempDir,
    root: PathBuf,
    options: Options,
    now: Time,
}

impl Corpus {
    /// With no defaults, so a source is in only by what is stated about it.
    fn bare() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("corpus");
        fs::create_dir(&root).unwrap();
        Self { folder, root, options: Options::default(), now: NOW.parse().unwrap() }
    }

    /// With defaults under which a plain file is in until 2026-04-30.
    fn with_defaults() -> Self {
        let options = Options {
            owner: Some("docs".into()),
            max_age: Some("180d".parse().unwrap()),
            reviewed: Some("2025-11-01".parse().unwrap()),
            ..Options::default()
        };
        Self { options, ..Self::bare() }
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn page(&self, name: &str, front_matter: &str) -> &Self {
        self.write(name, format!("---\n{front_matter}\n---\n# {name}\n"))
    }

    /// Files that state nothing, each with its own content.
    fn plain(&self, names: &[&str]) -> &Self {
        names.iter().fold(self, |corpus, name| corpus.write(name, name))
    }

    fn try_survey(&self) -> Result<Survey, Error> {
        Survey::take(&self.root, &self.options, self.now, |_| {})
    }

    fn survey(&self) -> Survey {
        self.try_survey().unwrap()
    }

    fn release(&self) -> Release {
        Release::of(&self.survey()).unwrap()
    }

    /// Builds into a folder beside the corpus, and reads it back.
    fn publish(&self, name: &str) -> Published {
        let out = self.folder.path().join(name);
        self.release().publish(&out, None).unwrap();
        Published::open(&out.join("manifest.json")).unwrap()
    }

    /// The message and the help of a build that must fail.
    #[track_caller]
    fn failure(&self) -> String {
        let error = self.try_survey().and_then(|survey| Release::of(&survey)).unwrap_err();
        format!("{error}\n{}", error.help().unwrap_or_default())
    }

    /// A line for each source: `id owner expiry` if it is in, then `id: reason` if it is out.
    fn outcome(&self) -> Vec<String> {
        let survey = self.survey();
        let inside = survey.sources().iter().map(|source| {
            format!("{} {} {}", source.source_id, source.owner, source.expires_at.to_utc().date())
        });
        let outside = survey.excluded().iter();
        inside
            .chain(outside.map(|out| format!("{}: {}", out.source_id, out.objection.reason)))
            .collect()
    }

    fn ids(&self) -> Vec<String> {
        self.survey().sources().iter().map(|source| source.source_id.clone()).collect()
    }

    #[track_caller]
    fn source(&self, id: &str) -> Source {
        let survey = self.survey();
        let found = survey.sources().iter().find(|source| source.source_id == id);
        found.unwrap_or_else(|| panic!("{id} is not in: {:?}", survey.excluded())).clone()
    }

    fn reasons(&self, id: &str) -> Vec<String> {
        let survey = self.survey();
        let out = survey.excluded().iter().filter(|out| out.source_id == id);
        out.flat_map(|out| out.objections()).map(|it| it.reason.to_string()).collect()
    }

    #[track_caller]
    fn objection(&self, id: &str) -> Exclusion {
        let survey = self.survey();
        survey.excluded().iter().find(|out| out.source_id == id).unwrap().objection.clone()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in: {text}");
    }
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

/// `text` with a few characters replaced, dropped or added.
fn mistyped(text: &str, chance: &mut fastrand::Rng) -> String {
    let slips: Vec<char> = "\"'-:,;/.\n\r\t #*&[]{}<>=!|é\u{feff}\0Z0199".chars().collect();
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..chance.usize(1..4) {
        let at = chance.usize(..chars.len());
        let added: Vec<_> =
            (0..chance.usize(..3)).map(|_| slips[chance.usize(..slips.len())]).collect();
        chars.splice(at..at + chance.usize(..2), added);
    }
    chars.into_iter().collect()
}
