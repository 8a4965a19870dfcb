//! A user with a workspace, who runs commands in sandboxes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use ambitgate_testkit::{Outcome, TestHome, copy};
use serde_json::{Value, json};

/// Flags that grant the whole workspace.
pub const ALL: &str = "--read ** --write **";
pub const CAP_VARIABLE: &str = "AMBITGATE_LANDLOCK_ABI";
/// Set by the suite that runs every test again with the default denies lifted.
const DIRECT_VARIABLE: &str = "AMBITGATE_TEST_DIRECT_READS";
/// The part of a policy under which a lease that reads `**` reads directly.
pub const NO_DENIES: &str = "\n[deny]\npaths = ['~/.ssh/**']\nsecrets = []\ncommands = []\n";
const PROGRAM: &str = env!("CARGO_BIN_EXE_ambitgate");
const NOBODY: u32 = 65534;

pub struct User {
    home: TestHome,
    /// Whom commands run as, if not whoever runs the tests.
    id: Option<u32>,
    /// What is added to each policy that has no denies of its own.
    denies: &'static str,
}

impl User {
    pub fn new() -> Self {
        let user = Self::with(None);
        symlink(PROGRAM, user.root().join("bin/ambitgate")).unwrap();
        user
    }

    /// Under root this is `nobody`, who may be unable to reach the checkout and so gets a copy.
    pub fn ordinary() -> Self {
        let user = Self::with(rustix::process::geteuid().is_root().then_some(NOBODY));
        copy(PROGRAM.as_ref(), &user.root().join("bin/ambitgate"));
        user
    }

    fn with(id: Option<u32>) -> Self {
        let home = TestHome::new(PROGRAM);
        for folder in ["bin", "home", "user"] {
            fs::create_dir(home.root().join(folder)).unwrap();
        }
        set_mode(home.root(), 0o755);
        set_mode(&home.home(), 0o700);
        let identity = "[user]\n\tname = Test \"User\"\n\temail = user@example.test\n";
        fs::write(home.root().join("user/.gitconfig"), identity).unwrap();
        let denies = if std::env::var_os(DIRECT_VARIABLE).is_some() { NO_DENIES } else { "" };
        let user = Self { home, id, denies };
        if !denies.is_empty() {
            user.policy("");
        }
        user
    }

    /// For a test of what the default policy denies.
    pub fn with_default_denies(self) -> Self {
        let _ = fs::remove_file(self.home().join("policy.toml"));
        Self { denies: "", ..self }
    }

    /// Gives the user what the test has written for them.
    pub fn hand_over(&self) {
        if let Some(id) = self.id {
            let folders = ["home", "user", "work"].map(|folder| self.root().join(folder));
            Outcome::of(Command::new("chown").args(["-R", &format!("{id}:{id}")]).args(folders))
                .exits(0);
        }
    }

    pub fn policy(&self, text: &str) {
        let denies = if text.contains("[deny]") { "" } else { self.denies };
        fs::write(self.home().join("policy.toml"), format!("{text}{denies}")).unwrap();
    }

    /// Writes an executable file, anywhere under the test's folder.
    pub fn script(&self, path: &Path, text: &str) {
        // Written by another process, or a fork on another thread could hold it open for writing.
        let write = "mkdir -p \"${1%/*}\" && printf %s \"$2\" > \"$1\" && chmod 755 \"$1\"";
        Outcome::of(Command::new("sh").args(["-c", write, "sh"]).arg(path).arg(text)).exits(0);
    }

    /// Saves a manifest with these members of `allow`, and any others in `more`.
    pub fn manifest(&self, name: &str, mut allow: Value, mut more: Value) {
        allow.as_object_mut().unwrap().entry("tools").or_insert(json!(["run"]));
        more["allow"] = allow;
        let manifest = ambitgate_testkit::lease::manifest(more);
        self.write(name, manifest.to_string());
    }

    pub fn issue(&self, manifest: &str) -> String {
        self.json(0, &["lease", "issue", manifest])["lease_id"].as_str().unwrap().into()
    }

    /// Gives the user a copy of an installation. Returns the variable that finds its libraries.
    pub fn install(&self, installation: &Path) -> String {
        let own = self.root().join("tool");
        if installation != Path::new("/usr") {
            for part in ["bin", "lib"] {
                copy(&installation.join(part), &own.join(part));
            }
        }
        format!("LD_LIBRARY_PATH={}", own.join("lib").display())
    }

    /// Any program, as this user, with the test's own programs first on the `PATH`.
    pub fn program(&self, name: &str) -> Command {
        let mut command = self.with_settings(name);
        if let Some(id) = self.id {
            command.uid(id).gid(id);
        }
        command
    }

    fn with_settings(&self, program: &str) -> Command {
        let mut path = vec![self.root().join("bin"), self.root().join("tool/bin")];
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let mut command = self.home.program(program);
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.envs(std::env::var_os(CAP_VARIABLE).map(|cap| (CAP_VARIABLE, cap)));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program("ambitgate");
        command.args(args);
        command
    }

    /// `ambitgate run FLAGS -- PROGRAM...`
    pub fn confined(&self, flags: &str, program: &[&str]) -> Command {
        let flags: Vec<&str> = flags.split_whitespace().collect();
        self.command(&[&["run"], flags.as_slice(), &["--"], program].concat())
    }

    /// Runs a shell script that is granted `sh`, `commands` and whatever `flags` add.
    pub fn sh(&self, commands: &str, flags: &str, script: &str) -> Outcome {
        Outcome::of(&mut self.sh_command(commands, flags, script))
    }

    pub fn sh_command(&self, commands: &str, flags: &str, script: &str) -> Command {
        let granted: Vec<_> =
            commands.split_whitespace().map(|name| format!("--command {name}")).collect();
        self.confined(&format!("--command sh {} {flags}", granted.join(" ")), &["sh", "-c", script])
    }

    /// Runs Python code, after [`PRELUDE`].
    pub fn python(&self, flags: &str, code: &str) -> Outcome {
        let flags = format!("--command python3 {flags}");
        Outcome::of(&mut self.confined(&flags, &["python3", "-c", &format!("{PRELUDE}{code}")]))
    }

    /// Runs a shell script in the workspace, with no sandbox.
    pub fn outside(&self, script: &str) -> Outcome {
        Outcome::of(self.with_settings("sh").args(["-ec", script])).exits(0)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn journal(&self) -> Vec<Value> {
        serde_json::from_value(self.json(0, &["journal", "log"])).unwrap()
    }

    /// The recorded actions with this decision, such as `command rm`, with paths made relative.
    pub fn recorded(&self, decision: &str) -> Vec<String> {
        let workspace = self.path("").to_str().unwrap().to_owned();
        let journal = self.journal();
        let decided = journal.iter().filter(|record| record["decision"] == decision);
        let actions = decided.flat_map(|record| record["action"].as_object().unwrap());
        let text = |what: &Value| what.as_str().map_or_else(|| what.to_string(), String::from);
        actions
            .map(|(kind, what)| format!("{kind} {}", text(what).replace(&workspace, "")))
            .collect()
    }
}

impl Deref for User {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}

/// `fails(call, *args)` gives the name of the error that the call must raise.
pub const PRELUDE: &str = "
import errno, os, sys
def fails(call, *args, **more):
    try:
        call(*args, **more)
    except OSError as error:
        return errno.errorcode[error.errno]
    raise SystemExit(f'{call.__name__}{args} succeeded')
";

/// A run that is talked to line by line. It is killed if a test fails before its end.
pub struct Session {
    pub child: Option<Child>,
    output: BufReader<ChildStdout>,
}

impl Session {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child: Some(child) }
    }

    /// The next line, which is empty once every process that could write one has ended.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn proceed(&mut self) {
        writeln!(self.child.as_mut().unwrap().stdin.as_mut().unwrap()).unwrap();
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(self.child.as_ref().unwrap());
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Waits for the end. Standard input stays open, so that a `read` inside goes on waiting.
    pub fn finish(mut self) -> Outcome {
        let mut child = self.child.take().unwrap();
        let _input = child.stdin.take();
        let stdout = std::io::read_to_string(&mut self.output).unwrap();
        Outcome { stdout, ..child.wait_with_output().unwrap().into() }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Whether a process on this machine has `mark` in its command line.
pub fn is_running(mark: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        fs::read(process.path().join("cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(mark))
    })
}

/// Every process below this one, parents first.
pub fn descendants(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let children: String = lists.collect();
    let children = children.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// What a program of this machine's prints.
pub fn output(program: &str, args: &[&str]) -> String {
    Outcome::of(Command::new(program).args(args)).exits(0).stdout.trim().into()
}

/// Where Python is installed.
pub fn python() -> String {
    output("python3", &["-c", "import sys; print(sys.base_prefix)"])
}
