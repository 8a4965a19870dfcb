//! What `doctor` finds.

use ambitgate::Error;
use ambitgate_sandbox::ReadMode;
use serde::Serialize;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Diagnosis {
    /// Whether a trial sandbox started, allowed what it should and denied the rest.
    pub sandbox: bool,
    pub platform: &'static str,
    pub kernel: Option<String>,
    pub landlock_abi: Option<u32>,
    /// What is enforced, and by which part of the kernel.
    pub enforces: Vec<String>,
    /// Why `--memory` and `--max-processes` would be refused, with the remedy on a second line.
    pub limits_problem: Option<String>,
    /// Who opens what the lease that was asked about reads.
    pub reads: Option<ReadMode>,
    pub problem: Option<String>,
    pub remedy: Option<String>,
}

impl Diagnosis {
    pub(super) fn failed(error: Error) -> Self {
        let (problem, remedy) = (Some(error.reason), error.help);
        Self { platform: std::env::consts::OS, problem, remedy, ..Self::default() }
    }
}
