//! The Linux layer that confines a process to a lease.
//!
//! A supervisor hands a `Sandbox` a [`Plan`] and hears [`Event`]s. Three processes stand between
//! it and the command, each with less power than the one before:
//!
//! | Process | Holds | Job |
//! |---|---|---|
//! | keeper | every capability in the new namespaces; unseen from inside | makes single files executable; ends the sandbox at expiry, or when the supervisor dies |
//! | init | PID 1, `CAP_SYS_PTRACE`, a Landlock domain | asks the lease about each path, then performs the call itself |
//! | command | a narrower Landlock domain, a seccomp filter | the user's program and all that it starts |
//!
//! The keeper is a fresh image of the supervisor's program, so none of the three has any of the
//! supervisor's memory.
//!
//! This crate records nothing. Of the engine it uses only the permit that starts a program.

mod exit_timer;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod protected;

pub use exit_timer::ExitTimer;
#[cfg(target_os = "linux")]
pub use linux::{
    Cgroups, Channel, Kernel, Limits, Loopback, PROXY_ADDRESS, Relay, SUPERVISOR_SOCKET, Sandbox,
    Signal, Signals, Sockets, Started, TRUST_DIRECTORY, narrow_terminals,
};
pub use plan::{
    CACHE, Ending, Error, Event, Exec, GitStop, HOME, InHome, Invocation, Launch, Plan, ReadMode,
    Use,
};
pub use protected::{OutsideTargets, ProtectedFiles, has_twin, is_harmless_setting, is_repository};
