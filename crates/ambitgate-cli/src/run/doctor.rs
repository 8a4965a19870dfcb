//! `doctor`.

use ambitgate::Result;
use ambitgate::api::Outcome;
use ambitgate_core::text::Printable;
use ambitgate_run::diagnose;
use clap::Args;

use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate doctor")]
pub(crate) struct Doctor {}

pub(super) fn run(context: &Context) -> Result<Exit> {
    let diagnosis = diagnose();
    context.print(&diagnosis, |out| {
        if let (Some(kernel), Some(abi)) = (&diagnosis.kernel, diagnosis.landlock_abi) {
            writeln!(out, "Linux {}, Landlock ABI {abi}", Printable(kernel))?;
        }
        match &diagnosis.problem {
            None => writeln!(out, "the sandbox works, and enforces:")?,
            Some(problem) => writeln!(out, "no sandbox: {}", Printable(problem))?,
        }
        for line in &diagnosis.enforces {
            writeln!(out, "  {line}")?;
        }
        if diagnosis.limits_problem.is_some() {
            writeln!(out, "--memory and --max-processes are refused here:")?;
        }
        for line in
            diagnosis.remedy.iter().chain(&diagnosis.limits_problem).flat_map(|it| it.lines())
        {
            writeln!(out, "  {}", Printable(line))?;
        }
        Ok(())
    })?;
    Ok(Outcome::from(diagnosis.sandbox).into())
}
