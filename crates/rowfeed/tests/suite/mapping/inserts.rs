//! Expressions, filters and their failures, in a load that only adds rows.

use super::{DOCUMENTS, job, load, table, tables};
use crate::support::{Counts, Scene, lines};

#[test]
fn any_expression_gives_a_column_its_value() {
    for scene in tables(
        "n serial, id varchar(9), twice int, tags text[], place int, k date, z int, d text DEFAULT 'd'",
    ) {
        scene.sql("CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql AS 'SELECT 2 * $1'");
        let mapping = [
            ("id", "(j->>'id')::int + 1 as id -- a comment"),
            ("twice", "twice((j->>'id')::int) doubled"),
            ("tags", "array(select json_array_elements_text(j->'tags'))"),
            ("place", "row_number() over (order by (j->>'id')::int desc)"),
            ("k", "'2025-01-02'"),
            ("z", "NULL"),
            ("d", "DEFAULT"),
        ];
        job(&scene, DOCUMENTS, &mapping);
        load(&scene, "{\"id\":1,\"tags\":[\"a\",\"b\\tc\"]}\n{\"id\":5}\n").loaded(2);
        assert_eq!(
            scene.sql("SELECT * FROM t"),
            "1|2|2|{a,\"b\tc\"}|2|2025-01-02|NULL|d\n2|6|10|{}|1|2025-01-02|NULL|d"
        );
    }
}

#[test]
fn a_record_gives_many_rows_or_none_and_its_rows_fall_together() {
    for scene in tables("id int, item int CHECK (item > 0)") {
        let mapping = [("id", "j->>'id'"), ("item", "json_array_elements_text(j->'items')::int")];
        job(&scene, &format!("{DOCUMENTS}filter: (j->>'id')::int <> 3"), &mapping);
        let items = ["[1,2]", "[]", "[\"never read\"]", "[3,\"x\"]", "[4,-1]", "[5]"];
        let input = lines(items.iter().zip(1..), |(items, id)| {
            format!("{{\"id\":{id},\"items\":{items}}}")
        });
        load(&scene, input + "{\"items\":[6]}\n")
            .counted(Counts { loaded: 2, filtered: 3, duplicates: 0, rejected: 2 })
            .says("\"item\"");
        assert_eq!(scene.sql("SELECT * FROM t"), "1|1\n1|2\n6|5");
    }
}

#[test]
fn whatever_an_expression_raises_is_a_reject_that_replays() {
    for scene in tables("id int, v int") {
        scene.sql(
        "CREATE TABLE codes (id int, v int); INSERT INTO codes VALUES (1, 1), (2, 1), (2, 2), (3, 0), (5, 5);
         CREATE FUNCTION code(wanted int) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE found int; BEGIN SELECT v INTO STRICT found FROM codes WHERE id = wanted; RETURN found; END $$",
    );
        job(&scene, DOCUMENTS, &[("id", "j->>'id'"), ("v", "10 / code((j->>'id')::int)")]);
        load(&scene, lines(1..=5, |id| format!("{{\"id\":{id}}}"))).loaded_and_rejected(2, 3);
        scene
            .run("rejects list --table t")
            .says("division by zero")
            .says("more than one row")
            .says("\"v\"");

        scene.sql("DELETE FROM codes WHERE v = 2; INSERT INTO codes VALUES (4, 2)");
        scene.run("rejects replay --table t").loaded_and_rejected(2, 1);
        job(&scene, DOCUMENTS, &[("id", "j->>'id'"), ("v", "-1")]);
        scene.run("rejects replay --table t --job job.yml").loaded(1);
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|10\n2|10\n3|-1\n4|5\n5|2");
    }
}

#[test]
fn text_that_is_too_long_is_never_cut_unasked() {
    let scene = table("a text, b text, c varchar(2)[]");
    scene.sql("CREATE DOMAIN short AS varchar(2); ALTER TABLE t ALTER b TYPE short");
    let sources = "format: csv\nheader: true\nsource_columns: [{name: a, type: varchar(2)}, {name: b, type: text}, {name: c, type: text}]";
    job(&scene, sources, &[("a", "a"), ("b", "upper(b)"), ("c", "array[c]")]);
    load(&scene, "a,b,c\néé,bb,cc\naaa,b,c\na,bbb,c\na,b,ccc\n").loaded_and_rejected(1, 3);
    assert_eq!(scene.sql("SELECT * FROM t"), "éé|BB|{cc}");
}

#[test]
fn without_a_mapping_columns_pair_by_name_or_place() {
    let scene = table("id int, \"Name\" text, at date");
    let keys = "format: csv\nheader: true\nfilter: op <> 'x'\n\
                source_columns: [{name: op}, {name: Name}, {name: id}]";
    job(&scene, keys, &[]);
    load(&scene, "id,Name,op\n1,a,i\n2,b,x\n").counted(Counts {
        loaded: 1,
        filtered: 1,
        ..Counts::default()
    });
    job(&scene, "format: csv\nheader: false\nsource_columns: [{name: '*'}]", &[]);
    load(&scene, "3,c,2025-01-02\n4,d,\n").loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t"), "1|a|NULL\n3|c|2025-01-02\n4|d|NULL");
}

#[test]
fn a_source_column_that_nothing_reads_is_not_parsed() {
    let scene = table("id int");
    job(
        &scene,
        "format: json\nsource_columns: [{name: id, type: int}, {name: junk, type: int}]",
        &[("id", "id + 1")],
    );
    load(&scene, "{\"id\":1,\"junk\":\"\\u0000\"}\n").loaded(1);
    job(&scene, "format: json\nsource_columns: [{name: id}]", &[("id", "7")]);
    load(&scene, "{\"id\":1}\n").loaded(1);
    assert_eq!(scene.sql("SELECT * FROM t"), "2\n7");
}

#[test]
fn a_mistake_stops_the_job_at_its_start_and_names_its_column() {
    let scene = table("id int, v int");
    scene.write("in", "");
    for (keys, value, place, cause) in [
        ("", "(k->>'v')::int", "the mapping of \"v\"", "\"k\" does not exist"),
        ("", "1 +", "the mapping of \"v\"", "syntax error"),
        ("", "j->'v'", "the mapping of \"v\"", "cannot cast"),
        ("", "1, 2", "the mapping of \"v\"", "one expression"),
        ("", "1) AS x; --", "the mapping of \"v\"", "one expression"),
        ("", "$1", "the mapping of \"v\"", "source column"),
        ("filter: j->>'v'", "1", "`filter`", "boolean"),
        ("mode: merge\nkey: id\nupdate_if: ext.w > 1", "1", "`update_if`", "ext.w"),
        ("mode: merge\nkey: id\norder_by: [w]", "1", "`order_by`", "no column \"w\""),
        ("mode: update\nkey: id\ndelete_if: 'true'", "1", "`delete_if`", "merge"),
    ] {
        job(&scene, &format!("{DOCUMENTS}{keys}"), &[("id", "j->>'id'"), ("v", value)]);
        scene.run("run job.yml").exits(2).says(place).says(cause);
        assert_ne!(scene.run("check job.yml").says(place).says(cause).code, Some(0));
    }
}

#[test]
fn preview_and_check_map_rows_and_write_none() {
    let scene = table("id int, v text");
    job(
        &scene,
        &format!("{DOCUMENTS}filter: j->>'id' <> '2'"),
        &[("id", "j->>'id'"), ("v", "upper(j->>'v')")],
    );
    scene.write("in", "{\"id\":1,\"v\":\"shown\"}\n{\"id\":2,\"v\":\"hidden\"}\n{\"id\":\"x\"}\n");
    let preview = scene.run("preview job.yml");
    preview
        .exits(0)
        .says("SHOWN")
        .never_says("HIDDEN")
        .says("1 would load, 1 be filtered and 1 rejected");
    scene.run("check job.yml").says("1 of the first 3 records would be rejected");
    assert_eq!(scene.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "1");
    assert_eq!(scene.count("t"), 0);
}

#[test]
fn each_of_a_templates_tables_is_mapped_or_refused_on_its_own() {
    let scene = Scene::pgbouncer();
    scene.sql("CREATE TABLE t_a (v int); CREATE TABLE t_b (v text); CREATE TABLE t_c (v date)");
    let keys = "from: in\nformat: json\ntable: t_{{ k }}\nsource_columns: [{name: n, type: int}]";
    scene.write("job.yml", format!("{keys}\nmapping: [{{column: v, value: n + 1}}]"));
    let input = lines(["a", "b", "c", "a"].iter().zip(1..), |(k, n)| {
        format!("{{\"k\":\"{k}\",\"n\":{n}}}")
    });
    load(&scene, input).loaded_and_rejected(3, 1);
    assert_eq!(scene.sql("SELECT * FROM t_a; SELECT * FROM t_b"), "2\n5\n3");
}

#[test]
fn a_replace_leaves_only_the_mapped_rows() {
    let scene = table("id int");
    scene.sql("INSERT INTO t VALUES (1)");
    job(&scene, &format!("{DOCUMENTS}mode: replace"), &[("id", "4 / (j->>'id')::int")]);
    load(&scene, "{\"id\":2}\n{\"id\":0}\n").exits(1).says("left as it was");
    assert_eq!(scene.sql("SELECT * FROM t"), "1");
    load(&scene, "{\"id\":2}\n").loaded(1);
    assert_eq!(scene.sql("SELECT * FROM t"), "2");
}

#[test]
fn sqlite_says_that_it_cannot() {
    let scene = Scene::sqlite();
    scene.sql("CREATE TABLE t (id int)");
    job(&scene, DOCUMENTS, &[("id", "j->>'id'")]);
    load(&scene, "{}\n").exits(2).says("SQLite cannot map source columns");
}
