//! The seccomp filter: which calls go to init, and which are refused outright.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_RET_ALLOW as ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS,
    SECCOMP_RET_USER_NOTIF as TRAP, c_long, sock_filter,
};

use super::Kernel;
use super::mediate::trapped_calls;
use crate::ReadMode;

/// `AUDIT_ARCH_*`. Elsewhere no call matches, and the command is killed at its first.
const ARCHITECTURE: u32 = cfg_select! {
    target_arch = "x86_64" => { 0xc000_003e }
    target_arch = "aarch64" => { 0xc000_00b7 }
    _ => { 0 }
};

/// `mseal`, the newest call that was considered here. A later one might name a path.
const LAST_KNOWN: u32 = 462;

/// Calls that programs expect to be missing on some kernels, and do without.
const ABSENT: [c_long; 5] = [
    // These keep their flags in memory, where a filter cannot read them.
    libc::SYS_clone3,
    libc::SYS_openat2,
    // Its operations pass no filter.
    libc::SYS_io_uring_setup,
    // Such a file is on no mount, so `noexec` would not hold.
    libc::SYS_memfd_create,
    // It can hold the kernel still in the middle of a call.
    libc::SYS_userfaultfd,
];

/// Calls that reach what no namespace hides.
const FORBIDDEN: [c_long; 9] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_fanotify_init,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
];

/// Families that the network namespace confines. `AF_VSOCK`, for one, reaches the hypervisor.
const FAMILIES: [i32; 3] = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// `TIOCSTI` and `TIOCLINUX` type into a terminal, and `TIOCSETD` loads a driver for it.
const TERMINAL_REQUESTS: [u32; 3] = [0x5412, 0x541c, 0x5423];
/// The groups of file-system requests, which change flags or make snapshots behind Landlock's back.
const FILE_SYSTEM_GROUPS: [u8; 6] = [b'f', b'v', b'X', 0x94, 0xbc, 0xf5];
/// `FICLONE`, `FICLONERANGE`, `FS_IOC_FIEMAP`, `FS_IOC_GETFLAGS` and `FS_IOC_FSGETXATTR`.
const HARMLESS_REQUESTS: [u32; 5] =
    [0x4004_9409, 0x4020_940d, 0xc020_660b, 0x8008_6601, 0x801c_581f];

/// With any of these an `open` does more than read. `O_TMPFILE` includes `O_DIRECTORY`.
const CHANGING_FLAGS: u32 =
    (0b11 | libc::O_CREAT | libc::O_TRUNC | (libc::O_TMPFILE & !libc::O_DIRECTORY)) as u32;

type Code = Vec<sock_filter>;

pub fn compile(kernel: &Kernel, mode: &ReadMode) -> Code {
    let traps_sockets = !kernel.restricts_unix_sockets();
    let mut rules: Vec<(c_long, Code)> = vec![
        (libc::SYS_openat, open(2, mode)),
        (libc::SYS_mmap, if *mode == ReadMode::Direct { map() } else { end(ALLOW) }),
        (libc::SYS_faccessat, access(2)),
        (libc::SYS_faccessat2, access(2)),
        (libc::SYS_fcntl, fcntl()),
        (libc::SYS_flock, flock()),
        (libc::SYS_ioctl, ioctl()),
        (libc::SYS_clone, no_user_namespace()),
        (libc::SYS_unshare, no_user_namespace()),
        (libc::SYS_socket, socket(traps_sockets)),
        (libc::SYS_prctl, prctl()),
        (libc::SYS_prlimit64, own_limits()),
    ];
    #[cfg(target_arch = "x86_64")]
    rules.extend([(libc::SYS_open, open(1, mode)), (libc::SYS_access, access(1))]);
    rules.push((libc::SYS_socketpair, if traps_sockets { if_datagram(TRAP) } else { end(ALLOW) }));

    // The first rule for a call wins, so the special cases above come before the plain traps.
    let mut code = [
        load(4),
        unless(BPF_JEQ, ARCHITECTURE, end(SECCOMP_RET_KILL_PROCESS)),
        load(0),
        when(BPF_JGT, LAST_KNOWN, fail(libc::ENOSYS)),
    ]
    .concat();
    code.extend(rules.into_iter().flat_map(|(call, rule)| when(BPF_JEQ, call as u32, rule)));
    code.extend(any_of(trapped_calls().map(|call| call as u32), TRAP));
    code.extend(any_of(ABSENT.map(|call| call as u32), errno(libc::ENOSYS)));
    code.extend(any_of(FORBIDDEN.map(|call| call as u32), errno(libc::EPERM)));
    code.extend(end(ALLOW));
    code
}

/// A descriptor opened with `O_PATH` gives no access, and each use of it is judged on its own.
fn open(flags: u32, mode: &ReadMode) -> Code {
    let only_reads = || when(BPF_JSET, CHANGING_FLAGS, end(TRAP));
    let rest = match mode {
        ReadMode::Trapped { .. } => end(TRAP),
        ReadMode::Directories { .. } => {
            [only_reads(), when(BPF_JSET, libc::O_DIRECTORY as u32, end(ALLOW)), end(TRAP)].concat()
        }
        ReadMode::Direct => [only_reads(), end(ALLOW)].concat(),
    };
    [argument(flags), when(BPF_JSET, libc::O_PATH as u32, end(ALLOW)), rest].concat()
}

/// A file that the kernel opened is on a `noexec` mount, so init is asked to map it as code.
fn map() -> Code {
    let trap_if =
        |index, bit: i32| [argument(index), when(BPF_JSET, bit as u32, end(TRAP))].concat();
    let of_no_file = [argument(3), when(BPF_JSET, libc::MAP_ANONYMOUS as u32, end(ALLOW))].concat();
    // The loader's first mapping of a library is not executable, but `noexec` can refuse it too.
    let first = [argument(5), when(BPF_JEQ, 0, trap_if(3, libc::MAP_DENYWRITE))].concat();
    [of_no_file, trap_if(2, libc::PROT_EXEC), first, end(ALLOW)].concat()
}

fn access(mode: u32) -> Code {
    [argument(mode), when(BPF_JSET, libc::X_OK as u32, end(TRAP)), end(ALLOW)].concat()
}

/// These locks last until the last copy of a descriptor is closed, so init closes its own first.
fn fcntl() -> Code {
    let locks = [libc::F_SETLEASE, libc::F_OFD_SETLK, libc::F_OFD_SETLKW].map(i32::cast_unsigned);
    [argument(1), any_of(locks, TRAP), end(ALLOW)].concat()
}

fn flock() -> Code {
    [argument(1), when(BPF_JSET, libc::LOCK_UN as u32, end(ALLOW)), end(TRAP)].concat()
}

fn ioctl() -> Code {
    [
        argument(1),
        any_of(HARMLESS_REQUESTS, ALLOW),
        any_of(TERMINAL_REQUESTS, errno(libc::EPERM)),
        mask(0xff00),
        any_of(FILE_SYSTEM_GROUPS.map(|group| u32::from(group) << 8), errno(libc::ENOTTY)),
        end(ALLOW),
    ]
    .concat()
}

/// A new user namespace would give capabilities back.
fn no_user_namespace() -> Code {
    [argument(0), when(BPF_JSET, libc::CLONE_NEWUSER as u32, fail(libc::EPERM)), end(ALLOW)]
        .concat()
}

/// A datagram names its own destination, so without Landlock's help such a socket cannot be had.
fn socket(traps_sockets: bool) -> Code {
    let refused = errno(libc::EAFNOSUPPORT);
    let unix = if traps_sockets { if_datagram(refused) } else { end(ALLOW) };
    let others = any_of(FAMILIES.map(i32::cast_unsigned), ALLOW);
    [argument(0), when(BPF_JEQ, libc::AF_UNIX as u32, unix), others, end(refused)].concat()
}

fn if_datagram(action: u32) -> Code {
    let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(i32::cast_unsigned);
    [argument(1), mask(0xf), any_of(connected, ALLOW), end(action)].concat()
}

/// Init could not read the descriptors of a process that is not dumpable, so that request succeeds
/// without effect.
fn prctl() -> Code {
    [argument(0), when(BPF_JEQ, libc::PR_SET_DUMPABLE as u32, fail(0)), end(ALLOW)].concat()
}

/// Init has the same user, and must not be starved of the files that its checks open.
fn own_limits() -> Code {
    [argument(0), when(BPF_JEQ, 0, end(ALLOW)), fail(libc::EPERM)].concat()
}

fn instruction(code: u32, k: u32, jt: usize, jf: usize) -> Code {
    let jump = |length| u8::try_from(length).expect("every rule is shorter than a jump's reach");
    vec![sock_filter { code: code as u16, jt: jump(jt), jf: jump(jf), k }]
}

/// Loads a word of `struct seccomp_data`.
fn load(offset: u32) -> Code {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

/// Loads the low half of an argument, which is all that the kernel reads of those tested here.
fn argument(index: u32) -> Code {
    load(16 + 8 * index)
}

fn mask(bits: u32) -> Code {
    instruction(BPF_ALU | BPF_AND | BPF_K, bits, 0, 0)
}

fn when(test: u32, value: u32, then: Code) -> Code {
    [instruction(BPF_JMP | test | BPF_K, value, 0, then.len()), then].concat()
}

fn unless(test: u32, value: u32, then: Code) -> Code {
    [instruction(BPF_JMP | test | BPF_K, value, then.len(), 0), then].concat()
}

/// Ends with `action` if the loaded word is one of `values`.
fn any_of(values: impl IntoIterator<Item = u32>, action: u32) -> Code {
    let values: Vec<u32> = values.into_iter().collect();
    let tests = values.iter().enumerate().flat_map(|(index, value)| {
        let later = values.len() - 1 - index;
        instruction(BPF_JMP | BPF_JEQ | BPF_K, *value, later, usize::from(later == 0))
    });
    tests.chain(end(action)).collect()
}

fn end(action: u32) -> Code {
    instruction(BPF_RET | BPF_K, action, 0, 0)
}

fn fail(number: i32) -> Code {
    end(errno(number))
}

fn errno(number: i32) -> u32 {
    SECCOMP_RET_ERRNO | number.cast_unsigned()
}
