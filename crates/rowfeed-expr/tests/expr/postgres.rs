//! Generated expressions give what a real PostgreSQL gives, and fail where it fails.

use std::fmt::Write;

use bumpalo::Bump;
use fastrand::Rng;
use rowfeed_expr::Query;
use rowfeed_model::convert::Conversion;
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Value};
use rowfeed_testkit::Postgres;

use crate::generator::{COLUMNS_PER_KIND, KINDS, Kind, every_form};
use crate::rows;

const ZONE: &str = "America/New_York";
const ROUNDS: usize = 24;

/// Only data exceptions, class 22, are caught: an expression that PostgreSQL cannot type is a bug here.
const ATTEMPT: &str = "
    CREATE FUNCTION attempt(expression text, round int) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE result text;
    BEGIN
        EXECUTE format('SELECT (%s)::text FROM input WHERE round = %s', expression, round) INTO result;
        RETURN coalesce('=' || encode(convert_to(result, 'UTF8'), 'hex'), 'null');
    EXCEPTION WHEN data_exception THEN RETURN 'failed';
    END $$;";

#[derive(Debug, PartialEq)]
enum Answer {
    Text(String),
    Null,
    Failed,
}

fn columns() -> Vec<(String, &'static Kind)> {
    let of_kind = |kind: &'static Kind| {
        (0..COLUMNS_PER_KIND).map(move |n| (format!("{}{n}", kind.name), kind))
    };
    KINDS.iter().flat_map(of_kind).collect()
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn field<'a>(name: &'a str, kind: &Kind, text: Option<&'a str>, arena: &'a Bump) -> Field<'a> {
    let value = text.map_or(Value::Null, |text| match kind.name {
        "text" => Value::Text(text),
        "num" => Value::Decimal(text),
        _ => {
            Conversion::to(kind.sql_type.parse().unwrap()).apply(Value::Text(text), arena).unwrap()
        }
    });
    Field { name, value }
}

fn ours(expression: &str, fields: &[Field], zone: &Zone) -> Answer {
    let query = Query::compile(&format!("SELECT ({expression})::text AS x"), zone)
        .unwrap_or_else(|e| panic!("{e}"));
    match rows(&query, fields, &Bump::new()).map(|rows| rows[0][0].value) {
        Ok(Value::Text(text)) => Answer::Text(text.to_owned()),
        Ok(_) => Answer::Null,
        Err(_) => Answer::Failed,
    }
}

fn theirs(line: &str) -> Answer {
    match line.strip_prefix('=') {
        Some(digits) => Answer::Text(String::from_utf8(hex::decode(digits).unwrap()).unwrap()),
        None if line == "null" => Answer::Null,
        None => Answer::Failed,
    }
}

/// `ROWFEED_SEED` tries other expressions.
#[test]
fn generated_expressions_agree_with_postgres() {
    let seed = std::env::var("ROWFEED_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, zone, columns) = (Rng::with_seed(seed), Zone::parse(ZONE).unwrap(), columns());
    let definitions: Vec<_> =
        columns.iter().map(|(name, kind)| format!("{name} {}", kind.sql_type)).collect();
    let mut script = format!(
        "SET timezone = '{ZONE}'; CREATE TABLE input (round int, {}); {ATTEMPT}",
        definitions.join(", ")
    );

    let mut cases = Vec::new();
    for round in 0..ROUNDS {
        let cells: Vec<_> = columns
            .iter()
            .map(|(_, kind)| rng.choice(kind.values).copied().filter(|_| rng.usize(..10) > 0))
            .collect();
        let literals: Vec<_> =
            cells.iter().map(|cell| cell.map_or("NULL".into(), quoted)).collect();
        writeln!(script, "INSERT INTO input VALUES ({round}, {});", literals.join(", ")).unwrap();

        let arena = Bump::new();
        let fields: Vec<_> = columns
            .iter()
            .zip(&cells)
            .map(|((name, kind), cell)| field(name, kind, *cell, &arena))
            .collect();
        for expression in every_form(&mut rng, round % 3) {
            writeln!(script, "SELECT attempt({}, {round});", quoted(&expression)).unwrap();
            let read =
                columns.iter().zip(&literals).filter(|((name, _), _)| expression.contains(name));
            let read: Vec<_> =
                read.map(|((name, _), literal)| format!("{name} = {literal}")).collect();
            cases.push((
                format!("{expression} where {}", read.join(", ")),
                ours(&expression, &fields, &zone),
            ));
        }
    }

    let answers: Vec<_> = Postgres::shared().database().sql(&script).lines().map(theirs).collect();
    assert_eq!(answers.len(), cases.len());
    let with_value = answers.iter().filter(|answer| matches!(answer, Answer::Text(_))).count();
    assert!(
        with_value > cases.len() / 2 && answers.contains(&Answer::Failed),
        "the cases prove too little"
    );

    let differing = cases.iter().zip(&answers).filter(|((_, ours), theirs)| ours != *theirs);
    let mut report: Vec<_> = differing
        .map(|((case, ours), theirs)| format!("{case}\n    {ours:?}, not {theirs:?}"))
        .collect();
    report.sort_by_key(String::len);
    assert!(
        report.is_empty(),
        "seed {seed}: {} of {} differ\n{}",
        report.len(),
        cases.len(),
        report[..report.len().min(30)].join("\n")
    );
}
