use std::collections::BTreeSet;
use std::path::Path;

use super::Dialect;
use crate::need::{Need, lexical};
use crate::needs::Needs;

pub(super) fn needs(line: &str, dialect: Dialect, cwd: &Path) -> Result<Vec<Need>, String> {
    let mut needs = Needs::new(false);
    super::read(line, dialect, cwd, &mut needs).map(|()| needs.list).map_err(|it| it.why)
}

/// The programs of a line run in `/w`, with `<` before each file read and `>` before each written.
fn brief(line: &str, dialect: Dialect) -> Result<String, String> {
    let short = |path: &Path| lexical(path).to_string_lossy().replace("/w/", "");
    let words = needs(line, dialect, "/w".as_ref())?.into_iter().filter_map(|need| match need {
        Need::Command { program, .. } => Some(program),
        Need::Read(path) => Some(format!("<{}", short(&path))),
        Need::Write(path) => Some(format!(">{}", short(&path))),
        _ => None,
    });
    Ok(Vec::from_iter(words.collect::<BTreeSet<_>>()).join(" "))
}

#[track_caller]
fn reads_as(cases: &[(&str, &str)]) {
    let results =
        cases.iter().map(|&(line, expected)| (line, expected, brief(line, Dialect::Bash)));
    let wrong: Vec<_> =
        results.filter(|(_, expected, got)| got.as_deref() != Ok(expected)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn cannot_be_known(lines: &[&str]) {
    let results = lines.iter().map(|line| (line, brief(line, Dialect::Bash)));
    let known: Vec<_> = results.filter(|(_, got)| got.is_ok()).collect();
    assert!(known.is_empty(), "{known:#?}");
}

#[test]
fn every_command_is_found_through_pipes_lists_and_substitutions() {
    reads_as(&[
        ("a | b |& c && d || e; f & g\nh", "a b c d e f g h"),
        ("(a; { b; }) ; ! c; time d", "a b c d"),
        ("( (a) ); ((b) ); ( (c)); ((d);(e)); ((no))", "a b c d e"),
        ("if a; then b; elif c; then d; else e; fi", "a b c d e"),
        ("for x in $(a); do b \"$x\"; done; while c; do d; done; until e; do :; done", "a b c d e"),
        ("case $(a) in $(b)) c;; *) d;; esac", "a b c d"),
        ("a \"x $(b \"$(c)\") `d`\" <(e) >(f) < <(g)", "a b c d e f g"),
        ("X=$(a) Y=(`b` 2) c <<< $(d)", "a b c d"),
        ("[[ -n $(a) && $(b) == x ]]", "a b"),
        ("a <<END\n$(b) '`c`' \\$(no)\nEND\nd", "a b c d"),
        ("a \"$(case x in x) b;; esac;)\"", "a b"),
        ("é \"$(b  é \\\n x\nc)\"  $(d)", "b c d é"),
        ("r\\m; \"g\"i't'; l\\\ns", "git ls rm"),
        ("/tmp/git; ./x", "/tmp/git /w/./x"),
    ]);
}

#[test]
fn text_is_not_a_command() {
    reads_as(&[
        ("echo \"rm\" '$(rm)' \"\\$(rm)\" \\`rm\\` # ; rm", ""),
        ("cat <<'END'\n$(rm) it's\nEND", "cat"),
        ("git commit -m \"$(cat <<'EOF'\nDon't \"rm\n\n1) a `b` $(c)\nEOF\n)\"", "cat git"),
        ("grep -E 'a|b$' \"^x$\" {a,b}.rs *.rs $'\\t\\''", "grep"),
        ("command -v rm; type rm", ""),
        ("", ""),
    ]);
}

#[test]
fn wrappers_are_followed_to_the_command() {
    reads_as(&[
        ("env -i -u X A=1 B=\"$b\" rm", "env rm"),
        ("timeout -s KILL --kill-after=1 5 nice -n5 nohup rm", "nice nohup rm timeout"),
        ("sudo -u me /usr/bin/env rm", "/usr/bin/env rm sudo"),
        ("command rm; exec ls; builtin command cat", "cat ls rm"),
        ("bash -lc 'sh -euo pipefail -c \"rm x >f\"'", ">f bash rm sh"),
        ("xargs -0 -n 1 rm; xargs -I{} cp {} d; xargs", "cp rm xargs"),
        ("xargs sh -c 'rm \"$@\"' _", "rm sh xargs"),
        ("find . -name '*.o' -exec rm {} + -o -execdir ls \\; -ok cp \\;", "cp find ls rm"),
        ("find \"$d\" -type f; find \"$d\" rm x \\;", "find rm"),
        ("bash --version", "bash"),
    ]);
}

#[test]
fn redirections_are_paths_from_wherever_the_shell_may_be() {
    reads_as(&[
        (
            "a <in >out 2>>log &>all 3<>both >|forced >&too",
            "<both <in >all >both >forced >log >out >too a",
        ),
        ("a >/dev/null 2>&1 </dev/null 3>&-", "a"),
        ("a >/dev/stderr 2>>/dev/stdout </dev/stdin; b <in >/dev/fd/2 2>&1 3>&2", "<in a b"),
        ("a >/dev/stdin </dev/stdout 3<f >/dev/fd/3", "</dev/stdout <f >/dev/fd/3 >/dev/stdin a"),
        ("{ a; } >'x y'; >made", ">made >x y a"),
        ("cd sub && a >f", ">sub/f a"),
        ("cd sub || exit 1; a >f", ">sub/f a"),
        ("cd sub || exit --help; a >f", ">f >sub/f a"),
        ("cd sub; a >f", ">f >sub/f a"),
        ("(cd sub); cd other & a >f", ">f a"),
        ("cd sub >log && cd .. && a >../f", ">/f >log a"),
        ("cd \"$x\" && a >/w/f", ">f a"),
    ]);
}

#[test]
fn builtins_and_harmless_variables_need_no_grant() {
    reads_as(&[
        ("cd x; pwd; true; test -f x; [ \"$a\" = \"$b\" ]; [ $? -eq 0 ]; :", ""),
        ("set -euo pipefail; export A=$(a) B; unset C; D=1; RUST_LOG=debug b", "a b"),
        ("while IFS= read -r line; do printf '%s 100%%\\n' \"$line\"; done", ""),
        ("i=0; while [ $i -lt 3 ]; do i=$((i + 1)); done; for ((j=0; j<2; j++)); do :; done", ""),
        ("echo ${x:-none} ${f%.*} ${#x} ${a[@]} ${a[0]} ${x:0:7} ${x//a/b} $1 $$", ""),
    ]);
}

#[test]
fn a_command_that_is_not_in_the_text_cannot_be_known() {
    #[rustfmt::skip]
    cannot_be_known(&[
        "$X", "\"$X\" a", "$(a) b", "r*", "r[m]", "{rm,x}", "$'\\x72m'", "~other/rm", "eval rm",
        "source f", ". f", "alias ls=rm", "trap rm EXIT", "ls() { rm; }; ls", "hash -p /bin/rm ls",
        "a | sh", "bash f.sh", "bash -c \"$X\"", "bash -i -c ls", "sh <<E\nrm\nE", "env -S 'rm x'",
        "env $X ls", "env A=$X ls", "xargs env", "xargs -I@ @", "xargs -I@ sh -c 'ls @'",
        "timeout $T ls", "find $d", "find . -exec {} \\;", "find . -exec sh -c 'ls {}' \\;",
        "sh -c '((rm))'", "sh -c '[[ a || rm ]]'",
        "cat <<E; a $(rm)\nE", "a \"$(cat <<E; b $(rm)\nE\n)\"", "time time X=1 rm",
        "watch ls", "exec -a x rm", "set -k", "coproc rm", "ls *(e:rm:)", "ls 'open", "ls\rrm",
    ]);
}

#[test]
fn a_file_that_is_not_in_the_text_cannot_be_known() {
    #[rustfmt::skip]
    cannot_be_known(&[
        "a >$f", "a >\"$(b)\"", "a <*.txt", "a >&$n", "cd \"$d\"; a >f", "cd -; ./a",
        "for i in 1 2; do a >f; cd ..; done", "find . -execdir sh -c 'a >f' \\;",
        "a 2<f >/dev/stderr", "{ a >/dev/stdout; } <f >&0", "exec 3<f 2>&3-; a >/dev/stderr",
        "a 0>>f </dev/stdin", "a >>f <&1 </dev/stdin",
    ]);
}

#[test]
fn a_variable_that_changes_what_runs_cannot_be_known() {
    #[rustfmt::skip]
    cannot_be_known(&[
        "PATH=. ls", "PATH+=:.; ls", "LD_PRELOAD=x ls", "BASH_ENV=x bash -c :", "GIT_SSH=x git",
        "export PATH=.", "export \"PATH=.\"", "export \"$X\"", "env GIT_DIR=x git", "unset PATH",
        "for PATH in .; do ls; done", "read PATH", "printf -v PATH .", "printf %n PATH",
        ": ${PATH:=.}", "((PATH=1))", ": {PATH}>/dev/null", "declare -n p=PATH", "wait -p PATH",
    ]);
}

#[test]
fn text_that_bash_would_evaluate_cannot_be_known() {
    #[rustfmt::skip]
    cannot_be_known(&[
        "x='a[$(rm)]'; echo $((x))", "read x; ((x))", "x=$(a); [[ $x -eq 1 ]]", "echo $(($(a)))",
        "x=$(a); echo ${y[x]}", "x=$(a); echo ${y:x}", "x=$(a); y[x]=1", "x=$(a); [ $x ]",
        "echo ${!x}", "echo ${x@P}", "echo ${x:-$(rm)}", "echo $[x]", "echo ${ rm; }",
        "test -v 'a[$(rm)]'", "[[ -v a[$(rm)] ]]", "read 'a[$(rm)]'", "let x", ": 'a[$(rm)]'; ((_))",
        "RANDOM='a[$(rm)]'", "cat <<E\n$\\\n(rm)\nE", "echo `echo \\`rm\\``",
    ]);
}

#[test]
fn a_line_that_would_hang_or_crash_the_parser_is_refused() {
    cannot_be_known(&["<<'' $(", "<<'' #\\", "a 4444444444<b", "${a<<''}${"]);
}

#[test]
fn a_line_past_the_limits_is_refused_and_one_within_them_is_read() {
    crate::guard::with_stack_for(&serde_json::Value::Null, || {
        let nested = |open: &str, close: &str, n| format!("{}a{}", open.repeat(n), close.repeat(n));
        cannot_be_known(&[
            &nested("( ", " )", 100),
            &nested("{ ", "; }", 1300),
            &nested("a $(", ")", 30),
            &nested("a $(", ")", 100_000),
            &"env ".repeat(100),
            &format!("a {}", "{a,b}".repeat(40)),
            &"a;".repeat(10_000),
            &"a".repeat(2 << 20),
        ]);
        let limits: [(usize, &dyn Fn(usize) -> String); 3] = [
            (12, &|n| nested("( ", " )", n)),
            (1024, &|n| format!("a{}", " ${b}".repeat(n))),
            (4096, &|n| "a ".repeat(n)),
        ];
        for (most, line) in limits {
            reads_as(&[(&line(most), "a")]);
            let why = brief(&line(most + 1), Dialect::Bash).unwrap_err();
            assert!(why.contains(&format!("more than {most} ")), "{why}");
        }
        reads_as(&[(&format!("cat >f <<'E'\n{}E", "let x = f($y);\n".repeat(5000)), ">f cat")]);
    });
}

#[test]
fn powershell_is_read_only_in_its_plain_forms() {
    let read = |line| brief(line, Dialect::PowerShell);
    assert_eq!(
        read("git log 'a b' | Select-Object -First 1; type .\\x").unwrap(),
        "Select-Object git type"
    );
    for line in ["& $x", "git (rm x)", "git `\nrm", "git \u{201c}", "git > f", "git @args"] {
        assert!(read(line).is_err(), "{line}");
    }
}
