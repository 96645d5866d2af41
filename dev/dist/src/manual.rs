//! Manual pages, from what `--help` says.

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use std::io::Result;

const STATUS: &str = "0 for success, 1 for a failure and 2 for wrong usage. A tool that runs \
    a command returns that command's status: 128+N for signal N, 127 if it is not found, \
    and 126 if it cannot run.";
const MANUAL: &str = "The whole manual is in share/doc/trtools under the prefix of the \
    installation, such as /usr.";

/// The file name and text of a tool's page, and of one for each of its subcommands.
pub fn pages(tool: Command, all_tools: &[&str]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut tool = tool.disable_help_subcommand(true);
    tool.build();
    let subcommands = tool.get_subcommands().filter(|each| !each.is_hide_set());
    (std::iter::once(&tool).chain(subcommands))
        .map(|command| page(command, all_tools))
        .collect()
}

fn page(command: &Command, all_tools: &[&str]) -> Result<(String, Vec<u8>)> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    // The synopsis comes from the usage line, since clap_mangen's leaves out the options' values.
    let usage = command
        .clone()
        .render_usage()
        .to_string()
        .replace("Usage:", "");
    let man = Man::new(command.clone().override_usage(usage))
        .title(name.to_uppercase())
        .date(std::env::var("DATE").unwrap_or_default())
        .source(concat!("trtools ", env!("CARGO_PKG_VERSION")))
        .manual("trtools");
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    Roff::new()
        .control("nh", [])
        .control("ad", ["l"])
        .to_writer(&mut text)?;
    man.render_name_section(&mut text)?;
    man.render_synopsis_section(&mut text)?;
    man.render_description_section(&mut text)?;
    man.render_options_section(&mut text)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut text)?;
    }

    let mut rest = Roff::new();
    let epilogue = command.get_after_long_help().or(command.get_after_help());
    let epilogue = epilogue.map(ToString::to_string).unwrap_or_default();
    let (notes, examples) = epilogue
        .split_once("Examples:\n")
        .unwrap_or((&epilogue, ""));
    as_typed(&mut rest, "NOTES", notes);
    as_typed(&mut rest, "EXAMPLES", &comments_first(examples));
    rest.control("SH", ["EXIT STATUS"]).text([roman(STATUS)]);
    let others = all_tools.iter().filter(|&&other| other != name);
    let mut others: Vec<_> = others
        .flat_map(|&other| [bold(other), roman("(1), ")])
        .collect();
    others.pop();
    others.push(roman("(1)"));
    rest.control("SH", ["SEE ALSO"]).text(others);
    rest.control("PP", []).text([roman(MANUAL)]);
    rest.to_writer(&mut text)?;
    Ok((man.get_filename(), text))
}

/// Adds a section that keeps its line breaks as they were typed.
fn as_typed(roff: &mut Roff, heading: &str, text: &str) {
    if !text.trim().is_empty() {
        roff.control("SH", [heading]).control("nf", []);
        for line in text.trim_end().lines() {
            roff.text([roman(line)]);
        }
        roff.control("fi", []);
    }
}

/// Moves the remark beside an example to a comment above it, since a page is narrow.
fn comments_first(examples: &str) -> String {
    let line = |line: &str| match line.trim().split_once("   ") {
        Some((command, remark)) => format!("# {}\n{command}\n", remark.trim()),
        None => format!("{}\n", line.strip_prefix("  ").unwrap_or(line)),
    };
    examples.lines().map(line).collect()
}
