//! What PostgreSQL cannot judge: values without a declared type, our own functions, and limits.

use bumpalo::Bump;
use rowfeed_expr::Query;
use rowfeed_model::time::Zone;
use rowfeed_model::{DecimalMark, Field, Spelling, Value};

use crate::{compile, csv_fields, json_fields, rows, run, shown};

/// Each expression's value as JSON, or its flaw.
#[track_caller]
fn check(fields: &[Field], cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let row = shown(&format!("SELECT {expression} AS v"), fields);
        let value = row.strip_prefix(r#"{"v":"#).and_then(|row| row.strip_suffix('}'));
        assert_eq!(value.or(row.strip_prefix(r#"column "v": "#)), Some(*expected), "{expression}");
    }
}

#[test]
fn a_cell_is_what_its_context_needs() {
    let cells = [
        ("zip", "01234"),
        ("price", "1.50"),
        ("qty", "10"),
        ("nine", "9"),
        ("at", "2024-03-09T21:00:00+09:00"),
        ("day", "2024-03-09"),
        ("word", "n/a"),
        ("yes", "TRUE"),
        ("doc", r#"{"k":[5]}"#),
        ("blank", " "),
    ];
    check(
        &csv_fields(&cells),
        &[
            ("price || ''", r#""1.50""#),
            ("length(zip)", "5"),
            ("zip = '1234'", "false"),
            ("zip = 1234", "true"),
            ("price = '1.5'", "false"),
            ("price * qty", "15.00"),
            ("price::int", "2"),
            ("qty > nine", "true"),
            ("qty = word", "false"),
            ("at = '2024-03-09 12:00'", "true"),
            ("day < at", "true"),
            ("day + 1", r#""2024-03-10""#),
            ("yes AND true", "true"),
            ("doc.k[0]", "5"),
            ("json_build_array(zip, qty, yes)", r#"["01234",10,true]"#),
            ("blank + 1", "null"),
            ("word + 1", r#""n/a" is not a number"#),
            ("word > '2024-01-01'", r#"cannot compare "n/a" with the date 2024-01-01"#),
            ("TRY_CAST(word AS int)", "null"),
        ],
    );
}

#[test]
fn a_selected_cell_is_untouched_and_a_cast_one_is_text() {
    let (query, fields, arena) =
        (compile("SELECT n, n::text AS t"), csv_fields(&[("n", "7")]), Bump::new());
    assert_eq!(
        rows(&query, &fields, &arena).unwrap(),
        [[fields[0], Field { name: "t", value: Value::Text("7") }]]
    );
}

#[test]
fn a_cell_is_read_by_its_columns_spelling_and_never_guessed() {
    let spelling = Spelling { decimal: Some(DecimalMark::Comma), date_order: None };
    check(
        &[Field { name: "n", value: Value::Untyped("1.234,5", spelling) }],
        &[("n * 2", "2469.0")],
    );
    let fields = csv_fields(&[("n", "1,234"), ("d", "03/04/2025")]);
    assert!(shown("SELECT n + 1 AS v", &fields).contains("--decimal"));
    assert!(shown("SELECT d > '2025-01-01' AS v", &fields).contains("--date-order"));
}

#[test]
fn text_converts_if_it_spells_what_is_needed_and_nothing_is_silently_false() {
    let record =
        r#"{"id":5,"n":"12","at":"2024-03-09T21:00:00Z","ok":true,"o":{"a":1},"big":1e999999999}"#;
    check(
        &json_fields(record, &Bump::new()),
        &[
            ("id = '5'", "true"),
            ("n + 1", "13"),
            ("n < '9'", "true"),
            ("at > DATE '2024-03-09'", "true"),
            ("extract(hour FROM at)", "21"),
            ("id = 'five'", r#"cannot compare the number 5 with "five""#),
            ("ok = 1", "cannot compare the boolean true with the number 1"),
            ("o = 1", r#"cannot compare the JSON {"a":1} with the number 1"#),
            ("id AND ok", "the number 5 is not true or false"),
            ("date_trunc('day', id)", "the number 5 is not a time: give its unit with from_epoch"),
            ("id / (id - 5)", "division by zero"),
            ("id * 9223372036854775807", "5 * 9223372036854775807 is out of range for bigint"),
            ("big + 1", "the number is out of range"),
            ("repeat(n, 9999999999)", "the text would be longer than 64 MiB"),
            ("lpad(n, 9999999999)", "the text would be longer than 64 MiB"),
        ],
    );
}

#[test]
fn our_time_functions() {
    check(
        &json_fields(r#"{"ms":1700000000123,"at":"1969-12-31T23:59:59.9995Z"}"#, &Bump::new()),
        &[
            ("from_epoch(ms, 'ms')::text", r#""2023-11-14 22:13:20.123+00""#),
            ("from_epoch(1.5, 's')::text", r#""1970-01-01 00:00:01.5+00""#),
            ("to_epoch(from_epoch(ms, 'ms'), 'ns')", "1700000000123000000"),
            ("to_epoch(at, 'ms')", "-1"),
            ("strftime(at, '%Y%m%d')", r#""19691231""#),
            ("strftime(at, '%F %H %z', 'Asia/Tokyo')", r#""1970-01-01 08 +0900""#),
            ("strptime('09/03/2024', '%d/%m/%Y')", r#""2024-03-09""#),
            (
                "strptime('2024-03-09 09:00', '%F %R', 'Asia/Tokyo')::text",
                r#""2024-03-09 00:00:00+00""#,
            ),
            ("now() BETWEEN current_date AND current_timestamp + INTERVAL '1 minute'", "true"),
            (
                "(from_epoch(ms, 'ms') + INTERVAL '9000 years')",
                "the time is outside the years 1 to 9999",
            ),
        ],
    );
}

#[test]
fn the_session_zone_places_wall_clock_times() {
    let sql =
        "SELECT to_epoch('1970-01-01 09:00', 's') AS a, strftime('2024-01-01T00:00Z', '%H') AS b";
    let (query, arena) =
        (Query::compile(sql, &Zone::parse("Asia/Tokyo").unwrap()).unwrap(), Bump::new());
    let row = rows(&query, &[], &arena).unwrap().remove(0);
    assert_eq!([row[0].value, row[1].value], [Value::Int(0), Value::Text("09")]);
}

#[test]
fn case_maps_one_character_to_one() {
    assert_eq!(
        run("SELECT upper('straße é'), lower('ÉΣ'), initcap('élan vital')", "{}"),
        r#"{"upper":"STRAßE É","lower":"éσ","initcap":"Élan Vital"}"#
    );
}

#[test]
fn random_uuids_are_not_folded() {
    let (query, arena) = (compile("SELECT gen_random_uuid()"), Bump::new());
    let next = || rows(&query, &[], &arena).unwrap()[0][0].value;
    assert!(matches!(next(), Value::Uuid(bytes) if bytes[6] >> 4 == 4));
    assert_ne!(next(), next());
}

/// Extreme values of any type, in any place, give a value or a flaw.
#[test]
fn no_value_makes_an_expression_panic() {
    use rowfeed_model::time::{Date, Timestamp};
    let last = Timestamp { seconds: 253_402_300_799, nanos: 999_999_999 };
    let first = Timestamp { seconds: -62_135_596_800, nanos: 0 };
    let values = [
        Value::Null,
        Value::Bool(true),
        Value::Int(i64::MIN),
        Value::Int(i64::MAX),
        Value::Int(-1),
        Value::Int(0),
        Value::Float(f64::NAN),
        Value::Float(f64::MAX),
        Value::Decimal("-Infinity"),
        Value::Decimal("-1e-999999"),
        Value::Decimal("-170141183460469231731687303715884105728"),
        Value::Text(""),
        Value::Text("é\\"),
        Value::Text("{"),
        Value::Bytes(b"\xff"),
        Value::Date(Date::INFINITY),
        Value::Instant(Timestamp::NEG_INFINITY),
        Value::Instant(last),
        Value::Timestamp(first),
        Value::Uuid([0; 16]),
        Value::Json(" [null, {}] "),
    ];
    let (zone, arena) = (Zone::parse("Asia/Tokyo").unwrap(), Bump::new());
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut values_given, mut flaws) = (0, 0);
    for expression in crate::generator::every_form(&mut rng, 0) {
        let query = Query::compile(&format!("SELECT {expression} AS v"), &zone).unwrap();
        for _ in 0..200 {
            let fields: Vec<_> = query
                .inputs()
                .into_iter()
                .map(|name| Field { name, value: rng.choice(values).unwrap() })
                .collect();
            *rows(&query, &fields, &arena).map_or(&mut flaws, |_| &mut values_given) += 1;
        }
    }
    assert!(values_given > 1000 && flaws > 1000);
}
