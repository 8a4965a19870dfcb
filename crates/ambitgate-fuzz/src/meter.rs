//! A model call's body, and a provider's answer.

use ambitgate_core::lease::Budget;
use ambitgate_core::lease::meter::{Api, ModelRequest, UsageReader};

use crate::{Target, seeds};

const APIS: [Api; 5] =
    [Api::Messages, Api::Chat, Api::Completions, Api::Responses, Api::GenerateContent];
const PATH: &str = "/models/m:generateContent";

/// What is sent asks for no more than what is held.
pub const REQUEST: Target = Target {
    name: "model-request",
    seeds: || {
        seeds([
            r#"{"model":"m","max_tokens":9000,"thinking":{"budget_tokens":8000},"stream":true}"#,
            r#"{"model":"gpt-5","n":2,"max_completion_tokens":null,"prompt":["a","b"]}"#,
            r#"{"generationConfig":{"maxOutputTokens":9000,"candidateCount":1}}"#,
        ])
    },
    run: |bytes| {
        let left = Budget { tokens: Some(5000), ..Budget::default() };
        for request in APIS.into_iter().flat_map(|api| ModelRequest::parse(api, PATH, bytes)) {
            let Ok(hold) = request.estimate.hold(None, &left) else { continue };
            let sent = request.within(&hold, bytes).unwrap_or_else(|| bytes.into());
            let sent = ModelRequest::parse(request.api, PATH, &sent).unwrap().estimate;
            assert!(sent.max_output * sent.choices <= hold.tokens);
        }
    },
};

/// Nothing depends on how the answer is split.
pub const ANSWER: Target = Target {
    name: "model-answer",
    seeds: || {
        seeds([
            "data: {\"message\":{\"usage\":{\"output_tokens\":1}}}\n\ndata: {\"type\":\"message_stop\"}\n\n",
            "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5}}\r\n\r\ndata: [DONE]\r\n\r\n",
            r#"[{"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":4}}]"#,
        ])
    },
    run: |bytes| {
        for api in APIS {
            let request =
                ModelRequest::parse(api, PATH, br#"{"model":"m","stream":true}"#).unwrap();
            let read = |size: usize| {
                let mut reader = UsageReader::new(&request, bytes.starts_with(b"d"));
                let passed: Vec<_> = bytes.chunks(size).map(|it| reader.read(it)).collect();
                ([passed.concat(), reader.finish()].concat(), reader.usage(), reader.is_final())
            };
            assert_eq!(read(3), read(usize::MAX));
        }
    },
};
