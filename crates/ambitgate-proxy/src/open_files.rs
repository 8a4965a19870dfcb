//! This process's limit on open files, which is often only 1,024 until it asks for more.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub(crate) fn limit() -> usize {
    let current = getrlimit(Resource::Nofile).current;
    current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// Raises it to `wanted`, or as far as the system allows.
pub fn raise_limit(wanted: usize) {
    if limit() < wanted {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = Some(maximum.unwrap_or(u64::MAX).min(wanted as u64));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
