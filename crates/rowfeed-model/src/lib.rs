//! What every other crate shares: values and their conversions, the job, and the two seams,
//! [`source`] and [`target`].

pub mod change;
pub mod convert;
mod error;
pub mod host;
pub mod job;
pub mod json;
pub mod source;
pub mod sql;
mod stop;
pub mod target;
pub mod time;
mod types;
mod value;

pub use error::{Error, ErrorKind, Flaw, Result, excerpt, nearest};
pub use stop::Stop;
pub use types::{Digits, Type};
pub use value::{DateOrder, DecimalMark, Field, Spelling, Value};
