//! Holds and settlements, with a provider that each test plays by hand.

use std::thread;

use ambitgate::Digest;
use ambitgate::lease::{Amount, LeaseId, Show};
use ambitgate_testkit::eventually;
use serde_json::{Value, json};

use crate::credentials::{Agent, Site, all_chunks, chunk, next_chunk};
use crate::wire::Wire;

const MESSAGES: &str = "POST http://model.test/v1/messages";
const KEY: &str = "X-Api-Key: ambitgate-stand-in-for-model-0000000000000000\r\n";
const STREAM: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\
    Transfer-Encoding: chunked\r\n\r\n";
const START: &str =
    "data: {\"message\": {\"usage\": {\"input_tokens\": 20, \"output_tokens\": 1}}}\n\n";
const END: &str =
    "data: {\"usage\": {\"output_tokens\": 30}}\n\ndata: {\"type\": \"message_stop\"}\n\n";
/// `max_tokens`, and a quarter of the length of [`body`].
const HELD: u64 = 114;

fn body(model: &str) -> String {
    json!({"model": model, "max_tokens": 100, "messages": "private"}).to_string()
}

fn spent(site: &Site, lease_id: LeaseId) -> Amount {
    site.engine.call(Show { lease_id }).unwrap().summary.spent
}

fn last_call(site: &Site, count: usize) -> Value {
    eventually("a settlement", || site.log("lease.usage").get(count - 1).map(|it| json!(it)))
}

/// A call whose first event has come through.
fn begin(agent: &Agent) -> (Wire, Wire) {
    let (mut client, mut server, _) = agent.reach(MESSAGES, KEY, &body("priced"));
    server.send(STREAM).send(chunk(START));
    client.answered(200);
    assert_eq!(next_chunk(&mut client), START);
    (client, server)
}

fn end((mut client, mut server): (Wire, Wire)) {
    server.send([chunk(END), chunk("")].concat());
    assert_eq!(all_chunks(&mut client), END);
}

#[test]
fn a_call_is_held_before_it_is_sent_and_settled_by_its_usage() {
    let site = Site::new();
    let parent = site.agent(None, json!({"budget": {"tokens": 1000, "cost_usd": 1}}));
    let agent = site.agent(Some(parent.lease_id), json!({}));
    let call = begin(&agent);
    assert_eq!(spent(&site, parent.lease_id).tokens, HELD);
    end(call);
    assert_eq!(spent(&site, parent.lease_id), Amount { steps: 0, tokens: 50, cost_usd: 0.00051 });
    let record = last_call(&site, 1);
    assert_eq!(record["summary"], "proxy: model priced used 50 tokens (20 in, 30 out), $0.00051");
    assert_eq!(record["origin"], "proxy");
    assert_eq!(record["request_sha256"], json!(Digest::of(body("priced"))));
    site.audit();
}

#[test]
fn a_stream_that_either_end_breaks_is_charged_what_was_held() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let (mut client, server) = begin(&agent);
    drop(server);
    assert_eq!(client.rest(), b"", "the client must not see a proper end");
    assert_eq!(last_call(&site, 1)["end"], "broken");

    let (client, mut server) = begin(&agent);
    drop(client);
    eventually("the provider's connection to close", || {
        std::io::Write::write_all(server.0.get_mut(), &chunk(": ping\n\n")).err()
    });
    assert_eq!(last_call(&site, 2)["end"], "broken");
    assert_eq!(spent(&site, agent.lease_id).tokens, 2 * HELD);
    site.audit();
}

#[test]
fn a_call_that_the_provider_refuses_or_never_gets_costs_nothing() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let (mut client, mut server, _) = agent.reach(MESSAGES, KEY, &body("priced"));
    server.send("HTTP/1.1 529 Overloaded\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}");
    client.answered(529);
    // The stub has no server on this port.
    agent.send("POST http://model.test:443/v1/messages", KEY, &body("priced")).answered(502);
    assert_eq!(last_call(&site, 2)["end"], "failed");
    assert_eq!(spent(&site, agent.lease_id), Amount::default());
    site.audit();
}

#[test]
fn what_a_budget_cannot_count_or_cover_is_refused_in_the_providers_form() {
    let site = Site::new();
    let refusal = |budget: Value, line: &str, model: &str, status| {
        let answer = site
            .agent(None, json!({"budget": budget}))
            .send(line, KEY, &body(model))
            .answered(status);
        assert!(answer.contains("X-Should-Retry: false"), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.parse::<Value>().unwrap()["error"].to_string()
    };
    let spent = refusal(json!({"tokens": 99}), MESSAGES, "priced", 402);
    assert!(
        spent.contains("billing_error") && spent.contains("99 are left, and the call needs 100")
    );
    assert!(
        refusal(json!({"cost_usd": 0.001}), MESSAGES, "priced", 402).contains("of cost cannot")
    );
    assert!(refusal(json!({"cost_usd": 9}), MESSAGES, "other", 400).contains("no price"));
    let batch = format!("{MESSAGES}/batches");
    for (line, model, cause) in [
        (&*batch, "priced", "POST `/v1/messages/batches` is not a call that is metered"),
        ("GET http://model.test/v1/models", "priced", "it is a GET with a body"),
        (MESSAGES, "a text", "it has no valid `model`"),
    ] {
        let said = refusal(json!({"tokens": 9000}), line, model, 400);
        assert!(said.contains(&format!("cannot be counted: {cause}")), "{said}");
    }
    let fields = format!("{KEY}Connection: Upgrade\r\nUpgrade: websocket\r\n");
    site.agent(None, json!({}))
        .send("GET http://model.test/v1/responses", &fields, "")
        .answered(426);
    assert!(site.network.dials().is_empty());
    assert!(site.agent(None, json!({})).reach(&batch, KEY, "{}").2.ends_with("{}"));
    site.audit();
}

#[test]
fn a_call_waits_for_a_hold_that_may_be_given_back() {
    let site = Site::new();
    let agent = site.agent(None, json!({"budget": {"tokens": 160}}));
    let first = begin(&agent);
    let _second = agent.send(MESSAGES, KEY, &body("priced"));
    thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(site.log("lease.request").len(), 1);
    end(first);
    assert!(Wire::accept(&site.server).message().contains("private"));
}

#[test]
fn racing_siblings_overspend_by_a_prompt_each_at_most() {
    const PROMPT: u64 = 40;
    let site = Site::new();
    site.server("127.0.0.1:80", |mut wire| {
        let answer = json!({"usage": {"input_tokens": PROMPT, "output_tokens": 100}}).to_string();
        while !wire.message().is_empty() {
            wire.send(format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{answer}",
                answer.len()
            ));
        }
    });
    let parent = site.agent(None, json!({"budget": {"tokens": 3000}}));
    let siblings = [(); 6].map(|()| site.agent(Some(parent.lease_id), json!({})));
    let calls = |agent: &Agent| {
        let answers =
            std::iter::repeat_with(|| agent.send(MESSAGES, KEY, &body("priced")).message());
        answers.take_while(|answer| !answer.starts_with("HTTP/1.1 402")).count() as u64
    };
    let calls: u64 = thread::scope(|scope| {
        siblings
            .each_ref()
            .map(|it| scope.spawn(|| calls(it)))
            .map(|it| it.join().unwrap())
            .iter()
            .sum()
    });
    let tokens = spent(&site, parent.lease_id).tokens;
    assert_eq!(tokens, calls * (PROMPT + 100));
    assert!((2901..=3000 + 6 * PROMPT).contains(&tokens), "{tokens}");
    site.audit();
}
