//! `index sync`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ambitgate::{Error, Result};
use ambitgate_corpus::index::{Export, ManifestRef, Plan, Report, Rewrite, Staging, SyncOptions};
use clap::Args;
use serde::Serialize;

use super::args::{Store, StoreArgs, Target};
use super::{failure, report};
use crate::{Context, Exit, input};

#[derive(Args)]
pub(crate) struct Sync {
    /// Write every step to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Carry out the re-stamps and the deletes. An export is rewritten in place
    #[arg(long)]
    apply: bool,
    /// Accept a plan that deletes more than a quarter of the index, up to this many chunks
    #[arg(long, value_name = "COUNT")]
    confirm_delete: Option<u64>,
    /// Once this edition is active: drop the others, and the chunks that only they serve
    #[arg(long, requires = "table")]
    retire: bool,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    pub(super) target: Target,
}

#[derive(Serialize)]
struct Answer<'a> {
    applied: bool,
    #[serde(flatten)]
    before: &'a Report<'a>,
}

impl Sync {
    pub fn run(&self, context: &Context, manifest: ManifestRef<'_>) -> Result<Exit> {
        let (plan, side_table) = self.sync(manifest)?;
        let before = &Report::new(plan.audit(), side_table.as_ref(), false);
        let answer = Answer { applied: self.apply, before };
        context.report(&answer, |out| report::write_sync(out, before, self.apply, self.retire))
    }

    /// The plan is saved before it is applied, since afterwards it cannot be made again.
    fn sync(&self, manifest: ManifestRef<'_>) -> Result<(Plan, Option<Staging>)> {
        let (now, confirmed_deletes) = (ambitgate::now(), self.confirm_delete.unwrap_or(0));
        let options = SyncOptions { retire: self.retire, confirmed_deletes };
        let failed = |error| self.store.failure(error);
        if self.plan.as_deref() == Some(Path::new("-")) {
            return Err(Error::invalid("usage", "--plan needs a file")
                .help("standard output has the report; name a file such as plan.jsonl"));
        }
        let store = self.store.open()?;
        if let Store::Export(path) = store {
            self.check_paths(path)?;
        }
        match (store, self.apply) {
            (Store::Export(path), false) => {
                let plan = Export(input::open(path)?).plan(manifest, now, confirmed_deletes);
                Ok((self.save(plan.map_err(failed)?)?, None))
            }
            (Store::Export(path), true) => {
                let (plan, rewrite) =
                    Rewrite::prepare(path, manifest, now, confirmed_deletes).map_err(failed)?;
                let plan = self.save(plan)?;
                rewrite.commit().map_err(failed)?;
                Ok((plan, None))
            }
            (Store::Pgvector(mut store), false) => {
                let (plan, staging) = store.plan(manifest, now, options).map_err(failed)?;
                Ok((self.save(plan)?, Some(staging)))
            }
            (Store::Pgvector(store), true) => {
                let (plan, staging, prepared) =
                    store.prepare(manifest, now, options).map_err(failed)?;
                let plan = self.save(plan)?;
                prepared.apply(&plan).map_err(failed)?;
                Ok((plan, Some(staging)))
            }
        }
    }

    fn check_paths(&self, export: &Path) -> Result<()> {
        if self.apply && export == Path::new("-") {
            return Err(Error::invalid("usage", "standard input cannot be rewritten")
                .help("give the export as a file, or write the steps out with --plan"));
        }
        let plan = self.plan.as_ref().and_then(|plan| plan.canonicalize().ok());
        if plan.is_some() && plan == export.canonicalize().ok() {
            return Err(Error::invalid("usage", "--plan would overwrite the export"));
        }
        Ok(())
    }

    fn save(&self, plan: Plan) -> Result<Plan> {
        if let Some(path) = &self.plan {
            let mut steps = plan.json_lines().map_err(failure)?;
            let written = File::create(path).and_then(|mut file| io::copy(&mut steps, &mut file));
            written.map_err(|error| ambitgate::files::unwritable(path, error))?;
        }
        Ok(plan)
    }
}
