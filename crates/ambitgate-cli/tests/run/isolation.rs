//! What is hidden, and the ordinary things that must still work.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use ambitgate_testkit::Outcome;

use crate::fixture::{ALL, User};
use crate::mirror::Mirror;

#[test]
fn the_real_home_and_ambitgate_s_own_are_out_of_sight() {
    let user = User::new();
    let (real, own) = (user.root().join("user"), user.home());
    let script = format!(
        "test ! -e {} && test ! -e {} && echo a > ~/a && ls -A ~",
        real.display(),
        own.display()
    );
    assert_eq!(user.sh("ls", ALL, &script).exits(0).stdout, "a\n");
    assert_eq!(user.sh("ls", ALL, "ls -A ~").exits(0).stdout, "");
}

#[test]
fn secrets_stay_unreadable_in_a_directory_that_is_visible() {
    let user = User::new().with_default_denies();
    user.outside("cd; mkdir .ssh .cargo; for name in .ssh/id .cargo/credentials.toml .netrc notes; do echo $name > $name; done");
    let root = user.root().display();
    let script = format!(
        "cd {root}/user; cat .ssh/id .cargo/credentials.toml .netrc ../home/policy.toml notes; ls ../home; echo > ../home/policy.toml"
    );
    // Once as a read-only directory, and once as the workspace itself.
    for (policy, flags) in [
        (format!("[sandbox]\nread_only = ['{root}']"), String::new()),
        ("#".into(), format!("--workspace {root}")),
    ] {
        user.policy(&policy);
        assert_eq!(
            user.sh("cat ls", &format!("{ALL} {flags}"), &script).exits(2).stdout,
            "notes\n"
        );
        assert_eq!(fs::read_to_string(user.home().join("policy.toml")).unwrap(), policy);
    }
}

#[test]
fn the_environment_is_an_allow_list() {
    let user = User::new();
    let mut command = user.confined("--env PASSED --env SET=a=b --env ABSENT", &["env"]);
    command.envs([
        ("API_KEY", "secret"),
        ("PASSED", "yes"),
        ("LC_TIME", "C"),
        ("https_proxy", "http://me:secret@127.0.0.1:9"),
    ]);
    let outcome = Outcome::of(&mut command)
        .exits(0)
        .says("\nPASSED=yes\n")
        .says("\nSET=a=b\n")
        .says("\nLC_TIME=C\n");
    assert!(
        !["secret", "ABSENT", "AMBITGATE_HOME"].iter().any(|word| outcome.stdout.contains(word)),
        "{outcome:?}"
    );
    Outcome::of(&mut user.confined("--env PATH=/tmp", &["env"]))
        .exits(125)
        .says("sets this variable itself");
}

#[test]
fn a_named_state_keeps_the_home_between_runs() {
    let user = User::new();
    user.sh("", "--state agent", "echo token > ~/login; echo > $XDG_CACHE_HOME/cached").exits(0);
    assert_eq!(
        user.sh("cat ls", "--state agent", "cat ~/login; ls $XDG_CACHE_HOME").exits(0).stdout,
        "token\n"
    );
    user.sh("", "--state other", "test ! -e ~/login").exits(0);
    user.sh("", "--state ../keys", "").exits(125).says("is not a state's name");
}

#[test]
fn no_other_process_can_be_seen_and_none_has_a_privilege() {
    let code = "
import ctypes, resource
fails(resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))
print([name for name in os.listdir('/proc') if name.isdigit()] == [str(os.getpid())], os.listdir('/proc/self/fd'))
print({fails(open, f'/proc/1/{name}') for name in ['mem', 'environ', 'fd/3', 'task/1/mem', 'root/etc/passwd']})
print({line.split()[1] for line in open('/proc/self/status') if line.startswith(('CapEff', 'CapPrm'))})
print(ctypes.CDLL(None).unshare(0x10000000), fails(open, '/usr/made', 'w'), fails(os.chmod, '/dev/null', 0o666))
";
    let expected = "True ['0', '1', '2', '3']\n{'ENOENT'}\n{'0000000000000000'}\n-1 EROFS EROFS\n";
    assert_eq!(User::new().python("", code).exits(0).stdout, expected);
}

#[test]
fn no_socket_of_the_test_s_can_be_reached_from_inside() {
    let user = User::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = UnixListener::bind(user.path("stream")).unwrap();
    let datagram = UnixDatagram::bind(user.path("datagram")).unwrap();
    let name = user.root().to_str().unwrap();
    let nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let code = format!(
        "
from socket import *
os.symlink(os.getcwd() + '/stream', '/tmp/link')
print(fails(socket().connect, ('127.0.0.1', {port})), fails(socket(AF_UNIX).connect, '\\0{name}'))
print(fails(socket(AF_UNIX).connect, 'stream'), fails(socket(AF_UNIX).connect, '/tmp/link'))
fails(lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 'datagram'))
pair = socketpair(AF_UNIX, SOCK_DGRAM)
try: pair[0].sendto(b'x', 'datagram')
except OSError: pass
print([name for _, name in if_nameindex()])
",
        port = tcp.local_addr().unwrap().port()
    );
    let outcome = user.python(ALL, &code).exits(0);
    assert!(
        outcome.stdout.starts_with("ECONNREFUSED ECONNREFUSED\nEACCES EACCES\n['lo'"),
        "{outcome:?}"
    );
    tcp.set_nonblocking(true).unwrap();
    datagram.set_nonblocking(true).unwrap();
    assert!(tcp.accept().is_err() && datagram.recv(&mut [0]).is_err());
    for listener in [stream, nameless] {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}

#[test]
fn the_proxy_is_the_way_out_and_its_denials_are_in_the_summary() {
    let user = User::new();
    let mirror = Mirror::start();
    fs::write(mirror.path("page"), "hello").unwrap();
    user.policy(&format!("providers = ['{}']", mirror.url));
    let code = format!(
        "
from urllib.request import urlopen
print(urlopen('{}/page').read())
try: urlopen('http://other.test/')
except OSError as error: print(error.code)
",
        mirror.url
    );
    let outcome = user.python("--host 127.0.0.1", &code).exits(0);
    assert_eq!(outcome.stdout, "b'hello'\n403\n");
    outcome
        .says("it needs `other.test` in allow.hosts")
        .says("ambitgate policy allow --host other.test");
}

#[test]
fn temporary_files_sockets_and_multiprocessing_work() {
    let user = User::new();
    let script = "set -e; echo a > $(mktemp); d=$(mktemp -d); cat /dev/fd/3 3<<END\nheredoc\nEND";
    assert_eq!(user.sh("mktemp cat", "", script).exits(0).stdout, "heredoc\n");
    let code = "
import multiprocessing, pty, tempfile, threading
from socket import *
for kind in [SOCK_STREAM, SOCK_DGRAM]:
    one, other = socketpair(AF_UNIX, kind); one.send(b'pair'); print(other.recv(9))
with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
    print(pool.map(abs, [-1, -2]), manager.list([3])[0])
server = create_server(('127.0.0.1', 0)); create_connection(server.getsockname()); server.accept()
with tempfile.TemporaryFile() as file: file.write(b'x'); os.fchmod(file.fileno(), 0o600)
os.mkfifo('fifo'); threading.Thread(target=lambda: open('fifo', 'w').write('through')).start()
print(open('fifo').read())
child, far = pty.fork()
if not child: open('/dev/tty', 'w').write('own terminal'); os._exit(0)
print(os.read(far, 99))
";
    let outcome = user.python(ALL, code).exits(0);
    assert_eq!(outcome.stdout, "b'pair'\nb'pair'\n[1, 2] 3\nthrough\nb'own terminal'\n");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn a_denied_file_s_own_attributes_are_as_secret_as_its_text() {
    let user = User::new().with_default_denies();
    user.outside("touch .env open; python3 -c \"import os; [os.setxattr(name, 'user.url', b'word') for name in ['.env', 'open']]\"");
    let code = "print(os.getxattr('open', 'user.url'), fails(os.getxattr, 'open', 'user.absent'))
print({fails(os.getxattr, '.env', 'user.url', follow_symlinks=follow) for follow in [True, False]})";
    assert_eq!(user.python(ALL, code).exits(0).stdout, "b'word' ENODATA\n{'EACCES'}\n");
}
