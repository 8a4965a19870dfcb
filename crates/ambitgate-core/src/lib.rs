//! The rules of leases and releases, with no I/O and no clock.

#![forbid(unsafe_code)]

pub mod context;
mod digest;
pub mod json;
pub mod lease;
pub mod redirect;
pub mod suggest;
pub mod text;
mod time;

pub use digest::{Digest, Hasher, InvalidDigest};
pub use time::{InvalidTime, Period, Time};
