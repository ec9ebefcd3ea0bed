//! One expression tree and evaluator, and the languages that lower to it.
//!
//! A front end (`sql`, `template`, `ruby`) builds a `tree` once per job, and `eval` walks it for each
//! record. What operators do to values is in `ops`, and the named functions are in `functions`.
//! Values follow PostgreSQL, but carry their own types, since records have no schema.
//! Ruby's meanings are all in `functions::ruby`.

mod eval;
mod functions;
mod ops;
mod partial;
mod query;
mod ruby;
mod sql;
mod template;
mod tree;

pub use eval::Record;
pub use partial::{Partial, Reads};
pub use query::Query;
pub use ruby::{Argument, Block};
pub use template::Template;

/// What evaluating gives: a value, or the reason why this one record cannot load.
type Outcome<T> = Result<T, rowfeed_model::Flaw>;
