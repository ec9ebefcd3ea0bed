//! A mapping that is lowered to a direct COPY gives what the server would have given.
//!
//! A filter, even one that is always true, leaves all of a mapping to the server.

use fastrand::Rng;

use super::{job, load, table};
use crate::support::{Scene, lines};

/// A column's type, and an expression over `j`.
const SHAPES: &[(&str, &str)] = &[
    ("text", "j->>'a'"),
    ("text", "(j->'a')::text AS a"),
    ("text", "j->'b'->>'a'"),
    ("text", "j #>> '{b,a}'"),
    ("text", "j#>>'{b, 0}'"),
    ("text", "j::jsonb->>'a'"),
    ("text", "(j->>'a')::int"),
    ("text", "(j->>'a')::varchar(2)"),
    ("text", "j"),
    ("varchar(3)", "j->>'a'"),
    ("char(3)", "(j->>'a')::char(3)"),
    ("int", "CAST(J ->> 'a' AS integer)"),
    ("smallint", "(j->>'a')::bigint"),
    ("bigint", "(j->>'a')::int2"),
    ("int", "(j->>'a')::numeric"),
    ("numeric(4,1)", "(j->>'a')::decimal"),
    ("numeric", "(j->>'a')::numeric(4,1)"),
    ("float8", "(j->>'a')::int"),
    ("real", "(j->>'a')::float4"),
    ("boolean", "(j->>'a')::bool"),
    ("timestamptz(0)", "(j->>'a')::timestamp with time zone"),
    ("timestamptz", "(j->>'a')::timestamp"),
    ("bytea", "j->>'a'"),
    ("json", "j->'b'"),
    ("jsonb", "j #> '{b,a}'"),
    ("jsonb", "(j->>'a')::jsonb"),
    ("jsonb", "j"),
];

#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "null", "true", "0", "-0", "-0.0", "7", "-12", "1.50", "1.25", "1e2", "1E-2", "40000",
    "3000000000", "1e999999", "1e-99999", "123456789012345678901234567890", r#""""#, r#""7""#,
    r#"" 07 ""#, r#""+7""#, r#""t""#, r#""null""#, r#""ab  ""#, r#""éééé""#, r#""\\N""#,
    r#""a\tb\n\"\/""#, r#""\\x41""#, r#""\\u0000""#, r#""\u00e9\ud83d\ude00""#,
    r#""2025-01-02 03:04:05.6+09""#, r#""{\"z\": 1.0, \"y\":2}""#,
];
const BROKEN: &[&str] = &[
    r#""\u0000""#,
    r#""\ud83d""#,
    r#""\\ud83d\ude00""#,
    r#""\x""#,
    "01",
    "1.",
    "-",
    "1e",
    "NaN",
    "tru",
    "[1,]",
    "{1:2}",
    "1 2",
];

fn value(rng: &mut Rng, depth: usize) -> String {
    match rng.usize(..40) {
        0 => BROKEN[rng.usize(..BROKEN.len())].to_owned(),
        1..4 if depth > 0 => format!("[{}, {} ]", value(rng, depth - 1), value(rng, depth - 1)),
        4..8 if depth > 0 => object(rng, depth - 1),
        _ => SCALARS[rng.usize(..SCALARS.len())].to_owned(),
    }
}

fn object(rng: &mut Rng, depth: usize) -> String {
    let keys = [
        &["a", "b"][..],
        &["b", "z", "a"],
        &["a"],
        &["b", "a", "b"],
        &["\\u0061", "0"],
        &["a", "a"],
        &[],
    ];
    let members = keys[rng.usize(..keys.len())].iter().map(|&key| match key {
        "b" if depth > 0 && rng.usize(..4) > 0 => format!("\"b\":{}", object(rng, depth - 1)),
        _ => format!("\"{key}\" : {}", value(rng, depth)),
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// The rows, and the rejects' lines and reasons.
fn result(scene: &Scene, keys: &str, expression: &str, input: &str) -> (String, String) {
    job(scene, keys, &[("id", "id"), ("v", expression)]);
    let outcome = load(scene, input);
    assert_eq!(outcome.summaries().len(), 1, "{outcome}");
    let rows = scene.sql("SELECT id, to_json(v::text) FROM t");
    let rejects = scene.sql("SELECT line, reason FROM rowfeed_rejects ORDER BY line");
    scene.sql("TRUNCATE t, rowfeed_rejects");
    (rows, rejects)
}

fn agrees_with_the_server(source_type: &str, seed: u64) {
    let (scene, mut rng) = (table("id int"), Rng::with_seed(seed));
    for (ty, expression) in SHAPES {
        scene.sql(&format!("ALTER TABLE t DROP IF EXISTS v, ADD v {ty}"));
        let input = lines(0..80, |id| {
            let text = if rng.usize(..10) > 0 { object(&mut rng, 2) } else { value(&mut rng, 2) };
            serde_json::json!({"id": id, "j": (id > 0).then_some(text)}).to_string()
        });
        let keys = format!(
            "format: json\nmax_rejects: 80\nsource_columns: [{{name: id}}, {{name: j, type: {source_type}}}]\n"
        );
        let lowered = result(&scene, &keys, expression, &input);
        let unlowered = result(&scene, &(keys + "filter: 'true'"), expression, &input);
        for (ours, theirs) in [(&lowered.0, &unlowered.0), (&lowered.1, &unlowered.1)] {
            let difference = ours.lines().zip(theirs.lines()).find(|(a, b)| a != b);
            assert_eq!(difference, None, "{expression} into {ty}, of\n{input}");
        }
        assert_eq!(lowered, unlowered, "{expression} into {ty}");
    }
}

#[test]
fn json_is_read_as_the_server_reads_it() {
    agrees_with_the_server("json", 1);
}

#[test]
fn jsonb_is_read_as_the_server_reads_it() {
    agrees_with_the_server("jsonb", 2);
}

/// In this test's own database, `->>` is made to fail.
#[test]
fn common_shapes_never_reach_the_server_as_json() {
    let scene = table("id bigint, name varchar(9), key bytea");
    scene.sql(&format!(
        "CREATE FUNCTION trap(json, text) RETURNS text LANGUAGE plpgsql
         AS $$ BEGIN RAISE 'the server was asked'; END $$;
         CREATE OPERATOR ->> (FUNCTION = trap, LEFTARG = json, RIGHTARG = text);
         ALTER DATABASE {} SET search_path = public, pg_catalog",
        scene.database().name()
    ));
    let keys = "format: json\nsource_columns: [{name: key, type: bytea}, {name: j, type: json}]";
    job(
        &scene,
        keys,
        &[("id", "(j->>'id')::int"), ("name", "(j->'a'->>'b')::text"), ("key", "key")],
    );
    let input = r#"{"key":"k","j":{"id":1,"a":{"b":"\u00e9"}}}
{"key":"k","j":{"id":"02"}}
"#;
    load(&scene, input).loaded_and_rejected(1, 1).says("the server was asked");
    assert_eq!(scene.sql("SELECT * FROM t"), "1|é|\\x6b");
}
