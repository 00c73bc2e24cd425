//! Every relative link in a Markdown file, and every page that the program or a manifest names, exists.

use std::path::{Path, PathBuf};

use crate::plugin::{Sandbox, project};

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let entries =
        entries.filter(|path| !["target", ".git", "corpus"].iter().any(|name| path.ends_with(name)));
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The text outside code blocks.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    heading.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
}

fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { from.to_owned() } else { from.with_file_name(path) };
    let has_anchor = || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
    target.exists() && (wanted.is_empty() || target.is_file() && has_anchor())
}

fn broken_links(root: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for page in files_in(root).iter().filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for rest in prose(page).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if !link.contains("://") && !leads_somewhere(page, link) {
                broken.push(format!("{}: {link}", page.strip_prefix(root).unwrap().display()));
            }
        }
    }
    broken
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    assert_eq!(broken_links(&project("")), [""; 0]);
}

#[test]
fn a_missing_file_and_a_missing_heading_are_named() {
    let root = Sandbox::new();
    root.write("b/c.md", "# What `init` writes\n```sh\n# comment\n```\n");
    root.write("a.md", "[1](b/c.md#what-init-writes) [2](b/c.md#comment) [3](c.md) [4](b) [5](#none)");
    assert_eq!(broken_links(root.path()), ["a.md: b/c.md#comment", "a.md: c.md", "a.md: #none"]);
}

#[test]
fn every_page_that_the_program_names_exists() {
    let mut named = Vec::new();
    for file in ["src", "plugin-manifest", "docs/examples"].iter().flat_map(|it| files_in(&project(it))) {
        let text = std::fs::read_to_string(file).unwrap();
        let words = text.split(|it: char| !it.is_alphanumeric() && !"/.#-_".contains(it));
        let pages = words.filter(|word| word.starts_with("docs/") && word.contains(".md"));
        named.extend(pages.map(|page| page.trim_end_matches('.').to_owned()));
    }
    assert!(named.iter().any(|page| page.contains('#')), "{named:?}");
    named.retain(|page| !leads_somewhere(&project("README.md"), page));
    assert_eq!(named, [""; 0]);
}

#[test]
fn the_index_links_to_every_page() {
    let (docs, index) = (project("docs"), prose(&project("docs/README.md")));
    for page in files_in(&docs).iter().map(|page| page.strip_prefix(&docs).unwrap().to_str().unwrap()) {
        assert!(
            !page.ends_with(".md") || page == "README.md" || index.contains(&format!("]({page})")),
            "{page}"
        );
    }
}
