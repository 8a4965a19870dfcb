//! Lease documents, the policy, and the entries in them.

use std::path::Path;

use ambitgate_core::json;
use ambitgate_core::lease::{
    self, AllowPath, Below, DEFAULT_POLICY, DenyPath, Globs, Host, HostPattern, Manifest, Policy,
    Provider, Validator, escape_glob, narrow,
};

use crate::{Target, parsed, round_trip, seeds};

const AGENT: &str = include_str!("../../../examples/agent.json");
const WORKER: &str = include_str!("../../../examples/worker.json");
const PLUGIN: &str = include_str!("../../ambitgate-core/tests/lease/fixtures/plugin.json");
const RECORD: &str = include_str!("../../ambitgate-core/tests/lease/fixtures/record.json");
const MARKET: &str = include_str!("../../ambitgate-core/tests/lease/fixtures/marketplace.json");

pub const DOCUMENT: Target = Target {
    name: "lease-manifest",
    seeds: || seeds([AGENT, WORKER, PLUGIN]),
    run: |bytes| {
        let Ok(document) = json::parse_saved(bytes) else { return };
        let read = Manifest::from_json(&document).or_else(|_| Manifest::from_plugin(&document));
        let Ok(manifest) = read else { return };
        assert_eq!(Manifest::from_json(&manifest.to_json()).unwrap(), manifest);
        let parent = Manifest::from_json(&json::parse(AGENT.as_bytes()).unwrap()).unwrap();
        if let Ok(granted) = narrow(&manifest, &parent) {
            assert!(Manifest::from_json(&granted.to_json()).is_ok());
        }
    },
};

/// A stream of documents, one on each line.
pub const VALIDATE: Target = Target {
    name: "validate",
    seeds: || {
        let line = |text: &str| json::parse(text.as_bytes()).unwrap().to_string();
        seeds([[AGENT, WORKER].map(line).join("\n"), line(PLUGIN), line(RECORD), line(MARKET)])
    },
    run: |bytes| {
        let mut validator = Validator::new(None, None);
        for line in String::from_utf8_lossy(bytes).lines() {
            if validator.validate(line).findings.is_empty() {
                assert!(json::parse_saved(line.as_bytes()).unwrap().is_object());
            }
        }
    },
};

pub const POLICY: Target = Target {
    name: "policy",
    seeds: || {
        let short = "providers = ['https://llm.test:8443']\nallow.hosts = ['*.a.test']\n\
            budget.steps = 5\negress.resolve = { 'wiki.test' = '10.0.0.7' }";
        seeds([DEFAULT_POLICY, short])
    },
    run: |bytes| {
        let Ok(policy) = Policy::parse(bytes) else { return };
        assert_eq!(Policy::parse(policy.to_toml().as_bytes()).unwrap(), policy);
        assert!(Manifest::from_json(&policy.as_parent().to_json()).is_ok());
    },
};

/// A glob, and on the next line a path.
pub const GLOB: Target = Target {
    name: "glob",
    seeds: || {
        seeds(["src/**/*.{rs,toml}\nsrc/a/b.rs", "{a,b{c,d}}/[!x-z]?/**\nbd/é{/[*]", "**\na"])
    },
    run: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Some((glob, path)) = text.split_once('\n') else { return };
        drop((glob.parse::<AllowPath>(), glob.parse::<DenyPath>()));
        if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return;
        }
        let matches = |globs: &Globs| globs.at(Path::new(path)).matched().is_some();
        assert!(matches(&Globs::allowing([&*escape_glob(path)])));
        let (allowing, denying) = (Globs::allowing([glob]), Globs::denying([glob]));
        assert!(matches(&denying) || !matches(&allowing), "a deny is narrower than an allow");
        drop(allowing.prefixes());
        for folder in Path::new(path).ancestors().skip(1) {
            match allowing.at(folder).below() {
                Below::Nothing => assert!(!matches(&allowing)),
                Below::Everything => assert!(matches(&allowing)),
                Below::Some => {}
            }
        }
    },
};

pub const HOST: Target = Target {
    name: "host",
    seeds: || {
        seeds(["Wiki.Test.:443", "[2001:db8::1]:80", "0xc0.0.2.1", "bücher.test", "*.a.test"])
    },
    run: |bytes| {
        round_trip::<lease::Target>(bytes);
        round_trip::<Host>(bytes);
        round_trip::<HostPattern>(bytes);
        round_trip::<Provider>(bytes);
        if let Some(host) = parsed::<Host>(bytes) {
            assert!(host.as_str().bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(!host.as_str().contains(['/', '@', '\\', '?', '#']));
        }
    },
};
