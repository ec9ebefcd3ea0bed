//! The `SELECT` statement. Its clauses are read here, so that each one that a query on a single
//! record cannot have is refused at its keyword.

use rowfeed_model::time::Zone;
use sqlparser::ast::{
    self, ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind, Spanned,
};
use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::dialect::Syntax;
use super::lower::Lowering;
use super::reference::{References, Unnested, name_of, output_name, same_name};
use super::source::{Checked, Mistake};
use crate::query::{Output, Query, Star};
use crate::tree::{Expr, Name};

const MAX_UNNESTS_IN_FROM: usize = 16;

pub fn query(parser: &mut Parser, sql: &str, zone: &Zone) -> Checked<Query> {
    refuse_clause(parser)?;
    parser.expect_keyword_is(Keyword::SELECT)?;
    if parser.peek_keyword(Keyword::DISTINCT) {
        return Err(Mistake::beyond_one_record(parser.peek_token_ref().span, "DISTINCT"));
    }
    let items = parser.parse_comma_separated(Parser::parse_select_item)?;

    let mut lowering = Lowering::new(Syntax::Query, zone);
    let crossed =
        if parser.parse_keyword(Keyword::FROM) { from(parser, &mut lowering)? } else { Vec::new() };
    let filter = parser.parse_keyword(Keyword::WHERE).then(|| parser.parse_expr()).transpose()?;
    refuse_clause(parser)?;
    let _ = parser.consume_token(&Token::SemiColon);
    if parser.peek_token_ref().token != Token::EOF {
        parser.expected::<()>("the end of the query", parser.peek_token())?;
    }
    let filter = filter.map(|filter| lowering.expr(&filter)).transpose()?;

    lowering.zipped = Some(Vec::new());
    let mut list = SelectList {
        lowering,
        outputs: Vec::new(),
        star: None,
        names: Vec::new(),
        starred_unnests: false,
    };
    items.iter().try_for_each(|item| list.add(item))?;
    list.add_starred_unnests();
    let SelectList { lowering, outputs, star, .. } = list;
    Ok(Query {
        zone: zone.clone(),
        crossed,
        filter,
        zipped: lowering.zipped.unwrap_or_default(),
        outputs,
        star,
        references: References { sql: sql.to_owned(), fields: lowering.fields },
    })
}

fn refuse_clause(parser: &Parser) -> Checked<()> {
    let next = parser.peek_token_ref();
    let Token::Word(word) = &next.token else { return Ok(()) };
    let clause = match word.keyword {
        Keyword::GROUP => "GROUP BY",
        Keyword::ORDER => "ORDER BY",
        Keyword::JOIN
        | Keyword::INNER
        | Keyword::LEFT
        | Keyword::RIGHT
        | Keyword::FULL
        | Keyword::NATURAL => "JOIN",
        Keyword::HAVING
        | Keyword::WINDOW
        | Keyword::LIMIT
        | Keyword::OFFSET
        | Keyword::FETCH
        | Keyword::UNION
        | Keyword::INTERSECT
        | Keyword::EXCEPT
        | Keyword::WITH => &word.value.to_uppercase(),
        _ => return Ok(()),
    };
    Err(Mistake::beyond_one_record(next.span, clause))
}

/// `input [AS alias] [, unnest(array) [AS alias[(column)]]]…`, giving the arrays.
fn from(parser: &mut Parser, lowering: &mut Lowering) -> Checked<Vec<Expr>> {
    if parser.peek_token_ref().token == Token::LParen {
        return Err(Mistake::beyond_one_record(parser.peek_token_ref().span, "a subquery"));
    }
    let table = parser.parse_identifier()?;
    if !table.value.eq_ignore_ascii_case("input") {
        return Err(Mistake::new(table.span, format!("unknown table {table}"))
            .remedy("records come FROM input"));
    }
    lowering.table_alias = alias(parser)?;

    let mut arrays = Vec::new();
    while parser.consume_token(&Token::Comma)
        || parser.parse_keywords(&[Keyword::CROSS, Keyword::JOIN])
    {
        let _ = parser.parse_keyword(Keyword::LATERAL);
        let span = parser.peek_token_ref().span;
        if !parser.parse_keyword(Keyword::UNNEST) {
            return Err(Mistake::beyond_one_record(span, "JOIN"));
        }
        if arrays.len() == MAX_UNNESTS_IN_FROM {
            return Err(Mistake::unsupported(
                span,
                format!("more than {MAX_UNNESTS_IN_FROM} unnests in FROM"),
            ));
        }
        parser.expect_token(&Token::LParen)?;
        arrays.push(lowering.expr(&parser.parse_expr()?)?);
        parser.expect_token(&Token::RParen)?;
        if parser.peek_keyword(Keyword::WITH) {
            return Err(Mistake::unsupported(parser.peek_token_ref().span, "WITH ORDINALITY"));
        }
        let alias = alias(parser)?.unwrap_or_else(|| Ident::with_span(span, "unnest"));
        let unnested = if parser.consume_token(&Token::LParen) {
            let column = parser.parse_identifier()?;
            parser.expect_token(&Token::RParen)?;
            Unnested { table: Some(alias), column }
        } else {
            Unnested { table: None, column: alias }
        };
        if lowering.unnested.iter().any(|earlier| same_name(&earlier.column, &unnested.column)) {
            return Err(named_twice(&unnested.column, "unnests"));
        }
        lowering.unnested.push(unnested);
    }
    Ok(arrays)
}

fn alias(parser: &mut Parser) -> Checked<Option<Ident>> {
    Ok(parser.parse_optional_alias(RESERVED_FOR_TABLE_ALIAS)?)
}

fn named_twice(name: &Ident, what: &str) -> Mistake {
    Mistake::new(name.span, format!("two {what} are named {:?}", name.value))
        .remedy("rename one with AS")
}

struct SelectList<'z> {
    lowering: Lowering<'z>,
    outputs: Vec<Output>,
    star: Option<Star>,
    names: Vec<Ident>,
    /// Whether there is a bare `*`, which covers the unnests in FROM too.
    starred_unnests: bool,
}

impl SelectList<'_> {
    fn add(&mut self, item: &SelectItem) -> Checked<()> {
        let (expr, name) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
            SelectItem::UnnamedExpr(expr) => (expr, output_name(expr)),
            SelectItem::Wildcard(options) => {
                self.starred_unnests = true;
                return self.add_star(options);
            }
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) if let [table] = &table.0[..]
                && table.as_ident().is_some_and(|table| self.lowering.is_table(table)) =>
            {
                return self.add_star(options);
            }
            _ => {
                return Err(
                    Mistake::unsupported(item.span(), item).remedy("name each nested field")
                );
            }
        };
        let output = self.output(expr, name)?;
        self.outputs.push(output);
        Ok(())
    }

    fn output(&mut self, source: &ast::Expr, name: Option<Ident>) -> Checked<Output> {
        let expr = self.lowering.expr(source)?;
        let unnamed =
            || Mistake::new(source.span(), "this output has no name").remedy("name it with AS");
        let mut name = name.ok_or_else(unnamed)?;
        if self.names.iter().any(|earlier| same_name(earlier, &name)) {
            if name.span == Span::empty() {
                name.span = source.span();
            }
            return Err(named_twice(&name, "outputs"));
        }
        let output = Output { name: name_of(&name), expr };
        self.names.push(name);
        Ok(output)
    }

    fn add_star(&mut self, options: &ast::WildcardAdditionalOptions) -> Checked<()> {
        if self.star.is_some() {
            return Err(Mistake::new(
                options.wildcard_token.0.span,
                "a second * would repeat every field",
            ));
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let mut except: Vec<Name> = Vec::new();
        for name in excluded {
            match &name.0[..] {
                [part] if let Some(field) = part.as_ident() => except.push(name_of(field)),
                _ => return Err(Mistake::unsupported(name.span(), "excluding a nested field")),
            }
        }
        if let Some(list) = &options.opt_except {
            except.extend(
                [&list.first_element].into_iter().chain(&list.additional_elements).map(name_of),
            );
        }
        let replacements = options.opt_replace.iter().flat_map(|list| &list.items);
        let replace =
            replacements.map(|item| self.output(&item.expr, Some(item.column_name.clone())));
        let replace = replace.collect::<Checked<_>>()?;
        self.star = Some(Star { position: self.outputs.len(), except, replace });
        Ok(())
    }

    fn add_starred_unnests(&mut self) {
        let Some(star) = self.star.as_ref().filter(|_| self.starred_unnests) else { return };
        let wanted =
            self.lowering.unnested.iter().enumerate().filter(|(_, Unnested { column, .. })| {
                !self.names.iter().any(|name| same_name(name, column))
                    && !star
                        .except
                        .iter()
                        .any(|name| name.is(&column.value) || name.resembles(&column.value))
            });
        let outputs = wanted.map(|(slot, unnested)| Output {
            name: name_of(&unnested.column),
            expr: Expr::Element(slot),
        });
        self.outputs.splice(star.position..star.position, outputs);
    }
}
