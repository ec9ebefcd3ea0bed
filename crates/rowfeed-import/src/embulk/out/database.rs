//! `out:` for SQL databases.

use rowfeed_model::Result;
use rowfeed_model::job::{Mode, Output};

use super::column_options::{self, Form, Rendering};
use super::connection::{self, Database};
use crate::Overrides;
use crate::document::{Node, Section, quoted};
use crate::embulk::rows::{ColumnType, Rows};
use crate::embulk::times::time_zone;
use crate::embulk::{address, plugin_name, unsupported_plugin};

/// With whether the table is made anew.
const MODES: &[(&str, (Mode, bool))] = &[
    ("insert", (Mode::Append, false)),
    ("insert_direct", (Mode::Append, false)),
    ("truncate_insert", (Mode::Replace, false)),
    ("replace", (Mode::Replace, true)),
    ("merge", (Mode::Upsert, false)),
    ("merge_direct", (Mode::Upsert, false)),
];

const VALUE_TYPES: &[(&str, Option<Form>)] = &[
    ("byte", Some(Form::Long)),
    ("short", Some(Form::Long)),
    ("int", Some(Form::Long)),
    ("long", Some(Form::Long)),
    ("float", Some(Form::Double)),
    ("double", Some(Form::Double)),
    ("decimal", Some(Form::Decimal)),
    ("boolean", Some(Form::Boolean)),
    ("string", Some(Form::Text)),
    ("nstring", Some(Form::Text)),
    ("date", Some(Form::Date)),
    ("time", Some(Form::TimeOfDay)),
    ("json", Some(Form::Json)),
    ("null", Some(Form::Null)),
    // These leave the choice to the column.
    ("timestamp", None),
    ("pass", None),
    ("coalesce", None),
];

const TUNING_KEYS: &[&str] = &[
    "batch_size",
    "retry_limit",
    "retry_wait",
    "max_retry_wait",
    "transaction_isolation",
    "insert_method",
    "native_driver",
    "database_encoding",
    "temp_schema",
    "temp_database",
    "driver_path",
    "driver_class",
    "driver_type",
    "max_table_name_length",
    "connect_timeout",
    "socket_timeout",
];

pub fn lower(
    out: &mut Section,
    ty: &Node,
    rows: &mut Rows,
    overrides: &Overrides,
    notes: &mut Vec<String>,
) -> Result<Output> {
    let plugin = plugin_name(ty)?;
    let database = Database::of_plugin(plugin);
    if database.is_none() && overrides.to.is_none() {
        let remedy = "name a database with --to, which keeps the job's mode and table";
        return Err(unsupported_plugin(ty, "output", remedy));
    }
    let (mode, recreate) = match database {
        Some(Database::Sqlite) | None => out
            .choose("mode", &[MODES, &[("append", (Mode::Append, false))]].concat())?
            .unwrap_or_default(),
        Some(_) => out.require("mode")?.choose(MODES)?,
    };
    let mut output =
        Output { mode, recreate, create: overrides.auto_create_table, ..Output::default() };
    let keys = out.list("merge_keys");
    if mode == Mode::Upsert {
        output.key = keys.iter().map(Node::read).collect::<Result<_>>()?;
    } else {
        notes.extend(keys.first().map(|key| key.note("has no effect in this mode")));
    }
    out.refuse(&["before_load", "after_load"], "run this SQL yourself, before or after rowfeed")?;
    out.refuse(&["create_table_constraint", "create_table_option"], "create the table first")?;
    out.refuse(
        &["merge_rule"],
        "an upsert sets every column that the job has; see also `newer_by`",
    )?;
    out.tuning(TUNING_KEYS, notes);
    output.schema = out.take("schema").map(address).transpose()?.map(str::to_owned);
    store_as_asked(out, rows, recreate && database == Some(Database::Postgres))?;

    match (database, &overrides.to) {
        (Some(database), None) => connection::lower(database, out, &mut output, notes)?,
        (_, to) => {
            out.replaced_by(
                "--to",
                |key| database.is_none() || connection::KEYS.contains(&key),
                notes,
            );
            let has_schemas = to.as_ref().is_some_and(|to| to != "-" && !to.starts_with("sqlite"));
            output.schema = output.schema.filter(|_| has_schemas);
        }
    }
    Ok(output)
}

/// `zoned` says that timestamp columns are known to hold instants.
fn store_as_asked(out: &mut Section, rows: &mut Rows, zoned: bool) -> Result<()> {
    let default_zone = out.take("default_timezone");
    let zone = default_zone.map(time_zone).transpose()?.flatten();
    let defaults = Rendering { format: "%Y-%m-%d %H:%M:%S.%6N", zone };
    column_options::for_each(out, rows, |slot, options| {
        let rendering = defaults.with(options, "timestamp_format")?;
        slot.sql_type = options.text("type")?.map(str::to_owned);
        let asked =
            options.take_nullable("value_type").map(|node| node.choose(VALUE_TYPES)).transpose()?;
        let by_column = slot.sql_type.as_deref().and_then(|ddl| form_for(ddl, slot.ty));
        match asked.flatten().or(by_column) {
            Some(form) => form.apply(slot, &rendering),
            None if slot.ty != ColumnType::Timestamp => {}
            None if rendering.format != defaults.format => Form::Text.apply(slot, &rendering),
            // Embulk asks the table. Without knowing it, either choice could shift the times.
            None if rendering.zone.is_some() && !zoned => {
                let node = options.node.child("timezone").or(default_zone).unwrap_or(options.node);
                let message =
                    format!("what this zone does to {} depends on its column", quoted(&slot.name));
                return Err(node.error(message).remedy(
                    "give it a `type` in column_options: TIMESTAMP to store this zone's clock time, \
                     or TIMESTAMP WITH TIME ZONE to store the instant",
                ));
            }
            None => {}
        }
        Ok(())
    })
}

/// The form that a column of this SQL type takes a value in.
fn form_for(ddl: &str, value: ColumnType) -> Option<Form> {
    let ddl = ddl.to_lowercase();
    let name = ddl.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty())?;
    let form = match name {
        "timestamptz" | "datetimeoffset" => Form::Unchanged,
        "timestamp" if ddl.contains("with ") => Form::Unchanged,
        "timestamp" | "datetime" | "smalldatetime" => Form::WallTime,
        "date" => Form::Date,
        "time" => Form::TimeOfDay,
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Form::Long,
        "numeric" | "decimal" | "number" | "real" | "float" | "double" => Form::Decimal,
        _ if ["char", "text", "clob"].iter().any(|part| name.contains(part)) => Form::Text,
        _ => return None,
    };
    // Any other value converts to its column's type without help.
    let is_number = matches!(form, Form::Long | Form::Decimal);
    (value == ColumnType::Timestamp || (value == ColumnType::Boolean && is_number)).then_some(form)
}
