//! Serves a folder on loopback, as a git remote or a package registry.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub struct Mirror {
    pub url: String,
    folder: TempDir,
}

impl Mirror {
    pub fn start() -> Self {
        let (listener, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
        let (url, root) =
            (format!("http://{}", listener.local_addr().unwrap()), folder.path().to_owned());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let root = root.clone();
                std::thread::spawn(move || answer(client, &root));
            }
        });
        Self { url, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn answer(mut client: TcpStream, root: &Path) -> Option<()> {
    let head = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.split([' ', '?']).nth(1)?.trim_start_matches('/');
    let (file, kind) = match root.join(target) {
        folder if folder.is_dir() => (folder.join("index.html"), "text/html"),
        file => (file, "application/octet-stream"),
    };
    let (status, body) =
        fs::read(file).map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let length = body.len();
    write!(client, "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").ok()?;
    client.write_all(&body).ok()
}
