//! A company's HTTP proxy, which allowed traffic goes on through.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{env, io};

use ambitgate::check::Permit;
use ambitgate::lease::{Action, Host, Target};
use ambitgate::{Error, Result};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::io::AsyncWriteExt as _;
use tokio::net::TcpStream;
use url::Url;

use super::head;
use super::network::{self, Network};

/// The variables that name a proxy. The first that is set is used.
pub const VARIABLES: [&str; 6] =
    ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Another proxy. It has no `Debug`, since it may hold a password.
#[derive(Clone)]
pub struct Upstream {
    host: Host,
    port: u16,
    /// The value of `Proxy-Authorization`.
    pub(super) authorization: Option<String>,
    bypassed: Vec<String>,
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Tunnel,
    PlainHttp,
}

impl Upstream {
    /// `http://[USER:PASSWORD@]HOST[:PORT]`. `no_proxy` lists what is dialled directly: domains
    /// with all below them, addresses, ranges, or `*`.
    pub fn new(url: &str, no_proxy: &str) -> Result<Self> {
        // The URL is never quoted, because of the password.
        let invalid = || {
            Error::invalid("upstream_invalid", "the upstream proxy is not an http:// URL")
                .help("write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")
        };
        let url = url.trim();
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let url = Url::parse(&url).ok().filter(|url| url.scheme() == "http").ok_or_else(invalid)?;
        let host = url.host_str().and_then(|host| host.parse().ok()).ok_or_else(invalid)?;
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let authorization = (pair != ":").then(|| {
            format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair))))
        });
        let entries = no_proxy.split([',', ' ']).filter(|entry| !entry.is_empty());
        let bypassed = entries.map(str::to_ascii_lowercase).collect();
        Ok(Self { host, port: url.port().unwrap_or(80), authorization, bypassed })
    }

    /// The proxy that `https_proxy` or one of its kin names, with `no_proxy`.
    pub fn from_environment() -> Result<Option<Self>> {
        let named = VARIABLES.iter().find_map(|name| Some((name, variable(name)?)));
        named.map(|(name, url)| Self::named(&url).map_err(|error| error.about(name))).transpose()
    }

    /// The proxy at `url`, with the environment's `no_proxy`.
    pub fn named(url: &str) -> Result<Self> {
        Self::new(url, &variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default())
    }

    /// Where it is, without the password.
    pub fn target(&self) -> Target {
        Target { host: self.host.clone(), port: Some(self.port) }
    }

    pub(super) fn is_bypassed_for(&self, host: &Host) -> bool {
        self.bypassed.iter().any(|entry| {
            let in_range = |address: IpAddr| {
                entry.parse::<IpNet>().is_ok_and(|range| range.contains(&address))
            };
            let domain = entry.trim_start_matches(['*', '.']).trim_end_matches('.');
            let front = host.as_str().strip_suffix(domain).filter(|_| !domain.is_empty());
            entry == "*"
                || front == Some("")
                || host.address().map_or(front.is_some_and(|it| it.ends_with('.')), in_range)
        })
    }

    /// Connects to the upstream. For a tunnel it is asked for the permit's target, and whatever
    /// it sent after its answer is returned too.
    pub(super) async fn dial(
        &self,
        network: &dyn Network,
        permit: Permit,
        purpose: Purpose,
    ) -> io::Result<(TcpStream, Vec<u8>)> {
        let Action::Host(target) = permit.action() else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let dialled = async {
            let mut stream = self.connect(network).await?;
            let early = match purpose {
                Purpose::Tunnel => self.ask_for_tunnel(&mut stream, target).await?,
                Purpose::PlainHttp => Vec::new(),
            };
            Ok((stream, early))
        };
        tokio::time::timeout(ANSWER_TIMEOUT, dialled).await?
    }

    async fn connect(&self, network: &dyn Network) -> io::Result<TcpStream> {
        let addresses = match self.host.address() {
            Some(address) => vec![address],
            None => network.resolve(self.host.as_str()).await?,
        };
        let mut connected = Err(io::Error::other("its name does not resolve"));
        for address in addresses {
            connected = network::connect(network, SocketAddr::new(address, self.port)).await;
            if connected.is_ok() {
                break;
            }
        }
        connected
    }

    async fn ask_for_tunnel(&self, stream: &mut TcpStream, target: &Target) -> io::Result<Vec<u8>> {
        let credential = self.authorization.as_ref();
        let credential = credential.map(|value| format!("Proxy-Authorization: {value}\r\n"));
        let credential = credential.unwrap_or_default();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credential}\r\n");
        stream.write_all(request.as_bytes()).await?;
        let mut received = Vec::new();
        loop {
            head::read_line(stream, &mut received).await?;
            let mut fields = [httparse::EMPTY_HEADER; head::MAX_FIELDS];
            let mut answer = httparse::Response::new(&mut fields);
            let parsed = answer.parse(&received).map_err(io::Error::other)?;
            match (parsed, answer.code.unwrap_or_default()) {
                (httparse::Status::Partial, _) => {}
                (httparse::Status::Complete(end), 200..=299) => return Ok(received.split_off(end)),
                (_, status) => return Err(io::Error::other(format!("it answered {status}"))),
            }
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_domains_addresses_and_ranges() {
        let list = "Corp.test, .inner.test,*.lab.test,10.0.0.0/8,192.0.2.1,2.1,.";
        let upstream = Upstream::new("proxy.test:3128", list).unwrap();
        let bypassed = |host: &str| upstream.is_bypassed_for(&host.parse().unwrap());
        for host in ["corp.test", "a.b.corp.test", "inner.test", "x.lab.test", "10.9.8.7"] {
            assert!(bypassed(host), "{host}");
        }
        for host in ["notcorp.test", "corp.test.evil.test", "11.0.0.1", "198.51.2.1"] {
            assert!(!bypassed(host), "{host}");
        }
        assert!(bypassed("192.0.2.1"));
    }

    #[test]
    fn a_wrong_url_is_refused_without_showing_its_password() {
        let error = Upstream::new("socks5://me:secret@proxy.test", "").err().unwrap();
        assert_eq!(error.code, "upstream_invalid");
        assert!(!format!("{error:?}").contains("secret"));
    }
}
