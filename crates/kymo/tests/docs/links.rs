use std::path::Path;

use super::markdown::Page;
use crate::support::repository;

#[test]
fn every_link_and_anchor_resolves() {
    let (mut broken, mut links) = (Vec::new(), 0);
    for page in Page::all() {
        for target in page.prose.link_targets.iter().filter(|it| !it.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = page.path.with_file_name(if file.is_empty() { page.name() } else { file });
            if !path.exists() || !anchor.is_empty() && !Page::read(&path).anchors().iter().any(|it| it == anchor) {
                broken.push(format!("{}: {target}", page.name()));
            }
            links += 1;
        }
    }
    assert!(links > 100 && broken.is_empty(), "of {links} links, these lead nowhere: {broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read(&repository().join("README.md")).prose.link_targets;
    for page in Page::all().iter().filter(|page| page.path.parent().unwrap().ends_with("docs")) {
        assert!(readme.iter().any(|it| Path::new(it).ends_with(page.name())), "{} is not listed", page.name());
    }
}
