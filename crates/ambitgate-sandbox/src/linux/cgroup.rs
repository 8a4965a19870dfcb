//! Limits on a command's memory and processes, through cgroups of version 1 or 2.
//!
//! Only the command joins them. Init stays outside, so that it can still serve and end the run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use ambitgate_core::lease::MemorySize;

use crate::Error;

const CONTROLLERS: [&str; 2] = ["memory", "pids"];
/// In version 2 a cgroup has processes or children, so each process is in one of these leaves.
const COMMAND_LEAF: &str = "command";
const SUPERVISOR_LEAF: &str = "ambitgate-supervisor";
/// The kernel's own limit, `PID_MAX_LIMIT`. It refuses a larger number.
const MAX_PIDS: u32 = 1 << 22;

/// What a command and all that it starts may use together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub memory: Option<MemorySize>,
    pub max_processes: Option<NonZeroU32>,
}

/// One run's cgroups, of which there are none without limits. Dropping it removes them.
#[derive(Debug, Default)]
pub struct Cgroups {
    groups: Vec<Group>,
    limits: Limits,
}

#[derive(Debug, Clone, PartialEq)]
struct Group {
    /// Where its hierarchy is mounted.
    mount: PathBuf,
    path: PathBuf,
    is_unified: bool,
}

impl Cgroups {
    /// Makes them beneath those of the `outer` run, which then bind too, or else this process's.
    pub fn create(limits: Limits, outer: &Self) -> Result<Self, Error> {
        let mut made = Self { groups: Vec::new(), limits };
        let values = [
            limits.memory.map(MemorySize::bytes),
            limits.max_processes.map(|count| count.get().min(MAX_PIDS).into()),
        ];
        for group in &outer.groups {
            made.beneath(group).map_err(|error| unenforced("a nested run", &error))?;
        }
        for (controller, value) in CONTROLLERS.into_iter().zip(values) {
            if let Some(value) = value {
                let what = if controller == "pids" { "processes" } else { controller };
                Group::present(controller)
                    .and_then(|present| made.beneath(&present)?.limit(controller, value))
                    .map_err(|error| unenforced(what, &error))?;
            }
        }
        Ok(made)
    }

    /// Says which limits stopped something, since a program's own error seldom does.
    pub fn reached(&self) -> Vec<String> {
        let happened = |files: &[&str], event: &str| {
            let paths =
                self.groups.iter().flat_map(|it| files.iter().map(|file| it.path.join(file)));
            paths.filter_map(|path| fs::read_to_string(path).ok()).any(|text| {
                text.lines().filter_map(|line| line.strip_prefix(event)).any(|count| count != "0")
            })
        };
        let Limits { memory, max_processes } = self.limits;
        let memory =
            memory.filter(|_| happened(&["memory.events", "memory.oom_control"], "oom_kill "));
        let processes = max_processes.filter(|_| happened(&["pids.events"], "max "));
        let memory =
            memory.map(|it| format!("a process was killed for lack of memory; --memory is {it}"));
        let processes = processes
            .map(|it| format!("a process or thread could not start; --max-processes is {it}"));
        memory.into_iter().chain(processes).collect()
    }

    /// A process joins by writing `0` to each of these.
    pub(super) fn entrances(&self) -> io::Result<Vec<File>> {
        let open =
            |group: &Group| File::options().write(true).open(group.leaf().join("cgroup.procs"));
        self.groups.iter().map(open).collect()
    }

    /// This run's cgroup in the hierarchy of `parent`. If it has none yet, it is made there.
    fn beneath(&mut self, parent: &Group) -> io::Result<Group> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        if let Some(group) = self.groups.iter().find(|group| group.mount == parent.mount) {
            return Ok(group.clone());
        }
        if parent.is_unified {
            parent.pass_controllers_down()?;
        }
        // Process ids repeat, and a supervisor that was killed leaves its cgroup behind.
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let (process, number) = (std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let path = parent.path.join(format!("ambitgate-{process}-{started:x}-{number}"));
        fs::create_dir(&path).map_err(at(&parent.path))?;
        let group = Group { path, ..parent.clone() };
        self.groups.push(group.clone());
        if group.is_unified {
            fs::create_dir(group.leaf()).map_err(at(&group.path))?;
        }
        Ok(group)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for group in &self.groups {
            if group.is_unified {
                let _ = fs::remove_dir(group.leaf());
            }
            let _ = fs::remove_dir(&group.path);
        }
    }
}

impl Group {
    fn present(controller: &str) -> io::Result<Self> {
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let found =
            Self::find(controller, &read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?);
        found.ok_or_else(|| io::Error::other(format!("no cgroup with `{controller}` is mounted")))
    }

    /// The formats are those of cgroups(7) and proc_pid_mountinfo(5).
    fn find(controller: &str, memberships: &str, mounts: &str) -> Option<Self> {
        let has_controller = |list: &str| list.split(',').any(|name| name == controller);
        let memberships =
            || memberships.lines().filter_map(|it| it.split_once(':')?.1.split_once(':'));
        let legacy = memberships().find(|(list, _)| has_controller(list));
        let (list, own) = legacy.or_else(|| memberships().find(|(list, _)| list.is_empty()))?;
        let is_unified = list.is_empty();
        let own = Path::new(own.strip_suffix(SUPERVISOR_LEAF).unwrap_or(own));
        mounts.lines().find_map(|line| {
            let (mount, system) = line.split_once(" - ")?;
            let fits = match Vec::from_iter(system.split(' '))[..] {
                ["cgroup2", ..] => is_unified,
                ["cgroup", _, options] => has_controller(options),
                _ => false,
            };
            let mut fields = mount.split(' ').skip(3).filter(|_| fits);
            let (root, mount) = (fields.next()?, PathBuf::from(fields.next()?));
            Some(Self { path: mount.join(own.strip_prefix(root).ok()?), mount, is_unified })
        })
    }

    fn leaf(&self) -> PathBuf {
        if self.is_unified { self.path.join(COMMAND_LEAF) } else { self.path.clone() }
    }

    fn limit(&self, controller: &str, value: u64) -> io::Result<()> {
        let (file, swap) = match (controller, self.is_unified) {
            ("memory", true) => ("memory.max", Some(("memory.swap.max", 0))),
            ("memory", false) => {
                ("memory.limit_in_bytes", Some(("memory.memsw.limit_in_bytes", value)))
            }
            _ => ("pids.max", None),
        };
        if !self.path.join(file).exists() {
            return Err(io::Error::other(format!(
                "the `{controller}` controller is not delegated"
            )));
        }
        write(&self.path.join(file), &value.to_string())?;
        // A kernel that does not count swap has no such file.
        let swap = swap.map(|(file, value)| (self.path.join(file), value.to_string()));
        swap.filter(|(path, _)| path.exists()).map_or(Ok(()), |(path, value)| write(&path, &value))
    }

    /// Lets children have limits. It changes no limit of this cgroup's own.
    fn pass_controllers_down(&self) -> io::Result<()> {
        let (available, enabled) =
            (self.list("cgroup.controllers")?, self.list("cgroup.subtree_control")?);
        let wanted = available
            .iter()
            .filter(|it| CONTROLLERS.contains(&it.as_str()) && !enabled.contains(it));
        let change: String = wanted.map(|name| format!("+{name} ")).collect();
        if change.is_empty() {
            return Ok(());
        }
        // Only the machine's root cgroup, which has no type, may keep processes of its own.
        while self.path.join("cgroup.type").exists() {
            let processes = self.list("cgroup.procs")?;
            if processes.is_empty() {
                break;
            }
            if !processes.iter().all(|process| is_ours(process)) {
                return Err(at(&self.path)(io::Error::other("other programs are in this cgroup")));
            }
            let leaf = self.path.join(SUPERVISOR_LEAF);
            fs::create_dir_all(&leaf).map_err(at(&self.path))?;
            processes.iter().try_for_each(|process| write(&leaf.join("cgroup.procs"), process))?;
        }
        write(&self.path.join("cgroup.subtree_control"), &change)
    }

    fn list(&self, file: &str) -> io::Result<Vec<String>> {
        let text = fs::read_to_string(self.path.join(file)).map_err(at(&self.path))?;
        Ok(text.split_whitespace().map(String::from).collect())
    }
}

/// Whether a process is this one, or descends from it.
fn is_ours(process: &str) -> bool {
    let parent = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    std::iter::successors(Some(process.to_owned()), parent)
        .any(|it| it == std::process::id().to_string())
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    let file = File::options().write(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(at(path))
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

fn unenforced(what: &str, error: &io::Error) -> Error {
    Error::with_remedy(
        format!("cannot limit {what}: {error}"),
        "give the run a cgroup of its own: systemd-run --user --scope -p Delegate=yes ambitgate run ...",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_present_cgroup_is_found_in_each_layout() {
        let mounts = "30 25 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n\
                      31 25 0:27 /docker/1f /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
        let find = |controller, own| {
            Group::find(controller, own, mounts).map(|it| (it.path, it.is_unified))
        };
        let own = "4:memory:/docker/1f/job\n0::/a.scope/ambitgate-supervisor\n";
        assert_eq!(find("memory", own), Some(("/sys/fs/cgroup/memory/job".into(), false)));
        assert_eq!(find("pids", own), Some(("/sys/fs/cgroup/unified/a.scope".into(), true)));
        assert_eq!(find("memory", "4:memory:/elsewhere\n"), None);
    }

    #[test]
    fn version_2_gets_its_controllers_and_limits_but_no_other_program_is_moved() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group { mount: "/".into(), path: folder.path().into(), is_unified: true };
        let set = |file, text| fs::write(group.path.join(file), text).unwrap();
        set("cgroup.controllers", "cpu memory pids");
        set("cgroup.subtree_control", "");
        set("cgroup.type", "domain");
        set("cgroup.procs", "0");
        assert!(group.pass_controllers_down().unwrap_err().to_string().contains("other programs"));
        set("cgroup.procs", "");
        group.pass_controllers_down().unwrap();
        assert_eq!(group.list("cgroup.subtree_control").unwrap(), ["+memory", "+pids"]);

        set("memory.max", "");
        set("memory.swap.max", "");
        group.limit("memory", 4096).unwrap();
        assert_eq!(
            ["memory.max", "memory.swap.max"].map(|it| group.list(it).unwrap()),
            [["4096"], ["0"]]
        );
        assert!(group.limit("pids", 8).unwrap_err().to_string().contains("not delegated"));
    }
}
