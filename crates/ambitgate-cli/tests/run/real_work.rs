//! Real tools, each learned once and then run afresh under the manifest that was learned.

use std::path::Path;

use ambitgate_testkit::{Outcome, tool};
use serde_json::{Value, json};

use crate::fixture::{User, output, python};
use crate::mirror::Mirror;

/// One piece of work against a mirror. Every script sees the mirror's address as `$URL`.
struct Work<'a> {
    /// The user gets a copy, unless it is the system's.
    toolchain: &'a Path,
    /// Fills the mirror, in its folder.
    publish: &'a str,
    /// Fills the empty workspace.
    project: &'a str,
    script: &'a str,
    prints: &'a str,
}

impl Work<'_> {
    /// Does it as whoever runs the tests and as an ordinary user. Returns a learned `allow`.
    fn succeeds(&self) -> Value {
        self.succeeds_as(&User::new());
        self.succeeds_as(&User::ordinary())
    }

    fn succeeds_as(&self, user: &User) -> Value {
        let mirror = Mirror::start();
        let url = format!("URL={}", mirror.url);
        let libraries = user.install(self.toolchain);
        user.policy(&format!("providers = ['{}']", mirror.url));
        user.outside(&format!("export {url}; cd {}; {}", mirror.path("").display(), self.publish));

        let manifest = user.root().join("user/learned.json");
        for start in [vec!["learn", "--out"], vec!["run"]] {
            user.outside(&format!("export {url}; find . -mindepth 1 -delete; {}", self.project));
            user.hand_over();
            let rest = [
                manifest.to_str().unwrap(),
                "--env",
                &url,
                "--env",
                &libraries,
                "--",
                "sh",
                "-ec",
                self.script,
            ];
            let outcome = Outcome::of(&mut user.command(&[&start[..], &rest].concat())).exits(0);
            assert!(outcome.stdout.ends_with(self.prints), "{outcome:?}");
        }
        let learned: Value = serde_json::from_slice(&std::fs::read(manifest).unwrap()).unwrap();
        assert_eq!(learned["allow"]["hosts"], json!(["127.0.0.1"]));
        learned["allow"].clone()
    }
}

#[test]
fn git_clones_and_commits() {
    let allow = Work {
        toolchain: "/usr".as_ref(),
        publish: "git init -q source; cd source; mkdir src; echo 1 > src/a; git add .; git commit -qm one
            git clone -q --bare . ../project.git; git -C ../project.git update-server-info",
        project: "",
        script: "git clone -q $URL/project.git; cd project; echo 2 > src/a; git commit -qam two; git log --format=%s",
        prints: "two\none\n",
    }
    .succeeds();
    assert_eq!(
        (&allow["commands"], &allow["write_paths"]),
        (&json!(["git", "sh"]), &json!(["project/**"]))
    );
}

#[test]
fn pip_installs() {
    let allow = Work {
        toolchain: python().as_ref(),
        publish: r#"mkdir -p simple/demo demo-1.0.dist-info; echo 'WORD = "installed"' > demo.py; cd demo-1.0.dist-info
            printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' > METADATA; : > RECORD
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL; cd ..
            python3 -m zipfile -c demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info
            echo '<a href="/demo-1.0-py3-none-any.whl">demo</a>' > simple/demo/index.html"#,
        project: "echo demo==1.0 > requirements.txt",
        script: "export PIP_CONFIG_FILE=/dev/null
            python3 -m pip install -q --disable-pip-version-check --index-url $URL/simple --target vendor -r requirements.txt
            PYTHONPATH=vendor python3 -c 'import demo; print(demo.WORD)'",
        prints: "installed\n",
    }
    .succeeds();
    assert_eq!(allow["write_paths"], json!(["vendor/**"]));
}

#[test]
fn npm_installs() {
    let Some(node) = tool("node") else { return };
    let allow = Work {
        toolchain: &node,
        publish: r#"mkdir package; echo '{"name": "demo", "version": "1.0.0", "bin": "cli.js"}' > package/package.json
            printf '#!/usr/bin/env node\nconsole.log("installed")' > package/cli.js; tar czf demo.tgz package
            echo '{"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "demo",
                "version": "1.0.0", "bin": {"demo": "cli.js"}, "dist": {"tarball": "'$URL'/demo.tgz"}}}}' > demo"#,
        project: r#"echo '{"name": "app", "scripts": {"start": "demo"}}' > package.json"#,
        script: "export npm_config_registry=$URL npm_config_update_notifier=false
            npm install --no-audit --no-fund demo; npm start --silent",
        prints: "installed\n",
    }
    .succeeds();
    assert_eq!(allow["commands"], json!(["node", "npm", "sh"]));
}

#[test]
fn cargo_builds() {
    let rust = output("rustc", &["--print", "sysroot"]);
    let allow = Work {
        toolchain: rust.as_ref(),
        publish: r#"mkdir -p demo-1.0.0/src index/de/mo; cd demo-1.0.0
            printf '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n' > Cargo.toml
            echo 'fn main() { println!("cargo:rustc-env=WORD=built") }' > build.rs
            echo 'pub const WORD: &str = env!("WORD");' > src/lib.rs; cd ..; tar czf demo.crate demo-1.0.0
            echo '{"dl": "'$URL'/{crate}.crate"}' > index/config.json
            echo '{"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sha256sum demo.crate | cut -c-64)'"}' > index/de/mo/demo"#,
        project: r#"mkdir src; echo 'fn main() { println!("{}", demo::WORD) }' > src/main.rs
            printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\ndemo = { version = "1", registry = "own" }\n' > Cargo.toml"#,
        script: "export CARGO_REGISTRIES_OWN_INDEX=sparse+$URL/index/; cargo build -q; target/debug/app",
        prints: "built\n",
    }
    .succeeds();
    assert!(allow["commands"].as_array().unwrap().contains(&json!("rustc")), "{allow}");
    assert!(!allow["write_paths"].to_string().contains("src"), "{allow}");
}

#[test]
fn rustup_s_proxies_reach_their_toolchain() {
    let user = User::new();
    let mut command = user.confined("", &["rustc", "--version"]);
    command.envs(
        ["HOME", "RUSTUP_HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    assert_eq!(Outcome::of(&mut command).exits(0).stdout.trim(), output("rustc", &["--version"]));
    assert_eq!(user.recorded("allow"), ["command rustc"]);
}
