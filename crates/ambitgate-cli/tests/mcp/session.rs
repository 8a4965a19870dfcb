//! A client that can send anything.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ambitgate_testkit::eventually;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub struct Session {
    gateway: Child,
    lines: mpsc::Receiver<String>,
}

impl Session {
    pub fn start(mut command: Command) -> Self {
        let mut gateway = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (gateway.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|it| sender.send(it.ok()?).ok())
        });
        Self { gateway, lines }
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.gateway.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, message: Value) {
        self.send_line(message.to_string());
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        self.lines.recv_timeout(Duration::from_secs(120)).unwrap()
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_line()).unwrap()
    }

    /// The next answers by their ids, whichever comes first.
    pub fn answers<const N: usize>(&mut self) -> [Value; N] {
        let mut answers = [(); N].map(|()| self.next());
        answers.sort_by_key(|answer| answer["id"].as_i64());
        answers
    }

    /// Sends a request whose answer must be the next message.
    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        let id = request["id"].clone();
        self.send(request);
        let answer = self.next();
        assert_eq!(answer["id"], id, "{answer}");
        answer
    }

    /// Returns once all that was sent before has been handled, and shows that nothing came of it.
    #[track_caller]
    pub fn ping(&mut self) {
        assert_eq!(self.ask(request("ping", "ping", json!({})))["result"]["served"], "ping");
    }

    /// With a short timeout, a server's start may itself take too long.
    pub fn until_it_answers(&mut self) {
        (1000..).find(|&id| self.ask(request(id, "ping", json!({})))["error"].is_null());
    }

    pub fn cancel(&mut self, id: i64) {
        self.send(notification("notifications/cancelled", json!({"requestId": id})));
    }

    pub fn terminate(&mut self) {
        kill_process(Pid::from_child(&self.gateway), Signal::TERM).unwrap();
    }

    pub fn close(&mut self) -> Option<i32> {
        drop(self.gateway.stdin.take());
        self.status()
    }

    pub fn status(&mut self) -> Option<i32> {
        eventually("the gateway's exit", || self.gateway.try_wait().unwrap()).code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.gateway.wait();
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn call(id: i64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A call that has the mock behave in some way.
pub fn order(id: i64, behaviour: &str) -> Value {
    call(id, "echo", json!({"do": behaviour}))
}

/// The same request in the era without sessions.
pub fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    request
}

#[track_caller]
pub fn text(answer: &Value) -> &str {
    let text = answer["result"]["content"][0]["text"].as_str();
    assert!(text.is_some(), "{answer}");
    text.unwrap()
}

#[track_caller]
pub fn assert_denied(answer: &Value, words: &str) {
    assert!(answer["result"]["isError"] == true && text(answer).contains(words), "{answer}");
}

#[track_caller]
pub fn assert_error(answer: &Value, code: i64, words: &str) {
    let message = answer["error"]["message"].as_str().unwrap_or_default();
    assert!(answer["error"]["code"] == code && message.contains(words), "{answer}");
}
