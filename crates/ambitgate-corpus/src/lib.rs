//! Folders and registers to a release; index audit and sync.

pub mod index;
