//! An append-only Merkle log and its stores.
