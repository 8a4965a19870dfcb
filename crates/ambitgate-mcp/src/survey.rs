//! Asking a server what it offers, as entries for a manifest. No tool is called.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ambitgate::lease::ToolName;
use ambitgate::{Digest, Error, Result};
use ambitgate_core::text::{quote, shorten};
use serde::Serialize;
use serde_json::{Value, json};

use super::message::{Code, Fault, Id, Kind, Message, VERSION_KEY};
use super::names::{PROMPTS, RESOURCES, Unusable, colliding};
use super::server::{Link, Received};
use super::{Server, ServerName, definitions};

const LAST_WITH_SESSIONS: &str = "2025-11-25";
const FIRST_STATELESS: &str = "2026-07-28";
const MAX_PAGES: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Offer {
    pub tools: Vec<Offered>,
    /// Tools that no lease can grant.
    pub unusable: Vec<Unusable>,
}

/// Its description, and that it is read-only, are the server's own claims.
#[derive(Debug, Serialize)]
pub struct Offered {
    pub entry: ToolName,
    pub description: String,
    pub read_only: bool,
    /// Of a tool's definition, as the policy's `pins` name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
}

/// Lists a server's tools, and its resources and prompts as one entry each.
pub fn survey(server: Server, name: &ServerName, timeout: Duration) -> Result<Offer> {
    let (sender, received) = mpsc::sync_channel(16);
    let link = server.open(Arc::new(move |received| drop(sender.send(received))))?;
    let mut offer = Offer::default();
    let unusable = &mut offer.unusable;
    let listed = Session { link: &*link, received, timeout, meta: None, sent: 0, unusable }.list();
    link.close();
    let (capabilities, tools) = listed?;

    let colliding = colliding(&tools);
    for tool in &tools {
        let own = tool["name"].as_str().unwrap_or_default();
        let unusable = |reason| Unusable { name: own.into(), reason };
        match name.entry(own).parse() {
            _ if colliding.contains(own) => offer.unusable.push(unusable("its name is not unique")),
            Ok(entry) if !own.is_empty() => offer.tools.push(Offered {
                entry,
                description: tool["description"].as_str().unwrap_or_default().into(),
                read_only: tool["annotations"]["readOnlyHint"] == true,
                sha256: Some(definitions::digest(tool)),
            }),
            _ => offer.unusable.push(unusable("a lease cannot spell its name")),
        }
    }
    for (capability, grant) in [("resources", RESOURCES), ("prompts", PROMPTS)] {
        if let (Some(_), Ok(entry)) = (capabilities.get(capability), name.entry(grant).parse()) {
            let description = format!("All of the server's {capability}.");
            offer.tools.push(Offered { entry, description, read_only: true, sha256: None });
        }
    }
    Ok(offer)
}

struct Session<'a> {
    link: &'a dyn Link,
    received: mpsc::Receiver<Received>,
    timeout: Duration,
    /// What each request carries in the stateless era.
    meta: Option<Value>,
    sent: i64,
    unusable: &'a mut Vec<Unusable>,
}

impl Session<'_> {
    fn list(mut self) -> Result<(Value, Vec<Value>)> {
        let capabilities = self.greet()?["capabilities"].take();
        let (mut tools, mut params) = (Vec::new(), json!({}));
        if capabilities.get("tools").is_none() {
            return Ok((capabilities, tools));
        }
        for _ in 0..MAX_PAGES {
            let page = self.ask("tools/list", params)?.map_err(failed)?;
            tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            match page["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok((capabilities, tools)),
            }
        }
        Err(failed(format!("the server lists more than {MAX_PAGES} pages of tools")))
    }

    /// The handshake comes first: some older servers fall silent on a method that they do not
    /// know, while a stateless one must refuse `initialize`.
    fn greet(&mut self) -> Result<Value> {
        let client = json!({"name": "ambitgate", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": LAST_WITH_SESSIONS, "capabilities": {}, "clientInfo": client});
        let refusal = match self.ask("initialize", hello)? {
            Ok(result) => {
                let _ =
                    self.link.send(Message::notification("notifications/initialized", json!({})));
                return Ok(result);
            }
            Err(refusal) => refusal,
        };
        self.meta = Some(json!({
            VERSION_KEY: FIRST_STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": client,
        }));
        let discovered = self.ask("server/discover", json!({}))?.ok();
        discovered
            .filter(|result| result["capabilities"].is_object())
            .ok_or_else(|| failed(refusal))
    }

    /// The inner error is a refusal of this request alone.
    fn ask(&mut self, method: &str, mut params: Value) -> Result<Result<Value, String>> {
        self.sent += 1;
        let (id, deadline) = (Id::Number(self.sent), Instant::now() + self.timeout);
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        // A server that has stopped reading is reported below, as ended or silent.
        let _ = self.link.send(Message::request(id.clone(), method, params));
        loop {
            let left = deadline.checked_duration_since(Instant::now());
            let received =
                left.and_then(|left| self.received.recv_timeout(left).ok()).ok_or_else(|| {
                    failed(format!(
                        "the server did not answer {} in {:?}",
                        quote(method),
                        self.timeout
                    ))
                })?;
            match received {
                Received::Ended(why) => return Err(failed(why)),
                Received::Failed(_, fault) => return Ok(Err(fault.message)),
                Received::Unreadable(line) if line.id.as_ref() == Some(&id) => {
                    return Err(failed(format!("the server's answer is invalid: {}", line.fault)));
                }
                Received::Unreadable(_) => {}
                Received::Unusable(tool) => self.unusable.push(tool),
                Received::Message(message) => match &message.kind {
                    Kind::Response(Some(answered)) if *answered == id => {
                        return Ok(message.result().cloned().ok_or_else(|| refusal(&message)));
                    }
                    Kind::Request(asked) => {
                        let _ = self.link.send(match message.method() {
                            "ping" => Message::success(asked.clone(), json!({})),
                            _ => Fault::new(Code::MethodNotFound, "not offered")
                                .to(Some(asked.clone())),
                        });
                    }
                    _ => {}
                },
            }
        }
    }
}

fn refusal(answer: &Message) -> String {
    let words = answer.error().and_then(|error| error["message"].as_str()).unwrap_or_default();
    format!("the server refused: {}", shorten(words, 300))
}

fn failed(why: String) -> Error {
    Error::unavailable("server_failed", why)
}
