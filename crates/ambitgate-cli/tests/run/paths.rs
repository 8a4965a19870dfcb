//! The lease's paths.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use ambitgate_testkit::Outcome;

use crate::fixture::{ALL, Session, User};

#[test]
fn a_denied_file_is_unreadable_and_files_can_be_made_beside_it() {
    let user = User::new().with_default_denies();
    user.write(".env", "SECRET");
    user.write("deep/.env", "SECRET");
    let outcome =
        user.sh("cat", ALL, "cat .env deep/.env; echo new > .env.example; cat .env.example");
    assert_eq!(outcome.says("read .env: the path is denied by `**/.env`").stdout, "new\n");
    assert_eq!(user.recorded("deny"), ["read .env", "read deep/.env"]);
}

#[test]
fn no_call_reaches_a_denied_file_by_any_name() {
    for policy in ["", "executable = ['**']"] {
        let user = User::new().with_default_denies();
        user.policy(&format!("[sandbox]\ninterpreters = []\n{policy}"));
        let secret = user.write("app/.env", "SECRET");
        let before = fs::metadata(&secret).unwrap();
        let code = "
os.symlink('app/.env', 'link'); os.symlink(os.getcwd(), '/tmp/here'); open('other', 'w')
held, folder = os.open('app/.env', os.O_PATH), os.open('app', os.O_RDONLY)
names = ['app/.env', 'link', '/tmp/here/app/.env', 'app/../app/./.env', f'/proc/self/fd/{held}',
         f'/dev/fd/{folder}/.env', '/proc/self/cwd/link', '/proc/thread-self/root' + os.getcwd() + '/link']
errors = {fails(os.open, '.env', os.O_RDONLY, dir_fd=folder)}
for name in names:
    errors |= {fails(open, name, mode) for mode in ['r', 'w', 'a', 'r+']}
    errors |= {fails(os.chmod, name, 0o777), fails(os.truncate, name, 0), fails(os.utime, name),
               fails(os.chown, name, -1, -1), fails(os.setxattr, name, 'user.a', b'b'),
               fails(os.open, name, os.O_RDONLY | os.O_TRUNC),
               fails(os.link, name, 'copy', src_dir_fd=os.open('.', os.O_PATH))}
errors |= {fails(os.unlink, 'app/.env'), fails(os.rename, 'app/.env', 'moved'),
           fails(os.rename, 'other', 'app/.env'), fails(os.rename, 'app', 'moved'),
           fails(os.mkdir, '.env'), fails(os.mkfifo, '.env'), fails(os.symlink, 'other', '.env')}
print(errors, fails(os.rename, os.path.dirname(os.getcwd()), '/tmp/moved'))
";
        assert_eq!(user.python(ALL, code).exits(0).stdout, "{'EACCES'} EBUSY\n");
        let after = fs::metadata(&secret).unwrap();
        assert_eq!((after.ctime(), after.ctime_nsec()), (before.ctime(), before.ctime_nsec()));
        assert_eq!(user.read("app/.env"), "SECRET");
    }
}

#[test]
fn no_name_gives_an_interpreter_the_contents_of_a_denied_file() {
    let user = User::new().with_default_denies();
    user.outside("mkdir app; echo SECRET | tee app/.env app/key");
    let code = "
os.symlink(os.getcwd(), '/tmp/here')
def names(file):
    os.symlink(f'{os.getcwd()}/app/{file}', f'/tmp/to{file}'); held = os.open(f'app/{file}', os.O_PATH)
    return [f'/tmp/to{file}', f'/tmp/here/app/{file}', f'app/../app/{file}', f'/proc/self/fd/{held}']
print({open(name).read() for name in names('.env')}, {fails(open, name) for name in names('key')})
print({fails(open, 'app/.env', mode) for mode in ['w', 'a', 'r+']}, fails(os.rename, 'app/.env', 'a'))";
    let outcome = user.python(&format!("{ALL} --deny app/key"), code).exits(0);
    assert_eq!(outcome.stdout, "{''} {'EACCES'}\n{'EACCES'} EACCES\n");
}

#[test]
fn a_denied_file_that_is_made_or_saved_from_outside_during_the_run_stays_unreadable() {
    let user = User::new().with_default_denies();
    user.write(".env", "old");
    let code = "
import os, sys
held = os.open('.env', os.O_PATH)
print('ready', flush=True); input()
for name in ['.env', 'new/.env', f'/proc/self/fd/{held}', 'new/plain']:
    try: print(open(name).read() or 'denied')
    except PermissionError: print('denied')
";
    let mut session = Session::start(user.confined(ALL, &["python3", "-c", code]));
    assert_eq!(session.line(), "ready");
    fs::rename(user.write("saved.tmp", "SECRET"), user.path(".env")).unwrap();
    user.write("new/.env", "SECRET");
    user.write("new/plain", "visible");
    session.proceed();
    assert_eq!(session.finish().exits(0).stdout, "denied\ndenied\ndenied\nvisible\n");
}

/// One thread rewrites the path in memory, and another the link on disk, while a third opens it.
#[test]
fn swapping_a_path_after_the_check_reads_and_writes_nothing_denied() {
    let user = User::new().with_default_denies();
    user.write(".env", "S");
    user.write("open", "p");
    user.write(
        "race.c",
        r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static volatile long path;
static void *swap_memory(void *unused) {
    long names[3];
    memcpy(names, "sys\0\0\0\0\0.env\0\0\0\0link\0\0\0", sizeof names);
    for (int i = 0;; i = (i + 1) % 3) path = names[i];
}
static void *swap_link(void *unused) {
    for (int i = 0;; i++) symlink(i % 2 ? ".env" : "open", "next"), rename("next", "link");
}
__attribute__((constructor)) static void race(void) {
    pthread_t thread;
    int opened = 0, refused = 0, leaked = 0;
    symlink("/usr/include/stdio.h", "sys");
    pthread_create(&thread, 0, swap_memory, 0), pthread_create(&thread, 0, swap_link, 0);
    for (int round = 0; round < 5000 || !opened || !refused; round++) {
        char first = 0;
        int file = open((char *)&path, round % 4 ? O_RDONLY : O_RDWR);
        if (file < 0) { refused++; continue; }
        opened++, read(file, &first, 1), leaked += first == 'S', close(file);
    }
    dprintf(1, "%d leaked\n", leaked);
    _exit(0);
}"#,
    );
    user.outside("mkdir ~/lib; cc -w -shared -fPIC -o ~/lib/race.so race.c -pthread");
    // As a library, so that it also runs where the kernel is left to read system files.
    let flags =
        format!("{ALL} --env LD_PRELOAD={}", user.root().join("user/lib/race.so").display());
    for executable in ["[]", "['**']"] {
        user.policy(&format!("[sandbox]\nread_only = ['~/lib']\nexecutable = {executable}"));
        assert_eq!(
            Outcome::of(&mut user.confined(&flags, &["true"])).exits(0).stdout,
            "0 leaked\n"
        );
    }
}

#[test]
fn a_glob_allows_new_files_of_its_shape_alone() {
    let user = User::new();
    user.write("src/old.ts", "a\n");
    let script = "echo x > src/new.ts; echo x > src/new.js; echo x > src/.new.ts.swp; sed -i s/a/b/ src/old.ts";
    let outcome = user.sh("sed", "--read ** --write src/*.ts", script);
    outcome
        .says(
            "write src/new.js: the path is not granted; it needs `src/new.js` in allow.write_paths",
        )
        .says("write src/.new.ts.swp")
        .says("write src/sed");
    assert_eq!(user.outside("ls -A src; cat src/old.ts").stdout, "new.ts\nold.ts\na\n");
}

#[test]
fn reading_and_writing_are_granted_apart() {
    let user = User::new();
    for name in ["docs/a.md", "docs/b.txt", "logs/old", "other/c.md"] {
        user.write(name, name);
    }
    let code = "
print(open('docs/a.md').read(), sorted(os.listdir('docs')), fails(open, 'docs/b.txt'), fails(os.listdir, 'other'))
print(fails(open, 'docs/a.md', 'a'), fails(os.fchmod, os.open('docs/a.md', os.O_RDONLY), 0o777))
open('logs/old', 'a').write('+'); open('logs/new', 'w+').write('new')
print(fails(open, 'logs/old'), fails(open, 'logs/old', 'a+'))
os.makedirs('out/deep/er')
print(fails(os.mkdir, 'out/other'), fails(os.rename, 'logs/old', 'out/deep/old'), fails(os.link, 'logs/old', 'out/deep/old'))
print(fails(os.link, 'docs/a.md', 'out/deep/a'), fails(os.rename, 'logs/old', '/tmp/old'))
";
    let flags = "--read docs/*.md --read out/** --write logs/** --write out/deep/**";
    let expected = "docs/a.md ['a.md', 'b.txt'] EACCES EACCES\nEACCES EACCES\nEACCES EACCES\n\
                    EACCES EACCES EACCES\nEACCES EXDEV\n";
    assert_eq!(user.python(flags, code).exits(0).stdout, expected);
    assert_eq!(user.read("logs/old"), "logs/old+");
}

/// Two names for one file stand in for a file system that ignores case.
#[test]
fn a_deny_ignores_case_where_the_file_system_does() {
    let user = User::new().with_default_denies();
    user.outside("mkdir same apart; echo SECRET > same/.env; ln same/.env same/.ENV; echo other > apart/.ENV");
    let outcome = user.sh("cat", ALL, "cat same/.ENV apart/.ENV; echo > same/.Env");
    assert_eq!(outcome.stdout, "other\n");
    assert_eq!(user.recorded("deny"), ["read same/.ENV", "write same/.Env"]);
}

#[test]
fn a_denied_name_and_a_credential_are_denied_at_both_ends_of_a_link() {
    let user = User::new().with_default_denies();
    user.outside("echo SECRET | tee local > netrc; ln -s local .env; ln -s $PWD/netrc ~/.netrc");
    assert_eq!(user.sh("cat", ALL, "cat .env netrc").exits(1).stdout, "");
    assert_eq!(user.recorded("deny"), ["read .env", "read netrc"]);
}

#[test]
fn a_link_out_of_the_workspace_leads_nowhere() {
    let user = User::new();
    fs::write(user.root().join("beside"), "SECRET").unwrap();
    symlink(user.root().join("beside"), user.path("link")).unwrap();
    let outcome = user.sh("cat", ALL, "cat link ../beside; echo changed > link");
    assert_eq!(outcome.stdout, "");
    assert_eq!(user.read("link"), "SECRET");
}

/// The same seeded calls must have the same results with and without the sandbox.
#[test]
fn calls_that_are_allowed_behave_as_the_kernel_s_own() {
    let code = "
import errno, os, random, stat
random.seed(7)
names = ['a', 'b', 'c', 'a/a', 'a/b', 'b/a', 'b/../c', 'a/', 'c/', 'a/.', './b', 'a//b', 'a/a/..']
def opening(name, _):
    flags = random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag in [os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW]:
        flags |= flag * (random.random() < 0.4)
    file = os.open(name, flags, 0o766)
    if flags & 3: os.write(file, b'x')
    os.close(file)
calls = [opening, opening, os.rename, os.link, lambda a, b: os.symlink(b[0], a), lambda a, _: os.mkdir(a),
         lambda a, _: os.rmdir(a), lambda a, _: os.unlink(a), lambda a, _: os.unlink(a),
         lambda a, _: os.chmod(a, 0o750), lambda a, _: os.truncate(a, 3), lambda a, _: os.listdir(a),
         lambda a, _: os.utime(a, (1, 2), follow_symlinks=False), lambda *_: os.umask(random.choice([0o22, 0o77]))]
for step in range(4000):
    if step % 40 == 0:
        os.chdir('..' if step else '.'); os.mkdir(str(step)); os.chdir(str(step))
    which, a, b = random.randrange(len(calls)), random.choice(names), random.choice(names)
    try: calls[which](a, b); result = 'ok'
    except OSError as error:  # Which of two faults is named first is left open.
        result = 'fails' if calls[which] in [os.rename, os.link] or a[-1] in '/.' else errno.errorcode[error.errno]
    found = [os.lstat(name) for name in 'abc' if os.path.lexists(name)]
    print(which, a, b, result, [(oct(it.st_mode), stat.S_ISDIR(it.st_mode) or it.st_size, it.st_mtime == 2) for it in found])
";
    let (plain, confined) = (User::new(), User::new());
    plain.write("calls.py", code);
    confined.write("calls.py", code);
    let expected = plain.outside("python3 calls.py").stdout;
    let actual = Outcome::of(&mut confined.confined(ALL, &["python3", "calls.py"])).exits(0).stdout;
    let first_difference = expected.lines().zip(actual.lines()).find(|(one, other)| one != other);
    assert_eq!((first_difference, actual.lines().count()), (None, 4000));
}

#[test]
fn a_file_never_gets_a_set_id_bit() {
    let user = User::new();
    user.python(
        ALL,
        "os.close(os.open('a', os.O_CREAT, 0o6755)); open('b', 'w'); os.chmod('b', 0o6750)",
    )
    .exits(0);
    let mode = |name| fs::metadata(user.path(name)).unwrap().mode() & 0o7700;
    assert_eq!([mode("a"), mode("b")], [0o700; 2]);
}

#[test]
fn a_flood_of_denials_is_bounded_and_hides_no_other_kind() {
    let user = User::new();
    let code = "
import subprocess
for number in range(3000): fails(open, f'file{number}', 'w'); fails(open, 'file0', 'w')
fails(subprocess.run, ['/bin/rm', 'x']); open('out', 'w').write('done')
";
    let outcome = user
        .python("--read out --write out", code)
        .exits(0)
        .says("denied 3001 actions")
        .says("command rm");
    assert!(outcome.stderr.lines().count() < 12, "{}", outcome.stderr);
    assert_eq!(user.recorded("deny").len(), 501);
    let counted: u64 =
        user.journal().iter().filter_map(|record| record["unrecorded"].as_u64()).sum();
    assert_eq!((counted, user.read("out").as_str()), (2500, "done"));
}

#[test]
fn a_name_in_the_summary_cannot_steer_the_terminal() {
    let user = User::new();
    let outcome = user.python(
        "--write out",
        r"fails(open, 'a\x1b[2J\nambitgate: fine', 'w'); fails(open, b'\xff', 'w')",
    );
    assert!(!outcome.exits(0).says(r"write a\u{1b}[2J\nambitgate").stderr.contains('\x1b'));
}
