//! `release build`.

use std::env;
use std::path::PathBuf;

use ambitgate::files::shown;
use ambitgate::{Error, Period, Result, Time};
use ambitgate_core::text::quote;
use ambitgate_corpus::{
    DateOrder, Edition, Excluded, Options, Release, ReleaseId, Survey, When, parse_period,
};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::keys::{key_error, signing_key};
use super::{Csv, corpus_error, note, summary};
use crate::{Context, Exit, output};

#[derive(Args)]
#[command(after_help = "\
Owners and dates come from a register, front matter, freshness comments, ambitgate.toml and
CODEOWNERS. Exit status 1: a critical source is left out, none is eligible, or claims conflict.

Examples:
  ambitgate release build docs --dry-run
  ambitgate release build docs --out release --key docs.key --max-age 180d")]
pub(crate) struct Build {
    /// The root of the corpus
    #[arg(value_name = "DIR")]
    root: PathBuf,
    /// The folder for the release. One that is there is replaced whole, or not at all
    #[arg(long, value_name = "OUT", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// Sign with this private key [default: leave the release unsigned]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// What chunks are stamped with. A new one needs every chunk stamped again
    /// [default: `release_id` in ambitgate.toml, else main]
    #[arg(long, value_name = "ID")]
    release_id: Option<ReleaseId>,
    /// A CSV or xlsx table of sources [default: register.csv or register.xlsx in DIR]
    #[arg(long, value_name = "FILE")]
    register: Option<PathBuf>,
    /// The register's sheet, in a workbook with several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The owner of sources that state none
    #[arg(long)]
    owner: Option<String>,
    /// How long a review lasts, for sources that do not say: 180d, "6 months"
    #[arg(long, value_name = "PERIOD", value_parser = parse_period)]
    max_age: Option<Period>,
    /// The review date of sources that state none
    #[arg(long, value_name = "DATE")]
    reviewed: Option<When>,
    /// How to read 03/04/2027: day-first or month-first
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Build as of this time, for the same bytes again [default: $SOURCE_DATE_EPOCH, else now]
    #[arg(long, value_name = "TIME")]
    at: Option<When>,
    /// Report, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// List every source that is left out, however many an owner has
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    csv: Csv,
}

/// What `--json` prints: the release or the error, and either way what was left out.
#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    built: Option<Built<'a>>,
    #[serde(flatten)]
    error: Option<&'a Error>,
    excluded: &'a [Excluded],
    notes: &'a [String],
}

#[derive(Serialize)]
struct Built<'a> {
    #[serde(flatten)]
    edition: &'a Edition,
    source_count: usize,
    signed: bool,
}

impl Build {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (csv, at) = (self.csv.wanted(context)?, self.time()?);
        let out = self.out.as_deref().filter(|_| !self.dry_run);
        let key = out.and(self.key.as_deref()).map(signing_key).transpose()?;
        let survey = self.survey(at)?;
        let release = Release::of(&survey).map_err(corpus_error).and_then(|release| {
            let signature = key.as_ref().map(|key| key.sign(release.manifest()));
            let signature = signature.transpose().map_err(key_error)?;
            let published = out.map(|out| release.publish(out, signature.as_deref()));
            published.transpose().map_err(corpus_error)?;
            Ok(release)
        });

        let overruled = release.as_ref().map_or(&[][..], Release::overruled);
        let notes = [survey.notes(), overruled].concat();
        if context.json() {
            let built = release.as_ref().ok().map(|release| Built {
                edition: release.edition(),
                source_count: survey.sources().len(),
                signed: key.is_some(),
            });
            let (error, excluded) = (release.as_ref().err(), survey.excluded());
            context.print(&Answer { built, error, excluded, notes: &notes }, |_| Ok(()))?;
        } else if csv {
            output::print(|to| summary::excluded_as_csv(to, &survey))?;
            notes.iter().for_each(note);
        } else {
            output::print(|to| {
                summary::by_owner(to, &survey, &notes, self.all)?;
                let Ok(id) = release.as_ref().map(Release::edition) else { return Ok(()) };
                match (out.map(shown), &key) {
                    (None, _) => writeln!(to, "release {id} would be built; nothing was written"),
                    (Some(out), Some(_)) => writeln!(to, "release {id} is in {out}, signed"),
                    (Some(out), None) => writeln!(
                        to,
                        "release {id} is in {out}, unsigned; sign it with `release sign` or cosign"
                    ),
                }
            })?;
        }
        Ok(release.inspect_err(output::error).map_or_else(|error| Exit::from(&error), |_| Exit::OK))
    }

    fn time(&self) -> Result<Time> {
        let now = ambitgate::now();
        let at = match (self.at, env::var("SOURCE_DATE_EPOCH").ok().filter(|s| !s.is_empty())) {
            (Some(at), _) => at.start(),
            (None, None) => now,
            (None, Some(text)) => {
                let micros = text.trim().parse().ok().and_then(|s: i64| s.checked_mul(1_000_000));
                let time = micros.map(Time::from_micros).filter(|&time| time < Time::MAX);
                time.ok_or_else(|| {
                    let problem = format!("{} is not a count of seconds since 1970", quote(&text));
                    Error::invalid("usage", problem).about("SOURCE_DATE_EPOCH")
                })?
            }
        };
        if at > now && !self.dry_run {
            note(format_args!("a gate that takes this release refuses any built before {at}"));
        }
        match self.reviewed.filter(|reviewed| reviewed.is_future(at)) {
            None => Ok(at),
            Some(future) => {
                let problem = format!("`--reviewed {future}` is in the future of this build, {at}");
                Err(Error::invalid("usage", problem).help("give the day of the last review"))
            }
        }
    }

    fn survey(&self, at: Time) -> Result<Survey> {
        let standard_input = |path: PathBuf| if path == *"-" { "/dev/stdin".into() } else { path };
        let options = Options {
            release_id: self.release_id.clone(),
            register: self.register.clone().map(standard_input),
            sheet: self.sheet.clone(),
            date_order: self.date_order,
            owner: self.owner.clone(),
            max_age: self.max_age,
            reviewed: self.reviewed,
            out: self.out.clone(),
        };
        // It draws on standard error, and only if that is a terminal.
        let style = ProgressStyle::with_template("hashing {human_pos} of {human_len} {wide_bar}");
        let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
        let (visible, sized) = (!bar.is_hidden(), std::sync::Once::new());
        let survey = Survey::take(&self.root, &options, at, |total| {
            if visible {
                sized.call_once(|| bar.set_length(total as u64));
                bar.inc(1);
            }
        });
        bar.finish_and_clear();
        survey.map_err(corpus_error)
    }
}
