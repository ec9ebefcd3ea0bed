//! What a job writes for its table: a name or a template, perhaps after a schema.
//!
//! The schema is split off the job's own text. Whatever a record puts into a name stays in the name.

use bumpalo::Bump;
use rowfeed_expr::{Argument, Block, Record, Template};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Value, convert, job};

pub struct TablePattern {
    pub schema: Option<String>,
    /// The name, or the text of what computes it.
    pub name: String,
    namer: Namer,
}

enum Namer {
    Fixed,
    Template(Template),
    Block { block: Block, unwrap: Option<String> },
}

impl TablePattern {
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
        Ok(Self { schema, name, namer })
    }

    pub fn of_block(source: &str, output: &job::Output) -> Result<Self> {
        let namer = Namer::Block { block: Block::compile(source)?, unwrap: output.unwrap.clone() };
        Ok(Self { schema: output.schema.clone(), name: source.to_owned(), namer })
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.namer, Namer::Fixed)
    }

    pub fn block(&self) -> Option<&Block> {
        if let Namer::Block { block, .. } = &self.namer { Some(block) } else { None }
    }

    /// The name of a row's table. `None` if the row is to be left out.
    pub fn name_for<'a>(
        &'a self,
        row: &[Field<'a>],
        record: Record<'_, 'a>,
        arena: &'a Bump,
    ) -> Result<Option<&'a str>, Flaw> {
        let name = match &self.namer {
            Namer::Fixed => return Ok(Some(&self.name)),
            Namer::Template(template) => return template.render(row, record, arena).map(Some),
            Namer::Block { block, unwrap } => {
                match block.call(&[Argument::unwrapping(row, unwrap.as_deref())], arena)? {
                    Value::Null => return Ok(None),
                    name => convert::text(name, arena)?,
                }
            }
        };
        // A block writes a name as SQL would, so it may repeat the job's schema, or use quotes.
        let in_schema = name.split_once('.').filter(|(schema, _)| {
            self.schema.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(unquoted(schema)))
        });
        Ok(Some(unquoted(in_schema.map_or(name, |(_, name)| name))))
    }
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
}
