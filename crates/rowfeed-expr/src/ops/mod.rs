//! What operators do to values. Nothing here knows a syntax.

mod arithmetic;
mod cast;
pub mod coerce;
mod compare;
pub mod decimal;
pub mod json;
mod text;

use bumpalo::Bump;
use rowfeed_model::time::Zone;

pub use arithmetic::Arithmetic;
pub use cast::Cast;
pub use compare::{Comparison, order};
pub use text::{append, check_length};

/// What every operation may need beside its operands.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The session's zone: where a wall-clock time is, and where a moment is shown.
    pub zone: &'a Zone,
    pub arena: &'a Bump,
}
