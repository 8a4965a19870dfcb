//! The servers that `host`, `hostaddr` and `port` name.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use ambitgate_core::text::Printable;

use crate::settings::Settings;

const DEFAULT_PORT: u16 = 5432;
/// Where the builds of libpq look for a socket: those of Linux distributions, and the others.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone)]
pub struct Server {
    /// A name, an IP address, or the folder of a socket.
    pub host: String,
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }

    pub fn is_loopback(&self) -> bool {
        self.ip.or(self.host.parse().ok()).map_or(self.host == "localhost", |ip| ip.is_loopback())
    }

    /// What the password file calls it.
    pub fn passfile_name(&self) -> &str {
        if self.host == default_folder() { "localhost" } else { &self.host }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Printable(&self.host), self.port)
    }
}

pub fn servers(settings: &Settings) -> Result<Vec<Server>, String> {
    let [hosts, ips, ports] = ["host", "hostaddr", "port"].map(|keyword| settings.list(keyword));
    let count = hosts.len().max(ips.len()).max(1);
    let must = |keyword, what| format!("{} must {what}", settings.name(keyword));
    if !hosts.is_empty() && !ips.is_empty() && hosts.len() != ips.len() {
        return Err(must("hostaddr", "have one address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(must("port", "have one number, or one for each host"));
    }
    let server = |at: usize| {
        // No message shows a value, which may be part of a mistyped password.
        let port = match ports.get(at).or(ports.first()).map_or("", |port| port.trim()) {
            "" => Some(DEFAULT_PORT),
            port => port.parse().ok().filter(|port| *port > 0),
        };
        let port = port.ok_or_else(|| must("port", "be a number from 1 to 65535"))?;
        let ip = ips.get(at).filter(|ip| !ip.is_empty()).map(|ip| ip.parse::<IpAddr>());
        let ip = ip.transpose().map_err(|_| must("hostaddr", "be an IP address"))?;
        let host = match (hosts.get(at).copied().unwrap_or(""), ip) {
            ("", Some(ip)) => ip.to_string(),
            ("", None) => default_folder().into(),
            (host, _) if host.starts_with('@') => {
                return Err(must("host", "not be an abstract socket"));
            }
            (host, _) => host.into(),
        };
        Ok(Server { host, ip, port })
    };
    (0..count).map(server).collect()
}

/// Anyone can make a socket in `/tmp`, so that counts only where the other folder does not exist.
fn default_folder() -> &'static str {
    let [packaged, other] = SOCKET_FOLDERS;
    if Path::new(packaged).is_dir() { packaged } else { other }
}
