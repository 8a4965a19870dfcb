//! Each toolchain under its profile alone: it installs from a mirror, builds, tests and runs.

use std::path::PathBuf;

use ambitgate_testkit::{Outcome, tool};

use crate::fixture::{User, output};
use crate::mirror::Mirror;

/// The scripts that run outside see the mirror's address as `$URL`.
struct Project<'a> {
    profile: &'a str,
    /// Put first on the user's `PATH`.
    programs: &'a [PathBuf],
    /// Fills the mirror, in its folder, and points the user's own tool at it.
    publish: &'a str,
    files: &'a [(&'a str, &'a str)],
    script: &'a str,
    /// The last line that it prints.
    prints: &'a str,
    /// Needs the package again, when the mirror has lost it.
    from_cache: &'a str,
}

impl Project<'_> {
    fn works(&self) {
        let (user, mirror) = (User::new(), Mirror::start());
        let (url, folder) = (&mirror.url, mirror.path(""));
        user.outside(&format!("URL={url}; cd {}; {}", folder.display(), self.publish));
        for (name, text) in self.files {
            user.write(name, text);
        }
        let run = |script| {
            let mut command =
                user.confined(&format!("--profile {}", self.profile), &["sh", "-ec", script]);
            let path = std::env::var_os("PATH").unwrap();
            let path = [user.root().join("bin")]
                .into_iter()
                .chain(self.programs.iter().cloned())
                .chain(std::env::split_paths(&path));
            command.env("PATH", std::env::join_paths(path).unwrap());
            Outcome::of(command.env("GOSUMDB", "off")).exits(0)
        };
        let allow = format!("ambitgate policy allow --provider {url}");
        assert!(run(":").stderr.ends_with(&format!("{allow}\n")));
        user.outside(&allow);

        let outcome = run(self.script);
        assert_eq!(outcome.stdout.lines().last(), Some(self.prints), "{outcome:?}");
        user.outside(&format!("find {} -mindepth 1 -delete", folder.display()));
        run(self.from_cache);
        assert_eq!(user.recorded("deny"), [""; 0], "{outcome:?}");
    }
}

#[test]
fn node() {
    let Some(node) = tool("node/bin") else { return };
    Project {
        profile: "node",
        programs: &[node],
        publish: r#"echo registry=$URL > ~/.npmrc; mkdir package
            echo '{"name": "demo", "version": "1.0.0", "bin": "cli.js"}' > package/package.json
            echo 'exports.word = "installed"' > package/index.js
            printf '#!/usr/bin/env node\nconsole.log("exports.built = true")' > package/cli.js
            tar czf demo.tgz package
            echo '{"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "demo",
                "version": "1.0.0", "bin": {"demo": "cli.js"}, "dist": {"tarball": "'$URL'/demo.tgz"}}}}' > demo"#,
        files: &[
            (
                "package.json",
                r#"{"scripts": {"build": "demo > built.js", "test": "node --test", "start": "node main.js"}}"#,
            ),
            ("main.js", "console.log(require('demo').word)"),
            ("a.test.js", "require('node:test')('built', () => require('assert')(require('./built').built))"),
        ],
        script: "npx --yes demo; npm install demo; npm run build; npm test; npm start",
        prints: "installed",
        from_cache: "npm ci --offline",
    }
    .works();
}

#[test]
fn node_fetches_with_no_warning() {
    let Some(node) = tool("node") else { return };
    let (user, mirror) = (User::new(), Mirror::start());
    user.install(&node);
    std::fs::write(mirror.path("a"), "fetched").unwrap();
    let url = mirror.url.replace("127.0.0.1", "own.test");
    user.outside(&format!("ambitgate policy allow --provider {url} --resolve own.test=127.0.0.1"));
    let script = format!("node -e 'fetch(\"{url}/a\").then(it => it.text()).then(console.log)'");
    let outcome = user.sh("node", "--host own.test --read **", &script).exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("fetched\n", ""));
}

#[test]
fn npm_s_registry_is_kept_when_its_url_has_a_login() {
    let Some(node) = tool("node") else { return };
    let user = User::new();
    user.install(&node);
    user.write(
        "../user/.npmrc",
        "@a:registry=https://a.test\nregistry=https://me:word@own.test/npm/",
    );
    let outcome = user.sh("", "--profile node", "echo $npm_config_registry").exits(0);
    assert_eq!(outcome.says("--host own.test").stdout, "https://own.test/npm/\n");
}

#[test]
fn python() {
    let Some(uv) = tool("uv/bin/uv") else { return };
    Project {
        profile: "python",
        programs: &[],
        publish: &format!(
            r#"cp {} ~/../bin; mkdir -p ~/.config/pip ~/.config/uv simple/demo demo-1.0.dist-info
            printf '[global]\nindex-url = %s/simple' $URL > ~/.config/pip/pip.conf
            printf '[[index]]\nurl = "%s/simple"\ndefault = true' $URL > ~/.config/uv/uv.toml
            printf '#include <Python.h>\nstatic PyModuleDef it = {{PyModuleDef_HEAD_INIT, "fast"}};
                PyMODINIT_FUNC PyInit_fast(void) {{ return PyModule_Create(&it); }}' > fast.c
            cc -shared -fPIC -o fast.so fast.c -I$(python3 -c 'import sysconfig as s; print(s.get_path("include"))')
            printf 'import fast\ndef main(): print("installed")' > demo.py; cd demo-1.0.dist-info
            printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' > METADATA; : > RECORD
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
            printf '[console_scripts]\ndemo = demo:main\n' > entry_points.txt; cd ..
            python3 -m zipfile -c demo-1.0-py3-none-any.whl demo.py fast.so demo-1.0.dist-info
            echo '<a href="/demo-1.0-py3-none-any.whl">demo</a>' > simple/demo/index.html"#,
            uv.display()
        ),
        files: &[
            ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['demo']"),
            ("app/__main__.py", "import demo; demo.main()"),
            ("test_a.py", "import fast, unittest\nclass A(unittest.TestCase):\n def test(self): assert fast.__file__"),
        ],
        script: "python3 -m venv /tmp/own; /tmp/own/bin/pip install -q demo; /tmp/own/bin/demo
            uv python list --offline; python3 -c 'import ctypes.util as it; it.find_library(\"c\")'
            uv sync; uv run python -m unittest; python3 -m zipapp app; uv run python app.pyz",
        prints: "installed",
        from_cache: "rm -r .venv; uv run --offline demo",
    }
    .works();
}

#[test]
fn pip_and_uv_each_keep_their_own_index() {
    let user = User::new();
    let run = "PIP_INDEX_URL=https://pip.test ambitgate run --profile python -- \
        sh -c 'echo $PIP_INDEX_URL $UV_DEFAULT_INDEX'";
    assert!(!user.outside(run).stdout.contains(" https://pip.test"));
    let both = user.outside(&format!("UV_INDEX_URL=https://uv.test {run}"));
    assert_eq!(both.stdout, "https://pip.test/ https://uv.test/\n");
}

#[test]
fn rust() {
    Project {
        profile: "rust",
        programs: &[PathBuf::from(output("rustc", &["--print", "sysroot"])).join("bin")],
        publish: r#"mkdir -p ~/.cargo demo-1.0.0/src index/de/mo; cd demo-1.0.0
            printf '[source]\ncrates-io.replace-with = "own"\nown.registry = "sparse+%s/index/"' $URL > ~/.cargo/config.toml
            printf '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n' > Cargo.toml
            echo 'fn main() { println!("cargo:rustc-env=WORD=installed") }' > build.rs
            echo 'pub const WORD: &str = env!("WORD");' > src/lib.rs; cd ..; tar czf demo.crate demo-1.0.0
            echo '{"dl": "'$URL'/{crate}.crate"}' > index/config.json
            echo '{"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sha256sum demo.crate | cut -c-64)'"}' > index/de/mo/demo"#,
        files: &[
            ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndemo = '1'"),
            ("src/lib.rs", "/// ```\n/// assert_eq!(app::word(), demo::WORD);\n/// ```\npub fn word() -> &'static str { demo::WORD }"),
            ("src/main.rs", "fn main() { println!(\"{}\", app::word()) }"),
        ],
        script: "cargo fmt; cargo clippy; cargo test > log; grep '1 passed' log; cargo run",
        prints: "installed",
        from_cache: "cargo fetch --offline",
    }
    .works();
}

#[test]
fn go() {
    let Some(go) = tool("go/bin") else { return };
    Project {
        profile: "go",
        programs: &[go],
        publish: r#"mkdir -p ~/.config/go example.test/demo/@v source/example.test/demo@v1.0.0
            echo GOPROXY=$URL > ~/.config/go/env; at=$PWD/example.test/demo/@v
            echo v1.0.0 > $at/list; echo '{"Version": "v1.0.0"}' > $at/v1.0.0.info; cd source
            echo 'module example.test/demo' | tee $at/v1.0.0.mod > example.test/demo@v1.0.0/go.mod
            echo 'package demo; const Word = "installed"' > example.test/demo@v1.0.0/demo.go
            python3 -c 'import glob, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as it: [it.write(name) for name in glob.glob("*/*/*")]' $at/v1.0.0.zip"#,
        files: &[
            ("go.mod", "module app\ngo 1.21\n"),
            ("main.go", r#"package main; import ("os"; "example.test/demo"); func main() { os.Stdout.WriteString(demo.Word) }"#),
            ("main_test.go", r#"package main; import "testing"; func TestMain(*testing.T) { main() }"#),
        ],
        script: "go mod tidy; go fmt; go build; go test -vet=off; ./app; echo; go run .",
        prints: "installed",
        from_cache: "go mod download",
    }
    .works();
}

#[test]
fn go_stays_off_its_proxy_if_the_user_says_so() {
    let Some(go) = tool("go/bin") else { return };
    let user = User::new();
    for word in ["off", "direct"] {
        user.write("../user/.config/go/env", format!("GOPROXY={word}\n"));
        let run =
            format!("PATH={}:$PATH ambitgate run --profile go -- printenv GOPROXY", go.display());
        assert_eq!(user.outside(&run).stdout.trim(), word);
    }
}

#[test]
fn java() {
    let plugins = tool("maven-plugins/usr/share/maven-repo");
    let Some((maven, plugins)) = tool("maven/bin").zip(plugins) else { return };
    // Each release of Debian has versions of its own.
    let plugin = |name: &str| {
        let folder = plugins.join(format!("org/apache/maven/plugins/maven-{name}-plugin"));
        let versions = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let has_jar = |version: &PathBuf| {
            let mut files = version.read_dir().unwrap().map(|entry| entry.unwrap().path());
            files.any(|file| file.extension().is_some_and(|it| it == "jar"))
        };
        let version = versions.filter(has_jar).max().unwrap();
        let version = version.file_name().unwrap().display();
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        )
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>app</artifactId><version>1</version>
        <properties><maven.compiler.release>17</maven.compiler.release></properties>
        <dependencies><dependency>
            <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
        </dependency></dependencies>
        <build><plugins>{}</plugins></build></project>",
        ["compiler", "resources", "surefire"].map(plugin).concat()
    );
    Project {
        profile: "java",
        programs: &[maven],
        publish: &format!(
            r#"ln -s {}/* .; mkdir ~/.m2
            echo "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>$URL</url></mirror>
                </mirrors></settings>" > ~/.m2/settings.xml
            echo 'MAVEN_OPTS=-Duser.home=$HOME' > ~/.mavenrc"#,
            plugins.canonicalize().unwrap().display()
        ),
        files: &[
            ("pom.xml", &pom),
            (
                "src/main/java/App.java",
                r#"class App { static String word = "built";
                    public static void main(String[] all) { System.out.println(word); } }"#,
            ),
            (
                "src/test/java/AppTest.java",
                r#"public class AppTest {
                    @org.junit.Test public void word() { org.junit.Assert.assertEquals("built", App.word); } }"#,
            ),
        ],
        script: "mvn -B -q --lax-checksums test; grep 'Tests run: 1' target/surefire-reports/*.txt
            jar -cfe app.jar App -C target/classes .; java -jar app.jar",
        prints: "built",
        from_cache: "mvn -B -q --offline compile",
    }
    .works();
}

#[test]
fn vite_and_vitest_go_on_without_a_denied_env_file() {
    let Some((node, modules)) = tool("node").zip(tool("vitest/node_modules")) else { return };
    let user = User::new().with_default_denies();
    user.install(&node);
    user.outside(&format!("cp -a {} .; echo VITE_KEY=SECRET > .env", modules.display()));
    user.write("index.html", "<script type=module>alert(import.meta.env.VITE_KEY)</script>");
    let test = "import {test, expect} from 'vitest'
        test('a', () => expect(import.meta.env.VITE_KEY).toBeUndefined())";
    user.write("a.test.js", test);
    let script = "npx vite build && npx vitest run && ! grep -r SECRET dist";
    user.sh("", "--profile node", script).exits(0);
    assert_eq!(user.recorded("deny"), ["read .env"]);
}
