//! Each kind of client trusts the proxy with no set-up, and the proxy trusts only true servers.

use std::io::{BufRead as _, BufReader};
use std::process::Stdio;
use std::{env, fs};

use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::site::{ACCEPTED, HOSTS, Site, certify};

const CURL: &str = r#"curl -sS -H "X-Api-Key: $API_KEY""#;

fn site(tools: &[&str]) -> Option<Site> {
    Site::new(tools).inspect(|site| site.manifest(&["api"], json!({})))
}

#[test]
fn curl_speaks_both_versions_to_a_name_and_to_an_address() {
    let Some(site) = site(&[]) else { return };
    let port = site.port;
    let script = format!(
        r#"{CURL} --http2 $URL; {CURL} --http1.1 $URL
        curl -sS -u "me:$API_KEY" https://127.0.0.1:{port}
        curl -sS --proxy socks5h://${{https_proxy#*//}} "$URL/?key=$API_KEY""#
    );
    assert_eq!(site.sh(&script).exits(0).stdout, format!("{ACCEPTED}\n").repeat(4));
    let versions: Vec<_> = site.finish().iter().map(|it| it["version"].clone()).collect();
    assert_eq!(versions[..2], ["2.0", "1.1"]);
}

#[test]
fn only_a_host_with_a_held_credential_is_decrypted() {
    let Some(site) = site(&[]) else { return };
    let issuer = |url: &str| site.sh(&format!("curl -sSv --insecure {url}")).exits(0);
    issuer("$URL").says("issuer: CN=ambitgate proxy CA");
    let other = format!("https://open.test:{}", site.port);
    site.sh(&format!("{CURL} -v {other}"))
        .exits(0)
        .says("issuer: CN=the test's own")
        .says("wrong key");
    site.manifest(&[], json!({}));
    issuer("$URL").says("issuer: CN=the test's own CA");
    site.sh(r#"test -z "$API_KEY" && test ! -e /run/ambitgate/trust"#).exits(0);
}

#[test]
fn the_authority_is_new_for_each_run_and_limited_to_its_names() {
    let Some(site) = site(&[]) else { return };
    let bundle = || site.sh("cat $SSL_CERT_FILE").exits(0).stdout;
    site.write("bundle.pem", bundle());
    assert!(!bundle().contains("PRIVATE") && bundle() != bundle());
    let shown = site.outside("openssl x509 -in bundle.pem -noout -ext nameConstraints").stdout;
    let words: Vec<_> = shown.split_whitespace().skip(3).collect();
    assert_eq!(words, ["critical", "Permitted:", "DNS:api.test", "IP:127.0.0.1/255.255.255.255"]);
}

#[test]
fn a_server_that_cannot_prove_its_name_is_sent_nothing() {
    let Some(site) = site(&[]) else { return };
    // The user now trusts another authority than the one behind the running server.
    certify(site.root(), &HOSTS);
    site.sh(&format!("{CURL} --insecure $URL")).exits(0).says("invalid peer certificate");
    assert_eq!(site.finish(), [Value::Null; 0]);
}

#[test]
fn python_trusts_it_for_requests_and_websockets() {
    let Some(site) = site(&["model-sdks"]) else { return };
    site.write(
        "fetch.py",
        r#"
import os, requests, ssl, urllib.request, websockets.sync.client
url, headers = os.environ["URL"], {"x-api-key": os.environ["API_KEY"]}
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(urllib.request.Request(url, headers=headers), context=strict).read().decode(), end="")
print(requests.get(url, headers=headers).text, end="")
with websockets.sync.client.connect(url.replace("https", "wss"), additional_headers=headers) as socket:
    socket.send("hello")
    print(socket.recv())
"#,
    );
    assert_eq!(site.sh("python3 fetch.py").exits(0).stdout, format!("{ACCEPTED}\n").repeat(3));
}

#[test]
fn node_trusts_it() {
    let Some(site) = site(&["node"]) else { return };
    let fetch = "fetch(process.env.URL, {headers: {'x-api-key': process.env.API_KEY}})";
    site.write("fetch.mjs", format!("console.log(await (await {fetch}).text())"));
    site.sh("node fetch.mjs").exits(0).says(ACCEPTED);
}

#[test]
fn go_trusts_it() {
    let Some(site) = site(&["go"]) else { return };
    site.write(
        "fetch.go",
        r#"package main
import ("io"; "net/http"; "os")
func main() {
    answer, err := http.Get(os.Getenv("URL") + "?key=" + os.Getenv("API_KEY"))
    if err != nil { panic(err) }
    io.Copy(os.Stdout, answer.Body)
}"#,
    );
    // Go's own cache outlives the test, as its standard library takes a minute to build.
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go");
    site.outside(&format!(
        "GOCACHE='{cache}' CGO_ENABLED=0 GOTOOLCHAIN=local go build -o ../bin/fetch fetch.go"
    ));
    site.sh("fetch").exits(0).says(ACCEPTED);
}

#[test]
fn the_jvm_trusts_it() {
    let Some(site) = site(&["java"]) else { return };
    site.write(
        "Fetch.java",
        r#"import java.net.URI;
import java.net.http.*;
class Fetch {
    public static void main(String[] arguments) throws Exception {
        var uri = URI.create(System.getenv("URL") + "/?key=" + System.getenv("API_KEY"));
        uri.toURL().openStream().transferTo(System.out);
        var request = HttpRequest.newBuilder(uri).build();
        System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}"#,
    );
    assert_eq!(site.sh("java Fetch.java").exits(0).stdout, format!("{ACCEPTED}\n").repeat(2));
}

/// This test's own program is the client too.
#[test]
fn rust_trusts_it() {
    if env::var_os("AMBITGATE_LEASE").is_some() {
        let url = format!("{}/?key={}", env::var("URL").unwrap(), env::var("API_KEY").unwrap());
        return print!("{}", reqwest::blocking::get(url).unwrap().text().unwrap());
    }
    let Some(site) = site(&[]) else { return };
    site.outside(&format!("cp '{}' ../bin/fetch", env::current_exe().unwrap().display()));
    site.sh("fetch --nocapture rust_trusts_it").exits(0).says(ACCEPTED);
}

#[test]
fn git_clones_and_pushes_with_nothing_but_the_tool() {
    let Some(site) = site(&[]) else { return };
    site.outside("git init -q --bare ../shop.git; head -c 3000000 /dev/urandom > large");
    let push = "git clone -q $URL/shop.git; cd shop; cat ../large > large; git add large
        git -c user.name=a -c user.email=a@example.test commit -qm pushed; git push -q origin HEAD";
    site.sh(push).exits(0);
    site.outside("git -C ../shop.git log --all --oneline").says("pushed");
    site.manifest(&[], json!({}));
    fs::copy(site.root().join("ca.pem"), site.path("ca.pem")).unwrap();
    let refused =
        site.sh("GIT_TERMINAL_PROMPT=0 GIT_SSL_CAINFO=$PWD/ca.pem git -C shop push origin HEAD");
    refused.exits(128).says("could not read Username");
    site.finish();
}

#[test]
fn an_advisory_run_and_a_confined_server_get_stand_ins_too() {
    let Some(site) = site(&[]) else { return };
    let script = format!("{CURL} $URL >&2");
    let run = ["run", "agent.json", "--advisory", "--env", "URL", "--", "sh", "-c", &script];
    Outcome::of(&mut site.ambitgate(&run)).exits(0).says(ACCEPTED);

    let lease = site.json(0, &["lease", "issue", "agent.json"]);
    let lease = lease["lease_id"].as_str().unwrap();
    let mcp = [
        "mcp",
        "--lease",
        lease,
        "--name",
        "s",
        "--confine",
        "--env",
        "URL",
        "--",
        "sh",
        "-c",
        &script,
    ];
    let mut gateway =
        site.ambitgate(&mcp).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(gateway.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap() == ACCEPTED));
    gateway.wait().unwrap();
}

#[test]
fn the_proxy_alone_writes_its_certificates_and_names_the_stand_ins() {
    let Some(site) = site(&[]) else { return };
    let mut command =
        site.ambitgate(&["--json", "proxy", "--listen", "127.0.0.1:0", "--ca-file", "ca.pem"]);
    let mut proxy = command.env_remove("OPENAI_API_KEY").stdout(Stdio::piped()).spawn().unwrap();
    let started = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let started: Value = started.parse().unwrap();
    let fetch = |credential: &str, host: &str| {
        site.manifest(&[credential], json!({}));
        let lease = site.run(&["lease", "issue", "agent.json", "--quiet"]).exits(0).stdout;
        let token = site.run(&["lease", "token", lease.trim()]).exits(0).stdout;
        let through =
            format!("http://agent:{}@{}", token.trim(), started["address"].as_str().unwrap());
        let key = started["stand_ins"][credential].as_str().unwrap_or_default();
        let url = format!("https://{host}:{}/?key={key}", site.port);
        Outcome::of(
            site.program("curl").args(["-sS", "--cacert", "ca.pem", "--proxy", &through, &url]),
        )
    };
    let (held, unset) = (fetch("api", "api.test"), fetch("openai", "api.test"));
    site.policy(
        r#"env = "API_KEY""#,
        "credentials.late = { env = 'API_KEY', hosts = ['open.test'] }",
    );
    let late = fetch("late", "open.test");
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    held.says(ACCEPTED);
    unset.says("cannot get the secret of credential:openai");
    late.says("503");
}

#[test]
fn a_server_of_an_unknown_authority_is_refused_with_a_remedy_that_works() {
    let Some(site) = site(&[]) else { return };
    let mut run = site.sh_command(&format!("{CURL} $URL"));
    Outcome::of(run.env_remove("SSL_CERT_FILE")).says("start ambitgate with NODE_EXTRA_CA_CERTS");
    Outcome::of(run.env("NODE_EXTRA_CA_CERTS", site.root().join("ca.pem"))).says(ACCEPTED);
}
