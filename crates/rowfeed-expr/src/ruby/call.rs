//! Method calls. Ranges, patterns, classes and blocks are no values in the tree, so a call that
//! takes one is told by its syntax.

use std::ptr;

use rowfeed_model::time::Zone;
use ruby_prism::{CallNode, Node};

use super::lower::{Lowered, Lowering, Use, assign, branch, folded, parameters, plain, text};
use super::syntax::Construct;
use crate::functions::ruby::{
    ADD, FORMAT, FORMAT_OPERATOR, HASH, INDEX, IS_A, Iteration, PATTERN_METHODS, RAISE,
    SLICE_THROUGH, SLICE_UNTIL, STRFTIME, methods,
};
use crate::functions::{Call, Function};
use crate::tree::{Each, Expr};

const CLASSES: [&str; 8] =
    ["String", "Integer", "Float", "Numeric", "Array", "Hash", "Time", "NilClass"];

/// A call as it is written.
struct Site<'p> {
    name: &'p str,
    args: Vec<Node<'p>>,
    call: &'p CallNode<'p>,
}

impl Site<'_> {
    fn unknown(&self) -> Construct {
        let place = self.call.message_loc().unwrap_or_else(|| self.call.location());
        Construct { what: format!("this use of `{}`", self.name), ..Construct::at(&place) }
    }
}

impl Lowering {
    pub fn call<'p>(&mut self, call: &'p CallNode<'p>) -> Lowered {
        let args = call.arguments().map(|all| all.arguments().iter().collect()).unwrap_or_default();
        let site = Site { name: str::from_utf8(call.name().as_slice()).unwrap_or(""), args, call };
        let is_plain = call.block().is_none();
        let Some(receiver) = call.receiver() else {
            return if is_plain { self.kernel(&site) } else { Err(site.unknown()) };
        };
        if let Some(class) = constant_name(&receiver) {
            let lowered = if is_plain { self.of_class(class, &site)? } else { None };
            return lowered.ok_or_else(|| Construct::of(&call.as_node()));
        }
        match (site.name, &site.args[..]) {
            _ if !is_plain || call.is_safe_navigation() => {}
            ("!", []) => return Ok(Expr::Not(Box::new(self.condition(&receiver)?))),
            ("to_s", []) if receiver.as_symbol_node().is_some() => {
                return self.node(&receiver, Use::Final);
            }
            ("%", [values]) if receiver.as_string_node().is_some() => {
                let args = vec![self.operand(&receiver)?, self.operand(values)?];
                return staged(&FORMAT_OPERATOR, args, &receiver);
            }
            (_, [subject]) if receiver.as_regular_expression_node().is_some() => {
                let name = format!("Regexp#{}", site.name);
                return with_pattern(&name, self.operand(subject)?, &receiver, Vec::new());
            }
            _ => {}
        }
        let usage = if site.name == "to_json" { Use::Final } else { Use::Operand };
        let lowered = self.node(&receiver, usage)?;
        if !call.is_safe_navigation() {
            return self.send(lowered, &site);
        }
        let slot = self.slot();
        let is_nil = Expr::IsNull(Box::new(assign(slot, lowered)));
        Ok(branch(is_nil, Expr::NULL, self.send(Expr::Local(slot), &site)?))
    }

    fn send(&mut self, receiver: Expr, site: &Site) -> Lowered {
        if let Some(block) = site.call.block() {
            return self.each(receiver, &block, site);
        }
        let name = match (site.name, &site.args[..]) {
            (name, [pattern, rest @ ..]) if pattern.as_regular_expression_node().is_some() => {
                let rest = self.operands(rest)?;
                return with_pattern(name, receiver, pattern, rest);
            }
            ("[]", [range]) if let Some(range) = range.as_range_node() => {
                let from = self.optional(range.left(), Use::Operand)?;
                let to = self.optional(range.right(), Use::Operand)?;
                let slice = if range.is_exclude_end() { &SLICE_UNTIL } else { &SLICE_THROUGH };
                return Ok(plain(slice, vec![receiver, from, to]));
            }
            ("[]", [key]) if let Expr::Parameter(parameter) = receiver => {
                let args = vec![receiver, self.operand(key)?];
                return Ok(Expr::Member(parameter, Box::new(Call::unprepared(&INDEX, args))));
            }
            ("is_a?" | "kind_of?", [class]) => return is_a(receiver, class),
            ("strftime", [format]) if format.as_string_node().is_some() => {
                return staged(&STRFTIME, vec![receiver, self.operand(format)?], format);
            }
            ("+", [term]) => {
                let mut terms = match receiver {
                    Expr::Call(sum) if ptr::eq(sum.function, &ADD) => sum.args,
                    first => vec![first],
                };
                terms.push(self.operand(term)?);
                return Ok(plain(&ADD, terms));
            }
            ("utc" | "gmtime", _) if self.is_unshared(&receiver) => "getutc",
            ("localtime", _) if self.is_unshared(&receiver) => "getlocal",
            (name, _) => name,
        };
        let args = [receiver].into_iter().chain(self.operands(&site.args)?).collect();
        method(name, args).ok_or_else(|| site.unknown())
    }

    /// Whether nothing else in the block can see this time, should a method change it.
    fn is_unshared(&self, time: &Expr) -> bool {
        match time {
            Expr::Call(call) => {
                let name = call.function.name();
                name.starts_with("Time.") || ["+", "-", "getutc", "getlocal"].contains(&name)
            }
            Expr::Parameter(parameter) => self.is_read_once(*parameter),
            _ => false,
        }
    }

    fn operands(&mut self, nodes: &[Node]) -> Lowered<Vec<Expr>> {
        nodes.iter().map(|node| self.operand(node)).collect()
    }

    fn kernel(&mut self, site: &Site) -> Lowered {
        let (function, first) = match (site.name, &site.args[..]) {
            ("format" | "sprintf", [format, ..]) if format.as_string_node().is_some() => {
                (&FORMAT, format)
            }
            ("raise", [message]) => (&RAISE, message),
            _ => return Err(site.unknown()),
        };
        staged(function, self.operands(&site.args)?, first)
    }

    fn of_class(&mut self, class: &str, site: &Site) -> Lowered<Option<Expr>> {
        let name = format!("{class}.{}", site.name);
        match (&*name, &site.args[..]) {
            ("ENV.[]" | "ENV.fetch" | "ENV.key?", [variable, ..]) => {
                let Some(environment) = environment(variable) else { return Ok(None) };
                let args = [environment].into_iter().chain(self.operands(&site.args)?);
                Ok(method(site.name, args.collect()))
            }
            ("JSON.generate", [value]) => Ok(method(&name, vec![self.node(value, Use::Final)?])),
            _ if methods().any(|known| known.names.contains(&&*name)) => {
                Ok(method(&name, self.operands(&site.args)?))
            }
            _ => Ok(None),
        }
    }

    /// `map { |x| … }` and its kin, or `map(&:name)`.
    fn each(&mut self, items: Expr, block: &Node, site: &Site) -> Lowered {
        let iteration = Iteration::named(site.name).filter(|_| site.args.is_empty());
        let iteration = iteration.ok_or_else(|| site.unknown())?;
        let (first, outer) = (self.slots, self.variables.len());
        let (arity, body) = match block.as_block_node() {
            Some(block) => {
                block.locals().iter().for_each(|name| self.declare(&name));
                (parameters(&block)?.len(), self.body(&block, Use::Operand)?)
            }
            None => {
                let element = Expr::Local(self.slot());
                let symbol = || block.as_block_argument_node()?.expression()?.as_symbol_node();
                let body = symbol()
                    .and_then(|name| method(str::from_utf8(name.unescaped()).ok()?, vec![element]));
                (1, body.ok_or_else(|| Construct::of(block))?)
            }
        };
        self.variables.truncate(outer);
        Ok(Expr::Each(Box::new(Each { iteration, items, slots: first..self.slots, arity, body })))
    }
}

fn find(
    mut functions: impl Iterator<Item = &'static Function>,
    name: &str,
    count: usize,
) -> Option<&'static Function> {
    functions.find(|function| function.names.contains(&name) && function.arity.contains(&count))
}

/// `args` starts with the receiver.
pub fn method(name: &str, args: Vec<Expr>) -> Option<Expr> {
    Some(plain(find(methods(), name, args.len())?, args))
}

/// A call that compiles `setting`, such as a format, and may find it beyond the subset.
fn staged(function: &'static Function, args: Vec<Expr>, setting: &Node) -> Lowered {
    let call = Call::new(function, args, &Zone::UTC).map_err(|_| Construct::of(setting))?;
    Ok(Expr::Call(Box::new(call)))
}

pub fn with_pattern(name: &str, subject: Expr, pattern: &Node, rest: Vec<Expr>) -> Lowered {
    let known = || {
        let literal = pattern.as_regular_expression_node()?;
        let flags = str::from_utf8(literal.closing_loc().as_slice()).ok()?.get(1..)?;
        let written = format!("{flags}/{}", str::from_utf8(literal.unescaped()).ok()?);
        Some((find(PATTERN_METHODS.iter(), name, rest.len() + 2)?, text(&written)))
    };
    let (function, written) = known().ok_or_else(|| Construct {
        what: format!("`{name}` with a pattern"),
        ..Construct::of(pattern)
    })?;
    staged(function, [subject, written].into_iter().chain(rest).collect(), pattern)
}

pub fn is_a(subject: Expr, class: &Node) -> Lowered {
    let name = constant_name(class).filter(|name| CLASSES.contains(name));
    Ok(plain(&IS_A, vec![subject, text(name.ok_or_else(|| Construct::of(class))?)]))
}

fn constant_name<'p>(node: &Node<'p>) -> Option<&'p str> {
    str::from_utf8(node.as_constant_read_node()?.name().as_slice()).ok()
}

/// As much of `ENV` as a call needs: a hash of the one variable that it names.
fn environment(variable: &Node) -> Option<Expr> {
    let variable = variable.as_string_node()?;
    let name = str::from_utf8(variable.unescaped()).ok().filter(|name| !name.contains('\0'))?;
    let pair = match std::env::var_os(name) {
        Some(value) => vec![text(name), text(value.to_str()?)],
        None => Vec::new(),
    };
    Some(folded(plain(&HASH, pair)))
}
