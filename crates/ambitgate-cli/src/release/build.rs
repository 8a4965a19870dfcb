//! `release build`.

use std::path::PathBuf;

use ambitgate::files::shown;
use ambitgate::{Period, Result, Time};
use ambitgate_corpus::{
    self as corpus, Built, DateOrder, Options, ReleaseId, Survey, When, parse_period,
};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::keys::signing_key;
use super::{Csv, note, summary};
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
    /// The public key that must have signed every chunk
    /// [default: `ingestion_key` in ambitgate.toml, else none]
    #[arg(long, value_name = "FILE")]
    ingestion_key: Option<PathBuf>,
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

impl Build {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (csv, at) = (self.csv.wanted(context)?, corpus::Build::time(self.at, self.reviewed)?);
        let out = self.out.as_deref().filter(|_| !self.dry_run);
        if out.is_some() && at > ambitgate::now() {
            note(format_args!("this release is dated {at}, and a gate refuses it until then"));
        }
        let key = out.and(self.key.as_deref()).map(signing_key).transpose()?;
        let survey = self.survey(at)?;
        let build = corpus::Build::run(&survey, out, key.as_ref());

        if context.json() {
            context.print(&build, |_| Ok(()))?;
        } else if csv {
            output::print(|to| summary::excluded_as_csv(to, &survey))?;
            build.notes.iter().for_each(note);
        } else {
            output::print(|to| {
                summary::by_owner(to, &survey, &build.notes, self.all)?;
                let Some(Built { edition, ingestion_key, .. }) = &build.built else {
                    return Ok(());
                };
                if let Some(key) = ingestion_key {
                    writeln!(to, "every chunk must be signed by the ingestion key {key:.12}")?;
                }
                write!(to, "release {edition} ")?;
                match (out.map(shown), &key) {
                    (None, _) => writeln!(to, "would be built; nothing was written"),
                    (Some(out), Some(_)) => writeln!(to, "is signed, in the folder `{out}`"),
                    (Some(out), None) => {
                        writeln!(
                            to,
                            "is unsigned, in the folder `{out}`; sign it with `release sign` or cosign"
                        )
                    }
                }
            })?;
        }
        Ok(build.error.inspect(output::error).map_or(Exit::OK, |error| Exit::from(&error)))
    }

    fn survey(&self, at: Time) -> Result<Survey> {
        let standard_input = |path: PathBuf| if path == *"-" { "/dev/stdin".into() } else { path };
        let options = Options {
            release_id: self.release_id.clone(),
            ingestion_key: self.ingestion_key.clone(),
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
        Ok(survey?)
    }
}
