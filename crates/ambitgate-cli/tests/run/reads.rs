//! Which opens are left to the kernel, and what must hold where they are.

use std::fs;
use std::process::Stdio;

use ambitgate_testkit::{Outcome, eventually};
use rustix::io::ioctl_fionread;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::fixture::{ALL, NO_DENIES, PRELUDE, User};

fn direct() -> User {
    let user = User::new();
    user.policy(NO_DENIES);
    user
}

fn said(reads: &Value) -> String {
    let [mode, reason] = ["mode", "reason"].map(|key| reads[key].as_str().unwrap_or_default());
    format!("{mode} {reason}")
}

fn mode(user: &User, flags: &str) -> String {
    let mut command = user.confined(&format!("--json --command true {flags}"), &["true"]);
    said(&Outcome::of(&mut command).exits(0).json()["reads"])
}

#[test]
fn the_kernel_gets_only_the_opens_that_the_lease_never_denies() {
    let user = User::new().with_default_denies();
    assert_eq!(mode(&user, ALL), "directories deny.paths has `**/.env`");
    assert_eq!(mode(&user, "--read src/**"), "trapped the lease does not read `**`");
    let named = "trapped `keys` in deny.paths may name a directory";
    assert_eq!(mode(&user, "--read ** --deny keys"), named);
    user.policy("[deny]\npaths = []");
    assert_eq!(mode(&user, ALL), "directories deny.secrets has `**/.env[-._~]*`");
    user.policy("[deny]\npaths = []\nsecrets = ['**/keys*']");
    assert_eq!(mode(&user, ALL), "trapped `**/keys*` in deny.secrets may name a directory");
    user.policy("[deny]\npaths = []\nsecrets = []\ncommands = ['ls']");
    assert_eq!(mode(&user, ALL), "direct ");
    let copy = "directories deny.commands has `ls`, and a copy could run";
    assert_eq!(mode(&user, "--read ** --command python3"), copy);

    user.policy(&format!("[sandbox]\nread_only = ['~']{NO_DENIES}"));
    assert!(mode(&user, ALL).starts_with("trapped `/"));
    user.policy(NO_DENIES);
    user.outside("mkdir ~/.ssh; echo SECRET > ~/.ssh/key; ln ~/.ssh/key twin");
    assert!(mode(&user, ALL).ends_with(".ssh/key` has a second hard link"));
    assert_eq!(user.sh("cat", ALL, "cat twin").exits(1).stdout, "");
}

#[test]
fn doctor_says_what_a_run_would_do() {
    let user = User::new().with_default_denies();
    let doctor = |more: &[&str]| said(&user.json(0, &[&["doctor"], more].concat())["reads"]);
    assert_eq!(doctor(&[]), mode(&user, ALL));
    for agent in ["claude", "codex", "gemini"] {
        assert!(doctor(&["--profile", agent, "--profile", "python"]).starts_with("directories "));
    }
    user.manifest("narrow.json", serde_json::json!({"read_paths": ["a"]}), serde_json::json!({}));
    assert!(doctor(&["narrow.json"]).starts_with("trapped "));
    assert!(doctor(&["--lease", &user.issue("narrow.json")]).starts_with("trapped "));
    user.policy(NO_DENIES);
    assert_eq!(doctor(&[]), "direct ");
    user.policy("[deny]\n[deny]");
    Outcome::of(&mut user.command(&["doctor"])).exits(2).says("policy.toml");
}

#[test]
fn a_denied_directory_cannot_be_listed_and_no_file_in_a_dotenv_one_can_be_read() {
    let user = User::new().with_default_denies();
    user.outside("mkdir keys .env; echo SECRET | tee keys/a .env/a");
    assert_eq!(user.sh("ls", "--read ** --deny keys", "ls keys").exits(2).stdout, "");
    assert_eq!(user.sh("cat", ALL, "cat .env/a").exits(1).stdout, "");
}

#[test]
fn an_open_that_is_left_to_the_kernel_changes_nothing() {
    let code = "
for flag in [os.O_TRUNC, os.O_WRONLY, os.O_RDWR, 3, os.O_TMPFILE | os.O_WRONLY]:
    for more in [0, os.O_DIRECTORY]: fails(os.open, 'kept', flag | more); fails(os.open, 'new', os.O_CREAT | more)
";
    for user in [User::new().with_default_denies(), direct()] {
        user.write("kept", "text");
        user.python("--read **", code).exits(0);
        assert_eq!(user.outside("cat *").stdout, "text");
    }
}

/// Runs `inside` as root of a machine whose `/etc` is a copy, which `change` alters meanwhile.
fn with_own_etc(user: &User, inside: &str, change: &str) -> String {
    user.write("inside.py", format!("{PRELUDE}{inside}"));
    let script = format!(
        "mkdir ../etc; cp /etc/ld.so.cache /etc/passwd /etc/hosts ../etc; mount --rbind ../etc /etc
         cd /etc; echo 'nameserver 192.0.2.1' > resolv.conf; mkdir open closed
         echo public > open/a; echo SECRET | tee open/key > closed/key; chmod 600 open/key; chmod 700 closed
         cd - > /dev/null; mkfifo ../in
         ambitgate run {ALL} -- python3 inside.py < ../in & exec 3> ../in
         until [ -e ready ]; do kill -0 $!; sleep 0.02; done; cd /etc; {change}; echo >&3; wait $!"
    );
    let script = script.replace("**", "'**'");
    Outcome::of(user.program("unshare").args(["-Urm", "sh", "-ec", &script])).exits(0).stdout
}

#[test]
fn only_public_settings_are_read_directly_even_if_others_appear_or_replace_them() {
    let inside = "
import time
print(open('/etc/open/a').read().strip(), {fails(open, f'/etc/{name}/key') for name in ['open', 'closed']})
names = lambda: [open(f'/etc/{name}').read() for name in ['resolv.conf', 'hosts', 'passwd']]
before = names(); open('ready', 'w'); input()
print({fails(open, f'/etc/open/{name}') for name in ['a', 'new']}, before[0].split()[1])
while True:
    try:
        if names() == before: break
    except PermissionError: time.sleep(0.02)
";
    let change = "umask 077; echo SECRET | tee open/new > open/saved; mv open/saved open/a
        for it in resolv.conf hosts passwd; do cp $it n; mv n $it; done";
    let said = with_own_etc(&direct(), inside, change);
    assert_eq!(said, "public {'EACCES'}\n{'EACCES'} 127.0.0.1\n");
}

#[test]
fn direct_reads_map_only_libraries_as_code() {
    let user = direct();
    user.policy(&format!("[sandbox]\ninterpreters = []{NO_DENIES}"));
    user.outside("echo 'int x;' > a.c; cc -shared -o own.so a.c");
    let code = "
import ctypes, mmap
def run(path): mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC)
print(fails(run, 'own.so'), fails(run, '/usr/bin/id'), bool(ctypes.CDLL('libresolv.so.2')))
";
    assert_eq!(mode(&user, "--read ** --command python3"), "direct ");
    assert_eq!(user.python(ALL, code).exits(0).stdout, "EPERM EPERM True\n");
}

#[test]
fn an_output_pipe_behaves_as_the_real_one_under_direct_reads() {
    let user = direct();
    let run = "ambitgate run --read '**' --command sh --command yes --command seq --";
    assert_eq!(user.outside(&format!("{run} seq 200000 | tail -1")).stdout, "200000\n");
    let ended = user.outside(&format!("({run} yes || echo $? >&2) | head -1")).says("141");
    assert_eq!(ended.stdout, "y\n");
    let both = format!("{run} sh -c 'for n in $(seq 500); do echo a; echo b >&2; done' 2>&1 | cat");
    assert_eq!(user.outside(&both).stdout, "a\nb\n".repeat(500));
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_reads() {
    let user = direct();
    // The second has ended by then, and only its output is left.
    for script in ["yes", "head -c 100000 /dev/zero"] {
        let flags = format!("{ALL} --command sh --command yes --command head");
        let mut command = user.confined(&flags, &["sh", "-c", script]);
        let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
        let unread = run.stdout.take().unwrap();
        eventually("the pipe fills", || ioctl_fionread(&unread).ok().filter(|it| *it >= 60_000));
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        eventually("the run ends", || run.try_wait().unwrap());
        assert_eq!(run.wait().unwrap().code(), Some(143));
    }
}

#[test]
fn a_slow_reader_gets_all_that_a_command_wrote_before_it_died() {
    let run = "ambitgate run --command sh --command head --read '**' -- sh -c";
    let line = format!("{run} 'head -c 100000 /dev/zero; kill $$' | (sleep 2; wc -c)");
    assert_eq!(direct().outside(&line).stdout, "100000\n");
}

#[test]
fn lines_of_runs_that_share_a_pipe_stay_whole() {
    let user = direct();
    user.write(
        "say.py",
        "import os, sys\nfor _ in range(3000): os.write(1, sys.argv[1].encode() * 999 + b'\\n')",
    );
    let both = "for it in a b; do ambitgate run --read '**' -- python3 say.py $it & done | sort -u | wc -l";
    assert_eq!(user.outside(both).stdout, "2\n");
}

/// Readers race with a mover that brings a file that may only be written under a directory that
/// they have already entered, and with one that takes a denied file's second name away.
#[test]
fn a_move_never_comes_between_the_check_of_a_read_and_its_open() {
    let user = User::new().with_default_denies();
    user.outside("mkdir -p open/a/b/c/d blind; echo SECRET | tee blind/key > .env");
    user.outside("for n in $(seq 200); do ln .env open/twin$n; done");
    let code = "
import mmap
state = mmap.mmap(-1, 2)
def read(path):
    try:
        if b'SECRET' in open(path, 'rb').read(): print('leaked', path, flush=True)
    except OSError: pass
for _ in range(3):
    if not os.fork():
        while not state[0]: read('open/a/b/c/d/key'); read(f'open/twin{state[1]}')
        os._exit(0)
for number in range(1, 201):
    state[1] = number; held = os.open(f'open/twin{number}', os.O_PATH)
    os.unlink(f'open/twin{number}'); read(f'/proc/self/fd/{held}')
    for _ in range(5):
        os.rename('open/a', 'blind/a'); os.rename('blind/key', 'blind/a/b/c/d/key')
        os.rename('blind/a/b/c/d/key', 'blind/key'); os.rename('blind/a', 'open/a')
state[0] = 1
for _ in range(3): os.wait()
print('done')
";
    assert_eq!(user.python("--read open/** --write **", code).exits(0).stdout, "done\n");
    assert_eq!(fs::read_to_string(user.path("blind/key")).unwrap(), "SECRET\n");
}

#[test]
fn no_thread_of_init_s_shows_in_proc() {
    let code = "
import signal, time
os.mkfifo('fifo')
for _ in range(8):
    if not os.fork(): os.open('fifo', os.O_WRONLY)
time.sleep(0.2); last = os.fork() or os._exit(0)
for number in range(1, last):
    try: name = open(f'/proc/{number}/comm').read(); os.open(f'/proc/{number}/mem', os.O_RDONLY)
    except OSError: continue
    print(name[:6], end=' ')
";
    assert_eq!(User::new().python(ALL, code).exits(0).stdout, "python ".repeat(9));
}
