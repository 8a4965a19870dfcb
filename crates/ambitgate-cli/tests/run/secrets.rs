//! The memory of a sandbox's processes, searched from outside for what only the supervisor may know.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use serde_json::json;

use crate::fixture::{Session, User, descendants, output};

const GIT_TOKEN: &str = "a-token-in-git-s-settings";
const TOKEN: &str = "a-token-of-the-supervisor-s";

/// Each secret that the process's writable memory holds, by its place in `secrets`.
fn held_by(process: u32, secrets: &[Vec<u8>]) -> Vec<usize> {
    let memory = File::open(format!("/proc/{process}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let regions = maps.lines().filter(|line| line.contains(" rw")).map(|line| {
        let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        let _ = memory.read_at(&mut bytes, start);
        // Most of a stack is untouched.
        let used = bytes.chunks(4096).filter(|page| **page != [0; 4096]);
        used.collect::<Vec<_>>().concat()
    });
    let bytes = regions.collect::<Vec<_>>().concat();
    let holds =
        |secret: &[u8]| bytes.windows(secret.len()).any(|it| it[0] == secret[0] && it == secret);
    (0..secrets.len()).filter(|place| holds(&secrets[*place])).collect()
}

/// Starts `ambitgate ARGUMENTS`, whose innermost program is [`WAIT`].
fn only_the_supervisor_knows(user: &User, arguments: &[&str], sandboxes: usize) {
    // Long enough to outlast the reuse of the memory that it is read into.
    user.outside(&format!("git config --global own.token {}", GIT_TOKEN.repeat(2000)));
    let mut command = user.command(arguments);
    command.env("API_TOKEN", TOKEN);
    let session = Session::start(command);
    ambitgate_testkit::eventually("the program", || user.path("ready").exists().then_some(()));

    let key = fs::read_to_string(user.home().join("keys/journal.key")).unwrap();
    let seed = "import base64, sys; print(*base64.b64decode(sys.argv[1].split('+', 4)[4])[1:])";
    let seed = output("python3", &["-c", seed, key.trim()]);
    let seed = seed.split(' ').map(|byte| byte.parse().unwrap()).collect();
    let secrets = [seed, TOKEN.into(), GIT_TOKEN.into()];

    let supervisor = session.child.as_ref().unwrap().id();
    assert_eq!(held_by(supervisor, &secrets[..2]), [0, 1]);
    let others = descendants(supervisor);
    assert_eq!(others.len(), 3 * sandboxes, "a keeper, an init and a command in each");
    for process in others {
        assert_eq!(held_by(process, &secrets), [0; 0], "process {process}");
    }
}

const WAIT: [&str; 3] = ["sh", "-c", "echo > ready; read line"];

#[test]
fn a_run_and_one_inside_it_hold_no_key_and_no_variable_of_the_supervisor_s() {
    let run = ["run", "--command", "sh", "--write", "ready", "--"];
    let arguments = [&run[..], &["ambitgate"], &run, &WAIT].concat();
    only_the_supervisor_knows(&User::new(), &arguments, 2);
}

#[test]
fn nor_does_a_confined_mcp_server() {
    let user = User::new();
    user.manifest(
        "agent.json",
        json!({"commands": ["sh", "git"], "write_paths": ["ready"]}),
        json!({}),
    );
    let gateway = ["mcp", "--manifest", "agent.json", "--name", "a", "--confine", "--"];
    only_the_supervisor_knows(&user, &[&gateway[..], &WAIT].concat(), 1);
}
