//! Turns Prism's nodes into the tree: variables, literals and conditionals. Calls are in `call`.

use rowfeed_model::Value;
use rowfeed_model::time::Zone;
use ruby_prism::{BlockNode, CaseNode, ConstantId, Node, NodeList, StatementsNode};

use super::syntax::Construct;
use crate::functions::ruby::{
    ARRAY, COVERS, COVERS_UNTIL, EQUAL, FINAL_ARRAY, FINAL_HASH, HASH, INTERPOLATE, TRUTHY,
};
use crate::functions::{Call, Function};
use crate::tree::{Case, Constant, Expr, MAX_DEPTH};

/// A level of Ruby may become three of the tree.
const MAX_NESTING: usize = MAX_DEPTH / 3;

pub type Lowered<T = Expr> = Result<T, Construct>;

pub struct Program {
    pub body: Expr,
    pub locals: usize,
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Operand,
    /// It is the block's result or goes to `to_json`. A symbol is then as good as its name.
    Final,
}

#[derive(Default)]
pub struct Lowering {
    parameters: Vec<Vec<u8>>,
    /// The variables in scope with their slots, innermost last.
    pub variables: Vec<(Vec<u8>, usize)>,
    pub slots: usize,
    depth: usize,
    source: Vec<u8>,
}

impl Lowering {
    pub fn program(block: &BlockNode) -> Lowered<Program> {
        let mut lowering = Self {
            parameters: parameters(block)?,
            source: block.location().as_slice().to_vec(),
            ..Self::default()
        };
        for name in block.locals().iter().skip(lowering.parameters.len()) {
            lowering.declare(&name);
        }
        let body = lowering.body(block, Use::Final)?;
        Ok(Program { body, locals: lowering.slots })
    }

    pub fn declare(&mut self, name: &ConstantId) {
        let slot = self.slot();
        self.variables.push((name.as_slice().to_vec(), slot));
    }

    /// Whether the name stands only among the parameters and in one more place.
    pub fn is_read_once(&self, parameter: usize) -> bool {
        let words = self.source.split(|byte| byte.is_ascii() && !is_word(*byte));
        words.filter(|word| *word == self.parameters[parameter]).count() == 2
    }

    pub fn slot(&mut self) -> usize {
        self.slots += 1;
        self.slots - 1
    }

    pub fn body(&mut self, block: &BlockNode, usage: Use) -> Lowered {
        let Some(body) = block.body() else { return Ok(Expr::NULL) };
        let statements = body.as_statements_node().ok_or_else(|| Construct::of(&body))?;
        self.guarded(&statements.body().iter().collect::<Vec<_>>(), usage)
    }

    /// A block's own statements, among which `next value if condition` skips the rest.
    fn guarded(&mut self, statements: &[Node], usage: Use) -> Lowered {
        let mut steps = Vec::new();
        for (place, statement) in statements.iter().enumerate() {
            let rest = &statements[place + 1..];
            let Some((condition, leaves_if, value)) = guard(statement) else {
                steps.push(
                    self.node(statement, if rest.is_empty() { usage } else { Use::Operand })?,
                );
                continue;
            };
            let condition = self.condition(&condition)?;
            let value = self.optional(value, usage)?;
            let rest = self.deeper(statement, |this| this.guarded(rest, usage))?;
            let (then, otherwise) = if leaves_if { (value, rest) } else { (rest, value) };
            steps.push(branch(condition, then, otherwise));
            break;
        }
        Ok(sequence(steps))
    }

    pub fn operand(&mut self, node: &Node) -> Lowered {
        self.node(node, Use::Operand)
    }

    pub fn node(&mut self, node: &Node, usage: Use) -> Lowered {
        self.deeper(node, |this| this.known(node, usage)?.ok_or_else(|| Construct::of(node)))
    }

    pub fn optional(&mut self, node: Option<Node>, usage: Use) -> Lowered {
        node.map_or(Ok(Expr::NULL), |node| self.node(&node, usage))
    }

    fn deeper(&mut self, node: &Node, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        if self.depth == MAX_NESTING {
            let what = format!("nesting deeper than {MAX_NESTING} levels");
            return Err(Construct { what, ..Construct::of(node) });
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }

    fn known(&mut self, node: &Node, usage: Use) -> Lowered<Option<Expr>> {
        Ok(Some(if let Some(call) = node.as_call_node() {
            self.call(&call)?
        } else if let Some(read) = node.as_local_variable_read_node() {
            let name = read.name();
            let parameter = self.parameters.iter().position(|known| known == name.as_slice());
            return Ok(self.variable(&name).map(Expr::Local).or(parameter.map(Expr::Parameter)));
        } else if let Some(write) = node.as_local_variable_write_node() {
            let Some(slot) = self.variable(&write.name()) else { return Ok(None) };
            assign(slot, self.operand(&write.value())?)
        } else if let Some(write) = node.as_local_variable_or_write_node() {
            let Some(slot) = self.variable(&write.name()) else { return Ok(None) };
            let write = assign(slot, self.operand(&write.value())?);
            branch(plain(&TRUTHY, vec![Expr::Local(slot)]), Expr::Local(slot), write)
        } else if let Some(write) = node.as_local_variable_operator_write_node() {
            let Some(slot) = self.variable(&write.name()) else { return Ok(None) };
            let args = vec![Expr::Local(slot), self.operand(&write.value())?];
            let operator = String::from_utf8_lossy(write.binary_operator().as_slice());
            return Ok(super::call::method(&operator, args).map(|value| assign(slot, value)));
        } else if let Some(group) = node.as_parentheses_node() {
            match group.body() {
                Some(body) if let Some(all) = body.as_statements_node() => {
                    self.statements(Some(all), usage)?
                }
                body => self.optional(body, usage)?,
            }
        } else if let Some(branch_node) = node.as_if_node() {
            let condition = self.condition(&branch_node.predicate())?;
            let then = self.statements(branch_node.statements(), usage)?;
            branch(condition, then, self.optional(branch_node.subsequent(), usage)?)
        } else if let Some(unless) = node.as_unless_node() {
            let condition = self.condition(&unless.predicate())?;
            let otherwise = self.statements(unless.statements(), usage)?;
            let then = self.statements(unless.else_clause().and_then(|e| e.statements()), usage)?;
            branch(condition, then, otherwise)
        } else if let Some(otherwise) = node.as_else_node() {
            self.statements(otherwise.statements(), usage)?
        } else if let Some(case) = node.as_case_node() {
            self.case(&case, usage)?
        } else if let Some(and) = node.as_and_node() {
            self.short_circuit([and.left(), and.right()], false, usage)?
        } else if let Some(or) = node.as_or_node() {
            self.short_circuit([or.left(), or.right()], true, usage)?
        } else if let Some(embedded) = node.as_embedded_statements_node() {
            self.statements(embedded.statements(), Use::Operand)?
        } else if let Some(string) = node.as_interpolated_string_node() {
            plain(&INTERPOLATE, self.list(&string.parts(), Use::Operand)?)
        } else if let Some(array) = node.as_array_node() {
            let elements = self.list(&array.elements(), usage)?;
            match usage {
                Use::Operand => folded(plain(&ARRAY, elements)),
                Use::Final => plain(&FINAL_ARRAY, elements),
            }
        } else if let Some(hash) = node.as_hash_node() {
            self.hash(&hash.elements(), usage)?
        } else if let Some(hash) = node.as_keyword_hash_node() {
            self.hash(&hash.elements(), usage)?
        } else {
            return Ok(literal(node, usage));
        }))
    }

    fn variable(&self, name: &ConstantId) -> Option<usize> {
        self.variables.iter().rfind(|(known, _)| known == name.as_slice()).map(|(_, slot)| *slot)
    }

    fn list(&mut self, nodes: &NodeList, usage: Use) -> Lowered<Vec<Expr>> {
        nodes.iter().map(|node| self.node(&node, usage)).collect()
    }

    fn statements(&mut self, statements: Option<StatementsNode>, usage: Use) -> Lowered {
        let Some(body) = statements.map(|all| all.body()) else { return Ok(Expr::NULL) };
        let steps = body.iter().enumerate().map(|(place, statement)| {
            self.node(&statement, if place + 1 == body.len() { usage } else { Use::Operand })
        });
        steps.collect::<Lowered<_>>().map(sequence)
    }

    pub fn condition(&mut self, node: &Node) -> Lowered {
        Ok(plain(&TRUTHY, vec![self.operand(node)?]))
    }

    /// `a && b` or `a || b`: `a` is the result if its truth is the `decisive` one.
    fn short_circuit(&mut self, [a, b]: [Node; 2], decisive: bool, usage: Use) -> Lowered {
        let slot = self.slot();
        let condition = plain(&TRUTHY, vec![assign(slot, self.operand(&a)?)]);
        let (a, b) = (Expr::Local(slot), self.node(&b, usage)?);
        Ok(if decisive { branch(condition, a, b) } else { branch(condition, b, a) })
    }

    fn case(&mut self, case: &CaseNode, usage: Use) -> Lowered {
        let slot = self.slot();
        let subject = assign(slot, self.optional(case.predicate(), Use::Operand)?);
        let mut branches = Vec::new();
        for when in &case.conditions() {
            let when = when.as_when_node().ok_or_else(|| Construct::of(&when))?;
            let tests = when.conditions().iter().map(|test| match case.predicate() {
                Some(_) => self.case_test(Expr::Local(slot), &test),
                None => self.condition(&test),
            });
            let tests = Expr::Or(tests.collect::<Lowered<_>>()?);
            branches.push([tests, self.statements(when.statements(), usage)?]);
        }
        let otherwise = self.statements(case.else_clause().and_then(|e| e.statements()), usage)?;
        let case = Expr::Case(Box::new(Case { subject: None, branches, otherwise }));
        Ok(Expr::Sequence(vec![subject, case]))
    }

    /// `test === subject`.
    fn case_test(&mut self, subject: Expr, test: &Node) -> Lowered {
        if test.as_regular_expression_node().is_some() {
            return super::call::with_pattern("Regexp#===", subject, test, Vec::new());
        }
        if test.as_constant_read_node().is_some() {
            return super::call::is_a(subject, test);
        }
        let Some(range) = test.as_range_node() else {
            return Ok(plain(&EQUAL, vec![self.operand(test)?, subject]));
        };
        let mut args = vec![subject];
        for end in [range.left(), range.right()] {
            if end.iter().any(|n| n.as_integer_node().is_none() && n.as_float_node().is_none()) {
                return Err(Construct::of(test));
            }
            args.push(self.optional(end, Use::Operand)?);
        }
        Ok(plain(if range.is_exclude_end() { &COVERS_UNTIL } else { &COVERS }, args))
    }

    fn hash(&mut self, pairs: &NodeList, usage: Use) -> Lowered {
        // `:a` and `"a"` are two keys to Ruby, so symbols pass only if all the keys are symbols.
        let has_symbol = |pair: Node| pair.as_assoc_node()?.key().as_symbol_node().map(drop);
        let keys = if pairs.iter().all(|p| has_symbol(p).is_some()) { usage } else { Use::Operand };
        let mut args = Vec::new();
        for pair in pairs {
            let pair = pair.as_assoc_node().ok_or_else(|| Construct::of(&pair))?;
            if pair.key().as_integer_node().is_some() {
                return Err(Construct::of(&pair.as_node()));
            }
            args.extend([self.node(&pair.key(), keys)?, self.node(&pair.value(), usage)?]);
        }
        Ok(folded(plain(if usage == Use::Final { &FINAL_HASH } else { &HASH }, args)))
    }
}

/// The names of plain parameters, such as `|a, b|`.
pub fn parameters(block: &BlockNode) -> Lowered<Vec<Vec<u8>>> {
    let Some(node) = block.parameters() else { return Ok(Vec::new()) };
    let names = || {
        let Some(list) = node.as_block_parameters_node()?.parameters() else { return Some(vec![]) };
        let required = list.requireds();
        let name = |node: Node| Some(node.as_required_parameter_node()?.name().as_slice().to_vec());
        let is_all = required.first()?.location().start() == list.location().start()
            && required.last()?.location().end() == list.location().end();
        let names: Vec<_> = required.iter().map(name).collect::<Option<_>>()?;
        let are_distinct = names.iter().enumerate().all(|(at, name)| !names[..at].contains(name));
        (is_all && are_distinct).then_some(names)
    };
    names().ok_or_else(|| Construct::of(&node))
}

/// Of `next value if condition`: the condition, the truth that leaves, and the value.
fn guard<'p>(statement: &Node<'p>) -> Option<(Node<'p>, bool, Option<Node<'p>>)> {
    let (condition, leaves_if, body) = match (statement.as_if_node(), statement.as_unless_node()) {
        (Some(node), _) if node.subsequent().is_none() => {
            (node.predicate(), true, node.statements())
        }
        (_, Some(node)) if node.else_clause().is_none() => {
            (node.predicate(), false, node.statements())
        }
        _ => return None,
    };
    let values = body?.body().first()?.as_next_node()?.arguments().map(|all| all.arguments());
    let is_one = values.as_ref().is_none_or(|values| values.len() == 1);
    is_one.then(|| (condition, leaves_if, values.and_then(|values| values.first())))
}

fn is_word(byte: u8) -> bool {
    byte == b'_' || byte.is_ascii_alphanumeric()
}

fn literal(node: &Node, usage: Use) -> Option<Expr> {
    if let Some(string) = node.as_string_node() {
        return str::from_utf8(string.unescaped()).ok().map(text);
    }
    if let Some(symbol) = node.as_symbol_node().filter(|_| usage == Use::Final) {
        return str::from_utf8(symbol.unescaped()).ok().map(text);
    }
    let value = match node {
        Node::NilNode { .. } => Value::Null,
        Node::TrueNode { .. } => Value::Bool(true),
        Node::FalseNode { .. } => Value::Bool(false),
        Node::FloatNode { .. } => Value::Float(node.as_float_node()?.value()),
        _ => {
            let integer = node.as_integer_node()?.value();
            let (is_negative, digits) = integer.to_u32_digits();
            let size = digits.iter().rev().try_fold(0_i64, |size, digit| {
                size.checked_mul(1 << 32)?.checked_add((*digit).into())
            })?;
            Value::Int(if is_negative { -size } else { size })
        }
    };
    Some(Expr::Constant(Constant::new(value)))
}

pub fn text(text: &str) -> Expr {
    Expr::Constant(Constant::new(Value::Text(text)))
}

/// A call of a function that has nothing to prepare.
pub fn plain(function: &'static Function, args: Vec<Expr>) -> Expr {
    Expr::Call(Box::new(Call::unprepared(function, args)))
}

/// What fails is left to fail for each record that reaches it, as in Ruby.
pub fn folded(expr: Expr) -> Expr {
    expr.constant(&Zone::UTC).ok().flatten().map_or(expr, Expr::Constant)
}

pub fn assign(slot: usize, value: Expr) -> Expr {
    Expr::Assign(slot, Box::new(value))
}

pub fn branch(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::Case(Box::new(Case { subject: None, branches: vec![[condition, then]], otherwise }))
}

fn sequence(mut steps: Vec<Expr>) -> Expr {
    if steps.len() > 1 { Expr::Sequence(steps) } else { steps.pop().unwrap_or(Expr::NULL) }
}
