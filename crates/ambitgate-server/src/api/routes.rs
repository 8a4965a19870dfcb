//! Every operation, with its types erased.

use std::collections::HashMap;

use ambitgate::api::{self, Caller, Catalogue, Operation, Outcome};
use ambitgate::{Engine, Error, Result};

use crate::telemetry::Facts;

pub(super) struct Routes(HashMap<&'static str, Route>);

#[derive(Clone, Copy)]
pub(super) struct Route {
    pub name: &'static str,
    pub admits: fn(&Caller) -> Result<()>,
    pub run: fn(&Engine, &Caller, &[u8]) -> Result<Answer>,
}

pub(super) struct Answer {
    pub outcome: Outcome,
    pub json: Vec<u8>,
    pub facts: Facts,
}

impl Routes {
    pub fn all() -> Self {
        let mut routes = Self(HashMap::new());
        api::operations(&mut routes);
        routes
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    pub fn get(&self, name: &str) -> Option<Route> {
        self.0.get(name).copied()
    }
}

impl Catalogue for Routes {
    fn add<O: Operation>(&mut self) {
        self.0
            .insert(O::NAME, Route { name: O::NAME, admits: Caller::may_call::<O>, run: run::<O> });
    }
}

fn run<O: Operation>(engine: &Engine, caller: &Caller, body: &[u8]) -> Result<Answer> {
    let operation = O::decode(if body.is_empty() { b"{}" } else { body })?;
    Answer::of::<O>(&engine.call_as(caller, operation)?)
}

impl Answer {
    pub fn of<O: Operation>(output: &O::Output) -> Result<Self> {
        let json = serde_json::to_vec(output);
        let json = json.map_err(|error| Error::unavailable("internal_error", error))?;
        Ok(Self { outcome: O::outcome(output), json, facts: Facts::of(output) })
    }
}
