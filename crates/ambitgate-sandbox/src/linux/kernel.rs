//! What this kernel offers, and the remedy when it offers too little.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use ambitgate_core::Time;
use rustix::io::Errno;

use super::sys;
use crate::Error;

/// The running kernel, as far as a sandbox depends on it.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub release: String,
    /// 0 if Landlock is absent or switched off.
    pub landlock_abi: u32,
}

impl Kernel {
    /// ABI 2 came with Linux 5.19, as did the last seccomp feature that the sandbox needs.
    pub const MIN_ABI: u32 = 2;
    /// From this ABI on, Landlock itself keeps a process from outside Unix sockets.
    pub const UNIX_SOCKET_ABI: u32 = 9;

    pub fn detect(landlock_cap: Option<u32>) -> Self {
        Self {
            release: rustix::system::uname().release().to_string_lossy().into_owned(),
            landlock_abi: sys::landlock_abi().min(landlock_cap.unwrap_or(u32::MAX)),
        }
    }

    /// Fails, with the remedy, if Landlock is too old for a sandbox.
    pub fn require_landlock(&self) -> Result<(), Error> {
        match self.landlock_abi {
            0 => Err(Error::with_remedy(
                "this kernel has no Landlock",
                "use Linux 5.19 or later, with `landlock` in the `lsm=` boot parameter",
            )),
            abi if abi < Self::MIN_ABI => Err(Error::with_remedy(
                format!("Landlock ABI {abi} is too old for the sandbox"),
                "use Linux 5.19 or later",
            )),
            _ => Ok(()),
        }
    }

    pub fn restricts_unix_sockets(&self) -> bool {
        self.landlock_abi >= Self::UNIX_SOCKET_ABI
    }
}

/// Names the cause of a failure to install the seccomp filter.
pub fn blame_seccomp(errno: Errno) -> Error {
    match errno {
        Errno::INVAL => Error::with_remedy(
            "this kernel's seccomp has no WAIT_KILLABLE_RECV, so a signal could make a call happen twice",
            "use Linux 5.19 or later. RHEL 9 and its rebuilds have 5.14: use RHEL 10, a newer kernel, \
             or a virtual machine",
        ),
        Errno::BUSY => Error::with_remedy(
            "another program already receives this process's seccomp notifications, and Linux allows one",
            "WSL2 does so with mirrored networking: set `networkingMode=nat` under `[wsl2]` in \
             %UserProfile%\\.wslconfig, then run `wsl --shutdown`. Elsewhere, start ambitgate outside \
             the other sandbox or container",
        ),
        _ => Error { message: format!("cannot install the seccomp filter: {errno}"), remedy: None },
    }
}

/// Under gVisor, no remedy for the step that failed first would help.
pub fn blame_gvisor(error: Error) -> Error {
    // It gives this one date as its kernel's, and older releases do not name it.
    const VERSION: &[u8] = b"#1 SMP Sun Jan 10 15:06:54 PST 2016";
    let system = rustix::system::uname();
    if !system.release().to_bytes().ends_with(b"-gvisor") && system.version().to_bytes() != VERSION
    {
        return error;
    }
    Error::with_remedy(
        "this is gVisor, which has neither Landlock nor seccomp notifications",
        "use a runtime with a Linux kernel, such as runc or Kata Containers. Or keep gVisor as the \
         sandbox, and make `ambitgate proxy` its only way out",
    )
}

/// Adds the likely remedy to a failure to make namespaces or to act in them.
///
/// Ubuntu lets a program make them and then refuses it their capabilities, so the failure can come
/// as late as the first mount.
pub fn blame_namespaces(error: Error) -> Error {
    let setting = |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).ok();
    let in_container = ["/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"]
        .iter()
        .any(|mark| Path::new(mark).exists());
    let program = std::env::current_exe().unwrap_or_else(|_| "/usr/local/bin/ambitgate".into());
    Error { remedy: Some(namespace_remedy(setting, in_container, &program)), ..error }
}

fn namespace_remedy(
    setting: impl Fn(&str) -> Option<String>,
    in_container: bool,
    program: &Path,
) -> String {
    let is = |name, value| setting(name).is_some_and(|set| set.trim() == value);
    if is("user/max_user_namespaces", "0") {
        "allow user namespaces: sudo sysctl user.max_user_namespaces=15000".into()
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1".into()
    } else if in_container {
        "the container must allow user namespaces and a fresh /proc; for Docker: --security-opt \
         seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined\n\
         for Kubernetes: `hostUsers: false`, `procMount: Unmasked`, and `Unconfined` as the type of \
         `seccompProfile` and `appArmorProfile`"
            .into()
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        format!(
            "AppArmor restricts user namespaces. Save this as /etc/apparmor.d/ambitgate, then run \
             `sudo apparmor_parser -r /etc/apparmor.d/ambitgate`:\n  abi <abi/4.0>,\n  \
             profile ambitgate \"{}\" flags=(unconfined) {{ userns, }}",
            program.display()
        )
    } else {
        "this user may not create user namespaces here; a chroot, a seccomp filter or a security \
         module can each forbid them"
            .into()
    }
}

pub fn now() -> Time {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Time::from_micros(i64::try_from(elapsed.as_micros()).unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_restriction_has_its_own_remedy() {
        let remedy = |name: &str, value: &str, in_container| {
            let setting = |asked: &str| (asked == name).then(|| format!("{value}\n"));
            namespace_remedy(setting, in_container, Path::new("/opt/ambitgate"))
        };
        let ubuntu = remedy("kernel/apparmor_restrict_unprivileged_userns", "1", false);
        assert!(ubuntu.contains(r#"profile ambitgate "/opt/ambitgate" flags=(unconfined)"#));
        assert!(remedy("user/max_user_namespaces", "0", true).contains("max_user_namespaces="));
        assert!(remedy("kernel/unprivileged_userns_clone", "0", false).contains("userns_clone=1"));
        assert!(remedy("user/max_user_namespaces", "100", true).contains("--security-opt"));
    }
}
