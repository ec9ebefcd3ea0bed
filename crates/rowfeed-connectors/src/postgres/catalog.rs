//! Tables, as PostgreSQL's catalog describes them.

use rowfeed_model::target::{Absent, Column, Dialect, Encode, Table, TableName, Takes};
use rowfeed_model::{Digits, Error, Result, Type};
use serde::Deserialize;

use super::client::{Client, Param};
use super::errors::classify_hold;
use super::server::{Release, Server};
use super::{cell, query};

/// How a table's rows travel.
pub struct Storage {
    /// COPY passes over rules, and refuses views and row-level security.
    pub copies: bool,
    /// LOCK TABLE takes a right on the whole table, which a role with rights on columns lacks.
    pub may_lock: bool,
    /// The server parses times in some column, and would read them in the session's zone.
    pub reads_zone: bool,
    /// For each column, how its cells are staged.
    pub wires: Vec<Wire>,
}

/// The array in which a column's cells are sent, and the type that they are then cast to.
pub struct Wire {
    /// The element's and the array's types, where binary cells are not just text.
    pub binary_oids: Option<(u32, u32)>,
    pub cast: String,
}

/// What `describe.sql` reads, the first release that has it, and what older ones read instead.
const NEWER_CATALOG: [(&str, Release, &str); 5] = [
    ("a.attgenerated", Release::V12, "text ''"),
    ("co.collisdeterministic", Release::V12, "true"),
    ("a.attidentity", Release::V10, "text ''"),
    ("row_security_active(c.oid)", Release::V10, "(to_json(c) ->> 'relrowsecurity')::bool IS TRUE"),
    // Greenplum 6 lists its external tables among the ordinary ones.
    (
        "c.relkind",
        Release::V10,
        "CASE to_json(c) ->> 'relstorage' WHEN 'x' THEN 'f' ELSE c.relkind END",
    ),
];

/// What `describe.sql` gives.
#[derive(Deserialize)]
struct Described {
    kind: String,
    volatile: bool,
    copies: bool,
    may_lock: bool,
    intercepts: bool,
    comment: Option<String>,
    cascades_to: Option<String>,
    columns: Vec<Attribute>,
    unique_keys: Vec<UniqueKey>,
}

#[derive(Deserialize)]
struct Attribute {
    number: i64,
    name: String,
    sql_type: String,
    default: Option<String>,
    not_null: bool,
    /// `a` for always, `d` for by default, or empty.
    identity: String,
    generated: bool,
    deterministic: bool,
    /// The type under any domains, then that of its elements if it is an array.
    types: Vec<BaseType>,
}

#[derive(Deserialize)]
pub struct BaseType {
    oid: u32,
    array_oid: u32,
    /// Qualified and without a length, since an explicit cast to `varchar(5)` would cut. A time's
    /// precision is kept, since keys that it rounds to one value are one key.
    cast: String,
    name: String,
    built_in: bool,
    is_enum: bool,
    modifier: i32,
}

#[derive(Deserialize)]
struct UniqueKey {
    primary: bool,
    numbers: Vec<i64>,
}

fn one_text(client: &mut Client, sql: &str, params: &[&str]) -> Result<Option<String>> {
    Ok(query(client, sql, params)?.rows.into_iter().flatten().flatten().next())
}

/// A relation of what `function` finds under each of so many parameters, as `found`. Before 9.6,
/// `to_regclass` and its like take a parameter but no text.
pub fn looked_up(function: &str, count: usize) -> String {
    let calls = Vec::from_iter((1..=count).map(|number| format!("{function}(${number})")));
    format!("unnest(ARRAY[{}]::oid[]) AS names (found)", calls.join(", "))
}

pub fn schema_of(client: &mut Client, table: &str) -> Result<String> {
    let sql = "
        SELECT coalesce((
            SELECT nspname FROM pg_catalog.pg_class c
            JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            JOIN generate_subscripts(current_schemas(false), 1) AS place
              ON nspname = (current_schemas(false))[place]
            WHERE lower(relname) = lower($1) AND relkind IN ('r', 'p', 'v')
            ORDER BY relname <> $1, place LIMIT 1
        ), current_schema())";
    one_text(client, sql, &[table])?.ok_or_else(|| {
        Error::fatal("the role's search_path holds no schema that it may use")
            .remedy(format!("name the schema, as in --table myschema.{table}"))
    })
}

pub fn tables_named(client: &mut Client, name: &str) -> Result<Vec<TableName>> {
    let sql = "
        SELECT nspname, relname FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE lower(relname) = lower($1) AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND has_schema_privilege(n.oid, 'USAGE')
        ORDER BY 1, 2";
    let rows = query(client, sql, &[name])?.rows.into_iter();
    Ok(rows
        .filter_map(|mut row| Some(TableName { name: row.pop()??, schema: row.pop()? }))
        .collect())
}

/// The names are quoted.
pub fn revisions(client: &mut Client, names: &[String]) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT (SELECT string_agg(concat_ws(':', attrelid, attnum, xmin), ',' ORDER BY attnum) \
         FROM pg_catalog.pg_attribute WHERE attrelid = found AND attnum > 0) FROM {}",
        looked_up("to_regclass", names.len())
    );
    let reply = client.query(&sql, &Vec::from_iter(names.iter().map(|name| Param::Text(name))));
    let rows = reply.map_err(classify_hold)?.rows.into_iter();
    Ok(rows.flatten().map(Option::unwrap_or_default).collect())
}

pub fn describe(
    client: &mut Client,
    server: &Server,
    name: &TableName,
) -> Result<Option<(Table, Storage)>> {
    let (quoted, (_, lock_rights)) = (server.table(name), server.holding_lock());
    let lacking = NEWER_CATALOG.iter().filter(|(_, since, _)| server.release < *since);
    let sql = lacking.fold(include_str!("describe.sql").to_owned(), |sql, (newer, _, older)| {
        sql.replace(newer, older)
    });
    // Read first, so that a change in between makes the description look stale, never fresh.
    let revision = revisions(client, std::slice::from_ref(&quoted))?.concat();
    let Some(json) = one_text(client, &sql, &[&quoted, lock_rights])? else {
        return Ok(None);
    };
    let described: Described = serde_json::from_str(&json)
        .map_err(|error| Error::fatal(format!("cannot read the catalog for {name}: {error}")))?;
    if !matches!(described.kind.as_str(), "r" | "p" | "v") {
        return Err(Error::usage(format!("{name} is neither a table nor a view of this database"))
            .remedy("name another with --table"));
    }

    let attributes = &described.columns;
    let written = || attributes.iter().filter(|attribute| !attribute.generated);
    let parsed = || written().filter(|attribute| !has_binary_form(&column_type(&attribute.types)));
    // COPY is binary or text as a whole, so one column that only the server can parse decides.
    let binary = parsed().next().is_none();
    let is_view = described.kind == "v";
    let storage = Storage {
        copies: described.copies,
        may_lock: described.may_lock && (!is_view || server.release >= Release::V12),
        reads_zone: (parsed().flat_map(|attribute| &attribute.types))
            .any(|ty| ty.name.starts_with("tstz") || ty.name.ends_with("tz")),
        wires: attributes.iter().filter_map(|it| Some(wire(it.types.first()?))).collect(),
    };

    let places = |key: &UniqueKey| -> Option<Vec<usize>> {
        key.numbers.iter().map(|&n| attributes.iter().position(|it| it.number == n)).collect()
    };
    let primary_key = described.unique_keys.iter().find(|key| key.primary).and_then(places);
    let table = Table {
        name: name.clone(),
        columns: attributes.iter().map(|attribute| column(attribute, binary, is_view)).collect(),
        primary_key: primary_key.unwrap_or_default(),
        unique_keys: described.unique_keys.iter().filter_map(places).collect(),
        ours: described.comment.is_some_and(|comment| comment.contains(Table::MARK)),
        cascades_to: described.cascades_to,
        intercepts: described.intercepts,
        volatile: described.volatile,
        as_text: !binary,
        revision,
    };
    Ok(Some((table, storage)))
}

fn column(attribute: &Attribute, binary: bool, in_view: bool) -> Column {
    let ty = column_type(&attribute.types);
    let base = attribute.types.first().map_or("", |base| base.name.as_str());
    let encode: Encode = match (binary, base) {
        (true, "jsonb") => cell::jsonb,
        (true, _) => cell::binary,
        (false, _) => cell::text,
    };
    let absent = match &attribute.default {
        _ if !attribute.identity.is_empty() || in_view => Absent::Opaque,
        Some(default) => Absent::Default(format!("CAST(({default}) AS {})", attribute.sql_type)),
        None if attribute.not_null => Absent::Refused,
        None => Absent::Null,
    };
    let exact = match ty {
        Type::Text { .. } => attribute.deterministic && !matches!(base, "bpchar" | "citext"),
        Type::Float32 | Type::Float64 | Type::Decimal(_) | Type::Json => false,
        _ => has_binary_form(&ty),
    };
    let takes = match attribute.identity.as_str() {
        _ if attribute.generated => Takes::Never,
        "a" => Takes::OnInsert,
        _ => Takes::Always,
    };
    let (name, sql_type) = (attribute.name.clone(), attribute.sql_type.clone());
    // A domain over an enum has no operators.
    let compared_as = attribute.types.first().filter(|it| it.is_enum).map(|it| it.cast.clone());
    Column { name, ty, sql_type, absent, takes, exact, compared_as, encode }
}

fn has_binary_form(ty: &Type) -> bool {
    !matches!(ty, Type::Array(_) | Type::Other)
}

fn wire(base: &BaseType) -> Wire {
    Wire {
        binary_oids: base.built_in.then_some((base.oid, base.array_oid)),
        cast: base.cast.clone(),
    }
}

pub fn column_type(types: &[BaseType]) -> Type {
    let base = match types {
        [base] => base,
        [] => return Type::Other,
        [_array, element @ ..] => return Type::Array(Box::new(column_type(element))),
    };
    // A modifier of -1 is none. Those of lengths are offset by the size of a value's header.
    let modifier = u32::try_from(base.modifier).ok();
    let length = modifier.and_then(|modifier| modifier.checked_sub(4));
    let precision = modifier.map_or(6, |digits| digits.min(6) as u8);
    match base.name.as_str() {
        _ if base.is_enum => Type::TEXT,
        "citext" => Type::TEXT,
        _ if !base.built_in => Type::Other,
        "bool" => Type::Bool,
        "int2" => Type::Int16,
        "int4" => Type::Int32,
        "int8" => Type::Int64,
        "float4" => Type::Float32,
        "float8" => Type::Float64,
        "numeric" => Type::Decimal(length.map_or(Digits::All, |packed| Digits::Fixed {
            precision: (packed >> 16) as u16,
            // Eleven bits with a sign.
            scale: ((packed & 0x7ff) as i16 ^ 1024) - 1024,
        })),
        "text" | "varchar" | "bpchar" => Type::Text { max_chars: length },
        "name" => Type::Text { max_chars: Some(63) },
        "char" => Type::Text { max_chars: Some(1) },
        "bytea" => Type::Bytes,
        "date" => Type::Date,
        "timestamp" => Type::Timestamp { zoned: false, precision },
        "timestamptz" => Type::Timestamp { zoned: true, precision },
        "uuid" => Type::Uuid,
        "json" | "jsonb" => Type::Json,
        _ => Type::Other,
    }
}
