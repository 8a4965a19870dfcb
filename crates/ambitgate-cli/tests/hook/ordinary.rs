//! Ordinary shell lines, each under its toolchain's profile and the default policy.

use serde_json::json;

use crate::Project;

/// Each toolchain with its lines.
fn lines() -> Vec<(&'static str, Vec<String>)> {
    let mut groups: Vec<(_, Vec<String>)> = Vec::new();
    for line in include_str!("ordinary.txt").lines() {
        let name = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        match (name, groups.last_mut(), line.strip_prefix('\t')) {
            (Some(name), ..) => groups.push((name, Vec::new())),
            (_, Some((_, lines)), Some(rest)) => lines.last_mut().unwrap().extend(["\n", rest]),
            (_, Some((_, lines)), None) if !line.is_empty() => lines.push(line.into()),
            _ => {}
        }
    }
    groups
}

#[test]
fn at_most_two_in_a_hundred_are_blocked() {
    let project = Project::wide();
    project.sh("mkdir -p tests scripts .venv/bin; touch src/main.{py,rs} scripts/test.sh .venv/bin/activate
        echo K=1 | tee .env .env.example; printf '.env\n.venv\n' > .gitignore; git add .; git commit -qm two");
    project.home.run(&["hook", "install", "--manifest", "agent.json"]).exits(0);
    let (mut count, mut blocked) = (0, Vec::new());
    for (toolchain, lines) in lines() {
        let shown = project.home.run(&["profile", "show", "claude", toolchain]).exits(0).json();
        project.home.write("../profile.json", shown.to_string());
        for line in lines {
            let mut call = project.call("Bash", json!({"command": line}));
            call["session_id"] = toolchain.into();
            let outcome = project.hook(&["--manifest", "../profile.json"], &call);
            count += 1;
            blocked.extend((outcome.status != Some(0)).then_some((line, outcome.stderr)));
        }
    }
    assert_eq!(count, 200);
    assert!(blocked.len() <= 4, "{blocked:#?}");
}
