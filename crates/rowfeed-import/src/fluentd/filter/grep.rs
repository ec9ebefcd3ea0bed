//! The `grep` filter.

use regex::Regex;
use rowfeed_model::Result;

use super::access;
use crate::document::Node;
use crate::fluentd::plugin::Plugin;
use crate::fluentd::regexp;
use crate::fluentd::step::{self, Step};
use crate::sql;

pub fn lower(plugin: &mut Plugin) -> Result<Vec<Step>> {
    let (mut wanted, mut unwanted) = (tests(plugin, "<regexp>")?, tests(plugin, "<exclude>")?);
    for node in plugin.take_all(&["<and>", "<or>"]) {
        let mut group = Plugin::of(node)?;
        let join = if node.key == "<and>" { step::all } else { step::any };
        for (key, list) in [("<regexp>", &mut wanted), ("<exclude>", &mut unwanted)] {
            list.extend(Some(tests(&mut group, key)?).filter(|tests| !tests.is_empty()).map(join));
        }
        group.finish()?;
    }
    for (stem, list) in [("regexp", &mut wanted), ("exclude", &mut unwanted)] {
        let is_numbered =
            |key: &str| key.strip_prefix(stem).is_some_and(|n| n.parse::<u8>().is_ok());
        for node in plugin.take_where(is_numbered) {
            let (key, pattern) =
                node.text()?.split_once(' ').ok_or_else(|| node.needs("a key and a pattern"))?;
            let translated = regexp::parse(&format!("/{pattern}/"));
            list.push(test(node, key, &translated.map_err(|error| node.locate(error))?)?);
        }
    }
    let unwanted = unwanted.into_iter().map(|test| format!("NOT {test}"));
    Ok(wanted.into_iter().chain(unwanted).map(Step::Keep).collect())
}

fn tests(parent: &mut Plugin, key: &'static str) -> Result<Vec<String>> {
    let read = |node| {
        let mut section = Plugin::of(node)?;
        let (key, pattern) = (section.require("key")?, section.require("pattern")?);
        section.finish()?;
        test(key, key.text()?, &regexp::read(pattern)?)
    };
    parent.take_all(&[key]).into_iter().map(read).collect()
}

/// A missing value is empty text.
fn test(node: &Node, key: &str, pattern: &Regex) -> Result<String> {
    let value = match key.strip_prefix('$').filter(|path| path.starts_with(['.', '['])) {
        Some(path) => {
            access(path).ok_or_else(|| node.needs("a path such as $.a.b or $['a'][0]"))?
        }
        None => sql::name(key),
    };
    Ok(format!("coalesce({}, '') ~ {}", sql::cast(&value, "text"), sql::text(pattern.as_str())))
}
