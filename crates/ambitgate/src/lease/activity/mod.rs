//! What is recorded of a lease while it lives, and how it ends.

pub mod definitions;
pub mod denials;
pub mod end;
pub mod origin;
pub mod presence;
pub mod published;
pub mod quota;
pub mod spend;
pub mod verdict;
