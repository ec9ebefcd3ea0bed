//! The SQL front end. `sqlparser` reads expressions, and `lower` turns them into the tree.

mod call;
mod dialect;
mod lower;
mod reference;
mod select;
mod source;

use std::ops::Range;

use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Result};
use sqlparser::tokenizer::Token;

use self::dialect::Syntax;
use self::lower::Lowering;
pub use self::reference::References;
pub use self::source::Source;
use crate::Query;
use crate::tree::Expr;

/// A parser recurses over its own tree, before we can limit the depth. The limit on the text
/// bounds that recursion, and this stack holds it whatever the caller's is.
const STACK_BYTES: usize = 256 << 20;

pub fn query(sql: &str, zone: &Zone) -> Result<Query> {
    let source = Source { name: "query", whole: sql, part: 0..sql.len() };
    on_large_stack(|| source.parse(Syntax::Query, |parser| select::query(parser, sql, zone)))
}

/// The expression at `part` of a template.
pub fn template_part(template: &str, part: Range<usize>, zone: &Zone) -> Result<Expr> {
    let source = Source { name: "template", whole: template, part };
    on_large_stack(|| {
        source.parse(Syntax::Template, |parser| {
            let expr = parser.parse_expr()?;
            if parser.peek_token_ref().token != Token::EOF {
                parser.expected::<()>("}}", parser.peek_token())?;
            }
            Lowering::new(Syntax::Template, zone).expr(&expr)
        })
    })
}

pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(Error::fatal("the parser failed")))
    })
}
