//! Folders and registers to a release; index audit and sync.
//!
//! A build has three steps. A [`Survey`] reads a corpus and judges each source. A [`Release`] is
//! the bytes made from a survey that passes. [`Release::publish`] puts them in a folder. Time is
//! always an argument, so the same inputs give the same bytes.

#![forbid(unsafe_code)]

mod dates;
mod error;
pub mod index;
mod input;
mod patterns;
mod register;
mod release;
pub mod report;
mod settings;
mod source;
mod stamp;
mod stated;
mod survey;

pub use dates::{DateOrder, When, parse_period};
pub use error::Error;
pub use release::{Edition, Published, Release, ReleaseId, replace_file};
pub use source::{Excluded, Objection, Reason, Source, Trust};
pub use stamp::Stamp;
pub use survey::{InMemory, Options, Survey};
