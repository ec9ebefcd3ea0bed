//! Text with `{{ expression }}` parts, such as the name of a table that depends on the record.

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Flaw, Result, Value};

use crate::Reads;
use crate::eval::{Record, Scope};
use crate::sql::{self, Source};
use crate::tree::Expr;

/// Room for a table's name, so that rendering seldom has to grow its text.
const USUAL_BYTES: usize = 32;

pub struct Template {
    zone: Zone,
    parts: Vec<Part>,
    ending: String,
}

struct Part {
    /// The literal text in front of it.
    before: String,
    /// As the user wrote it, for messages.
    written: String,
    expr: Expr,
}

impl Template {
    /// A mistake is a usage error that points at its place. `zone` is the session's time zone.
    pub fn compile(text: &str, zone: &Zone) -> Result<Self> {
        let mistake = |at: usize, message| {
            Source { name: "template", whole: text, part: 0..text.len() }.error(at..at + 2, message)
        };
        let (mut parts, mut done) = (Vec::new(), 0);
        loop {
            let rest = &text[done..];
            let literal = rest.split("{{").next().unwrap_or(rest);
            if let Some(stray) = literal.find("}}") {
                return Err(mistake(done + stray, "this }} has no {{"));
            }
            if literal.len() == rest.len() {
                return Ok(Self { zone: zone.clone(), parts, ending: literal.to_owned() });
            }
            let open = done + literal.len();
            let inside = open + 2;
            let close = inside
                + closing(&text[inside..]).ok_or_else(|| mistake(open, "this {{ has no }}"))?;
            done = close + 2;
            let expr = sql::template_part(text, inside..close, zone)?;
            parts.push(Part {
                before: literal.to_owned(),
                written: text[open..done].to_owned(),
                expr,
            });
        }
    }

    pub fn reads(&self) -> Reads<'_> {
        Reads::of(self.parts.iter().map(|part| &part.expr))
    }

    /// A name is looked up in the output `row`, then in the record. A part that gives nothing is a flaw.
    pub fn render<'a>(
        &'a self,
        row: &[Field<'a>],
        record: Record<'_, 'a>,
        arena: &'a Bump,
    ) -> Result<&'a str, Flaw> {
        let scope = Scope { row, ..Scope::new(record, &self.zone, arena) };
        let mut rendered = ArenaString::with_capacity_in(USUAL_BYTES, arena);
        for part in &self.parts {
            rendered.push_str(&part.before);
            rendered.push_str(part.render(&scope)?);
        }
        rendered.push_str(&self.ending);
        Ok(rendered.into_bump_str())
    }
}

impl Part {
    #[inline]
    fn render<'a>(&'a self, scope: &Scope<'_, 'a>) -> Result<&'a str, Flaw> {
        let named = |flaw: Flaw| flaw.context(&self.written);
        let value = scope.present(&self.expr).map_err(named)?;
        let lack = match value.map(|value| scope.context.scalar(value)) {
            None => "absent",
            Some(Value::Null) => "NULL",
            Some(value) => match scope.context.text(value).map_err(named)? {
                "" => "empty",
                text => return Ok(text),
            },
        };
        Err(Flaw::new(format!("{} is {lack}", self.written)))
    }
}

/// Where the first `}}` outside quotes is.
fn closing(text: &str) -> Option<usize> {
    let mut quote = None;
    text.as_bytes().windows(2).position(|pair| {
        match (quote, pair[0]) {
            (None, b'\'' | b'"' | b'`') => quote = Some(pair[0]),
            (Some(open), byte) if byte == open => quote = None,
            _ => {}
        }
        quote.is_none() && pair == b"}}"
    })
}
