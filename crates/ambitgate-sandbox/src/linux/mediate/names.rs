//! The sandbox's own `/etc/resolv.conf` and `/etc/hosts`.
//!
//! Init answers their opening, since a mount falls off when the machine replaces its own file, as
//! it does on each change of network. Where reads are not trapped they are mounted, again and again.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::OnceLock;

use ambitgate_core::lease::{Grant, Target};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::{Errno, Result};

use crate::linux::keeper::Keeper;
use crate::linux::network::RESOLVER_ADDRESS;
use crate::linux::paths::Found;
use crate::linux::view::{PASSWD, own_file, own_path};

const RESOLVER: &str = "/etc/resolv.conf";
const HOSTS: &str = "/etc/hosts";

#[derive(Default)]
pub struct NameFiles {
    hosts: OnceLock<String>,
}

impl NameFiles {
    /// A file to read in place of `path`, if that is one of the two.
    pub fn open(&self, path: &Path, grant: &Grant) -> Option<Result<OwnedFd>> {
        let name = [RESOLVER, HOSTS].into_iter().find(|name| path.as_os_str() == *name)?;
        Some(sealed(&self.text(name, grant)))
    }

    /// Mounts both, for a command whose reads are not trapped.
    pub fn mount(&self, grant: &Grant, keeper: &Keeper) -> std::io::Result<()> {
        for name in [RESOLVER, HOSTS] {
            own_file("/".as_ref(), name.as_ref(), &self.text(name, grant))?;
            cover(name, keeper)?;
        }
        Ok(())
    }

    /// Mounts again what the machine has replaced. What replaced it cannot be read.
    pub fn remount(keeper: &Keeper) {
        for name in [RESOLVER, HOSTS, PASSWD] {
            let _ = cover(name, keeper);
        }
    }

    fn text(&self, name: &str, grant: &Grant) -> String {
        if name == RESOLVER {
            // A search domain would turn each denied name into several.
            return format!("nameserver {}\nsearch .\n", RESOLVER_ADDRESS.ip());
        }
        let read = || {
            let (outside, system) = (fs::read(HOSTS).unwrap_or_default(), rustix::system::uname());
            hosts(&String::from_utf8_lossy(&outside), &system.nodename().to_string_lossy(), grant)
        };
        self.hosts.get_or_init(read).clone()
    }
}

fn cover(name: &str, keeper: &Keeper) -> Result<()> {
    let (own, present) = (Found::at(&own_path(name.as_ref()))?, Found::at(name.as_ref())?);
    if own.id() == present.id() { Ok(()) } else { keeper.cover(&present, &own) }
}

/// Keeps the machine's names for loopback. The proxy must see every other name, and a granted one.
fn hosts(outside: &str, own_name: &str, grant: &Grant) -> String {
    let mut text = String::from("127.0.0.1 localhost\n::1 localhost\n");
    let own = format!("127.0.0.1 {own_name}");
    let is_proxied = |name: &str| {
        let is_granted = |it: Target| grant.check_host(&it).is_ok();
        // A grant of `*` covers public hosts, which a name for loopback is not.
        name.parse()
            .is_ok_and(|it: Target| grant.known_address(&it.host).is_some() && is_granted(it))
    };
    for line in outside.lines().chain([own.as_str()]) {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().and_then(|word| word.parse::<IpAddr>().ok());
        if let Some(address) = address.filter(IpAddr::is_loopback) {
            let names = words.filter(|name| *name != "localhost" && !is_proxied(name));
            text.extend(names.map(|name| format!("{address} {name}\n")));
        }
    }
    text
}

/// Such a file is on no `noexec` mount, so it must never be written again.
fn sealed(text: &str) -> Result<OwnedFd> {
    let mut file =
        File::from(memfd_create("etc", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map_err(|_| Errno::IO)?;
    fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    Ok(file.into())
}
