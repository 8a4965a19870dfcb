//! The proxy's parsers, with no socket. No answer depends on where the bytes are cut in two.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use ambitgate_proxy::parsers;
use tokio::io::{AsyncRead, AsyncReadExt as _};

use crate::{Target, proxy, seeds};

pub const CONNECT: Target = Target {
    name: "proxy-connect",
    seeds: || {
        let expected = ("wiki.test:443".into(), Some("b".into()));
        let seeds = (proxy::HEAD.seeds)();
        assert_eq!(now(parsers::connect(&*seeds[0])), Some(expected));
        seeds
    },
    run: |bytes| assert_eq!(now(parsers::connect(in_two(bytes))), now(parsers::connect(bytes))),
};

pub const SOCKS: Target = Target {
    name: "proxy-socks-request",
    seeds: || {
        let named = b"\x05\x01\x00\x03\x09wiki.test\x01\xbb";
        assert_eq!(now(parsers::socks_target(&named[..])).unwrap(), "wiki.test:443");
        seeds([
            &named[..],
            b"\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50",
            b"\x05\x01\x00\x040123456789abcdef\x00\x50",
        ])
    },
    run: |bytes| {
        assert_eq!(now(parsers::socks_target(in_two(bytes))), now(parsers::socks_target(bytes)));
    },
};

pub const SNIFFER: Target = Target {
    name: "proxy-sniffer",
    seeds: proxy::TUNNEL.seeds,
    run: |bytes| {
        // Past 64 KiB, the sniffer settles for what it has seen.
        let bytes = &bytes[..bytes.len().min(60 << 10)];
        assert_eq!(parsers::traffic(bytes, cut(bytes)), parsers::traffic(bytes, 0));
    },
};

pub const HELLO: Target = Target {
    name: "proxy-hello",
    seeds: || {
        assert_eq!(now(parsers::server_name(&*proxy::hello())).unwrap(), proxy::HOST);
        vec![proxy::hello()]
    },
    run: |bytes| {
        let early = now(parsers::server_name(in_two(bytes)));
        // What follows a ClientHello can spoil it only if the two arrive together.
        let whole = now(parsers::server_name(bytes));
        assert!(whole.is_none() || whole == early, "{whole:?} {early:?}");
    },
};

/// A place that any edit of the bytes moves.
fn cut(bytes: &[u8]) -> usize {
    bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>() % (bytes.len() + 1)
}

fn in_two(bytes: &[u8]) -> impl AsyncRead + Unpin {
    let (first, rest) = bytes.split_at(cut(bytes));
    first.chain(rest)
}

fn now<T>(reading: impl Future<Output = T>) -> T {
    match pin!(reading).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(read) => read,
        Poll::Pending => unreachable!("bytes in memory are always ready"),
    }
}
