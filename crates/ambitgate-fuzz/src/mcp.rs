//! The two framings of MCP.

use ambitgate_core::json;
use ambitgate_mcp::{Events, Lines};

use crate::{Target, seeds};

/// What is relayed is one line, which means what a line of the input did.
pub const MESSAGES: Target = Target {
    name: "mcp-messages",
    seeds: || {
        seeds([
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{}}}"#,
            r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"x"}}"#,
            "{\"jsonrpc\":\"2.0\",\r\"id\":\"x\",\"result\":{}}\r\n\n[{\"ID\":2,\"error\":1}]\n",
        ])
    },
    run: |bytes| {
        let mut sent = bytes.split(|&byte| byte == b'\n').flat_map(json::parse);
        for message in Lines::new(bytes).flatten() {
            let line = message.line().strip_suffix('\n').unwrap();
            assert!(!line.contains(['\r', '\n']));
            let relayed = json::parse(line.as_bytes()).unwrap();
            assert!(sent.any(|value| value == relayed));
            let arguments = message.arguments().map(|raw| json::parse(raw.get().as_bytes()));
            let arguments = arguments.transpose().unwrap().unwrap_or_default();
            assert_eq!(arguments, message.params()["arguments"]);
            drop((message.cancels(), message.version()));
        }
    },
};

/// The events do not depend on how the stream is cut into pieces.
pub const EVENTS: Target = Target {
    name: "mcp-events",
    seeds: || {
        seeds(["\u{feff}id: 1\r\nretry: 50\r\ndata: {\r\ndata:}\r\n\r\n: ping\nevent: x\ndata\n\n"])
    },
    run: |bytes| {
        let read = |piece: usize| {
            let mut events = Events::default();
            let data: Vec<_> =
                bytes.chunks(piece).flat_map(|it| events.read(it).unwrap()).collect();
            (data, events.last_id, events.retry)
        };
        assert_eq!(read(1), read(usize::MAX));
        assert_eq!(read(3), read(usize::MAX));
    },
};
