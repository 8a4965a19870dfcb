//! Keeps a vector index in step with a release.
