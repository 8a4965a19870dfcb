//! Approvals, through the engine's operations and on the command line.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod commands;
mod rules;

use std::fs;

use ambitgate::api::{Caller, Role};
use ambitgate::approval::{Approval, ListApprovals};
use ambitgate::check::{Check, LeaseDecision};
use ambitgate::evidence::{Replay, Verify};
use ambitgate::lease::{ActionKind, Issue, LeaseId};
use ambitgate::{Engine, EvidenceId, Home};
use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{TestHome, eventually};
use serde_json::json;

const PURPOSE: &str = "Ship the release.";

/// A home whose policy has the tools `deploy` and `migrate`, and the command `git`, wait.
struct Desk {
    home: TestHome,
    engine: Engine,
}

impl Desk {
    fn new() -> Self {
        Self::with("", None)
    }

    fn with(policy: &str, store: Option<&str>) -> Self {
        let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
        let engine = Engine::open_store(Home::locate(Some(&home.home())).unwrap(), store).unwrap();
        let lists = "approvals = ['deploy', 'migrate', 'git']\nallow.tools = ['deploy', 'migrate']";
        fs::write(engine.home().policy_file(), format!("{lists}\n{policy}")).unwrap();
        Self { home, engine }
    }

    fn lease(&self) -> LeaseId {
        self.lease_for(PURPOSE, None)
    }

    fn lease_for(&self, purpose: &str, parent: Option<LeaseId>) -> LeaseId {
        let allow = json!({"tools": ["deploy", "migrate"], "commands": ["git"]});
        let manifest = manifest(json!({"intent": {"purpose": purpose}, "allow": allow}));
        let issued = self.engine.call(Issue { parent, ..Issue::new(manifest) });
        issued.unwrap().into_lease().unwrap().lease_id
    }

    /// Checks as the lease's holder.
    fn check(&self, check: &Check) -> LeaseDecision {
        self.engine.call_as(&holder(check.lease_id), check.clone()).unwrap()
    }

    #[track_caller]
    fn ask(&self, check: &Check) -> EvidenceId {
        let decision = self.check(check);
        assert_eq!(decision.verdict.word(), "approval_required");
        decision.approval.unwrap().id
    }

    fn queue(&self) -> Vec<Approval> {
        self.engine.call(ListApprovals::default()).unwrap()
    }

    fn next_request(&self) -> EvidenceId {
        eventually("a request", || Some(self.queue().first()?.id))
    }

    #[track_caller]
    fn evidence_holds(&self) {
        let (verified, replayed) =
            (self.engine.call(Verify::default()), self.engine.call(Replay::default()));
        assert_eq!(verified.unwrap().faults, [""; 0]);
        assert_eq!(replayed.unwrap().problems, []);
    }
}

fn deploy(lease_id: LeaseId, arguments: &str) -> Check {
    let arguments = Some(arguments.parse().unwrap());
    Check { arguments, ..Check::new(lease_id, ActionKind::Tool, "deploy") }
}

fn holder(lease_id: LeaseId) -> Caller {
    Caller::Holder { lease_id: lease_id.to_string() }
}

fn bearer(role: Role) -> Caller {
    Caller::Token { id: "0123456789abcdef".into(), name: Some("on-call".into()), role }
}
