//! What the command says about itself is complete, and its examples are real command lines.

use std::fs;

use ambitgate_testkit::{TestHome, repository};
use clap::Command;
use clap::error::ErrorKind;

#[test]
fn every_command_has_an_example_and_explains_each_argument() {
    let mut gaps = Vec::new();
    for (name, command) in leaves("ambitgate", &ambitgate_cli::command()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        if !help.contains(&name) {
            gaps.push(format!("{name}: no example"));
        }
        let bare =
            command.get_arguments().filter(|it| !it.is_hide_set() && it.get_help().is_none());
        gaps.extend(bare.map(|argument| format!("{name}: no help for {}", argument.get_id())));
        gaps.extend(misuses(&help).into_iter().map(|misuse| format!("{name}: {misuse}")));
    }
    assert!(gaps.is_empty(), "{}", gaps.join("\n"));
}

#[test]
fn every_command_line_in_the_manual_parses() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let (mut gaps, mut blocks) = (Vec::new(), 0);
    for page in pages.chain([repository().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        for block in text.split("```").skip(1).step_by(2).filter(|block| block.starts_with("sh")) {
            blocks += 1;
            gaps.extend(
                misuses(block).into_iter().map(|misuse| format!("{}: {misuse}", page.display())),
            );
        }
    }
    assert!(blocks > 5 && gaps.is_empty(), "{blocks} blocks\n{}", gaps.join("\n"));
}

#[test]
fn completions_are_generated_for_each_shell() {
    let home = TestHome::new(env!("CARGO_BIN_EXE_ambitgate"));
    for shell in ["bash", "zsh", "fish"] {
        home.run(&["completions", shell]).exits(0).says("check-proof");
    }
}

fn leaves(name: &str, command: &Command) -> Vec<(String, Command)> {
    if !command.has_subcommands() || !command.is_subcommand_required_set() {
        return vec![(name.into(), command.clone())];
    }
    let shown = command
        .get_subcommands()
        .filter(|child| !child.is_hide_set() && child.get_name() != "help");
    shown.flat_map(|child| leaves(&format!("{name} {}", child.get_name()), child)).collect()
}

/// The `ambitgate` command lines in some shell text that name a flag or a command wrongly.
fn misuses(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.replace("\\\n", " ").lines() {
        let Some((before, rest)) = line.split_once("ambitgate ") else { continue };
        let is_command = before.trim().is_empty() || before.trim_end().ends_with(['(', '|']);
        let rest = if before.ends_with('(') {
            rest.rsplit_once(')').map_or(rest, |it| it.0)
        } else {
            rest
        };
        let Some(words) = shlex::split(rest).filter(|_| is_command) else { continue };
        let words = words.into_iter().take_while(|word| !word.starts_with(['>', '<', '|', '&']));
        let parsed = ambitgate_cli::command()
            .try_get_matches_from(["ambitgate".into()].into_iter().chain(words));
        // A value may be a placeholder, such as `$LEASE`.
        let excused = [ErrorKind::ValueValidation, ErrorKind::DisplayHelp];
        if let Some(error) = parsed.err().filter(|error| !excused.contains(&error.kind())) {
            found.push(format!("`{}`: {}", line.trim(), error.kind()));
        }
    }
    found
}
