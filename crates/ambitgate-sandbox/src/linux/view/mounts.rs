//! What kinds of file system are in this process's view. If that cannot be read, the worst is assumed.

/// The starts of the names of those whose answers come from another process or machine.
const REMOTE: [&str; 10] =
    ["9p", "afs", "autofs", "ceph", "cifs", "fuse", "lustre", "nfs", "smb", "virtiofs"];

/// Whether any could hang.
pub fn has_remote() -> bool {
    any(|_, kind| REMOTE.iter().any(|remote| kind.starts_with(remote)))
}

/// Whether the host's processes show, as in a chroot that is kept in the workspace.
pub fn has_other_proc() -> bool {
    any(|point, kind| kind == "proc" && point != "/proc")
}

fn any(matches: impl Fn(&str, &str) -> bool) -> bool {
    let Ok(table) = std::fs::read("/proc/self/mounts") else { return true };
    String::from_utf8_lossy(&table).lines().any(|line| {
        let mut fields = line.split(' ').skip(1);
        fields.next().zip(fields.next()).is_none_or(|(point, kind)| matches(point, kind))
    })
}
