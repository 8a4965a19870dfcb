//! A model call that rests on no PASS.

use ambitgate_core::context::limits;
use ambitgate_core::text::{quote, shorten};
use ambitgate_journal::{Event, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Assembly;
use super::assembly::{is_zero, remarks, status};
use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Outcome, Replayed, Role};
use crate::lease::activity::quota;
use crate::{Digest, Engine, Error, ErrorKind, Result, Time, lease};

/// Record a model call that is sent no chunks, such as an agent's first, before it is made.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelCall {
    /// The caller's own name for the request.
    pub request_id: String,
    /// The live lease whose timeline this call belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease_id: Option<String>,
    /// The digest of what is sent to the model.
    pub context_sha256: Digest,
    /// The program marked this call as needing no PASS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ungated: bool,
    /// How many messages of the conversation were left out of this call.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub withheld_messages: usize,
}

impl Operation for ModelCall {
    const NAME: &'static str = "model-call";
    const ROLES: &'static [Role] = &[Role::Retriever, Role::Holder];
    type Output = Assembly;

    fn run(mut self, engine: &Engine, caller: &Caller) -> Result<Assembly> {
        self.request_id = shorten(&self.request_id, limits::VALUE_BYTES).into_owned();
        if let Caller::Holder { lease_id } = caller {
            self.lease_id.get_or_insert_with(|| lease_id.clone());
        }
        let (context_sha256, by) = (self.context_sha256, caller.clone());
        quota::write_for(engine, caller, None, move |tx| {
            let live = |lease_id: &String| lease::require_live(tx, &by, lease_id, tx.now());
            let refusal = self.lease_id.as_ref().map(live).and_then(Result::err);
            // Nobody may write into the timeline of a lease that is out of their reach.
            let out_of_reach = [ErrorKind::Forbidden, ErrorKind::NotFound];
            if refusal.as_ref().is_some_and(|it| out_of_reach.contains(&it.kind)) {
                self.lease_id = None;
            }
            let record = ModelCallRecord { call: self, caller: by.to_string(), refusal };
            let evidence = EvidenceRef { id: tx.append(&record)? };
            Ok::<_, Error>(Assembly { context_sha256, evidence, refusal: record.refusal })
        })
    }

    fn outcome(call: &Assembly) -> Outcome {
        call.refusal.is_none().into()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ModelCallRecord {
    #[serde(flatten)]
    pub call: ModelCall,
    caller: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Error>,
}

impl Event for ModelCallRecord {
    const KIND: &'static str = "model_call";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("status", status(self.refusal.as_ref()));
        add("request", &self.call.request_id);
        self.call.lease_id.iter().for_each(|id| add("lease", id));
    }
}

impl Evidence for ModelCallRecord {
    fn summary(&self) -> String {
        let ModelCall { context_sha256, ungated, withheld_messages, .. } = self.call;
        let request = quote(&self.call.request_id);
        match &self.refusal {
            None => format!(
                "a model call with no chunks for request {request} sent as {context_sha256:.12}{}",
                remarks(ungated, withheld_messages)
            ),
            Some(refusal) => format!("a model call for request {request} refused: {refusal}"),
        }
    }

    fn fault(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    fn replay(&self, _: &Engine, before: &dyn State, at: Time) -> Result<Replayed> {
        let lease_id = self.call.lease_id.as_ref().filter(|_| self.refusal.is_none());
        Ok(match lease_id.map(|id| lease::require_live(before, &Caller::Operator, id, at)) {
            Some(Err(error)) => Replayed::Differs(format!("its lease was not live: {error}")),
            _ => Replayed::Same,
        })
    }
}
