//! `run --profile` and `profile`, with profiles of the user's own.

use std::fs;
use std::os::unix::fs::symlink;

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::fixture::User;

fn with_profile(text: &str) -> User {
    let user = User::new();
    let text = format!("description = 'Mine'\ninclude = ['shell', 'own']\n{text}");
    user.write("../home/profiles/own.toml", text);
    user
}

fn own(user: &User, flags: &str, script: &str) -> Outcome {
    user.sh("", &format!("--profile own {flags}"), script)
}

#[test]
fn the_default_policy_allows_every_built_in_profile() {
    let user = User::new();
    let listed = user.json(0, &["profile", "list"]);
    let names = listed.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let names = Vec::from_iter(names);
    let shown = user.run(&[&["profile", "show"], &names[..]].concat()).exits(0);
    // A registry is this machine's own choice, and no default policy names one.
    for flag in ["--command", "--tool", "--lift"] {
        assert!(!shown.stderr.contains(flag), "{}", shown.stderr);
    }
    user.write("shown.json", shown.stdout);
    user.run(&["validate", "shown.json"]).exits(0);
    assert_eq!(user.run(&["profile", "show", "claude", "codex", "gemini"]).exits(0).stderr, "");
}

#[test]
fn the_one_command_that_is_printed_allows_it_all() {
    let user = with_profile(
        "[allow]\ncommands = ['odd', 'curl']\ntools = ['files/read']\nhosts = ['*.a.test']
         [url.one]\nask = [['absent'], ['echo', 'not https://no.test but https://me:word@b.test/x']]\nafter = 'but'
         [url.two]\nvariables = ['UNSET']\ndefault = 'http://c.test:8080'
         [url.none]\nask = [['true']]
         [environment.set]\nONE = '${one}'\nNONE = '${none}'",
    ).with_default_denies();
    let outcome = own(&user, "", "echo $ONE ${NONE-unset}").exits(0);
    assert_eq!(outcome.stdout, "https://b.test/x unset\n");
    let line = outcome.stderr.lines().last().unwrap().trim();
    assert_eq!(
        line,
        "ambitgate policy allow --host b.test --provider http://c.test:8080 --command odd \
         --command curl --lift curl --tool files/read --host='*.a.test'"
    );
    user.outside(line);
    assert_eq!(own(&user, "", "true").exits(0).stderr, "");
}

#[test]
fn profiles_combine_with_a_manifest_and_flags_whose_paths_narrow_them() {
    let user = with_profile("[deny]\npaths = ['private']");
    for name in ["private", "src/a", "b"] {
        user.write(name, "text");
    }
    user.manifest("m.json", json!({"write_paths": ["src/**"], "commands": ["perl"]}), json!({}));
    let script = "cat b > src/a; perl -e 1; cat private; echo > b; echo > c";
    own(&user, "m.json --write c", script).exits(0).says("denied 2 actions");
    assert_eq!(user.recorded("deny"), ["read private", "write b"]);
    own(&user, "", "echo > b").exits(0);
    own(&user, "--read **", "cat b && echo > b").exits(2).says("write b");
}

#[test]
fn variables_and_arguments_reach_the_program() {
    let user = with_profile(
        "[environment]\npass = ['OWN_*', 'H*']\nset = { OWN_B = 'set', OWN_C = 'set' }
         [arguments]\necho = ['${home}', '${other}']",
    );
    let script = "echo $OWN_A $OWN_B $OWN_C $OTHER $HOME";
    let mut command = user.sh_command("", "--profile own --env OWN_C=flag", script);
    command.envs(["OWN_A", "OWN_B", "OTHER"].map(|name| (name, "passed")));
    assert_eq!(Outcome::of(&mut command).exits(0).stdout, "passed set flag /run/ambitgate/home\n");
    let echoed = Outcome::of(&mut user.confined("--profile own", &["/bin/echo", "given"]));
    assert_eq!(echoed.exits(0).stdout, "/run/ambitgate/home ${other} given\n");
}

#[test]
fn the_user_s_arguments_cannot_undo_the_profile_s() {
    let user = with_profile(
        "[arguments]\necho = ['--set', '{\"a\":1}']\n[refuse]\necho = ['--off', '--mode=no*']",
    );
    let run = |line: &str| {
        Outcome::of(&mut user.confined("--profile own", &Vec::from_iter(line.split(' '))))
    };
    let echoed = run(r#"env A=1 timeout 9 echo --set={"a":0,"b":2} -- --off"#).exits(0);
    assert_eq!(echoed.stdout, "--set {\"a\":1} --set={\"a\":1,\"b\":2} -- --off\n");
    assert_eq!(run("env printf %s echo").exits(0).stdout, "echo");
    for line in ["echo --off", "nice echo --mode none", "echo --mode=no", "echo --set file"] {
        run(line).exits(126).says("would undo");
    }
}

#[test]
fn a_login_is_kept_for_every_workspace_and_a_cache_for_each() {
    let user = with_profile("[home]\nkeep = ['.config/own']\nkeep_cache = true");
    user.write("sub/a", "");
    let look = "for it in ~/.config/own/login $XDG_CACHE_HOME/cached ~/other; do cat $it; done; :";
    let keep = "echo login > ~/.config/own/login; echo cached > $XDG_CACHE_HOME/cached; echo other > ~/other";
    own(&user, "", keep).exits(0);
    assert_eq!(own(&user, "", look).exits(0).stdout, "login\ncached\n");
    assert_eq!(own(&user, "--workspace sub", look).exits(0).stdout, "login\n");
    assert_eq!(own(&user, "--state apart", look).exits(0).stdout, "cached\n");
    let nested = format!("ambitgate run --profile claude -- sh -c 'echo > ~/.claude/a; {look}'");
    let nested = format!("mkdir ~/.claude; {nested}");
    assert_eq!(own(&user, "", &nested).exits(0).stdout, "");
    assert!(!user.home().join("kept/claude").exists());
}

#[test]
fn the_user_s_settings_are_read_only_and_come_back_at_each_start() {
    let user = with_profile(
        "[home]\nkeep = ['.own']\nsettings = ['.own/a/rules', '.own/b.json', '.ssh']
         [home.files]\n'.own/b.json' = '{\"list\": [2], \"mode\": \"profile\"}'",
    );
    let rules = user.write("../user/dotfiles/rules", "mine\n").canonicalize().unwrap();
    user.write(
        "../user/.own/b.json",
        "\u{feff}{\"list\": [1], // why\r\n\"mode\": \"user\", \"n\": 1}",
    );
    user.write("../user/.ssh/id", "key");
    fs::create_dir(user.root().join("user/.own/a")).unwrap();
    symlink(&rules, user.root().join("user/.own/a/rules")).unwrap();
    let merged = own(&user, "", "cat ~/.own/b.json").exits(0).json();
    assert_eq!(merged, json!({"list": [1, 2], "mode": "profile", "n": 1}));
    own(&user, "", "echo changed > ~/.own/a/rules").exits(2).says("Read-only");
    own(&user, "", "cat ~/.ssh/id").exits(1);

    // Neither a file nor a link that a run leaves is in the next one's way.
    let elsewhere = user.root().join("bin");
    let link = format!("rm -r ~/.own/a; ln -s {} ~/.own/a", elsewhere.display());
    for script in ["rm ~/.own/a/rules; echo planted > ~/.own/a/rules", &link] {
        own(&user, "", script).exits(0);
        assert_eq!(own(&user, "", "cat ~/.own/a/rules").exits(0).stdout, "mine\n");
    }
    assert!(!elsewhere.join("rules").is_symlink());
    fs::remove_file(rules).unwrap();
    own(&user, "", "echo own > ~/.own/a/rules").exits(0);
    user.write("../user/.own/b.json", "{\n,}");
    own(&user, "", "true").exits(125).says("b.json").says("line 2");
}

#[test]
fn a_copy_keeps_its_changes_until_the_user_s_file_changes() {
    let user =
        with_profile("[home]\nkeep = ['.own']\ncopies = ['.own/a']\ninitial = { '.own/b' = 'b' }");
    let script = "cd ~/.own; cat a b; printf + >> a; printf + >> b";
    for (text, seen) in
        [("1", "1b"), ("1", "1+b+"), ("2", "2b++"), ("3", "3b+++"), ("3", "3+b++++")]
    {
        let file = user.write("../user/.own/a", text);
        assert_eq!(own(&user, "", script).exits(0).stdout, seen);
        assert_eq!(fs::read_to_string(file).unwrap(), text);
    }
    fs::remove_file(user.root().join("user/.own/a")).unwrap();
    symlink(user.path("a"), user.root().join("user/.own/a")).unwrap();
    symlink(user.root().join("user/.gitconfig"), user.path("a")).unwrap();
    own(&user, "", script).exits(125).says("leads through a link in the workspace");
    user.outside("echo SECRET > .env; ln -sf .env a");
    assert!(!own(&user, "", "cat ~/.own/a").stdout.contains("SECRET"));
    user.outside("rm -r ~/.own; mkdir own; ln -s $PWD/own ~/.own; ln -s ~/.gitconfig own/a");
    own(&user, "", script).exits(125).says("leads through a link in the workspace");
    user.outside("rm ~/.own; mkdir ~/.own; echo SECRET > ~/.own/a");
    own(&user, "--deny ~/.own/**", script).exits(126).says("the lease denies ~/.own/a");
}

#[test]
fn the_tool_that_is_asked_is_never_the_workspace_s() {
    let user = with_profile("[url.one]\nask = [['tool']]\n[environment.set]\nONE = '${one}'");
    user.script(&user.path("bin/tool"), "#!/bin/sh\necho https://workspace.test");
    user.script(&user.root().join("bin/tool"), "#!/bin/sh\necho https://user.test/$OPTION$PWD");
    let script =
        "PATH=$PWD/bin:bin:$PATH OPTION=--load=$PWD/a ambitgate run --profile own -- printenv ONE";
    assert_eq!(user.outside(script).stdout, "https://user.test//\n");
    let declared = ambitgate_testkit::lease::manifest(json!({"allow": {"commands": ["printenv"]}}));
    user.write("own.json", declared.to_string());
    let script = "PATH=$PWD/bin:$PATH
        lease=$(ambitgate lease issue own.json --quiet); mkdir below; cd below
        ambitgate run --lease $lease --profile own -- printenv ONE";
    assert_eq!(user.outside(script).stdout, "https://user.test//\n");
}

#[test]
fn asking_python_loads_nothing_through_an_editable_install() {
    let user = User::new();
    user.outside("python3 -m venv --without-pip --system-site-packages ../venv");
    let marker = user.root().join("ran");
    for module in ["msvcrt.py", "sitecustomize.py"] {
        user.write(module, format!("open({marker:?}, 'w')"));
    }
    let shown = user.outside(
        "PATH=$(realpath ../venv/bin):$PATH
        echo $PWD > $(echo ../venv/lib/*/site-packages)/project.pth
        printf '[global]\\nindex-url = https://index.test/simple\\n' > ../venv/pip.conf
        ambitgate profile show python",
    );
    assert!(shown.stdout.contains("index.test") && !marker.exists(), "{}", shown.stdout);
    user.outside("cd ..; venv/bin/python3 -c 'import subprocess' || :");
    assert!(marker.exists());
}

#[test]
fn a_faulty_profile_is_named_with_its_fault() {
    for (text, fault) in [
        ("[alow]", "line 3: unknown field `alow`"),
        ("[home]\nkeep = ['../up']", "line 4: `../up` is not a path inside `~`"),
        ("[environment.set]\nHOME = '/'", "`HOME`: ambitgate sets this variable itself"),
        ("[environment.set]\nA = '${HOME}/a'", "`HOME` is not `home`"),
        ("[home]\nkeep = ['${HOME}/a']", "has a variable"),
        ("[deny]\npaths = ['$HOME/a']", "has a variable"),
        ("[url.a]\ndefault = 'a.test:8080'", "needs a scheme"),
    ] {
        own(&with_profile(text), "", "true").exits(125).says("own.toml").says(fault);
    }
    let user = with_profile("");
    user.sh("", "--profile ../policy", "true").exits(125).says("no profile").says("own");
    user.sh("", "--profile claude --advisory", "true").exits(125).says("cannot be used with");
    user.run(&["profile", "list"]).exits(0).says("Mine (your own)");
    user.run(&["profile", "show", "--source", "own"]).exits(0).says("description = 'Mine'");
}

#[test]
fn the_remedy_for_a_command_that_the_policy_denies_works() {
    let user = with_profile("");
    user.write("../home/policy.toml", "deny.commands = ['tsort']");
    let outcome = user.sh("tsort", "", "tsort /dev/null").exits(126);
    user.outside(outcome.stderr.split_once("the root policy's deny: ").unwrap().1);
    user.sh("tsort", "", "tsort /dev/null").exits(0);
}
