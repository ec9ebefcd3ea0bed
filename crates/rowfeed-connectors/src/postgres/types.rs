//! The types that a mirror of another PostgreSQL database's table needs.

use rowfeed_model::change::SourceTable;
use rowfeed_model::{Error, Result};

use super::client::Client;
use super::query;

/// Those of the types in the JSON array `$1` that are missing, and whether their schemas are too.
const MISSING: &str = "
    SELECT name, to_regnamespace(quote_ident((parse_ident(name, false))[1])) IS NULL
    FROM json_array_elements_text($1::json) AS types (name) WHERE to_regtype(name) IS NULL";

/// The statements that create those of the table's types that the database lacks.
pub fn create_missing(client: &mut Client, table: &SourceTable) -> Result<Vec<String>> {
    let creatable = table.prerequisites.iter().map(|(name, _)| name.as_str());
    let used = table.columns.iter().map(|column| column.sql_type.trim_end_matches("[]"));
    let names = serde_json::Value::from_iter(creatable.chain(used)).to_string();
    let mut statements = Vec::new();
    for row in query(client, MISSING, &[&names])?.rows {
        let [Some(name), Some(lacks_schema)] = &row[..] else { continue };
        // Even with IF NOT EXISTS, creating a schema takes a right.
        let is_needed = |it: &&String| lacks_schema == "t" || !it.starts_with("CREATE SCHEMA");
        let own = table.prerequisites.iter().filter(|(own, _)| own == name).map(|(_, it)| it);
        let own: Vec<String> = own.filter(is_needed).cloned().collect();
        // An extension is code, and its administrator's to install.
        let remedy = match own.last() {
            Some(last) if last.starts_with("CREATE EXTENSION") => {
                format!("run this at the target: {}", own.join("; "))
            }
            None => "create that type at the target, in the same schema".to_owned(),
            Some(_) => {
                statements.extend(own);
                continue;
            }
        };
        let cause = format!("the target lacks the type {name}, which {} needs", table.name);
        return Err(Error::fatal(cause).remedy(remedy));
    }
    Ok(statements)
}
