//! Names and plain TCP, for programs that know nothing of the proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use ambitgate_testkit::{Outcome, tool};

use crate::fixture::User;
use crate::mirror::Mirror;

/// Speaks first, as a mail or SSH server does, and then repeats one line.
fn greeter() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let _ = client.write_all(b"machine\n");
                let line = BufReader::new(&client).lines().next().and_then(Result::ok);
                let _ = writeln!(client, "{}", line.unwrap_or_default());
            });
        }
    });
    port
}

/// A user whose policy has `db.test` on this machine, at these ports.
fn with_database(user: User, ports: &[u16]) -> User {
    let egress = format!("ports = {ports:?}\nresolve = {{ \"db.test\" = \"127.0.0.1\" }}");
    let commands = r#"commands = ["python3", "node", "java", "client", "getent", "sh"]"#;
    user.policy(&format!("[allow]\nhosts = [\"db.test\"]\n{commands}\n[egress]\n{egress}"));
    user.hand_over();
    user
}

#[test]
fn a_granted_name_resolves_and_each_connection_to_it_is_recorded() {
    // A client's end holds its port, and takes no connection.
    let port = greeter();
    let held = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    let closed = held.local_addr().unwrap().port();
    let user = with_database(User::new(), &[port, closed]);
    let code = format!(
        "
import socket
assert socket.gethostbyname('DB.test.') == socket.gethostbyname('db.test') == '198.18.0.2'
for timeout in None, 60:
    server = socket.create_connection(('db.test', {port}), timeout).makefile('rw')
    assert server.readline() == 'machine\\n'
    print('ping', file=server, flush=True)
    assert server.readline() == 'ping\\n'
    assert fails(socket.create_connection, ('db.test', 22), timeout) == 'EACCES'
again = socket.socket()
assert fails(again.connect, ('db.test', {closed})) == 'ECONNREFUSED'
again.connect(('db.test', {port}))
assert again.recv(7) == b'machine'
assert fails(lambda: socket.create_connection(('db.test', {closed}), 60).recv(1)) in ('ECONNRESET', 'ECONNREFUSED')
assert fails(socket.create_connection, ('198.18.0.9', {port})) == 'EACCES'
"
    );
    user.python("--host db.test --read **", &code).exits(0).says("db.test:22");
    let to_port = |action: &&String| action.contains(&format!("db.test:{port}"));
    assert_eq!(user.recorded("allow").iter().filter(to_port).count(), 3);
    let unassigned = format!("host 198.18.0.9:{port}");
    assert_eq!(user.recorded("deny"), ["host db.test:22", "host db.test:22", &unassigned]);
    user.run(&["journal", "verify"]).exits(0);
}

#[test]
fn an_ungranted_name_is_one_recorded_denial_and_the_sandboxs_own_names_are_none() {
    let user = with_database(User::ordinary(), &[]);
    let script = "! getent ahosts other.test && ! getent hosts 198.18.0.7 &&
        read own < /proc/sys/kernel/hostname && getent hosts $own > /dev/null &&
        getent ahostsv4 app.localhost db.test";
    let ran =
        user.sh("getent", "--host db.test", script).exits(0).says("`other.test` in allow.hosts");
    assert!(ran.stdout.starts_with("127.0.0.1 ") && ran.stdout.contains("198.18.0.2 "));
    assert_eq!(user.recorded("deny"), ["host other.test"]);
}

#[test]
fn a_granted_port_of_this_machine_does_not_hide_the_sandboxs_own_loopback() {
    let (user, port, ungranted, mirror) = (User::new(), greeter(), greeter(), Mirror::start());
    std::fs::write(mirror.path("page"), "outside").unwrap();
    user.policy(&format!("providers = [\"http://127.0.0.1:{port}\", \"{}\"]", mirror.url));
    let code = format!(
        "
import http.server, socket, threading, urllib.request
own = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
assert urllib.request.urlopen(f'http://127.0.0.1:{{own.server_port}}/').status == 200
for name in '127.0.0.1', 'localhost':
    assert urllib.request.urlopen('{url}/page'.replace('127.0.0.1', name)).read() == b'outside'
for timeout in None, 60:
    assert socket.create_connection(('localhost', {port}), timeout).recv(7) == b'machine'
    assert fails(socket.create_connection, ('127.0.0.1', {ungranted}), timeout) == 'ECONNREFUSED'
    with socket.create_server(('127.0.0.1', {port})) as inside:
        client = socket.create_connection(('localhost', {port}), timeout)
        inside.accept()[0].send(b'sandbox')
        assert client.recv(7) == b'sandbox'
",
        url = mirror.url
    );
    user.python("--host 127.0.0.1 --read **", &code).exits(0);
    assert_eq!(user.recorded("deny"), [""; 0]);
}

/// Runs a client that prints the greeting of `db.test`, and `denied` if `other.test` has no address.
fn assert_connects(user: &User, directory: &std::path::Path, program: &[&str]) {
    let path = format!("{}:/usr/bin:/bin", directory.display());
    let mut run = user.confined("--host db.test --read **", program);
    run.env("PATH", format!("{}:{path}", user.root().join("bin").display()))
        .env_remove("JAVA_HOME");
    assert_eq!(Outcome::of(&mut run).exits(0).stdout, "machine\ndenied\n");
    assert_eq!(user.recorded("deny"), ["host other.test"]);
}

#[test]
fn node_connects_by_name() {
    let Some(bin) = tool("node/bin") else { return };
    let port = greeter();
    let code = format!(
        "const server = net.connect({port}, 'db.test').once('data', async greeting => {{
            process.stdout.write(greeting);
            server.destroy();
            assert.deepEqual(await dns.promises.resolve4('db.test'), ['198.18.0.2']);
            dns.lookup('other.test', error => error && console.log('denied'));
        }})"
    );
    assert_connects(&with_database(User::new(), &[port]), &bin, &["node", "-e", &code]);
}

#[test]
fn the_jvm_connects_by_name() {
    let Some(bin) = tool("java/bin") else { return };
    let port = greeter();
    let user = with_database(User::new(), &[port]);
    let code = r#"import java.net.*;
        class Client { public static void main(String[] port) throws Exception {
            InetAddress.getLocalHost();
            var server = new Socket("db.test", Integer.parseInt(port[0]));
            System.out.print(new String(server.getInputStream().readNBytes(8)));
            try { InetAddress.getByName("other.test"); }
            catch (UnknownHostException error) { System.out.println("denied"); }
        } }"#;
    user.write("Client.java", code);
    assert_connects(&user, &bin, &["java", "Client.java", &port.to_string()]);
}

#[test]
fn gos_own_resolver_connects_by_name() {
    let Some(go) = tool("go/bin/go") else { return };
    let port = greeter();
    let user = with_database(User::new(), &[port]);
    let code = r#"package main
        import ("io"; "net"; "os")
        func main() {
            server, err := net.Dial("tcp", "db.test:" + os.Args[1])
            if err != nil { panic(err) }
            io.CopyN(os.Stdout, server, 8)
            if _, err := net.LookupHost("other.test"); err != nil { os.Stdout.WriteString("denied\n") }
        }"#;
    user.write("client.go", code);
    let bin = user.root().join("tool/bin");
    let mut build = user.program(go.to_str().unwrap());
    build.args(["build", "-o"]).arg(bin.join("client")).arg("client.go");
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    build.envs([("CGO_ENABLED", "0"), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local")]);
    Outcome::of(build.env("GOCACHE", cache)).exits(0);
    assert_connects(&user, &bin, &["client", &port.to_string()]);
}

#[test]
fn the_flag_for_localhost_covers_its_address() {
    let (user, mirror) = (User::new(), crate::mirror::Mirror::start());
    user.outside(&format!("ambitgate policy allow --provider {}", mirror.url));
    let port = mirror.url.rsplit(':').next().unwrap();
    let code = format!("import socket; socket.create_connection(('127.0.0.1', {port}))");
    user.python("--host localhost", &code).exits(0);
}
