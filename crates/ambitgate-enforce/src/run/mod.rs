//! The supervisor of a confined run.
