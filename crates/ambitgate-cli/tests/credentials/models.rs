//! The providers' own SDKs, under a budget.

use ambitgate_testkit::Outcome;
use serde_json::{Value, json};

use crate::site::Site;

fn run_sdks(budget: Value, mode: &str) -> Option<(Site, Outcome)> {
    let site = Site::new(&["model-sdks"])?;
    site.manifest(&["anthropic", "openai", "gemini"], json!({"budget": budget}));
    site.write("sdks.py", include_str!("sdks.py"));
    let outcome = site.sh(&format!("python3 sdks.py $URL {mode}")).exits(0);
    Some((site, outcome))
}

#[test]
fn each_sdk_streams_and_the_journal_has_the_providers_total() {
    let Some((site, outcome)) = run_sdks(json!({"tokens": 5000, "cost_usd": 1}), "calls") else {
        return;
    };
    assert_eq!(outcome.stdout, "Hello| there\n".repeat(4) + &"Hello there\n".repeat(4));
    outcome.says("ambitgate: spent 960 tokens and $0.004476");
    let calls = site.records("lease.usage");
    assert!(calls.iter().all(|call| call["model"] == "some-model" && call["end"] == "complete"));
    let lease = calls[0]["lease_id"].as_str().unwrap();
    site.run(&["lease", "show", lease]).says("tokens 960, cost_usd 0.004476");
    let usage = site.run(&["lease", "usage", lease]);
    usage
        .says("model some-model: 8 calls, 960 tokens, $0.004476")
        .says("credential gemini, for api.test: 2 requests");
    let total = |all: &[Value]| all.iter().map(|it| it["tokens"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(total(&calls), total(&site.finish()));
}

#[test]
fn past_the_budget_each_sdk_raises_its_own_error_and_does_not_retry() {
    let Some((site, outcome)) = run_sdks(json!({"tokens": 10}), "refusals") else { return };
    assert_eq!(
        outcome.stdout,
        "402 billing_error\n429 insufficient_quota\n400 FAILED_PRECONDITION\n"
    );
    outcome.says("the budget of tokens cannot cover it");
    assert_eq!(site.records("lease.request").len(), 3);
    assert!(site.finish().is_empty());
}
