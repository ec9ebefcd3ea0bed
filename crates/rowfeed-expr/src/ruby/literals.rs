//! The strings in a block's text that its result may be made of.
//!
//! Conditions, keys, and what methods search for are left out, since they only choose a result.

use ruby_prism::{
    AndNode, AssocNode, BlockNode, CallNode, IfNode, Node, OrNode, StringNode, UnlessNode, Visit,
    WhenNode,
};

/// Operators chain without nesting, so the parser does not bound their depth.
const MAX_DEPTH: usize = 200;

pub fn of(block: &BlockNode) -> Vec<String> {
    let mut literals = Literals::default();
    literals.within(block.body());
    literals.found
}

#[derive(Default)]
struct Literals {
    found: Vec<String>,
    depth: usize,
}

impl Literals {
    fn within<'p>(&mut self, nodes: impl IntoIterator<Item = Node<'p>>) {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            nodes.into_iter().for_each(|node| self.visit(&node));
        }
        self.depth -= 1;
    }
}

impl<'p> Visit<'p> for Literals {
    fn visit_string_node(&mut self, node: &StringNode<'p>) {
        self.found.push(String::from_utf8_lossy(node.unescaped()).into_owned());
    }

    fn visit_call_node(&mut self, node: &CallNode<'p>) {
        let unused_arguments = match node.name().as_slice() {
            b"==" | b"!=" | b"=~" | b"!~" | [.., b'?'] => return,
            b"+" | b"<<" | b"%" | b"concat" | b"prepend" | b"join" => 0,
            b"format" | b"sprintf" | b"strftime" => 0,
            b"sub" | b"gsub" | b"tr" | b"fetch" => 1,
            _ => usize::MAX,
        };
        self.within(node.receiver().into_iter().chain(node.block()));
        if let Some(list) = node.arguments() {
            self.within(list.arguments().iter().skip(unused_arguments));
        }
    }

    fn visit_if_node(&mut self, node: &IfNode<'p>) {
        self.within(node.statements().map(|it| it.as_node()).into_iter().chain(node.subsequent()));
    }

    fn visit_unless_node(&mut self, node: &UnlessNode<'p>) {
        self.within(node.statements().map(|it| it.as_node()));
        self.within(node.else_clause().map(|it| it.as_node()));
    }

    fn visit_when_node(&mut self, node: &WhenNode<'p>) {
        self.within(node.statements().map(|it| it.as_node()));
    }

    fn visit_and_node(&mut self, node: &AndNode<'p>) {
        self.within([node.right()]);
    }

    fn visit_or_node(&mut self, node: &OrNode<'p>) {
        self.within([node.left(), node.right()]);
    }

    fn visit_assoc_node(&mut self, node: &AssocNode<'p>) {
        self.within([node.value()]);
    }
}
