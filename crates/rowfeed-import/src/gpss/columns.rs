//! The source columns, and the query that makes them of a record.

use rowfeed_model::Result;
use rowfeed_model::job::SourceColumn;

use super::content::Declared;
use crate::document::quoted;
use crate::sql;

/// The name of a field that is read and dropped.
const IGNORED: &str = "__ignored__";

#[derive(Default)]
pub struct Columns {
    /// Each with the expression that gives it.
    named: Vec<(SourceColumn, String)>,
    /// Gives the table's own columns, in their order.
    pub rest: Option<String>,
    /// Stands after `FROM input`, to make several rows of one record.
    pub unnest: Option<String>,
    conditions: Vec<String>,
}

impl Columns {
    pub fn add(&mut self, column: &Declared, expression: String) -> Result<()> {
        let Declared { node, name, sql_type } = column;
        if name == IGNORED {
            return Ok(());
        }
        if self.named.iter().any(|(other, _)| other.name == *name) {
            return Err(node.error(format!("two source columns are called {}", quoted(name))));
        }
        self.named
            .push((SourceColumn { name: name.clone(), sql_type: sql_type.clone() }, expression));
        Ok(())
    }

    /// Rejects the records for which a condition does not hold.
    pub fn demand(&mut self, condition: &str, reason: &str) {
        let reason = sql::text(reason);
        self.conditions.push(format!("CASE WHEN {condition} THEN true ELSE error({reason}) END"));
    }

    pub fn query(&self) -> String {
        let named =
            self.named.iter().map(|(it, value)| format!("{value} AS {}", sql::name(&it.name)));
        let outputs = Vec::from_iter(named.chain(self.rest.clone())).join(", ");
        let mut query = format!("SELECT {outputs} FROM input");
        query.extend(self.unnest.iter().map(|unnest| format!(", {unnest}")));
        if !self.conditions.is_empty() {
            query += &format!(" WHERE {}", self.conditions.join(" AND "));
        }
        query
    }

    pub fn declared(&self) -> Vec<SourceColumn> {
        let rest =
            self.rest.as_ref().map(|_| SourceColumn { name: "*".to_owned(), sql_type: None });
        self.named.iter().map(|(column, _)| column.clone()).chain(rest).collect()
    }
}
