//! Programs that use a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use ambitgate_testkit::eventually;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::fixture::{PRELUDE, User, python};

/// Shows its size on every resize, saves on `s` and leaves on Ctrl-C.
const FULL_SCREEN: &str = "
import curses
def main(screen):
    key = None; screen.timeout(200)
    while True:
        if key == ord('s'): open('saved', 'w').write('by the editor')
        screen.clear(); screen.addstr(0, 0, 'size=%dx%d' % screen.getmaxyx() + ',saved' * (key == ord('s')))
        key = screen.getch()
try: curses.wrapper(main)
except KeyboardInterrupt: raise SystemExit(42)
";

/// An interactive shell on a terminal of the test's own.
struct Terminal {
    far: File,
    shell: Child,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    fn open(user: &User) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let far = File::from(openpt(flags).unwrap());
        unlockpt(&far).unwrap();
        let near = ioctl_tiocgptpeer(&far, flags).unwrap();
        // Tests started as a background job ignore SIGINT, and the shell would inherit that.
        let mut shell = user.program("env");
        shell
            .args(["--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"])
            .env("TERM", "vt100")
            .env("PS1", "ready$? ");
        shell.stdin(near.try_clone().unwrap()).stdout(near.try_clone().unwrap()).stderr(near);

        let screen = Arc::new(Mutex::new(String::new()));
        let (mut reader, shown) = (far.try_clone().unwrap(), screen.clone());
        let mut terminal = Self { far, shell: shell.spawn().unwrap(), screen };
        std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut block) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&block[..length]));
            }
        });
        terminal.resize(24, 80).shows("ready0 ");
        terminal
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.far.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn resize(&mut self, ws_row: u16, ws_col: u16) -> &mut Self {
        tcsetwinsize(&self.far, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        self
    }

    /// Waits for `text`, and forgets all up to its end.
    fn shows(&mut self, text: &str) -> &mut Self {
        eventually(text, || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(text).map(|start| drop(screen.drain(..start + text.len())))
        });
        self
    }

    fn is_cooked(&self) -> bool {
        tcgetattr(&self.far).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
        if std::thread::panicking() {
            eprintln!("on the screen: {:?}", self.screen.lock());
        }
    }
}

#[test]
fn a_full_screen_program_resizes_and_takes_ctrl_c_under_a_learned_manifest() {
    for user in [User::new(), User::ordinary()] {
        user.write("editor.py", FULL_SCREEN);
        let variable = user.install(python().as_ref());
        user.hand_over();
        let mut terminal = Terminal::open(&user);
        for start in ["learn --out", "run"] {
            let line =
                format!("ambitgate {start} ~/editor.json --env {variable} -- python3 editor.py\n");
            terminal.resize(24, 80).types(&line).shows("size=24x80");
            terminal.resize(30, 100).shows("size=30x100").types("s").shows(",saved");
            terminal.types("\x03").shows("ready42 ");
            assert!(terminal.is_cooked());
            assert_eq!(user.outside("cat saved; rm saved").stdout, "by the editor");
        }
    }
}

#[test]
fn nothing_can_be_typed_into_the_user_s_terminal() {
    let user = User::new();
    user.write(
        "type.py",
        "
import errno, fcntl, termios
try: fcntl.ioctl(0, termios.TIOCSTI, b'x')
except OSError as error: print('refused', errno.errorcode[error.errno])
",
    );
    let mut terminal = Terminal::open(&user);
    // With a pipe for output the command has no terminal of its own, and reads the user's.
    for tail in ["", "| cat"] {
        terminal.types(&format!("ambitgate run --read type.py -- python3 type.py {tail}\n"));
        terminal.shows("refused EPERM").shows("ready0 ");
    }
}

#[test]
fn what_is_typed_for_other_programs_cannot_be_read() {
    let user = User::new();
    let code = "print(os.read(0, 9), fails(os.read, 1, 9), fails(os.read, 2, 9), fails(open, '/dev/stdout'), os.isatty(1))";
    user.write("listen.py", format!("{PRELUDE}{code}"));
    let mut terminal = Terminal::open(&user);
    for tail in ["< /dev/null", "& wait"] {
        terminal.types(&format!("ambitgate run --read listen.py -- python3 listen.py {tail}\n"));
        terminal.shows("b'' EBADF EBADF EACCES True").shows("ready0 ");
    }
}

#[test]
fn ctrl_z_suspends_the_run_and_fg_resumes_it() {
    let user = User::new();
    let mut terminal = Terminal::open(&user);
    for tail in ["", "| cat"] {
        terminal.types(&format!(
            "ambitgate run -- sh -c 'echo st$((1))rted; read word; echo got=$word' {tail}\n"
        ));
        terminal.shows("st1rted").types("\x1a").shows("Stopped").shows("ready");
        assert!(terminal.is_cooked());
        terminal
            .types("fg\n")
            .shows("ambitgate run")
            .types("more\n")
            .shows("got=more")
            .shows("ready0 ");
    }
}

#[test]
fn a_shell_inside_has_job_control_and_a_nested_run_has_a_terminal_too() {
    let user = User::new();
    let mut terminal = Terminal::open(&user);
    terminal
        .types("ambitgate run --command bash --command sh --env 'PS1=inner$? ' -- bash --norc -i\n")
        .shows("inner0 ");
    terminal
        .types("ambitgate run -- sh -c 'test -t 0 && echo n$((3))sted > /dev/tty; read word'\n");
    terminal.shows("n3sted").types("\x03").shows("inner130 ").types("exit 9\n").shows("ready9 ");
}
