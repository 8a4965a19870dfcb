//! A corpus that is in no folder: a wiki, a bucket, the rows of a table, or a fuzzer's input.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use ambitgate_core::context::limits;
use ambitgate_core::{Digest, Time};

use super::judge::Judge;
use super::walk::Listed;
use super::{Options, Survey, file};
use crate::Error;
use crate::input::{decode, read_public_key};
use crate::patterns::nfc;
use crate::register::{Entry, Register};
use crate::stated::settings::{self, Settings};
use crate::stated::{CodeOwners, Stated, Value};

/// The contents of a corpus's files. It has no ignore files and no git history.
#[derive(Debug, Clone, Default)]
pub struct InMemory<'a> {
    pub settings: &'a [u8],
    pub register: &'a [u8],
    pub codeowners: &'a [u8],
    pub sources: Vec<Document<'a>>,
}

/// A source that is not a file.
#[derive(Debug, Clone, Default)]
pub struct Document<'a> {
    pub id: &'a str,
    pub content: &'a [u8],
    /// Keys and values as front matter has them. They count as a row of the register does.
    pub stated: Vec<(&'a str, &'a str)>,
}

impl<'a> Document<'a> {
    /// By the id that each has in a release.
    pub(crate) fn by_id(all: &'a [Self]) -> Result<BTreeMap<String, &'a Self>, Error> {
        let mut by_id = BTreeMap::new();
        for document in all {
            let id = nfc(document.id);
            let problem = match id.len() {
                0 => "its id is empty",
                length if length > limits::VALUE_BYTES => "its id is over 4096 bytes",
                _ if by_id.insert(id, document).is_some() => "two sources have this id",
                _ => continue,
            };
            return Err(Error::Document { id: document.id.into(), problem });
        }
        Ok(by_id)
    }
}

impl InMemory<'_> {
    /// As [`Survey::take`].
    pub fn survey(&self, options: &Options, now: Time) -> Result<Survey, Error> {
        let path = Path::new(settings::FILE_NAME);
        let settings = Settings::parse(path, &decode(path, self.settings)?, options.date_order)?;
        let sheet = options.sheet.as_deref().or(settings.sheet.as_deref());
        let register = match self.register {
            [] => None,
            bytes => Register::parse(Path::new("register"), bytes, sheet, &settings)?,
        };
        let path = Path::new("CODEOWNERS");
        let codeowners = CodeOwners::parse(path, &decode(path, self.codeowners)?, "")?;
        let ingestion_key = options.ingestion_key.as_deref().map(read_public_key).transpose()?;

        let (mut register, sources) =
            (register.unwrap_or_default(), Document::by_id(&self.sources)?);
        for (id, document) in sources.iter().filter(|(_, it)| !it.stated.is_empty()) {
            let pairs =
                document.stated.iter().map(|&(key, it)| (key.into(), Value::Text(it.into())));
            let stated = Stated::of("the source", &Vec::from_iter(pairs), &settings);
            register.entries.insert(id.clone(), Entry { row: 0, stated, has_id: true });
        }
        let mut judge = Judge::new(now, options, settings, register, codeowners, HashMap::new());
        let listed = sources.keys().map(|id| Listed {
            source_id: id.clone(),
            path: Ok(id.into()),
            is_link: false,
        });
        let mut verdicts = judge.rows_without_files(&Vec::from_iter(listed));
        for (id, Document { content, .. }) in sources {
            let (digest, page) = file::examine(&id, Digest::of(content), content, &judge.settings);
            verdicts.push(judge.source(id, digest, &page));
        }
        Ok(Survey { ingestion_key, ..judge.conclude(verdicts, &HashMap::new()) })
    }
}
