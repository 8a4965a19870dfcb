//! Folders and registers to a release; index audit and sync.
//!
//! A build has three steps. A [`Survey`] reads a corpus and judges each source. A [`Release`] is
//! the bytes made from a survey that passes. [`Release::publish`] puts them in a folder. Time is
//! an argument of each, so the same inputs give the same bytes. A [`Build`] does the last two.

#![forbid(unsafe_code)]

mod build;
mod dates;
mod error;
pub mod index;
mod input;
pub mod keys;
mod name;
mod options;
mod patterns;
mod register;
mod release;
mod release_files;
pub mod report;
mod source;
mod stamp;
mod stated;
mod survey;

pub use ambitgate::release::{Exclusion, ExclusionReason as Reason};
pub use build::{Build, Built};
pub use dates::{DateOrder, When, parse_period};
pub use error::Error;
pub use name::{Edition, ReleaseId};
pub use options::Options;
pub use release::{Published, Release};
pub use source::{Excluded, Source, Trust};
pub use stamp::Stamp;
pub use survey::{Document, InMemory, Survey};
