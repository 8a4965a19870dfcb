use std::path::Path;
use std::{fs, thread};

use ambitgate::api::{Backend, Role};
use ambitgate::approval::{
    Approve, Arguments, GetStage, ListApprovals, Reject, Resolved, ShowApproval, ShowResolution,
    Stage, Withdraw,
};
use ambitgate::check::{Check, LeaseDecision};
use ambitgate::evidence::Log;
use ambitgate::lease::{Action, ActionKind, Reason, Revoke, Show};
use ambitgate::{Engine, ErrorKind};
use ambitgate_journal::Event;
use ambitgate_testkit::postgres::Postgres;

use super::*;

fn denial(decision: &LeaseDecision) -> Option<Reason> {
    decision.verdict.denial().map(|denial| denial.code)
}

#[test]
fn an_approval_allows_one_call_and_spends_one_step() {
    let desk = Desk::new();
    let call = deploy(desk.lease(), r#"{"to": "prod", "n": 1}"#);
    let id = desk.ask(&call);
    assert_eq!(desk.ask(&call), id, "asking again finds the same request");
    let [shown] = &desk.queue()[..] else { unreachable!("one request waits") };
    assert_eq!((&*shown.action, &*shown.purpose), ("deploy", PURPOSE));
    assert_eq!(shown.arguments, call.arguments);

    desk.engine.call(Approve { id }).unwrap();
    assert_eq!(desk.engine.call(Approve { id }).unwrap_err().kind, ErrorKind::Refused);
    let same = deploy(call.lease_id, r#"{"n":1,"to":"prod"}"#);
    let allowed = thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| desk.check(&same))).collect();
        racers.into_iter().map(|it| it.join().unwrap()).filter(|it| it.verdict.is_allow()).count()
    });
    assert_eq!(allowed, 1);
    assert_ne!(desk.ask(&call), id);
    let shown = desk.engine.call(Show { lease_id: call.lease_id }).unwrap();
    assert_eq!(json!(shown.summary.spent)["steps"], 1);
    desk.evidence_holds();
}

#[test]
fn an_approval_serves_no_other_arguments_action_or_lease() {
    let desk = Desk::new();
    let parent = desk.lease();
    let lease = desk.lease_for(PURPOSE, Some(parent));
    let arguments = "[90071992547409930001]";
    let call = deploy(lease, arguments);
    desk.engine.call(Approve { id: desk.ask(&call) }).unwrap();

    for other in [
        deploy(lease, "[90071992547409930002]"),
        Check { arguments: None, ..call.clone() },
        Check { subject: Action::tool("migrate").into(), ..call.clone() },
        Check { subject: Action::command("git").into(), ..call.clone() },
        deploy(desk.lease(), arguments),
        deploy(parent, arguments),
        deploy(desk.lease_for(PURPOSE, Some(lease)), arguments),
    ] {
        desk.ask(&other);
    }
    let arguments_sha256 = call.arguments.as_ref().map(Arguments::sha256);
    let mislabelled = Check { arguments_sha256, ..deploy(lease, "[]") };
    assert_eq!(desk.engine.call(mislabelled).unwrap_err().kind, ErrorKind::Invalid);
    assert!(desk.check(&call).verdict.is_allow());
    desk.evidence_holds();
}

#[test]
fn only_an_approver_answers_and_that_is_recorded() {
    let desk = Desk::new();
    let (parent, stranger) = (desk.lease(), desk.lease());
    let lease = desk.lease_for(PURPOSE, Some(parent));
    let id = desk.ask(&deploy(lease, "{}"));
    for caller in [holder(lease), holder(parent), bearer(Role::Auditor), bearer(Role::Retriever)] {
        let errors = [
            desk.engine.call_as(&caller, Approve { id }).err(),
            desk.engine.call_as(&caller, Reject { id, reason: None }).err(),
            desk.engine.call_as(&caller, ShowApproval { id }).err(),
        ];
        assert_eq!(errors.map(|it| it.map(|it| it.kind)), [Some(ErrorKind::Forbidden); 3]);
    }
    assert!(desk.engine.call_as(&holder(lease), ListApprovals::default()).is_err());
    assert!(desk.engine.call_as(&holder(stranger), GetStage { id }).is_err());
    assert!(desk.engine.call_as(&holder(stranger), Withdraw { id }).is_err());
    let audited = desk.engine.call_as(&bearer(Role::Auditor), ListApprovals::default()).unwrap();
    assert_eq!((audited[0].id, &audited[0].arguments), (id, &None));

    desk.engine.call_as(&bearer(Role::Approver), Approve { id }).unwrap();
    let log = desk.engine.call(Log { status: Some("approved".into()), ..Log::default() }).unwrap();
    assert_eq!(log[0].summary, "tool deploy approved by token:0123456789abcdef (on-call)");
}

#[test]
fn a_rejection_is_told_once_with_its_reason() {
    let desk = Desk::new();
    let call = Check::new(desk.lease(), ActionKind::Command, "git");
    let id = desk.ask(&call);
    desk.engine.call(Reject { id, reason: Some("not on a Friday".into()) }).unwrap();
    assert_eq!(desk.engine.call(Approve { id }).unwrap_err().kind, ErrorKind::Refused);
    let decision = desk.check(&call);
    assert_eq!(denial(&decision), Some(Reason::ApprovalRejected));
    assert!(decision.reason.ends_with(": not on a Friday"), "{}", decision.reason);
    assert_ne!(desk.ask(&call), id);
    desk.evidence_holds();
}

#[test]
fn silence_is_a_refusal() {
    let desk = Desk::with("approval_timeout = '300ms'", None);
    let (backend, mut asked) = (Backend::from(desk.engine.clone()), None);
    let waited = backend.check_and_wait(&deploy(desk.lease(), "[\"hush\"]"), |request| {
        asked = Some(request.id);
        true
    });
    assert_eq!(denial(&waited.unwrap()), Some(Reason::ApprovalExpired));
    assert!(!mentions(&desk.home.home(), "hush"));
    assert_eq!(
        desk.engine.call(Approve { id: asked.unwrap() }).unwrap_err().kind,
        ErrorKind::Refused
    );
    desk.evidence_holds();
}

#[test]
fn an_approval_that_is_not_used_in_time_is_lost() {
    let desk = Desk::with("approval_timeout = '1s'", None);
    let call = deploy(desk.lease(), "{}");
    // On a busy machine a request may expire before it is approved.
    let id = eventually("an approval", || {
        desk.engine.call(Approve { id: desk.check(&call).approval?.id }).ok().map(|it| it.id)
    });
    let stage = || desk.engine.call(GetStage { id }).unwrap().status;
    eventually("its expiry", || (stage() == Stage::Expired).then_some(()));
    assert_eq!(denial(&desk.check(&call)), Some(Reason::ApprovalExpired));
}

#[test]
fn what_ended_a_wait_is_known_after_the_request_is_gone() {
    let desk = Desk::new();
    let lease_id = desk.lease();
    let calls = ["1", "2", "3", "4"].map(|arguments| deploy(lease_id, arguments));
    let ids = calls.each_ref().map(|call| desk.ask(call));
    let approver = bearer(Role::Approver);
    let resolution = |id| desk.engine.call_as(&approver, ShowResolution { id }).unwrap();
    assert_eq!(resolution(ids[0]), None);

    desk.engine.call_as(&approver, Reject { id: ids[1], reason: Some("no".into()) }).unwrap();
    desk.engine.call_as(&approver, Approve { id: ids[0] }).unwrap();
    assert!(desk.check(&calls[0]).verdict.is_allow() && denial(&desk.check(&calls[1])).is_some());
    desk.engine.call_as(&holder(lease_id), Withdraw { id: ids[2] }).unwrap();
    desk.engine.call(Revoke { lease_id, reason: "enough".into(), by: None }).unwrap();

    let (person, agent) = (Some(approver.to_string()), Some(holder(lease_id).to_string()));
    let expected = [
        (Resolved::Approved, person.clone(), None),
        (Resolved::Rejected, person, Some("no".into())),
        (Resolved::Withdrawn, agent, None),
        (Resolved::LeaseEnded, None, Some("enough".into())),
    ];
    assert_eq!(
        ids.map(|id| resolution(id).map(|it| (it.outcome, it.by, it.reason)).unwrap()),
        expected
    );
    assert!(desk.engine.call_as(&holder(lease_id), ShowResolution { id: ids[0] }).is_err());

    let desk = Desk::with("approval_timeout = '1ms'", None);
    let id = desk.ask(&deploy(desk.lease(), "{}"));
    let lapsed = eventually("its expiry", || desk.engine.call(ShowResolution { id }).unwrap());
    assert_eq!(lapsed.outcome, Resolved::Expired);
}

#[test]
fn a_waiter_ends_with_its_lease_and_can_give_up() {
    let desk = Desk::new();
    let (backend, call) = (Backend::from(desk.engine.clone()), deploy(desk.lease(), "{}"));
    let given_up = backend.check_and_wait(&call, |_| false).unwrap();
    assert!(!given_up.verdict.is_allow() && desk.queue().is_empty());

    let revoke = Revoke { lease_id: call.lease_id, reason: "enough".into(), by: None };
    let waited = backend.check_and_wait(&call, |_| desk.engine.call(revoke.clone()).is_ok());
    assert_eq!(denial(&waited.unwrap()), Some(Reason::LeaseRevoked));
    assert!(desk.queue().is_empty());
    desk.evidence_holds();
}

#[test]
fn arguments_are_kept_only_while_the_request_is_pending() {
    let desk = Desk::new();
    let call = deploy(desk.lease(), r#"{"password": "swordfish"}"#);
    let endings: [&dyn Fn(EvidenceId) -> bool; 4] = [
        &|id| desk.engine.call(Approve { id }).is_ok() && desk.check(&call).verdict.is_allow(),
        &|id| {
            desk.engine.call(Reject { id, reason: None }).is_ok()
                && denial(&desk.check(&call)).is_some()
        },
        &|id| desk.engine.call(Withdraw { id }).is_ok(),
        &|_| {
            desk.home.run(&["lease", "stop", &call.lease_id.to_string()]).status == Some(0)
                && desk.queue().is_empty()
        },
    ];
    for end in endings {
        let id = desk.ask(&call);
        assert!(mentions(&desk.home.home(), "swordfish"));
        assert!(end(id));
        assert!(!mentions(&desk.home.home(), "swordfish"));
    }
}

/// Reads in another process: closing a file of a database here would drop this one's locks on it.
fn mentions(folder: &Path, text: &str) -> bool {
    std::process::Command::new("grep").args(["-rqF", text]).arg(folder).status().unwrap().success()
}

#[test]
fn arguments_that_were_altered_are_neither_shown_nor_approved() {
    let desk = Desk::new();
    let id = desk.ask(&deploy(desk.lease(), r#"["prod"]"#));
    let key = desk.engine.raw_journal().held_keys().unwrap().remove(0);
    desk.engine.raw_journal().hold(&key, br#"["staging"]"#).unwrap();
    assert_eq!(desk.queue()[0].arguments, None);
    assert_eq!(desk.engine.call(Approve { id }).unwrap_err().code, "arguments_lost");
}

#[test]
fn nobody_is_asked_about_too_much_or_too_many() {
    let desk = Desk::new();
    let lease = desk.lease();
    let unasked = |check: Check, words: &str| {
        let decision = desk.check(&check);
        assert!(decision.approval.is_none() && !decision.verdict.is_allow());
        assert!(decision.reason.contains(words), "{}", decision.reason);
    };
    unasked(deploy(lease, &format!("{:?}", "x".repeat(Arguments::MAX_BYTES))), "over 1 MiB");
    let arguments_sha256 = Some(ambitgate::Digest::of("[]"));
    unasked(Check { arguments: None, arguments_sha256, ..deploy(lease, "[]") }, "nothing to show");
    for n in 0..64 {
        desk.ask(&deploy(lease, &n.to_string()));
    }
    unasked(deploy(lease, "64"), "64 of this lease's calls");
    desk.ask(&deploy(desk.lease(), "64"));
}

#[test]
fn replay_finds_an_approval_that_was_used_twice() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Copied(serde_json::Value);
    impl Event for Copied {
        const KIND: &'static str = "lease.check";
    }

    let desk = Desk::new();
    let call = Check::new(desk.lease(), ActionKind::Command, "git");
    desk.engine.call(Approve { id: desk.ask(&call) }).unwrap();
    let (used, journal) = (desk.check(&call).evidence.id, desk.engine.raw_journal());
    desk.evidence_holds();
    let copied =
        journal.write(move |tx| tx.append(&tx.entry(used)?.unwrap().event::<Copied>()?.unwrap()));
    let problems = desk.engine.call(Replay::default()).unwrap().problems;
    assert_eq!(problems.iter().map(|it| it.id).collect::<Vec<_>>(), [Some(copied.unwrap())]);
}

#[test]
fn another_replica_sees_the_arguments_and_answers() {
    let Some(postgres) = Postgres::start() else { return };
    let desk = Desk::with("", Some(&postgres.url()));
    let other = TestHome::new("unused");
    fs::create_dir_all(other.home().join("keys")).unwrap();
    for key in fs::read_dir(desk.home.home().join("keys")).unwrap().map(Result::unwrap) {
        fs::copy(key.path(), other.home().join("keys").join(key.file_name())).unwrap();
    }
    let call = deploy(desk.lease(), r#"{"password": "swordfish"}"#);
    let replica =
        Engine::open_store(Home::locate(Some(&other.home())).unwrap(), Some(&postgres.url()));
    let replica = replica.unwrap();

    desk.ask(&call);
    let shown = replica.call(ListApprovals::default()).unwrap().remove(0);
    assert_eq!(shown.arguments, call.arguments);
    replica.call(Approve { id: shown.id }).unwrap();
    assert_eq!(desk.engine.raw_journal().held_keys().unwrap(), [""; 0]);
    assert!(desk.check(&call).verdict.is_allow());
    assert!(!replica.call(call).unwrap().verdict.is_allow());
    desk.evidence_holds();
}
