//! What a job writes for its table: a name or a template, perhaps after a schema.
//!
//! The schema is split off the job's own text. Whatever a record puts into a name stays in the name.

use rowfeed_expr::Template;
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Result};

pub struct TablePattern {
    pub schema: Option<String>,
    /// The name, or the template's text.
    pub name: String,
    pub template: Option<Template>,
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
        let template = is_template.then(|| Template::compile(&name, zone)).transpose()?;
        Ok(Self { schema, name, template })
    }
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
            let parts = (pattern.schema.as_deref(), &*pattern.name, pattern.template.is_some());
            assert_eq!(parts, (schema, name, is_template), "{text}");
        }
    }
}
