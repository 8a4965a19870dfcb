//! The journal through its public interface.

mod events;
mod stores;
