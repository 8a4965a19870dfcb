//! A pattern that is compiled on first use, so that loading a policy compiles none.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, derive_more::PartialEq)]
#[serde(transparent, bound = "")]
pub struct Compiled<T> {
    pub text: String,
    #[serde(skip)]
    #[partial_eq(skip)]
    compiled: Arc<OnceLock<T>>,
}

impl<T> Compiled<T> {
    pub fn get(&self, compile: impl FnOnce(&str) -> T) -> &T {
        self.compiled.get_or_init(|| compile(&self.text))
    }
}

impl<T> Clone for Compiled<T> {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), compiled: self.compiled.clone() }
    }
}
