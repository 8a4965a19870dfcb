//! The Linux layer that confines a process.
