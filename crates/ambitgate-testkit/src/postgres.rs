//! A real PostgreSQL server for one test.

use std::fs::{self, File};
use std::io::Write as _;
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, chown};
use std::os::unix::process::CommandExt as _;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::address::free_address;
use crate::tool;

/// The password of the superuser, `postgres`.
pub const PASSWORD: &str = "only-for-tests";

/// The server refuses to run as root, so under root it runs as this user.
const NOBODY: u32 = 65_534;

/// A server on loopback, with pgvector available. It stops when dropped.
pub struct Postgres {
    folder: TempDir,
    installation: PathBuf,
    address: SocketAddr,
    as_root: bool,
}

impl Postgres {
    /// Starts a new server. `None` is a reported skip.
    pub fn start() -> Option<Self> {
        Self::create().inspect(Self::resume)
    }

    /// Starts a new server that offers TLS, with a [certificate](Self::certificate) of its own.
    pub fn start_with_tls() -> Option<Self> {
        let server = Self::create()?;
        server.openssl(&format!(
            "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
             -subj /CN=test -addext subjectAltName=IP:{} -keyout data/server.key \
             -out data/server.crt",
            server.address.ip()
        ));
        server.configure("ssl = on");
        server.resume();
        Some(server)
    }

    /// The superuser's URL for the database `postgres`.
    pub fn url(&self) -> String {
        self.url_for("postgres", PASSWORD, "postgres")
    }

    pub fn url_for(&self, user: &str, password: &str, database: &str) -> String {
        format!("postgres://{user}:{password}@{}/{database}", self.address)
    }

    /// Creates an empty database, and returns the superuser's URL for it.
    pub fn database(&self, name: &str) -> String {
        self.sql(&self.url(), &format!("CREATE DATABASE {name}")).unwrap();
        self.url_for("postgres", PASSWORD, name)
    }

    /// The file to give as `sslrootcert`.
    pub fn certificate(&self) -> PathBuf {
        self.path("data/server.crt")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A path in the server's folder, which is also where its programs run and their `HOME`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file there that only the server's user can read.
    pub fn write(&self, name: &str, text: &str) {
        let (path, owner) = (self.path(name), self.as_root.then_some(NOBODY));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(path, owner, owner).unwrap();
    }

    pub fn openssl(&self, arguments: &str) {
        run(self.command("openssl").args(arguments.split_whitespace()));
    }

    /// Runs statements through `psql`. Returns the rows, or the server's complaint.
    pub fn sql(&self, url: &str, sql: &str) -> Result<String, String> {
        self.sql_with(&[], url, sql)
    }

    /// As [`sql`](Self::sql), with these environment variables.
    pub fn sql_with(
        &self,
        variables: &[(&str, &str)],
        url: &str,
        sql: &str,
    ) -> Result<String, String> {
        let mut psql = self.command("psql");
        psql.envs(variables.iter().copied()).args(["-XAtqw", "-d", url, "-c", sql]);
        let output = psql.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Stops the server as a crash would, with no checkpoint.
    pub fn stop(&self) {
        run(self.control("stop").args(["-m", "immediate"]));
    }

    /// Stops the server as its administrator would.
    pub fn shut_down(&self) {
        run(self.control("stop").args(["-m", "fast"]));
    }

    /// Starts a stopped server at the same address, and waits until it answers.
    pub fn resume(&self) {
        let started = self.control("start").args(["-l", "log"]).output().unwrap().status.success();
        assert!(started, "{:?}", fs::read_to_string(self.folder.path().join("log")));
    }

    pub fn restart(&self) {
        self.stop();
        self.resume();
    }

    fn create() -> Option<Self> {
        let installation = tool("postgres/bin/initdb")?.ancestors().nth(2)?.canonicalize().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let as_root = folder.path().metadata().unwrap().uid() == 0;
        let server = Self { folder, installation, address: free_address(), as_root };
        if as_root {
            chown(server.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::write(server.folder.path().join("password"), PASSWORD).unwrap();
        // One round of SCRAM keeps logins quick in unoptimised builds.
        let options = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale \
                       --no-sync -c scram_iterations=1";
        run(server.command("initdb").args(options.split(' ')));
        let (host, port) = (server.address.ip(), server.address.port());
        server.configure(&format!(
            "listen_addresses = '{host}'\nport = {port}\nunix_socket_directories = ''"
        ));
        Some(server)
    }

    /// Adds settings, which hold from the next start.
    pub fn configure(&self, lines: &str) {
        let path = self.folder.path().join("data/postgresql.conf");
        writeln!(File::options().append(true).open(path).unwrap(), "{lines}").unwrap();
    }

    fn control(&self, action: &str) -> Command {
        let mut command = self.command("pg_ctl");
        command.args([action, "-D", "data", "--wait", "--timeout=300"]);
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.installation.join("bin").join(program));
        command.current_dir(self.folder.path()).env_clear().env("HOME", self.folder.path());
        if self.as_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // It may be stopped already.
        let _ = self.control("stop").args(["-m", "immediate"]).output();
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
