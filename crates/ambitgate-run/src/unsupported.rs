//! Systems that have no sandbox. Nothing here can be made, so nothing runs unconfined by mistake.

use ambitgate::api::Backend;
use ambitgate::lease::Grant;
use ambitgate::{Error, Result};

use super::{Diagnosis, HomeLayout, Job, Outcome, Piped, ReadMode};

pub enum Launcher {}

pub enum Confined {}

impl Launcher {
    pub fn new() -> Result<Self> {
        Err(no_sandbox())
    }

    pub fn run(self, _: &Backend, _: Job, _: impl FnMut(&str)) -> Result<Outcome> {
        match self {}
    }

    pub fn spawn_piped(self, _: &Backend, _: Job) -> Result<Piped> {
        match self {}
    }
}

impl Confined {
    pub fn wait(&self, _: impl FnMut(&str)) -> Result<Outcome> {
        match *self {}
    }

    pub fn terminate(&self) {}

    pub fn kill(&self) {}
}

pub fn diagnose() -> Diagnosis {
    Diagnosis::failed(no_sandbox())
}

pub fn read_mode(_: &Grant, _: &HomeLayout) -> Result<ReadMode> {
    Err(no_sandbox())
}

fn no_sandbox() -> Error {
    Error::refused("sandbox_unavailable", "the sandbox needs Linux")
        .help("`run --advisory` runs the command unconfined, with the proxy in its environment")
}
