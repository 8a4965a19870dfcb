//! What a model call may cost, and what each provider says that it did.

use ambitgate_core::lease::meter::{Api, Endpoint, ModelRequest, Price, Usage, UsageReader};
use ambitgate_core::lease::{Budget, Reason};
use serde_json::{Value, json};

const PRICE: Price = Price { input: 3.0, output: 15.0, cache_read: Some(0.3), cache_write: None };

fn parse(api: Api, body: &str) -> Option<ModelRequest> {
    ModelRequest::parse(api, "/v1beta/models/m:generateContent", body.as_bytes()).ok()
}

fn tokens(left: u64) -> Budget {
    Budget { tokens: Some(left), ..Budget::default() }
}

/// The body that is sent with this much left.
fn sent(api: Api, body: Value, left: &Budget) -> Result<Value, Reason> {
    let (text, request) = (body.to_string(), parse(api, &body.to_string()).unwrap());
    let changed = request.within(&request.estimate.hold(Some(&PRICE), left)?, text.as_bytes());
    Ok(changed.map_or(body, |changed| serde_json::from_slice(&changed).unwrap()))
}

/// The final usage, and what is passed on. It must not matter how the answer is split.
fn read(api: Api, request: Value, answer: &str) -> (Option<[u64; 4]>, String) {
    let request = parse(api, &request.to_string()).unwrap();
    let mut results = [1, 7, usize::MAX].map(|size| {
        let mut reader = UsageReader::new(&request, answer.contains("data:"));
        let mut passed: Vec<u8> = Vec::new();
        answer.as_bytes().chunks(size).for_each(|piece| passed.extend(&*reader.read(piece)));
        passed.extend(reader.finish());
        let usage = reader.usage().filter(|_| reader.is_final());
        let usage = usage.map(|it| [it.input, it.output, it.cache_read, it.cache_write]);
        (usage, String::from_utf8(passed).unwrap())
    });
    assert!(results[0] == results[1] && results[1] == results[2], "{results:?}");
    std::mem::take(&mut results[0])
}

fn usage(api: Api, answer: &str) -> Option<[u64; 4]> {
    let (usage, passed) = read(api, json!({"model": "m"}), answer);
    assert_eq!(passed, answer);
    usage
}

fn events(all: &[Value]) -> String {
    all.iter().map(|event| format!("event: x\ndata: {event}\n\n")).collect()
}

#[test]
fn only_a_plain_path_is_a_model_call_or_free() {
    for (request, expected) in [
        ("POST /v1/messages", Endpoint::Model(Api::Messages)),
        ("POST /api/v1/chat/completions", Endpoint::Model(Api::Chat)),
        ("POST /v1beta/models/m-2.5:streamGenerateContent", Endpoint::Model(Api::GenerateContent)),
        ("POST /v1/messages/count_tokens", Endpoint::Free),
        ("GET /v1/models", Endpoint::Free),
        ("HEAD /", Endpoint::Free),
        ("POST /v1/messages/batches", Endpoint::Unmetered),
        ("POST /v1/threads/t/messages", Endpoint::Unmetered),
        ("POST /v1/messages/", Endpoint::Unmetered),
        ("POST /v1/batches;/v1/files", Endpoint::Unmetered),
        ("POST /v1/batches%3F/v1/files", Endpoint::Unmetered),
        ("POST /v1/batches/../v1/files", Endpoint::Unmetered),
        ("GET /v1beta/models/m:generateContent", Endpoint::Unmetered),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        assert_eq!(Endpoint::of(method, path), expected, "{request}");
    }
}

#[test]
fn a_body_with_two_meanings_or_a_later_cost_is_not_metered() {
    for (api, body) in [
        (Api::Messages, r#"{"model": "m", "max_tokens": 1, "max_tokens": 9000}"#),
        (Api::Messages, r#"{"model": "m", "max_tokens": "9000"}"#),
        (Api::Messages, r#"{"model": "my own words", "max_tokens": 1}"#),
        (Api::Messages, r#"{"max_tokens": 1}"#),
        (Api::Chat, r#"{"model": "m", "max_tokens": -1}"#),
        (Api::Chat, r#"{"model": "m", "max_tokens": 0}"#),
        (Api::Responses, r#"{"model": "m", "background": true}"#),
        (Api::GenerateContent, r#"{"generationConfig": {}, "generation_config": {}}"#),
        (Api::GenerateContent, r#"{"generationConfig": {"candidateCount": "8"}}"#),
    ] {
        assert!(parse(api, body).is_none(), "{body}");
    }
}

#[test]
fn a_call_is_changed_only_to_keep_it_within_a_budget() {
    let stated = json!({"model": "m", "max_tokens": 32000, "thinking": {"budget_tokens": 31999}});
    assert_eq!(sent(Api::Messages, stated.clone(), &tokens(32000)), Ok(stated.clone()));
    let lowered = json!({"model": "m", "max_tokens": 5000, "thinking": {"budget_tokens": 3976}});
    assert_eq!(sent(Api::Messages, stated.clone(), &tokens(5000)), Ok(lowered.clone()));
    let dollars = Budget { cost_usd: Some(0.075), ..Budget::default() };
    assert_eq!(sent(Api::Messages, stated.clone(), &dollars), Ok(lowered));
    assert_eq!(sent(Api::Messages, stated, &tokens(4000)), Err(Reason::TokensExhausted));

    let unstated = json!({"model": "gpt-5", "n": 2});
    assert_eq!(sent(Api::Chat, unstated.clone(), &Budget::default()), Ok(unstated.clone()));
    assert_eq!(sent(Api::Chat, unstated, &tokens(900)).unwrap()["max_completion_tokens"], 450);
    let responses = sent(Api::Responses, json!({"model": "m"}), &tokens(1 << 20));
    assert_eq!(responses.unwrap()["max_output_tokens"], 32768);
    let gemini =
        sent(Api::GenerateContent, json!({"generation_config": {"topK": 1}}), &tokens(900));
    assert_eq!(gemini, Ok(json!({"generation_config": {"topK": 1, "maxOutputTokens": 900}})));
}

#[test]
fn settings_past_their_limits_are_not_parsed() {
    let thinking = |items| json!({"model": "m", "thinking": {"a": vec![0; items]}}).to_string();
    assert!(parse(Api::Messages, &thinking(1000)).is_some());
    assert!(parse(Api::Messages, &thinking(600_000)).is_none());
    let mut wide: Value = (0..2000).map(|at| (at.to_string(), 0)).collect();
    wide["model"] = "m".into();
    assert!(parse(Api::Messages, &wide.to_string()).is_none());
}

#[test]
fn a_prompt_without_spaces_is_not_taken_for_an_image() {
    let input = |text: String| {
        let body = format!(r#"{{"model": "m", "input": "{text}"}}"#);
        parse(Api::Responses, &body).unwrap().estimate.input
    };
    for word in ["字", r"a\u0020", "word_"] {
        assert!(input(word.repeat(100_000)) >= 75_000, "{word}");
    }
    assert!(input("iVBO+w0/".repeat(100_000)) < 3000);
}

#[test]
fn what_is_not_changed_keeps_its_bytes() {
    let kept = r#"[{"id": 100000000000000000000001, "text": "\ud800"}]"#;
    let body = format!(r#"{{"model": "m", "input": {kept}}}"#);
    let request = parse(Api::Responses, &body).unwrap();
    let sent = request.within(&request.estimate.hold(None, &tokens(900)).unwrap(), body.as_bytes());
    assert!(String::from_utf8(sent.unwrap()).unwrap().contains(kept));
}

#[test]
fn a_hold_never_exceeds_what_is_left_and_covers_the_output() {
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..5000 {
        let text = "word ".repeat(random.usize(..500));
        let body = json!({"model": "m", "max_tokens": random.u64(1..9000), "n": random.u64(1..4), "messages": text});
        let estimate = parse(Api::Chat, &body.to_string()).unwrap().estimate;
        let (tokens, dollars) = (random.u64(..20_000), random.u64(..300_000) as f64 / 1e6);
        let left = Budget { tokens: Some(tokens), cost_usd: Some(dollars), ..Budget::default() };
        assert!(estimate.hold(None, &left).is_err());
        let Ok(hold) = estimate.hold(Some(&PRICE), &left) else { continue };
        let output = hold.max_output.unwrap() * estimate.choices;
        assert!(output <= hold.tokens && hold.tokens <= tokens);
        assert!(PRICE.of(Usage { output, ..Usage::default() }) <= hold.cost_usd);
        assert!(hold.cost_usd <= dollars);
    }
}

#[test]
fn each_kind_of_token_has_its_price() {
    let usage = Usage { input: 1000, output: 100, cache_read: 10_000, cache_write: 10 };
    assert_eq!((usage.total(), PRICE.of(usage)), (11_110, 0.00753));
}

#[test]
fn anthropic_states_the_prompt_first_and_running_totals_after() {
    let first = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30});
    let stream = [
        json!({"type": "message_start", "message": {"usage": first}}),
        json!({"type": "content_block_delta", "delta": {"text": "\n\ndata: {\"type\": \"message_stop\"}"}}),
        json!({"type": "message_delta", "usage": {"output_tokens": 42, "input_tokens": null}}),
        json!({"type": "message_stop"}),
    ];
    assert_eq!(usage(Api::Messages, &events(&stream)), Some([10, 42, 200, 30]));
    assert_eq!(usage(Api::Messages, &events(&stream[..2])), None);
    assert_eq!(usage(Api::Messages, &json!({"usage": first}).to_string()), Some([10, 1, 200, 30]));
    let steps = [(500, 50), (10, 1)].map(|it| json!({"input_tokens": it.0, "output_tokens": it.1}));
    let compacted = json!({"usage": {"input_tokens": 10, "output_tokens": 1, "iterations": steps}});
    assert_eq!(usage(Api::Messages, &compacted.to_string()), Some([510, 51, 0, 0]));
}

#[test]
fn openai_counts_cached_tokens_within_the_prompt() {
    let stated = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}});
    let stream = [
        json!({"type": "response.created", "response": {"usage": null}}),
        json!({"type": "response.incomplete", "response": {"usage": stated}}),
    ];
    assert_eq!(usage(Api::Responses, &events(&stream)), Some([10, 7, 60, 30]));
    assert_eq!(usage(Api::Responses, &events(&stream[..1])), None);
    let embedded = json!({"data": [], "usage": {"prompt_tokens": 8, "total_tokens": 8}});
    assert_eq!(usage(Api::Embeddings, &embedded.to_string()), Some([8, 0, 0, 0]));
    assert_eq!(usage(Api::Chat, r#"{"usage": {}}"#), None);
}

#[test]
fn a_chat_stream_is_asked_for_its_usage_which_only_a_client_that_asked_sees() {
    let request = json!({"model": "m", "stream": true});
    let asked = sent(Api::Chat, request.clone(), &Budget::default()).unwrap();
    assert_eq!(asked["stream_options"], json!({"include_usage": true}));
    let to_mistral = parse(Api::Chat, &request.to_string()).unwrap();
    assert!(!to_mistral.for_host(&"api.mistral.ai".parse().unwrap()).adds_usage());
    let text = events(&[json!({"choices": [{"delta": {}}], "usage": null})]);
    let last =
        events(&[json!({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}})]);
    let answer = format!("{text}{last}data: [DONE]\n\n");
    assert_eq!(read(Api::Chat, asked, &answer), (Some([5, 2, 0, 0]), answer.clone()));
    assert_eq!(read(Api::Chat, request, &answer), (Some([5, 2, 0, 0]), answer.replace(&last, "")));
}

#[test]
fn gemini_counts_thoughts_and_tools_apart() {
    let last = json!({"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 7, "thoughtsTokenCount": 20, "toolUsePromptTokenCount": 5});
    let stream =
        [json!({"usageMetadata": {"promptTokenCount": 100}}), json!({"usageMetadata": last})];
    for answer in
        [events(&stream).replace('\n', "\r\n"), json!(stream).to_string(), stream[1].to_string()]
    {
        assert_eq!(usage(Api::GenerateContent, &answer), Some([65, 27, 40, 0]));
    }
}
