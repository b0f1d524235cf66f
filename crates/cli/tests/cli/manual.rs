//! `docs/cli.md` is the command's help, so that a change to a flag shows in the diff.

use std::{env, fs};

use crate::{run, switchyard};

const INTRODUCTION: &str = "# Command line

The `--help` of each command. [Coding agents](agents.md) and [configuration](configuration.md) show them in use.
";

/// The help of the command at `path`, and of each one under it.
fn sections(path: &[&str]) -> String {
    let help = run(switchyard(path).arg("--help")).out;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let title = [&["switchyard"], path].concat().join(" ");
    let own = format!("\n## `{title}`\n\n```text\n{}\n```\n", lines.join("\n"));
    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let below =
        names.filter(|name| *name != "help").map(|name| sections(&[path, &[name]].concat()));
    own + &below.collect::<String>()
}

#[test]
fn the_page_is_the_help() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md");
    let page = INTRODUCTION.to_owned() + &sections(&[]);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/cli.md is out of date; run `UPDATE_DOCS=1 cargo test --test cli manual`"
    );
}
