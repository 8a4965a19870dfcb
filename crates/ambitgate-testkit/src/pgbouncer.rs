//! A real PgBouncer in transaction mode, in front of a test's PostgreSQL server.

use std::collections::HashSet;
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt as _;
use std::process::{Child, Command};

use crate::address::free_address;
use crate::postgres::{PASSWORD, Postgres};
use crate::{eventually, tool};

/// What a session has beyond the parameters that PgBouncer sets for each client.
const STATE: &str = "
    SELECT pg_backend_pid(), concat(
        (SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session' AND name NOT IN (
            'application_name', 'client_encoding', 'DateStyle', 'standard_conforming_strings', 'TimeZone'
        )),
        (SELECT string_agg(statement, ' ') FROM pg_prepared_statements),
        (SELECT string_agg(locktype, ' ') FROM pg_locks WHERE locktype = 'advisory')
    ), (
        SELECT string_agg(pid::text, ' ') FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND datname = current_database()
    )";

/// It gives each transaction the next of its connections in turn, and stops when dropped.
pub struct PgBouncer {
    process: Child,
    url: String,
}

impl PgBouncer {
    /// `None` is a reported skip.
    pub fn before(server: &Postgres) -> Option<Self> {
        Self::before_database(server, "postgres")
    }

    pub fn before_database(server: &Postgres, name: &str) -> Option<Self> {
        let program = tool("pgbouncer/usr/sbin/pgbouncer")?;
        let (address, database) = (free_address(), server.address());
        let as_root = fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0);
        server.write("pgbouncer.users", &format!("\"postgres\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = md5\nauth_file = pgbouncer.users\n\
             pool_mode = transaction\nserver_round_robin = 1\nserver_login_retry = 1\n\
             logfile = pgbouncer.log\n{}",
            database.ip(),
            database.port(),
            address.ip(),
            address.port(),
            if as_root { "user = nobody\n" } else { "" },
        );
        server.write("pgbouncer.ini", &settings);
        let libraries = format!("../lib/{}-linux-gnu", std::env::consts::ARCH);
        let libraries = program.with_file_name(libraries);
        let mut command = Command::new(program);
        command.args(["--quiet", "pgbouncer.ini"]).current_dir(server.path(""));
        let process = command.env("LD_LIBRARY_PATH", libraries).spawn().unwrap();
        let pooler =
            Self { process, url: format!("postgres://postgres:{PASSWORD}@{address}/{name}") };
        eventually("PgBouncer", || TcpStream::connect(address).ok());
        // Several connections at once, so that there are several to take turns.
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| server.sql(&pooler.url(), "SELECT pg_sleep(0.3)").unwrap());
            }
        });
        Some(pooler)
    }

    /// The superuser's URL for the database.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Asserts that none of its connections has a setting, a statement or a lock left on it.
    #[track_caller]
    pub fn assert_nothing_leaked(&self, server: &Postgres) {
        let mut seen = HashSet::new();
        eventually("a turn on each connection", || {
            let row = server.sql(&self.url(), STATE).unwrap();
            let [own, left, all] = Vec::from_iter(row.split('|')).try_into().unwrap();
            assert_eq!(left, "", "left for other clients");
            seen.insert(own.to_owned());
            all.split(' ').all(|pid| seen.contains(pid)).then_some(())
        });
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
