//! What the engine can tell of a keyed row's purpose and order without asking the database.

use rowfeed_model::source::Action;
use rowfeed_model::{Flaw, Value};

use super::Plan;

#[derive(Clone, Copy, Default)]
pub struct Rank {
    pub action: Action,
    /// The key, if it is one integer.
    pub key: Option<i64>,
    /// A number that sorts as the row's version does, if there is such a number.
    pub version: Option<i128>,
}

impl Rank {
    /// Takes note of a column's converted value.
    pub fn note(&mut self, plan: &Plan, column: usize, value: &Value<'_>) -> Result<(), Flaw> {
        let is_version = plan.newer_by == Some(column);
        match *value {
            Value::Null if is_version || plan.key.contains(&column) => {
                return Err(Flaw::new(Plan::NULL_KEY));
            }
            Value::Int(number) if is_version => self.version = Some(number.into()),
            Value::Date(date) if is_version => self.version = Some(date.days.into()),
            Value::Timestamp(time) | Value::Instant(time) if is_version => {
                self.version =
                    Some(i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos));
            }
            Value::Int(number) if plan.key == [column] => self.key = Some(number),
            _ => {}
        }
        Ok(())
    }
}
