//! Every type of column loads, on each of the paths that rows can take.

use crate::support::{Scene, lines};

const USER_TYPES: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'so so');
    CREATE TYPE pair AS (n int, s text);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE DOMAIN code AS varchar(3);
    CREATE DOMAIN pairs AS pair[];";

/// Loads JSON values into a column of each type, by COPY, through a stage (which mixed defaults
/// take) and as updates. `good` pairs a value with the text that it must be stored as.
#[track_caller]
fn takes(scene: &Scene, ty: &str, good: &[(&str, &str)], bad: &[&str]) {
    let values = good.iter().map(|(value, _)| value).chain(bad);
    let records = |rest: fn(usize) -> &'static str| {
        lines(values.clone().enumerate(), |(id, v)| {
            format!("{{\"id\":{id},\"v\":{v}{}}}", rest(id))
        })
    };
    let expected = lines(good, |(_, stored)| (*stored).to_owned());
    let stored_rows =
        format!("INSERT INTO t (id) SELECT generate_series(0, {})", values.clone().count());
    for (before, records, mode) in [
        ("", records(|_| ""), "append"),
        ("", records(|id| ["", ",\"d\":1"][id % 2]), "append"),
        (&stored_rows, records(|_| ""), "upsert"),
    ] {
        scene.sql(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v {ty}, d int DEFAULT 0);
             {before}"
        ));
        let outcome =
            scene.rowfeed(&format!("load - --table t --mode {mode}")).run_with_input(records);
        let stored = scene.sql("SELECT v FROM t WHERE v::text IS NOT NULL ORDER BY id");
        assert_eq!(stored + "\n", expected, "{ty}: {outcome}");
        outcome.loaded_and_rejected(good.len() as u64, bad.len() as u64);
    }
}

fn scene() -> Scene {
    let scene = Scene::postgres();
    scene.sql(USER_TYPES);
    scene
}

#[test]
fn numbers_keep_their_edges() {
    let scene = &scene();
    takes(scene, "smallint", &[("-32768", "-32768"), ("3e2", "300")], &["32768", "1.5"]);
    takes(scene, "real", &[("0.1", "0.1"), ("\"-Infinity\"", "-Infinity")], &["1e39", "1e-50"]);
    let numerics = [
        ("0", "0"),
        ("-0.00", "0.00"),
        ("10000", "10000"),
        ("0.00001", "0.00001"),
        ("-99999999.99990", "-99999999.99990"),
        ("1e20", "100000000000000000000"),
        ("\"NaN\"", "NaN"),
        ("\"-Infinity\"", "-Infinity"),
    ];
    takes(scene, "numeric", &numerics, &["1e131072", "1e-16384"]);
    takes(scene, "numeric(4,2)", &[("99.994", "99.99"), ("-0.005", "-0.01")], &["99.995"]);
    takes(scene, "money", &[("1234.5", "$1,234.50"), ("\"$3\"", "$3.00")], &["1e30", "\"x\""]);
}

#[test]
fn text_is_never_cut() {
    let scene = &scene();
    let (fitting, long) = ([("\"éé\"", "éé"), ("123", "123")], ["\"abcd\"", "\"abc \""]);
    takes(scene, "varchar(3)", &fitting, &long);
    takes(scene, "code", &fitting, &long);
    takes(scene, "char(3)", &[("\"a\"", "a  ")], &["\"abcd\""]);
    takes(scene, "varchar(3)[]", &[("[\"abc\"]", "{abc}")], &["[\"abcd\"]", "\"{abcd}\""]);
    takes(scene, "bit(3)", &[("\"101\"", "101")], &["\"1011\"", "\"1\""]);
}

#[test]
fn the_catalogs_own_text_types_are_never_cut() {
    let scene = &scene();
    takes(scene, "name", &[("\"a\"", "a")], &[&format!("\"{}\"", "n".repeat(64))]);
    takes(scene, "\"char\"", &[("\"a\"", "a")], &["\"ab\""]);
}

#[test]
fn json_bytes_and_uuids_load() {
    let scene = &scene();
    let documents = [("{\"a\": [1.50]}", "{\"a\": [1.50]}"), ("\"x\"", "\"x\""), ("true", "true")];
    takes(scene, "json", &documents, &[]);
    takes(scene, "jsonb", &documents, &["[\"\\u0000\"]", "[1e999999]"]);
    takes(
        scene,
        "bytea",
        &[(r#""\\x00ff""#, "\\x00ff"), ("\"a\\u0000\"", "\\x6100")],
        &[r#""\\xz""#],
    );
    let uuid = "0a1b2c3d-0000-4000-8000-00000000000f";
    takes(scene, "uuid", &[(&format!("{:?}", uuid.replace('-', "")), uuid)], &["\"0a1b\""]);
}

#[test]
fn arrays_load_from_json_and_from_literals() {
    let scene = &scene();
    let integers =
        [("[1,null]", "{1,NULL}"), ("\"{3}\"", "{3}"), ("[]", "{}"), ("[[1],[2]]", "{{1},{2}}")];
    takes(scene, "int[]", &integers, &["[1.5]", "[[1],2]", "\"{1\"", "7"]);
    let texts =
        [(r#"["a,b","NULL","\"\\","","\t"]"#, "{\"a,b\",\"NULL\",\"\\\"\\\\\",\"\",\"\t\"}")];
    takes(scene, "text[]", &texts, &["[\"\\u0000\"]"]);
    takes(scene, "jsonb[]", &[("[[1],{}]", "{[1],\"{}\"}")], &[]);
    takes(scene, "bytea[]", &[(r#"["\\x00"]"#, r#"{"\\x00"}"#)], &[]);
    takes(scene, "mood[]", &[("[\"so so\"]", "{\"so so\"}")], &["[\"glad\"]"]);
    takes(scene, "positive[]", &[("[1]", "{1}")], &["[0]"]);
}

#[test]
fn the_users_own_types_load() {
    let scene = &scene();
    takes(scene, "mood", &[("\"so so\"", "so so")], &["\"glad\"", "1"]);
    takes(scene, "positive", &[("1", "1")], &["0", "\"x\""]);
    takes(scene, "pair", &[("\"(1,a)\"", "(1,a)")], &["\"(x,a)\"", "\"1\""]);
    takes(scene, "pairs", &[("[\"(1,a)\"]", "{\"(1,a)\"}")], &["[1]"]);
}

#[test]
fn types_that_the_server_parses_load() {
    let scene = &scene();
    takes(
        scene,
        "inet",
        &[("\"10.0.0.1/8\"", "10.0.0.1/8"), ("\"::1\"", "::1")],
        &["\"10.0.0.256\""],
    );
    takes(scene, "interval", &[("\"P1DT2H\"", "1 day 02:00:00")], &["\"soon\""]);
    takes(scene, "time", &[("\"9:30 PM\"", "21:30:00")], &["\"25:00\""]);
    takes(scene, "int4range", &[("\"[1,5]\"", "[1,6)"), ("\"empty\"", "empty")], &["\"[5,1]\""]);
    takes(scene, "point", &[("\"(1,2)\"", "(1,2)")], &["\"(1\""]);
    takes(scene, "daterange", &[("\"[2025-04-03,)\"", "[2025-04-03,)")], &["\"[03/04/2025,)\""]);
}

#[test]
fn a_value_with_a_syntax_error_is_a_reject() {
    let scene = &scene();
    takes(scene, "tsvector", &[("\"b a:1\"", "'a':1 'b'")], &["\"a:x\""]);
    takes(scene, "jsonpath", &[("\"$.a\"", "$.\"a\"")], &["\"$$\""]);
}

#[test]
fn times_that_the_server_parses_ignore_its_zone() {
    let scene = &scene();
    let array = "{\"2024-01-01 10:00:00+00\"}";
    takes(
        scene,
        "timestamptz[]",
        &[("[\"2024-01-01 10:00\"]", array), ("\"{2024-01-01 10:00}\"", array)],
        &[],
    );
    takes(scene, "tstzrange", &[("\"[2024-01-01,)\"", "[\"2024-01-01 00:00:00+00\",)")], &[]);
    takes(scene, "timetz", &[("\"10:00\"", "10:00:00+00")], &[]);
}

#[test]
fn times_in_an_array_from_json_take_the_jobs_zone() {
    let scene = Scene::postgres();
    scene.sql("CREATE TABLE t (one timestamptz, many timestamptz[], span tstzrange)");
    let time = "2024-01-01 10:00";
    scene.write("t.jsonl", format!(r#"{{"one":"{time}","many":["{time}"],"span":"[{time},)"}}"#));
    scene.run("load t.jsonl --zone Asia/Tokyo").loaded(1);
    let utc = "2024-01-01 01:00:00+00";
    assert_eq!(scene.sql("SELECT one, many[1], lower(span) FROM t"), [utc; 3].join("|"));
}

#[test]
fn keys_of_any_type_are_matched_by_value() {
    let scene = scene();
    for (ty, first, same) in [
        ("inet", "\"::1\"", "\"0::1\""),
        ("char(4)", "\"a\"", "\"a \""),
        ("mood", "\"sad\"", "\"sad\""),
        ("int[]", "[1]", "\"{ 1 }\""),
        ("jsonb", "{\"a\":1,\"b\":2}", "{\"b\":2,\"a\":1}"),
        ("numeric(4,1)", "1.04", "1"),
        ("timestamptz(0)", "\"2024-01-01T09:00:00.2+09:00\"", "\"2024-01-01\""),
        ("time(0)", "\"10:00:00.2\"", "\"10:00:00.3\""),
        ("real", "0.1", "0.10000000001"),
    ] {
        scene.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (k {ty}, v int)"));
        for _ in ["inserts", "updates"] {
            let records = format!("{{\"k\":{first},\"v\":1}}\n{{\"k\":{same},\"v\":2}}\n");
            scene
                .rowfeed("load - --table t --mode upsert --key k")
                .run_with_input(records)
                .loaded(2);
            assert_eq!(scene.sql("SELECT v FROM t"), "2", "{ty}");
        }
    }
}
