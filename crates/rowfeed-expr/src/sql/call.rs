//! Calls: the plain ones, those with a syntax of their own, and a template's filters.

use rowfeed_model::source::MetaKey;
use rowfeed_model::{Value, excerpt, nearest};
use sqlparser::ast::{
    self, BinaryOperator, CeilFloorKind, DateTimeField, FunctionArg, FunctionArgExpr,
    FunctionArguments, Spanned,
};

use super::dialect::Syntax;
use super::lower::{Interval, Lowering, string_literal, text_node, unparenthesized};
use super::reference::trim_function;
use super::source::{Checked, Mistake};
use crate::Block;
use crate::functions::{self, Call, EPOCH_OF_DIFFERENCE, Function, MANY, SUBSTRING_MATCHING};
use crate::tree::Expr;

/// Written as calls, but nodes of their own.
const FORMS: [&str; 4] = ["coalesce", "meta", "ruby", "unnest"];

#[rustfmt::skip]
const AGGREGATES: &[&str] = &[
    "count", "sum", "avg", "min", "max", "stddev", "variance", "bool_and", "bool_or", "every",
    "array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg",
];

const META_KEYS: [(&str, MetaKey); 10] = [
    ("file", MetaKey::File),
    ("line", MetaKey::Line),
    ("offset", MetaKey::Offset),
    ("time", MetaKey::Time),
    ("tag", MetaKey::Tag),
    ("topic", MetaKey::Topic),
    ("partition", MetaKey::Partition),
    ("key", MetaKey::Key),
    ("value", MetaKey::Value),
    ("headers", MetaKey::Headers),
];

impl Lowering<'_> {
    /// Any expression that is a call in the end.
    pub fn function(&mut self, source: &ast::Expr) -> Checked<Expr> {
        use ast::Expr as Sql;
        const NO_UNIT: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match source {
            Sql::Function(function) => self.written(function, None, source),
            Sql::Array(array) => self.named("json_build_array", &array.elem, source),
            Sql::AtTimeZone { timestamp, time_zone } => {
                self.named("timezone", [&**time_zone, timestamp], source)
            }
            Sql::Ceil { expr, field } if *field == NO_UNIT => self.named("ceil", [&**expr], source),
            Sql::Floor { expr, field } if *field == NO_UNIT => {
                self.named("floor", [&**expr], source)
            }
            Sql::Position { expr, r#in } => self.named("strpos", [&**r#in, expr], source),
            Sql::Extract { field, expr, .. } => {
                self.extract(field.to_string().trim_matches('\''), expr, source)
            }
            Sql::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let first = Sql::value(ast::Value::Number("1".into(), false));
                let from = substring_from.as_deref().or(substring_for.as_ref().map(|_| &first));
                let args = [&**expr].into_iter().chain(from).chain(substring_for.as_deref());
                self.named(if *shorthand { "substr" } else { "substring" }, args, source)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let unwanted =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.named(
                    trim_function(*trim_where),
                    [&**expr].into_iter().chain(unwanted),
                    source,
                )
            }
            _ => Err(Mistake::unsupported(
                source.span(),
                format!("`{}`", excerpt(&source.to_string())),
            )),
        }
    }

    /// `input | filter`.
    pub fn filter(&mut self, input: &ast::Expr, filter: &ast::Expr) -> Checked<Expr> {
        match filter {
            ast::Expr::Identifier(name) => self.named(&name.value.to_lowercase(), [input], filter),
            ast::Expr::Function(function) => self.written(function, Some(input), filter),
            _ => Err(Mistake::new(filter.span(), "expected a function after |")
                .remedy("to go on from a filter's result, put it in parentheses")),
        }
    }

    fn written(
        &mut self,
        call: &ast::Function,
        first: Option<&ast::Expr>,
        source: &ast::Expr,
    ) -> Checked<Expr> {
        let (name, span) = (call.name.to_string().to_lowercase(), call.name.span());
        if call.over.is_some() {
            return Err(Mistake::beyond_one_record(span, format!("the window function {name}")));
        }
        if AGGREGATES.contains(&&*name) || call.filter.is_some() || !call.within_group.is_empty() {
            return Err(Mistake::beyond_one_record(span, format!("the aggregate {name}")));
        }
        let is_plain = call.parameters == FunctionArguments::None && call.null_treatment.is_none();
        let args = match &call.args {
            FunctionArguments::None => &[][..],
            FunctionArguments::Subquery(_) => {
                return Err(Mistake::beyond_one_record(span, "a subquery"));
            }
            FunctionArguments::List(list)
                if is_plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
            {
                &list.args
            }
            FunctionArguments::List(_) => {
                return Err(Mistake::unsupported(span, "this form of call"));
            }
        };
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
            _ => Err(Mistake::unsupported(
                span,
                format!("the argument `{}`", excerpt(&arg.to_string())),
            )),
        });
        self.named(
            &name,
            first.map(Ok).into_iter().chain(args).collect::<Checked<Vec<_>>>()?,
            source,
        )
    }

    pub fn named<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
        source: &ast::Expr,
    ) -> Checked<Expr> {
        let args: Vec<_> = args.into_iter().collect();
        let name =
            if name == "default" && self.syntax == Syntax::Template { "coalesce" } else { name };
        match (name, &args[..]) {
            ("coalesce", [_, ..]) => return Ok(Expr::Coalesce(self.list(args)?)),
            ("meta", [key]) => return meta(key),
            ("ruby", [block]) => return ruby(block),
            ("unnest", [array]) => return self.unnest(array, source),
            ("coalesce", _) => return Err(wrong_arity(name, &[(1, MANY)], 0, source)),
            ("meta" | "ruby" | "unnest", _) => {
                return Err(wrong_arity(name, &[(1, 1)], args.len(), source));
            }
            _ => {}
        }
        let function = find(name, args.len(), source)?;
        let args = self.list(args)?;
        let is_text = |arg: &Expr| {
            arg.as_constant().is_some_and(|known| matches!(known.value(), Value::Text(_)))
        };
        match (name, &args[..]) {
            ("substring", [_, pattern]) if is_text(pattern) => {
                self.call(&SUBSTRING_MATCHING, args, source)
            }
            _ if name.ends_with("_build_object") && args.len() % 2 == 1 => Err(Mistake::new(
                source.span(),
                format!("{name} takes pairs: a key, then its value"),
            )),
            _ => self.call(function, args, source),
        }
    }

    pub fn call(
        &self,
        function: &'static Function,
        args: Vec<Expr>,
        source: &ast::Expr,
    ) -> Checked<Expr> {
        let call = Call::new(function, args, self.zone)
            .map_err(|flaw| Mistake::new(source.span(), flaw.reason()))?;
        Ok(Expr::Call(Box::new(call)))
    }

    fn extract(&mut self, part: &str, time: &ast::Expr, source: &ast::Expr) -> Checked<Expr> {
        match unparenthesized(time) {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Minus, right }
                if part.eq_ignore_ascii_case("epoch") && Interval::of(right).is_none() =>
            {
                let args = self.list([&**left, right])?;
                self.call(&EPOCH_OF_DIFFERENCE, args, source)
            }
            _ => self.named("extract", [&text_node(part), time], source),
        }
    }

    fn unnest(&mut self, array: &ast::Expr, source: &ast::Expr) -> Checked<Expr> {
        let Some(mut zipped) = self.zipped.take() else {
            return Err(Mistake::new(source.span(), "unnest cannot stand here")
                .remedy("use it in the select list, or write FROM input, unnest(items) AS item"));
        };
        let slot = self.unnested.len() + zipped.len();
        zipped.push(self.expr(array)?);
        self.zipped = Some(zipped);
        Ok(Expr::Element(slot))
    }
}

fn meta(key: &ast::Expr) -> Checked<Expr> {
    let known = META_KEYS.iter().find(|(name, _)| Some(*name) == string_literal(key));
    known.map(|(_, key)| Expr::Meta(*key)).ok_or_else(|| {
        let names = META_KEYS.map(|(name, _)| format!("'{name}'")).join(", ");
        Mistake::new(key.span(), format!("unknown metadata {}", excerpt(&key.to_string())))
            .remedy(format!("use {names}"))
    })
}

fn ruby(block: &ast::Expr) -> Checked<Expr> {
    let source = string_literal(block).ok_or_else(|| {
        Mistake::new(block.span(), "ruby takes a block in quotes")
            .remedy(r#"write ruby('{|record, tag, time| record["id"]}')"#)
    })?;
    Ok(Expr::Block(Box::new(
        Block::compile(source).map_err(|error| Mistake::within(block.span(), error))?,
    )))
}

fn find(name: &str, count: usize, source: &ast::Expr) -> Checked<&'static Function> {
    let named = || functions::all().filter(|function| function.names.contains(&name));
    if let Some(function) = named().find(|function| function.arity.contains(&count)) {
        return Ok(function);
    }
    let arities: Vec<_> =
        named().map(|function| (*function.arity.start(), *function.arity.end())).collect();
    if !arities.is_empty() {
        return Err(wrong_arity(name, &arities, count, source));
    }
    let span =
        if let ast::Expr::Function(call) = source { call.name.span() } else { source.span() };
    let known = functions::all().flat_map(|function| function.names).copied().chain(FORMS);
    Err(Mistake::new(span, format!("unknown function {name}")).remedy(match nearest(name, known) {
        Some(near) => format!("did you mean {near}?"),
        None => "docs/sql.md lists the functions".to_owned(),
    }))
}

fn wrong_arity(
    name: &str,
    arities: &[(usize, usize)],
    given: usize,
    source: &ast::Expr,
) -> Mistake {
    let counts = arities.iter().map(|&(least, most)| match most {
        MANY => format!("{least} or more"),
        _ if least == most => least.to_string(),
        _ => format!("{least} to {most}"),
    });
    let counts = counts.collect::<Vec<_>>().join(" or ");
    let noun = if counts == "1" { "argument" } else { "arguments" };
    Mistake::new(source.span(), format!("{name} takes {counts} {noun}, not {given}"))
}
