//! What a job writes for its table: a name or a template, perhaps after a schema.
//!
//! Only the job's own text spells a schema. Whatever else a record puts into a name stays in the name.

use bumpalo::Bump;
use rowfeed_expr::{Argument, Block, Reads, Record, Template};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Value, convert, job};

pub struct TablePattern {
    pub schema: Option<String>,
    /// The name, a template's text, or [`Self::BLOCK`].
    pub name: String,
    /// The schemas that a block may put before a name.
    spelled: Vec<String>,
    namer: Namer,
}

enum Namer {
    Fixed,
    Template(Template),
    Block { block: Block, unwrap: Option<String> },
}

impl TablePattern {
    /// Stands for every block, so that editing one does not move its positions.
    pub const BLOCK: &str = "{block}";

    pub fn compile(text: &str, zone: &Zone) -> Result<Self> {
        let (first, rest) = part(text);
        let (schema, name) = match rest.strip_prefix('.') {
            Some(name) => (Some(first), name),
            None => (None, text),
        };
        let (name, is_template) = match part(name) {
            (unquoted, "") if name.starts_with('"') => (unquoted, false),
            _ => (name.to_owned(), name.contains("{{")),
        };
        if name.is_empty() || schema.as_deref() == Some("") {
            return Err(Error::usage(format!("{text:?} is not a table's name"))
                .remedy("write name or schema.name, with double quotes around a part with a dot"));
        }
        let namer = if is_template {
            Namer::Template(Template::compile(&name, zone)?)
        } else {
            Namer::Fixed
        };
        Ok(Self { schema, name, spelled: Vec::new(), namer })
    }

    pub fn of_block(source: &str, output: &job::Output) -> Result<Self> {
        let namer = Namer::Block { block: Block::compile(source)?, unwrap: output.unwrap.clone() };
        let spelled = schemas_in(&Block::literals(source)?);
        Ok(Self { schema: output.schema.clone(), name: Self::BLOCK.to_owned(), spelled, namer })
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.namer, Namer::Fixed)
    }

    pub fn block(&self) -> Option<&Block> {
        if let Namer::Block { block, .. } = &self.namer { Some(block) } else { None }
    }

    /// What a name is made from, which cannot be told of a block.
    pub fn reads(&self) -> Option<Reads<'_>> {
        match &self.namer {
            Namer::Fixed => Some(Reads::default()),
            Namer::Template(template) => Some(template.reads()),
            Namer::Block { .. } => None,
        }
    }

    /// The name of a row's table. `None` if the row is to be left out.
    pub fn name_for<'a>(
        &'a self,
        row: &[Field<'a>],
        record: Record<'_, 'a>,
        arena: &'a Bump,
    ) -> Result<Option<&'a str>, Flaw> {
        match &self.namer {
            Namer::Fixed => Ok(Some(&self.name)),
            Namer::Template(template) => template.render(row, record, arena).map(Some),
            Namer::Block { block, unwrap } => {
                match block.call(&[Argument::unwrapping(row, unwrap.as_deref())], arena)? {
                    Value::Null => Ok(None),
                    name => convert::text(name, arena).map(Some),
                }
            }
        }
    }

    /// Parts what [`Self::name_for`] gave into a schema, if that is not the job's, and a name.
    /// A block writes a name as SQL would.
    pub fn split<'n>(&self, name: &'n str) -> (Option<&str>, &'n str) {
        if self.block().is_none() {
            return (None, name);
        }
        if let Some((schema, bare)) = qualified(name) {
            let is_it = |it: &&String| it.eq_ignore_ascii_case(&schema);
            if self.schema.iter().any(|own| is_it(&own)) {
                return (None, unquoted(bare));
            }
            let exact = self.spelled.iter().find(|it| **it == schema);
            if let Some(spelled) = exact.or_else(|| self.spelled.iter().find(is_it)) {
                return (Some(spelled), unquoted(bare));
            }
        }
        (None, unquoted(name))
    }
}

/// The schemas that a block's strings spell: before a dot, or alone if another starts with one.
fn schemas_in(literals: &[String]) -> Vec<String> {
    let has_loose_dot = literals.iter().any(|text| text.starts_with('.'));
    let schema = |text: &String| match part(text) {
        (schema, "") if has_loose_dot => Some(schema),
        _ => qualified(text).map(|(schema, _)| schema),
    };
    literals.iter().filter_map(schema).filter(|schema| !schema.is_empty()).collect()
}

/// A name's schema, and what follows its dot.
fn qualified(text: &str) -> Option<(String, &str)> {
    let (schema, rest) = part(text);
    Some((schema, rest.strip_prefix('.')?))
}

fn unquoted(name: &str) -> &str {
    name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name)
}

/// The first part of a name, without its quotes, and what follows it.
fn part(text: &str) -> (String, &str) {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (part, rest) = text.split_at(text.find(['.', '{']).unwrap_or(text.len()));
        return (part.to_owned(), rest);
    };
    let mut part = String::new();
    while let Some((inside, after)) = rest.split_once('"') {
        part.push_str(inside);
        let Some(after_doubled) = after.strip_prefix('"') else { return (part, after) };
        part.push('"');
        rest = after_doubled;
    }
    (String::new(), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dot_of_the_jobs_own_text_selects_a_schema() {
        for (text, schema, name, is_template) in [
            ("events", None, "events", false),
            ("shop.events", Some("shop"), "events", false),
            (r#""shop.Orders-v1""#, None, "shop.Orders-v1", false),
            (r#""a""b"."c.d""#, Some("a\"b"), "c.d", false),
            (r#""{{ x }}""#, None, "{{ x }}", false),
            ("log_{{ user.country }}", None, "log_{{ user.country }}", true),
            ("logs.{{ tag }}", Some("logs"), "{{ tag }}", true),
        ] {
            let pattern = TablePattern::compile(text, &Zone::default()).unwrap();
            let parts = (pattern.schema.as_deref(), &*pattern.name, !pattern.is_fixed());
            assert_eq!(parts, (schema, name, is_template), "{text}");
        }
    }

    #[test]
    fn a_block_reaches_only_the_schemas_that_it_spells() {
        for (code, name, expected) in [
            (r#"r["e"] ? "logs.a" : "b""#, "logs.a", (Some("logs"), "a")),
            (r#"r["e"] ? "logs.a" : "b""#, "b", (None, "b")),
            (r#"r["e"] ? "a.t" : "b.#{r["c.d"]}""#, "b.x.y", (Some("b"), "x.y")),
            (r#"r["e"] ? "a.t" : "b.#{r["c.d"]}""#, "c.d", (None, "c.d")),
            (r#"'"My.s"."t"'"#, r#""My.s"."t""#, (Some("My.s"), "t")),
            (r#"format("logs.t_%s", r["a"])"#, "logs.t_1", (Some("logs"), "t_1")),
            (r#"s = "logs"; [s, r["t"]].join(".")"#, "logs.t", (Some("logs"), "t")),
            (r#"r["t"].sub("app.", "logs.")"#, "logs.t", (Some("logs"), "t")),
            (r#"r["t"].sub("app.", "logs.")"#, "app.t", (None, "app.t")),
            (r#"(r["t"].start_with? "app.") ? r["t"] : "b""#, "app.t", (None, "app.t")),
            (r#"case r["t"] when "app.t" then r["t"] end"#, "app.t", (None, "app.t")),
            (r#"r["t"] || "audit""#, "audit.t", (None, "audit.t")),
            (r#"r["s"] + ".t""#, "s.t", (None, "s.t")),
        ] {
            let block = format!("{{|r| {code}}}");
            let pattern = TablePattern::of_block(&block, &job::Output::default()).unwrap();
            assert_eq!(pattern.split(name), expected, "{code}");
        }
    }
}
