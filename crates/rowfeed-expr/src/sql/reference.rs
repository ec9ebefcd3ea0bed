//! Names: what a reference means, the paths into nested values, and what an output is called.

use rowfeed_model::{Error, Value, excerpt, nearest};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Ident, Spanned, Subscript, TrimWhereField};

use super::lower::{Lowering, string_literal};
use super::source::{Checked, Mistake, Source};
use crate::tree::{Access, Constant, Expr, Name, Step, Yields};

/// An `unnest` in FROM, as `AS column` or `AS table(column)` names it.
pub struct Unnested {
    pub table: Option<Ident>,
    pub column: Ident,
}

/// Where a query names fields, for the time when the input's own become known.
pub struct References {
    pub(super) sql: String,
    pub(super) fields: Vec<Ident>,
}

impl References {
    pub fn first_unknown(&self, known: &[&str]) -> Option<Error> {
        let is_unknown = |field: &&Ident| {
            let name = name_of(field);
            !known.iter().any(|known| name.is(known) || name.resembles(known))
        };
        let field = self.fields.iter().filter(is_unknown).min_by_key(|field| field.span.start)?;
        let remedy = match nearest(&field.value, known.iter().copied()) {
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("its fields are {}", excerpt(&known.join(", "))),
        };
        let mistake = Mistake::new(field.span, format!("the input has no field {:?}", field.value));
        let source = Source { name: "query", whole: &self.sql, part: 0..self.sql.len() };
        Some(source.explain(mistake.remedy(remedy)))
    }
}

pub fn name_of(ident: &Ident) -> Name {
    match ident.quote_style {
        Some(_) => Name::exact(&ident.value),
        None => Name::any_case(&ident.value),
    }
}

pub fn same_name(a: &Ident, b: &Ident) -> bool {
    a.value == b.value || (b.quote_style.is_none() && name_of(a).resembles(&b.value))
}

impl Lowering<'_> {
    pub fn is_table(&self, name: &Ident) -> bool {
        same_name(name, &Ident::new("input"))
            || self.table_alias.iter().any(|alias| same_name(name, alias))
    }

    /// `a`, `a.b.c`, `input.a`.
    pub fn dotted(&mut self, names: &[&Ident]) -> Expr {
        let slot = |table: Option<&Ident>, column| {
            self.unnested.iter().position(|unnested| {
                same_name(column, &unnested.column)
                    && table
                        .is_none_or(|table| unnested.table.iter().any(|own| same_name(table, own)))
            })
        };
        let (root, path) = match names {
            [table, column, path @ ..] if let Some(slot) = slot(Some(table), column) => {
                (Expr::Element(slot), path)
            }
            [column, path @ ..] if let Some(slot) = slot(None, column) => {
                (Expr::Element(slot), path)
            }
            [table, field, path @ ..] if self.is_table(table) => (self.field(field), path),
            [table] if self.is_table(table) && table.quote_style.is_none() => return Expr::Record,
            [field, path @ ..] => (self.field(field), path),
            [] => return Expr::Record,
        };
        access(root, path.iter().map(|name| Step::Member(name_of(name))).collect(), Yields::Value)
    }

    fn field(&mut self, name: &Ident) -> Expr {
        self.fields.push(name.clone());
        Expr::Field(name_of(name))
    }

    /// `a.b[0].c`, `(f(x)).a`.
    pub fn subscripted(&mut self, root: &ast::Expr, mut chain: &[AccessExpr]) -> Checked<Expr> {
        let root = match root {
            ast::Expr::Identifier(first) => {
                let mut names = vec![first];
                while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain {
                    names.push(name);
                    chain = rest;
                }
                self.dotted(&names)
            }
            ast::Expr::Value(literal) => {
                return Err(Mistake::new(literal.span, "a literal has no parts")
                    .remedy("write a->'b'->0, or (a->'b')[0]"));
            }
            _ => self.expr(root)?,
        };
        let path = chain.iter().map(|link| match link {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => Ok(Step::Member(name_of(name))),
            AccessExpr::Dot(other) => {
                Err(Mistake::new(other.span(), "expected a name after the dot"))
            }
            AccessExpr::Subscript(Subscript::Index { index }) => self.expr(index).map(Step::Key),
            AccessExpr::Subscript(slice) => Err(Mistake::unsupported(slice.span(), "a slice")),
        });
        Ok(access(root, path.collect::<Checked<_>>()?, Yields::Value))
    }

    /// `a->'b'`, `a->>0`.
    pub fn arrow(&mut self, root: &ast::Expr, key: &ast::Expr, yields: Yields) -> Checked<Expr> {
        Ok(access(self.expr(root)?, vec![Step::Key(self.expr(key)?)], yields))
    }

    /// `a#>'{b,0}'`, `a#>>ARRAY['b', '0']`.
    pub fn path_arrow(
        &mut self,
        root: &ast::Expr,
        path: &ast::Expr,
        yields: Yields,
    ) -> Checked<Expr> {
        let path = match path {
            ast::Expr::Array(array) => self.list(&array.elem)?,
            _ => {
                let keys = string_literal(path).and_then(path_keys).ok_or_else(|| {
                    Mistake::new(
                        path.span(),
                        "expected a path, such as '{a,b,0}' or ARRAY['a', 'b', '0']",
                    )
                })?;
                keys.iter().map(|key| Expr::Constant(Constant::new(Value::Text(key)))).collect()
            }
        };
        Ok(access(self.expr(root)?, path.into_iter().map(Step::Key).collect(), yields))
    }
}

/// Walks that follow each other become one, which reads each level once.
fn access(root: Expr, path: Vec<Step>, yields: Yields) -> Expr {
    match root {
        _ if path.is_empty() && yields == Yields::Value => root,
        Expr::Access(mut access) if access.yields != Yields::Text => {
            access.path.extend(path);
            access.yields = yields;
            Expr::Access(access)
        }
        _ => Expr::Access(Box::new(Access { root, path, yields })),
    }
}

/// The keys of an array literal such as `{a,"b,c",0}`.
fn path_keys(literal: &str) -> Option<Vec<String>> {
    let mut chars = literal.trim().strip_prefix('{')?.strip_suffix('}')?.trim().chars().peekable();
    let mut keys = Vec::new();
    while chars.peek().is_some() {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        let mut key = String::new();
        if chars.next_if_eq(&'"').is_some() {
            while let c = chars.next()?
                && c != '"'
            {
                key.push(if c == '\\' { chars.next()? } else { c });
            }
        }
        key += chars.by_ref().take_while(|c| *c != ',').collect::<String>().trim_end();
        keys.push(key);
    }
    Some(keys)
}

/// The name of an output without `AS`: its field, its last key or its function.
pub fn output_name(expr: &ast::Expr) -> Option<Ident> {
    let key = |key: &ast::Expr| {
        string_literal(key).map(|text| Ident::with_quote_and_span('"', key.span(), text))
    };
    let function = match expr {
        ast::Expr::Identifier(name) => return Some(name.clone()),
        ast::Expr::CompoundIdentifier(names) => return names.last().cloned(),
        ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } => {
            return output_name(inner);
        }
        ast::Expr::CompoundFieldAccess { root, access_chain } => {
            let last = access_chain.iter().rev().find_map(|link| match link {
                AccessExpr::Dot(name) => output_name(name),
                AccessExpr::Subscript(Subscript::Index { index }) => key(index),
                AccessExpr::Subscript(_) => None,
            });
            return last.or_else(|| output_name(root));
        }
        ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Arrow | BinaryOperator::LongArrow,
            right,
        } => {
            return key(right).or_else(|| output_name(left));
        }
        ast::Expr::BinaryOp {
            op: BinaryOperator::HashArrow | BinaryOperator::HashLongArrow,
            right,
            ..
        } => {
            return path_keys(string_literal(right)?)?
                .pop()
                .map(|last| Ident::with_quote('"', last));
        }
        ast::Expr::Function(function) => &function.name.to_string().to_lowercase(),
        ast::Expr::Trim { trim_where, .. } => trim_function(*trim_where),
        ast::Expr::Substring { shorthand: true, .. } => "substr",
        ast::Expr::Substring { .. } => "substring",
        ast::Expr::Position { .. } => "position",
        ast::Expr::Extract { .. } => "extract",
        ast::Expr::Ceil { .. } => "ceil",
        ast::Expr::Floor { .. } => "floor",
        ast::Expr::AtTimeZone { .. } => "timezone",
        _ => return None,
    };
    Some(Ident::new(function))
}

pub fn trim_function(side: Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "btrim",
    }
}
