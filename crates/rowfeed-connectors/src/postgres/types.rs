//! The types that a mirror of another PostgreSQL database's table needs.

use rowfeed_model::change::SourceTable;
use rowfeed_model::{Error, Result};

use super::catalog::looked_up;
use super::client::Client;
use super::query;

/// Gives a row if the schema of the type `$1` exists.
const SCHEMA: &str =
    "SELECT 1 FROM pg_catalog.pg_namespace WHERE strpos($1, quote_ident(nspname) || '.') = 1";

/// The statements that create those of the table's types that the database lacks.
pub fn create_missing(client: &mut Client, table: &SourceTable) -> Result<Vec<String>> {
    let creatable = table.prerequisites.iter().map(|(name, _)| name.as_str());
    let used = table.columns.iter().map(|column| column.sql_type.trim_end_matches("[]"));
    let names = Vec::from_iter(creatable.chain(used));
    let sql = format!("SELECT found FROM {}", looked_up("to_regtype", names.len()));
    let found = query(client, &sql, &names)?.rows.into_iter().flatten();
    let mut statements = Vec::new();
    for (name, _) in names.into_iter().zip(found).filter(|(_, found)| found.is_none()) {
        let lacks_schema = query(client, SCHEMA, &[name])?.rows.is_empty();
        // Even with IF NOT EXISTS, creating a schema takes a right.
        let is_needed = |it: &&String| lacks_schema || !it.starts_with("CREATE SCHEMA");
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
