//! Operations: what the command line, HTTP, Python and a sandbox's supervisor all call.
//!
//! Each is one request type with a name, the callers it is open to, and its answer. An adapter
//! only carries them, so no two adapters can disagree.

mod identity;

pub use self::identity::{Identity, WhoAmI};
pub use crate::engine::{
    Backend, Caller, Catalogue, EvidenceRef, Operation, Outcome, Role, Transport, Wire,
};
use crate::error::encode;
use crate::{Engine, Error, Result};

/// Adds every operation to `catalogue`.
pub fn operations(catalogue: &mut impl Catalogue) {
    crate::gate::operations(catalogue);
    crate::release::operations(catalogue);
    crate::lease::operations(catalogue);
    crate::approval::operations(catalogue);
    crate::check::operations(catalogue);
    crate::evidence::operations(catalogue);
    crate::token::operations(catalogue);
    catalogue.add::<WhoAmI>();
}

/// The serving end of a [`Transport`]: runs the operation `name` on a JSON request.
pub fn dispatch(
    engine: &Engine,
    caller: &Caller,
    name: &str,
    body: &[u8],
) -> Result<(Outcome, Vec<u8>)> {
    let mut dispatch = Dispatch { engine, caller, name, body, answer: None };
    operations(&mut dispatch);
    dispatch.answer.unwrap_or_else(|| {
        let name = ambitgate_core::text::quote(name);
        Err(Error::not_found("operation_unknown", format!("there is no operation {name}")))
    })
}

struct Dispatch<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    name: &'a str,
    body: &'a [u8],
    answer: Option<Result<(Outcome, Vec<u8>)>>,
}

impl Catalogue for Dispatch<'_> {
    fn add<O: Operation>(&mut self) {
        if O::NAME == self.name {
            self.answer = Some(self.caller.may_call::<O>().and_then(|()| {
                let output = O::decode(self.body)?.run(self.engine, self.caller)?;
                Ok((O::outcome(&output), encode(&output)?))
            }));
        }
    }
}
