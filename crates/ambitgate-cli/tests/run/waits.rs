//! Calls that wait, and signals that arrive meanwhile. Each script also runs with no sandbox.

use std::os::unix::fs::FileTypeExt;

use ambitgate_testkit::Outcome;
use rustix::process::Signal;

use crate::fixture::{ALL, PRELUDE, Session, User};

/// `blocked(pid)` returns once that process has slept for a while, and `opener` starts one that
/// opens a file.
const WAITING: &str = "
import ctypes, fcntl, signal, time
libc = ctypes.CDLL(None, use_errno=True)
def blocked(pid):
    asleep = 0
    while asleep < 20:
        state = open(f'/proc/{pid}/stat').read().rsplit(')')[-1].split()[0]
        asleep = asleep + 1 if state in 'SD' else 0; time.sleep(0.005)
def opener(path, flags, prepare=lambda: None):
    pid = os.fork()
    if not pid:
        prepare(); os._exit(0 if libc.open(path.encode(), flags) >= 0 else ctypes.get_errno())
    return pid
def ending(pid):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return errno.errorcode.get(status, status)
";

fn as_outside(code: &str, expected: &str) {
    let (plain, confined) = (User::new(), User::new());
    plain.write("script.py", format!("{PRELUDE}{WAITING}{code}"));
    assert_eq!(plain.outside("python3 script.py").stdout, expected);
    assert_eq!(confined.python(ALL, &format!("{WAITING}{code}")).exits(0).stdout, expected);
}

#[test]
fn a_handled_signal_ends_the_opening_of_a_fifo_unless_calls_restart() {
    let code = "
os.mkfifo('fifo')
signal.signal(signal.SIGUSR1, lambda *_: None)
for flags in [os.O_RDONLY, os.O_WRONLY]:
    pid = opener('fifo', flags); blocked(pid); os.kill(pid, signal.SIGUSR1); print(ending(pid))
pid = opener('fifo', os.O_RDONLY, lambda: signal.siginterrupt(signal.SIGUSR1, False))
blocked(pid); os.kill(pid, signal.SIGUSR1); blocked(pid); os.open('fifo', os.O_WRONLY); print(ending(pid))
";
    as_outside(code, "EINTR\nEINTR\n0\n");
}

#[test]
fn a_reader_that_was_killed_is_no_reader_however_many_there_were() {
    let code = "
os.mkfifo('fifo')
readers = [opener('fifo', os.O_RDONLY) for _ in range(300)]
blocked(readers[-1]); os.write(os.open('/dev/stdout', os.O_WRONLY), b'open\\n')
for pid in readers: os.kill(pid, signal.SIGKILL); os.waitpid(pid, 0)
print(fails(os.open, 'fifo', os.O_WRONLY | os.O_NONBLOCK))
";
    as_outside(code, "open\nENXIO\n");
}

#[test]
fn an_open_that_waits_for_a_file_lease_holds_up_nothing_else() {
    let code = "
signal.signal(signal.SIGIO, signal.SIG_IGN); signal.signal(signal.SIGUSR1, lambda *_: None)
open('leased', 'w').write('text')
for flags in [os.O_RDONLY, os.O_WRONLY]:
    held = os.open('leased', os.O_RDWR); fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    one, other = [opener('leased', flags, lambda: os.close(held)) for _ in 'ab']
    blocked(one); blocked(other)
    os.mkdir('a'); open('a/file', 'w').write('x'); os.rename('a', f'b{flags}')
    os.kill(one, signal.SIGUSR1); print(open(f'b{flags}/file').read(), ending(one), os.waitpid(other, os.WNOHANG))
    os.close(held); print(ending(other))
";
    as_outside(code, &"x EINTR (0, 0)\n0\n".repeat(2));
}

#[test]
fn a_file_that_was_written_and_closed_is_open_nowhere() {
    let code = "
open('file', 'w').close(); held = os.open('file', os.O_RDONLY)
for _ in range(3000):
    os.close(os.open('file', os.O_WRONLY))
    for lease in [fcntl.F_RDLCK, fcntl.F_UNLCK]: fcntl.fcntl(held, fcntl.F_SETLEASE, lease)
print('closed')
";
    as_outside(code, "closed\n");
}

#[test]
fn a_program_that_was_written_and_closed_is_not_busy() {
    let code = "
program = open('/usr/bin/true', 'rb').read()
for number in range(100):
    path = f'{os.environ[\"HOME\"]}/program{number}'
    if not os.fork():
        file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o755); os.write(file, program); os.close(file)
        os.execv(path, [path])
    assert os.wait()[1] == 0
print('ran')
";
    as_outside(code, "ran\n");
}

#[test]
fn a_lock_ends_when_its_file_is_closed() {
    let code = "
import struct
open('file', 'w').write('text'); other = os.open('file', os.O_RDWR)
def flock(file, kind): fcntl.flock(file, {'r': fcntl.LOCK_SH, 'w': fcntl.LOCK_EX, 'u': fcntl.LOCK_UN}[kind] | fcntl.LOCK_NB)
def ofd(file, kind):
    kind = {'r': fcntl.F_RDLCK, 'w': fcntl.F_WRLCK, 'u': fcntl.F_UNLCK}[kind]
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack('hhqqi4x', kind, 0, 0, 0, 0))
for lock in [flock, ofd] * 500:
    for flags, kind in [(os.O_RDONLY, 'r'), (os.O_WRONLY, 'w')]:
        file = os.open('file', flags); lock(file, kind); os.close(file)
        lock(other, 'w'); lock(other, 'u')
print('free')
";
    as_outside(code, "free\n");
}

#[test]
fn a_hung_mount_holds_up_only_its_own_callers_and_not_the_end_of_the_run() {
    let device = std::fs::File::options().read(true).write(true).open("/dev/fuse");
    if !device.and_then(|it| it.metadata()).is_ok_and(|it| it.file_type().is_char_device()) {
        return ambitgate_testkit::skip("this machine has no FUSE");
    }
    let user = User::new();
    // Nothing ever reads the device, so no call on the mount is answered.
    let mount = "
import ctypes, os, sys
os.mkdir('hung'); device = os.open('/dev/fuse', os.O_RDWR); os.set_inheritable(device, True)
options = f'fd={device},rootmode=40000,user_id=0,group_id=0'.encode()
assert ctypes.CDLL(None).mount(b'hung', b'hung', b'fuse', 0, options) == 0
os.execvp(sys.argv[1], sys.argv[1:])";
    let code = format!(
        "{PRELUDE}{WAITING}
stuck = [opener('hung/a', flags) for flags in [os.O_RDONLY, os.O_WRONLY | os.O_CREAT | os.O_EXCL] * 4]
for pid in stuck: blocked(pid)
open('a', 'w').write('served'); os.rename('a', 'b'); print(open('b').read(), flush=True); signal.pause()"
    );
    let mut command = user.program("unshare");
    command.args(["-Urm", "python3", "-c", mount, "ambitgate", "run"]).args(ALL.split(' '));
    command.args(["--", "python3", "-c", &code]);
    let mut session = Session::start(command);
    assert_eq!(session.line(), "served");
    session.signal(Signal::TERM);
    session.finish().exits(143);
}

#[test]
fn a_shell_with_background_jobs_expands_every_glob() {
    let user = User::new();
    user.write("d/a.txt", "");
    let script = "missed=0 round=0
        while [ $((round += 1)) -le 300 ]; do
            : & : &
            for try in 1 2 3 4 5 6 7 8 9 10; do
                set -- d/*.txt; [ $1 = d/a.txt ] || missed=$((missed + 1))
            done
            wait
        done; echo $missed";
    let outcome = Outcome::of(&mut user.confined(ALL, &["sh", "-c", script]));
    assert_eq!(outcome.exits(0).stdout, "0\n");
}

#[test]
fn a_timer_interrupts_no_listing() {
    let code = "
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
for _ in range(20000): os.listdir('.')
signal.setitimer(signal.ITIMER_REAL, 0); print('listed')
";
    as_outside(code, "listed\n");
}
