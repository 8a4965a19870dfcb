//! Standard streams, and other descriptors, opened again by name.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use ambitgate_testkit::Outcome;

use crate::fixture::{PRELUDE, User};

/// Opens the first two streams by each of their names, and prints how the wrong direction fails.
const WAYS: &str = "
def ways(number):
    yield from [f'/dev/fd/{number}', f'/proc/self/fd/{number}', f'/proc/thread-self/fd/{number}']
    yield f'/dev/fd/{os.dup(number)}'
    yield f'/dev/fd/{os.open(f\"/dev/fd/{number}\", os.O_PATH)}'
    link = f'/tmp/link{number}'
    if not os.path.islink(link): os.symlink(f'/dev/fd/{number}', link)
    yield link
    import subprocess
    other = subprocess.Popen([sys.executable, '-c', 'import signal; signal.pause()'])
    yield f'/proc/{other.pid}/fd/{number}'
WRITING = [os.O_WRONLY, os.O_RDWR, os.O_RDONLY | os.O_TRUNC, os.O_WRONLY | os.O_APPEND | os.O_CREAT, os.O_RDWR | os.O_TRUNC, 3]
READING = [os.O_RDONLY, os.O_RDWR]
errors = {fails(os.open, way, flags | os.O_NONBLOCK) for number, modes in [(0, WRITING), (1, READING)]
          for way in ways(number) for flags in modes}
for way in ways(0): os.open(way, os.O_RDONLY | os.O_NONBLOCK)
for way in ways(1): os.open(way, os.O_WRONLY | os.O_NONBLOCK)
for way in ways(1): assert fails(os.read, os.open(way, os.O_RDWR | os.O_CREAT | os.O_TRUNC), 1) == 'EBADF'
print(errors, file=sys.stderr)
";

#[test]
fn a_script_that_is_piped_to_a_shell_cannot_be_added_to() {
    let user = User::new();
    let script = "ambitgate run -- sh -c 'echo \"touch escaped\" > /dev/stdin'\n";
    user.write("script.sh", script);
    user.outside("cat script.sh | bash || true").says("write /dev/stdin");
    assert!(!user.path("escaped").exists());
}

#[test]
fn no_name_of_a_stream_opens_it_the_other_way() {
    let user = User::new();
    user.write("ways.py", format!("{PRELUDE}{WAYS}"));
    let run = "ambitgate run --read '**' --write '**' -- python3 ways.py";
    // The kernel would open a file that the lease reads by any of its names.
    let trapped = run.replace(" -- ", " --deny elsewhere -- ");
    for line in [
        format!("echo given | {run} | cat"),
        format!("echo given > ../in; {run} < ../in > ../out; grep -q given ../in"),
        format!("echo given > in; {trapped} < in > out; grep -q given in"),
        format!("mkfifo a b; echo given > a & cat b & {run} < a > b"),
        format!("mkfifo ../a ../b; echo given > ../a & cat ../b & {run} < ../a > ../b"),
    ] {
        user.outside(&line).says("{'EACCES'}\n");
    }
}

#[test]
fn a_stream_that_is_a_file_opens_again_as_it_was_given() {
    let user = User::new();
    let (input, output) = (user.root().join("input"), user.root().join("output"));
    fs::write(&input, "given").unwrap();
    let script = "cat /dev/stdin > /dev/stdout; echo changed > /dev/stdin; chmod 777 /dev/stdin";
    let mut command = user.sh_command("cat chmod", "", script);
    Outcome::of(command.stdin(File::open(&input).unwrap()).stdout(File::create(&output).unwrap()))
        .exits(1);
    assert_eq!([&input, &output].map(|path| fs::read_to_string(path).unwrap()), ["given"; 2]);

    let mut command = user.sh_command("", "", "");
    Outcome::of(command.stdin(File::open(user.root()).unwrap())).exits(125).says("standard stream");
}

#[test]
fn a_socket_that_could_reach_another_address_is_no_stream() {
    let user = User::new();
    let run = |input: OwnedFd| Outcome::of(user.sh_command("", "", ":").stdin(input));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    run(TcpStream::connect(server.local_addr().unwrap()).unwrap().into()).exits(125).says("a pipe");
    run(UnixDatagram::pair().unwrap().0.into()).exits(125).says("a pipe");
    run(UnixStream::pair().unwrap().0.into()).exits(0);
}

#[test]
fn pipes_that_are_made_inside_open_either_way() {
    let script = "set -e; cat <(echo one); echo two > >(cat); wait $!; echo three | cat /dev/stdin
        exec 3<> <(:); echo four >&3; read -u 3 word; echo $word > /dev/stdout";
    let user = User::new();
    let mut command = user.confined("--command bash --command cat", &["bash", "-c", script]);
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.exits(0).stdout, "one\ntwo\nthree\nfour\n");
}

#[test]
fn a_descriptor_that_is_sent_to_a_nested_run_keeps_its_direction() {
    let user = User::new();
    let child = "
import socket, tempfile
_, (pipe, file), *_ = socket.recv_fds(socket.socket(fileno=0), 1, 2)
print(fails(os.open, f'/dev/fd/{pipe}', os.O_WRONLY), fails(os.fchmod, file, 0o777))
own = os.pipe(); open(f'/dev/fd/{own[1]}', 'w').write(open(f'/dev/fd/{pipe}').readline()); print(os.read(own[0], 5))
with tempfile.TemporaryFile() as own: os.fchmod(own.fileno(), 0o600)
";
    user.write("child.py", format!("{PRELUDE}{child}"));
    user.write(
        "parent.py",
        "
import socket, subprocess
ours, theirs = socket.socketpair(); socket.send_fds(ours, [b'x'], [0, 2])
subprocess.run('ambitgate run --read child.py -- python3 child.py'.split(), stdin=theirs, stderr=1)
",
    );
    let outcome =
        user.outside("echo given | ambitgate run --read '**' -- python3 parent.py 2> ../log");
    assert!(outcome.stdout.starts_with("EACCES EPERM\nb'given'\n"), "{outcome:?}");
    assert!(!outcome.stdout.contains("Traceback"), "{outcome:?}");
}

#[test]
fn a_path_that_is_swapped_after_its_check_does_not_reach_the_output_pipe() {
    let code = "
import ctypes, stat
libc = ctypes.CDLL(None)
import mmap; shared = mmap.mmap(-1, 4096); path = (ctypes.c_char * 64).from_buffer(shared)
if not os.fork():
    while True: shared[:13] = b'/usr/bin/env\\0'; shared[:13] = b'/dev/stdout\\0\\0'
opened = 0
for _ in range(5000):
    file = libc.open(path, os.O_RDONLY)
    if file >= 0:
        assert not stat.S_ISFIFO(os.fstat(file).st_mode); os.close(file); opened += 1
print(opened > 0)
";
    assert_eq!(User::new().python("", code).exits(0).stdout, "True\n");
}
