//! A whole build after its survey, as the command and Python both do it.

use std::path::Path;

use ambitgate::{Digest, Error, Result, Time};
use ambitgate_core::text::quote;
use ambitgate_signing::SigningKey;
use serde::Serialize;

use crate::keys::key_error;
use crate::{Edition, Excluded, Release, Survey, When};

/// The release or the error, and either way what was left out.
#[derive(Debug, Serialize)]
pub struct Build<'a> {
    #[serde(flatten)]
    pub built: Option<Built>,
    #[serde(flatten)]
    pub error: Option<Error>,
    pub excluded: &'a [Excluded],
    /// Safe to print.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Built {
    #[serde(flatten)]
    pub edition: Edition,
    pub source_count: usize,
    pub signed: bool,
    /// The fingerprint of the key that must have signed every chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingestion_key: Option<Digest>,
}

impl<'a> Build<'a> {
    /// Makes the release, signs it if there is a `key`, and writes it if there is an `out`.
    pub fn run(survey: &'a Survey, out: Option<&Path>, key: Option<&SigningKey>) -> Self {
        let mut notes = survey.notes().to_vec();
        let mut build = || {
            let release = Release::of(survey)?;
            let signature = key.map(|key| key.sign(release.manifest()));
            let signature = signature.transpose().map_err(key_error)?;
            out.map(|out| release.publish(out, signature.as_deref())).transpose()?;
            notes.extend_from_slice(release.overruled());
            Ok(Built {
                edition: release.edition().clone(),
                source_count: survey.sources().len(),
                signed: key.is_some(),
                ingestion_key: survey.ingestion_key.as_ref().map(|key| key.fingerprint()),
            })
        };
        let (built, error) = build().map_or_else(|e| (None, Some(e)), |it| (Some(it), None));
        Self { built, error, excluded: survey.excluded(), notes }
    }

    /// The time of a build: `at`, else `SOURCE_DATE_EPOCH`, else now. `reviewed`, the default
    /// review date, must not be after it.
    pub fn time(at: Option<When>, reviewed: Option<When>) -> Result<Time> {
        let epoch = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty());
        let at = match (at, epoch) {
            (Some(at), _) => at.start(),
            (None, None) => ambitgate::now(),
            (None, Some(text)) => {
                let micros = text.trim().parse().ok().and_then(|s: i64| s.checked_mul(1_000_000));
                let time = micros.map(Time::from_micros).filter(|&time| time < Time::MAX);
                time.ok_or_else(|| {
                    let problem = format!("{} is not a count of seconds since 1970", quote(&text));
                    Error::invalid("usage", problem).about("SOURCE_DATE_EPOCH")
                })?
            }
        };
        match reviewed.filter(|reviewed| reviewed.is_future(at)) {
            None => Ok(at),
            Some(future) => {
                let problem =
                    format!("the review date {future} is in the future of this build, {at}");
                Err(Error::invalid("usage", problem).help("give the day of the last review"))
            }
        }
    }
}
