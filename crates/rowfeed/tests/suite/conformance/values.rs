//! No value changes silently.

use crate::support::{Dialect, Scene, in_every_dialect};

in_every_dialect!(direct:
    nul_never_cuts_a_string,
    bytes_load_as_text_only_if_they_are_utf8,
    big_integers_keep_every_digit_or_are_rejected,
    long_decimals_keep_every_digit,
    nan_and_infinity_are_never_null,
    a_number_is_no_time_until_its_unit_is_declared,
    ambient_zones_change_nothing,
    awkward_text_is_stored_exactly,
    an_ambiguous_date_is_never_guessed,
);

fn nul_never_cuts_a_string(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, s text, j jsonb)");
    let records = r#"{"id":1,"s":"a\u0000b"}
        {"id":2,"j":{"k":"\u0000"}}
        {"id":3,"s":"fine"}"#;
    scene.write("t.jsonl", records);
    let outcome = scene.run("load t.jsonl");
    match scene.dialect() {
        Dialect::Postgres => {
            outcome.loaded_and_rejected(1, 2);
            assert_eq!(scene.sql("SELECT id FROM t"), "3");
        }
        Dialect::Sqlite => {
            outcome.loaded(3);
            assert_eq!(scene.sql("SELECT hex(s) FROM t WHERE id = 1"), "610062");
        }
    }
}

fn bytes_load_as_text_only_if_they_are_utf8(scene: &Scene) {
    scene.sql("CREATE TABLE t (s text)");
    scene.write("t.msgpack", b"\x81\xa1s\xc4\x03c\xc3\xa9\x81\xa1s\xa3a\xffb\x81\xa1s\xa1z");
    scene.run("load t.msgpack").loaded_and_rejected(2, 1);
    assert_eq!(scene.sql("SELECT s FROM t ORDER BY s"), "cé\nz");
    assert_eq!(scene.run("rejects list --json").json_lines()[0]["record_hex"], "81a173a361ff62");
}

fn big_integers_keep_every_digit_or_are_rejected(scene: &Scene) {
    scene.sql("CREATE TABLE t (n bigint, j jsonb)");
    let records = r#"{"n":9007199254740993,"j":[9007199254740993]}
        {"n":18446744073709551615}
        {"n":-9223372036854775808}"#;
    scene.write("t.jsonl", records);
    scene.run("load t.jsonl").loaded_and_rejected(2, 1);
    assert_eq!(
        scene.sql("SELECT * FROM t ORDER BY n"),
        "-9223372036854775808|NULL\n9007199254740993|[9007199254740993]"
    );
}

fn long_decimals_keep_every_digit(scene: &Scene) {
    let digits = "0.1234567890123456789012345678901234";
    scene.write("t.jsonl", format!("{{\"n\":{digits},\"big\":18446744073709551615}}\n"));
    scene.run("load t.jsonl").loaded(1);
    assert_eq!(scene.sql("SELECT * FROM t"), format!("{digits}|18446744073709551615"));

    scene.sql("CREATE TABLE own (n numeric, big text)");
    scene.run("load t.jsonl --table own");
    match scene.dialect() {
        Dialect::Postgres => assert_eq!(scene.sql("SELECT n FROM own"), digits),
        Dialect::Sqlite => assert_eq!(scene.rejected_lines(), "1"),
    }
}

fn nan_and_infinity_are_never_null(scene: &Scene) {
    scene.sql("CREATE TABLE t (f double precision, n numeric, at timestamptz)");
    scene.write("t.csv", "f,n,at\nNaN,1,2024-01-01\n1,NaN,2024-01-01\nInfinity,1,-infinity\n");
    let outcome = scene.run("load t.csv");
    match scene.dialect() {
        Dialect::Postgres => outcome.loaded(3),
        Dialect::Sqlite => outcome.loaded_and_rejected(1, 2),
    };
    assert_eq!(scene.count("t WHERE f IS NULL OR n IS NULL OR at IS NULL"), 0);
    assert_eq!(scene.count("t WHERE f > 1e308 AND at = '-infinity'"), 1);
}

fn a_number_is_no_time_until_its_unit_is_declared(scene: &Scene) {
    scene.sql("CREATE TABLE t (a timestamp, b timestamp)");
    let records = r#"{"a":1700000000123,"b":1700000000123456}
        {"a":1700000000123456,"b":0}"#;
    scene.write("t.jsonl", records);
    scene.run("load t.jsonl").loaded_and_rejected(0, 2);
    scene.write("job.yml", "from: t.jsonl\ncolumns: [{name: a, epoch: ms}, {name: b, epoch: us}]");
    scene.run("run job.yml --table t --again").loaded_and_rejected(1, 1);
    assert_eq!(scene.sql("SELECT * FROM t"), "2023-11-14 22:13:20.123|2023-11-14 22:13:20.123456");
}

fn ambient_zones_change_nothing(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, zoned timestamptz, plain timestamp)");
    let (offset, bare) = ("2024-03-10T02:30:00.123456+05:30", "2024-03-10T02:30:00.123456");
    scene.write("t.csv", format!("id,zoned,plain\n1,{offset},{offset}\n2,{bare},{bare}\n"));
    let rows = || scene.sql(&format!("SELECT {}, plain FROM t ORDER BY id", scene.utc("zoned")));
    let load = |flags| {
        let load = scene.rowfeed(&format!("load t.csv --mode replace {flags}"));
        load.env("TZ", "America/New_York").env("PGTZ", "Australia/Eucla").run().loaded(2);
    };
    let first = "2024-03-09 21:00:00.123456|2024-03-09 21:00:00.123456";
    load("");
    assert_eq!(rows(), format!("{first}\n2024-03-10 02:30:00.123456|2024-03-10 02:30:00.123456"));
    load("--zone Europe/Paris");
    assert_eq!(rows(), format!("{first}\n2024-03-10 01:30:00.123456|2024-03-10 02:30:00.123456"));
}

fn awkward_text_is_stored_exactly(scene: &Scene) {
    let texts = ["", " ", "\\N", "\\.", "a\tb\nc\\", "NULL", "'); --", "\"", "007", "1e3", "😀"];
    scene.sql("CREATE TABLE t (id int PRIMARY KEY, s text)");
    for (text, id) in texts.iter().zip(1..) {
        scene.append("t.jsonl", format!("{}\n", serde_json::json!({"id": id, "s": text})));
    }
    for _ in ["inserts", "updates"] {
        scene.run("load t.jsonl --mode upsert --again").loaded(texts.len() as u64);
        assert_eq!(scene.sql("SELECT s FROM t ORDER BY id"), texts.join("\n"));
    }
}

fn an_ambiguous_date_is_never_guessed(scene: &Scene) {
    scene.write("t.csv", "id,day\n1,03/04/2025\n");
    scene.run("load t.csv").loaded(1).says("--date-order");
    assert_eq!(scene.sql("SELECT day FROM t"), "03/04/2025");
}
