//! Turns `sqlparser`'s expressions into the tree.

use bumpalo::Bump;
use rowfeed_model::convert::Conversion;
use rowfeed_model::time::Zone;
use rowfeed_model::{Type, Value, excerpt};
use sqlparser::ast::{
    self, BinaryOperator, CastKind, DataType, Ident, InTarget, Spanned, UnaryOperator,
};

use super::dialect::Syntax;
use super::reference::Unnested;
use super::source::{Checked, Mistake};
use crate::functions::{ADD_INTERVAL, ILIKE, JOIN, LIKE};
use crate::ops::{Arithmetic, Cast, Comparison};
use crate::tree::{Case, Constant, Expr, MAX_DEPTH, Yields};

pub struct Lowering<'z> {
    pub syntax: Syntax,
    pub zone: &'z Zone,
    pub table_alias: Option<Ident>,
    pub unnested: Vec<Unnested>,
    /// The arrays that the select list unnests. `None` where `unnest` may not stand.
    pub zipped: Option<Vec<Expr>>,
    /// Each name that stands for a field.
    pub fields: Vec<Ident>,
    depth: usize,
}

impl<'z> Lowering<'z> {
    pub fn new(syntax: Syntax, zone: &'z Zone) -> Self {
        Self {
            syntax,
            zone,
            table_alias: None,
            unnested: Vec::new(),
            zipped: None,
            fields: Vec::new(),
            depth: 0,
        }
    }

    pub fn expr(&mut self, source: &ast::Expr) -> Checked<Expr> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::too_deep(source.span()));
        }
        self.depth += 1;
        let expr = self.node(source)?;
        self.depth -= 1;
        self.fold(expr, source)
    }

    pub fn list<'e>(
        &mut self,
        sources: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Checked<Vec<Expr>> {
        sources.into_iter().map(|source| self.expr(source)).collect()
    }

    fn fold(&self, expr: Expr, source: &ast::Expr) -> Checked<Expr> {
        expr.folded(self.zone).map_err(|flaw| Mistake::new(source.span(), flaw.reason()))
    }

    fn boxed(&mut self, source: &ast::Expr) -> Checked<Box<Expr>> {
        self.expr(source).map(Box::new)
    }

    fn pair(&mut self, a: &ast::Expr, b: &ast::Expr) -> Checked<Box<[Expr; 2]>> {
        Ok(Box::new([self.expr(a)?, self.expr(b)?]))
    }

    fn node(&mut self, source: &ast::Expr) -> Checked<Expr> {
        use ast::Expr as Sql;
        let expr = match source {
            Sql::Nested(inner) => self.expr(inner)?,
            Sql::Value(literal) => Expr::Constant(constant(literal, "")?),
            Sql::Identifier(name) => self.dotted(&[name]),
            Sql::CompoundIdentifier(names) => self.dotted(&names.iter().collect::<Vec<_>>()),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.subscripted(root, access_chain)?
            }
            Sql::UnaryOp { op, expr } => self.unary(source, *op, expr)?,
            Sql::BinaryOp { left, op, right } => self.binary(source, left, op, right)?,
            Sql::IsNull(operand) | Sql::IsNotNull(operand) => Expr::IsNull(self.boxed(operand)?),
            Sql::IsTrue(operand) | Sql::IsNotTrue(operand) => {
                Expr::Is(self.boxed(operand)?, Some(true))
            }
            Sql::IsFalse(operand) | Sql::IsNotFalse(operand) => {
                Expr::Is(self.boxed(operand)?, Some(false))
            }
            Sql::IsUnknown(operand) | Sql::IsNotUnknown(operand) => {
                Expr::Is(self.boxed(operand)?, None)
            }
            Sql::IsDistinctFrom(a, b) | Sql::IsNotDistinctFrom(a, b) => {
                Expr::Same(self.pair(a, b)?)
            }
            Sql::In { expr, target: InTarget::List(list), .. } => {
                Expr::In(self.boxed(expr)?, self.list(list)?)
            }
            Sql::Between { expr, low, high, .. } => {
                Expr::Between(Box::new([self.expr(expr)?, self.expr(low)?, self.expr(high)?]))
            }
            Sql::Like { any: false, expr, pattern, escape_char, .. }
            | Sql::ILike { any: false, expr, pattern, escape_char, .. } => {
                let args =
                    self.list([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                self.call(
                    if matches!(source, Sql::Like { .. }) { &LIKE } else { &ILIKE },
                    args,
                    source,
                )?
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                let subject = operand.as_ref().map(|subject| self.expr(subject)).transpose()?;
                let branches =
                    conditions.iter().map(|when| Ok(*self.pair(&when.condition, &when.result)?));
                let branches = branches.collect::<Checked<_>>()?;
                let otherwise =
                    else_result.as_ref().map_or(Ok(Expr::NULL), |result| self.expr(result))?;
                Expr::Case(Box::new(Case { subject, branches, otherwise }))
            }
            Sql::Cast { kind, expr, data_type, format: None } => {
                let operand = self.expr(expr)?;
                self.cast(
                    operand,
                    data_type,
                    matches!(kind, CastKind::TryCast | CastKind::SafeCast),
                    source,
                )?
            }
            Sql::TypedString(typed) => self.cast(
                Expr::Constant(constant(&typed.value, "")?),
                &typed.data_type,
                false,
                source,
            )?,
            Sql::Interval(_) => return Err(stray_interval(source)),
            Sql::Subquery(_)
            | Sql::Exists { .. }
            | Sql::In { target: InTarget::Subquery(_), .. } => {
                return Err(Mistake::beyond_one_record(source.span(), "a subquery"));
            }
            _ => self.function(source)?,
        };
        Ok(if is_negated(source) { Expr::Not(Box::new(self.fold(expr, source)?)) } else { expr })
    }

    fn unary(
        &mut self,
        source: &ast::Expr,
        operator: UnaryOperator,
        operand: &ast::Expr,
    ) -> Checked<Expr> {
        let factor = match (operator, operand) {
            (UnaryOperator::Not, _) => return Ok(Expr::Not(self.boxed(operand)?)),
            (UnaryOperator::Minus, ast::Expr::Value(literal))
                if matches!(literal.value, ast::Value::Number(..)) =>
            {
                return constant(literal, "-").map(Expr::Constant);
            }
            (UnaryOperator::Minus, _) => -1,
            (UnaryOperator::Plus, _) => 1,
            _ => {
                return Err(Mistake::unsupported(
                    source.span(),
                    format!("the operator {operator}"),
                ));
            }
        };
        Ok(times(self.expr(operand)?, factor))
    }

    fn binary(
        &mut self,
        source: &ast::Expr,
        a: &ast::Expr,
        operator: &BinaryOperator,
        b: &ast::Expr,
    ) -> Checked<Expr> {
        use BinaryOperator as Op;
        Ok(match operator {
            Op::And => Expr::And(self.list(chain(source, operator))?),
            Op::Or => Expr::Or(self.list(chain(source, operator))?),
            Op::StringConcat => {
                let args = self.list(chain(source, operator))?;
                self.call(&JOIN, args, source)?
            }
            Op::Eq => Expr::Compare(Comparison::Equal, self.pair(a, b)?),
            Op::NotEq => Expr::Compare(Comparison::Unequal, self.pair(a, b)?),
            Op::Lt => Expr::Compare(Comparison::Less, self.pair(a, b)?),
            Op::LtEq => Expr::Compare(Comparison::AtMost, self.pair(a, b)?),
            Op::Gt => Expr::Compare(Comparison::Greater, self.pair(a, b)?),
            Op::GtEq => Expr::Compare(Comparison::AtLeast, self.pair(a, b)?),
            Op::Plus if let Some(interval) = Interval::of(b) => {
                self.add_interval(a, interval, 1, b)?
            }
            Op::Plus if let Some(interval) = Interval::of(a) => {
                self.add_interval(b, interval, 1, a)?
            }
            Op::Minus if let Some(interval) = Interval::of(b) => {
                self.add_interval(a, interval, -1, b)?
            }
            Op::Plus => Expr::Arithmetic(Arithmetic::Add, self.pair(a, b)?),
            Op::Minus => Expr::Arithmetic(Arithmetic::Subtract, self.pair(a, b)?),
            Op::Multiply => Expr::Arithmetic(Arithmetic::Multiply, self.pair(a, b)?),
            Op::Divide => Expr::Arithmetic(Arithmetic::Divide, self.pair(a, b)?),
            Op::Modulo => Expr::Arithmetic(Arithmetic::Remainder, self.pair(a, b)?),
            // What `^` parses as, outside sqlparser's own PostgreSQL dialect.
            Op::BitwiseXor => self.named("power", [a, b], source)?,
            Op::Arrow => self.arrow(a, b, Yields::Json)?,
            Op::LongArrow => self.arrow(a, b, Yields::Text)?,
            Op::HashArrow => self.path_arrow(a, b, Yields::Json)?,
            Op::HashLongArrow => self.path_arrow(a, b, Yields::Text)?,
            Op::PGRegexMatch | Op::PGRegexNotMatch => self.named("regexp_like", [a, b], b)?,
            Op::PGRegexIMatch | Op::PGRegexNotIMatch => {
                self.named("regexp_like", [a, b, &text_node("i")], b)?
            }
            Op::BitwiseOr if self.syntax == Syntax::Template => self.filter(a, b)?,
            _ => {
                return Err(Mistake::unsupported(
                    source.span(),
                    format!("the operator {operator}"),
                ));
            }
        })
    }

    fn cast(
        &self,
        operand: Expr,
        ty: &DataType,
        lenient: bool,
        source: &ast::Expr,
    ) -> Checked<Expr> {
        if matches!(ty, DataType::Interval { .. }) {
            return Err(stray_interval(source));
        }
        let ty = ty.to_string().parse::<Type>().map_err(|error| {
            let mistake = Mistake::new(source.span(), error.message);
            error.remedy.into_iter().fold(mistake, Mistake::remedy)
        })?;
        Ok(Expr::Cast(Box::new(operand), Box::new(Cast::new(ty, lenient, self.zone))))
    }

    fn add_interval(
        &mut self,
        time: &ast::Expr,
        interval: Interval,
        sign: i64,
        source: &ast::Expr,
    ) -> Checked<Expr> {
        let count = interval.count.map_or(Ok(integer(1)), |count| self.expr(count))?;
        let args = vec![
            self.expr(time)?,
            self.expr(&interval.text)?,
            self.fold(times(count, sign), source)?,
        ];
        self.call(&ADD_INTERVAL, args, source)
    }
}

/// `INTERVAL '1 day'`, `INTERVAL '1' DAY` or `x::interval`, perhaps multiplied.
pub struct Interval<'e> {
    text: ast::Expr,
    count: Option<&'e ast::Expr>,
}

impl<'e> Interval<'e> {
    pub fn of(source: &'e ast::Expr) -> Option<Self> {
        match unparenthesized(source) {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
                let counted = |interval, count| {
                    Some(Self { text: Self::text(interval)?, count: Some(count) })
                };
                counted(left, right).or_else(|| counted(right, left))
            }
            _ => Some(Self { text: Self::text(source)?, count: None }),
        }
    }

    fn text(source: &ast::Expr) -> Option<ast::Expr> {
        match unparenthesized(source) {
            ast::Expr::Interval(ast::Interval {
                value, leading_field, last_field: None, ..
            }) => {
                let amount = string_literal(value).map_or_else(|| value.to_string(), str::to_owned);
                Some(text_node(
                    &leading_field.iter().fold(amount, |amount, unit| format!("{amount} {unit}")),
                ))
            }
            ast::Expr::Cast {
                expr, data_type: DataType::Interval { fields: None, .. }, ..
            } => Some((**expr).clone()),
            _ => None,
        }
    }
}

fn stray_interval(source: &ast::Expr) -> Mistake {
    Mistake::new(source.span(), "an interval can only be added to a time, or taken from one")
}

fn is_negated(source: &ast::Expr) -> bool {
    use ast::Expr as Sql;
    match source {
        Sql::IsNotNull(_) | Sql::IsNotTrue(_) | Sql::IsNotFalse(_) | Sql::IsNotUnknown(_) => true,
        Sql::IsDistinctFrom(..) => true,
        Sql::In { negated, .. } | Sql::Between { negated, .. } => *negated,
        Sql::Like { negated, .. } | Sql::ILike { negated, .. } => *negated,
        Sql::BinaryOp { op, .. } => {
            matches!(op, BinaryOperator::PGRegexNotMatch | BinaryOperator::PGRegexNotIMatch)
        }
        _ => false,
    }
}

/// The operands of `a OR b OR c`. As one node, a chain of any length is one level deep.
fn chain<'e>(mut source: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = source
        && op == operator
    {
        operands.push(&**right);
        source = left;
    }
    operands.push(source);
    operands.reverse();
    operands
}

pub fn unparenthesized(mut source: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = source {
        source = inner;
    }
    source
}

pub fn string_literal(source: &ast::Expr) -> Option<&str> {
    match source {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text),
            ..
        }) => Some(text),
        _ => None,
    }
}

pub fn text_node(text: &str) -> ast::Expr {
    ast::Expr::value(ast::Value::SingleQuotedString(text.to_owned()))
}

fn integer(number: i64) -> Expr {
    Expr::Constant(Constant::new(Value::Int(number)))
}

fn times(operand: Expr, factor: i64) -> Expr {
    Expr::Arithmetic(Arithmetic::Multiply, Box::new([operand, integer(factor)]))
}

fn constant(literal: &ast::ValueWithSpan, sign: &str) -> Checked<Constant> {
    match &literal.value {
        ast::Value::Null => Ok(Constant::NULL),
        ast::Value::Boolean(truth) => Ok(Constant::new(Value::Bool(*truth))),
        ast::Value::SingleQuotedString(text) => Ok(Constant::literal(text)),
        ast::Value::DollarQuotedString(text) => Ok(Constant::literal(&text.value)),
        ast::Value::Number(digits, false) => {
            let (number, arena) = (format!("{sign}{digits}"), Bump::new());
            let value = number
                .parse()
                .map(Value::Int)
                .or_else(|_| Conversion::to(Type::DECIMAL).apply(Value::Text(&number), &arena));
            value.map(Constant::new).map_err(|flaw| Mistake::new(literal.span, flaw.reason()))
        }
        other => Err(Mistake::unsupported(literal.span, excerpt(&other.to_string()))),
    }
}
