//! What an agent writes into the journal cannot pass for what its supervisor saw.

use serde_json::{Value, json};

use crate::fixture::User;

const FORGE: &str = r#"
import json, os, socket, struct
lease = os.environ["AMBITGATE_LEASE"]
def call(name, **body):
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(os.environ["AMBITGATE_SUPERVISOR"])
    body = json.dumps({"lease_id": lease, "origin": "sandbox", **body})
    text = json.dumps({"Call": {"name": name, "body": body}}).encode()
    channel.sendall(struct.pack("<I", len(text)) + text)
    print(*json.loads(channel.makefile("rb").read()[4:]))
call("lease/check", command="git")
call("lease/denials", denials=[{"action": {"command": "rm"}, "code": "command_denied"}])
call("lease/attach", attachment={"containment": "enforced", "platform": "linux"})
"#;

#[test]
fn a_holder_cannot_claim_that_a_point_of_enforcement_saw_an_act() {
    let user = User::new();
    assert_eq!(user.python("--command git", FORGE).exits(0).stdout, "Ok\nOk\nErr\n");

    let log = user.run(&["journal", "log"]).exits(0);
    let log =
        log.says("  sandbox: allow command python3\n").says("  only asked: allow command git\n");
    let log = log.says("  only asked: deny command rm");
    assert_eq!(log.stdout.matches("attached, enforced").count(), 1);

    let export = user.json(0, &["journal", "export"]);
    // Python looks for a few files of its own, which the sandbox denies.
    let is_wanted = |it: &&Value| it.get("origin").is_some() && it["action"].get("read").is_none();
    let origins = export.as_array().unwrap().iter().filter(is_wanted);
    let origins: Value = origins.map(|it| json!([it["kind"], it["origin"]])).collect();
    let seen = json!([
        ["lease.attached", "sandbox"],
        ["lease.check", "sandbox"],
        ["lease.check", "asked"],
        ["lease.denial", "asked"],
    ]);
    assert_eq!(origins, seen);
}

#[test]
fn a_run_that_ends_in_an_error_still_names_its_repositories() {
    let user = User::new().with_default_denies();
    user.policy("journal_quota_mib = 1");
    let code = "
os.mkdir('.git'); deep = '/'.join(['a' * 250] * 14); os.makedirs(deep)
for number in range(500): fails(open, f'{deep}/.env.{number}', 'w')
";
    user.python("--read ** --write **", code).exits(126).says(".git is new");
}
