//! Tables that rowfeed creates and changes, and tables that are the user's.

use super::ids;
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    the_note_on_a_text_column_names_a_step_that_works,
    a_key_is_never_a_decimal,
    a_new_field_adds_a_column_and_keeps_its_first_value,
    integers_widen_to_decimals_and_then_to_text,
    widening_to_text_keeps_every_digit,
    dates_booleans_and_json_widen_without_loss,
    indexed_and_key_columns_widen,
    a_column_that_cannot_widen_costs_one_record,
    a_rejected_record_leaves_the_types_alone,
    a_users_table_never_widens,
    a_field_without_a_column_follows_the_extra_setting,
    names_match_exactly_and_then_in_any_case,
    odd_names_are_kept_as_they_are,
    wide_batches_fit_the_statement_limits,
    a_key_still_matches_itself_after_widening,
);

/// Loads one more record into `t`.
#[track_caller]
fn add(scene: &Scene, record: &str, flags: &str) {
    scene.append("t.jsonl", format!("{record}\n"));
    scene.run(&format!("load t.jsonl {flags}")).loaded(1);
}

fn a_new_field_adds_a_column_and_keeps_its_first_value(scene: &Scene) {
    // Far enough apart to be in different chunks.
    let late = "{\"id\":0,\"region\":\"north\"}\n";
    scene.write("t.jsonl", ids(1..=100_000) + late + &ids(100_001..=100_010));
    scene.run("load t.jsonl").loaded(100_011);
    assert_eq!(scene.sql("SELECT * FROM t WHERE region IS NOT NULL"), "0|north");
    assert_eq!(scene.sql("SELECT count(*), count(DISTINCT id) FROM t"), "100011|100011");
}

fn integers_widen_to_decimals_and_then_to_text(scene: &Scene) {
    add(scene, r#"{"id":1,"n":9007199254740993}"#, "");
    add(scene, r#"{"id":2,"n":1.5}"#, "");
    assert_eq!(scene.sql("SELECT n + 1 FROM t ORDER BY id"), "9007199254740994\n2.5");
    add(scene, r#"{"id":3,"n":"007"}"#, "");
    assert_eq!(scene.sql("SELECT n FROM t ORDER BY id"), "9007199254740993\n1.5\n007");
    scene.assert_sound();
}

fn widening_to_text_keeps_every_digit(scene: &Scene) {
    let numbers = ["0.30000000000000004", "0.1", "1234567.1234567891", "0.00000001", "4.35"];
    let records = lines(numbers.iter().zip(1..), |(n, id)| format!(r#"{{"id":{id},"n":{n}}}"#));
    scene.write("t.jsonl", records);
    scene.run("load t.jsonl").loaded(5);
    add(scene, r#"{"id":9,"n":"none"}"#, "");
    assert_eq!(scene.sql("SELECT n FROM t WHERE id < 9 ORDER BY id"), numbers.join("\n"));
}

fn dates_booleans_and_json_widen_without_loss(scene: &Scene) {
    add(scene, r#"{"id":1,"d":"2024-02-29","z":"2024-01-01T10:00:00.5Z","b":true,"j":[1]}"#, "");
    add(scene, r#"{"id":2,"d":"2024-03-01 10:30:00","z":"soon","b":"maybe","j":"x"}"#, "");
    assert_eq!(
        scene.sql("SELECT d, z, b FROM t ORDER BY id"),
        "2024-02-29 00:00:00|2024-01-01T10:00:00.5Z|true\n2024-03-01 10:30:00|soon|maybe"
    );
    assert_eq!(scene.sql("SELECT j FROM t ORDER BY id"), "[1]\nx");
    scene.assert_sound();
}

fn indexed_and_key_columns_widen(scene: &Scene) {
    let upsert = "--mode upsert --key id";
    scene.write("t.jsonl", lines(1..=300, |id| format!(r#"{{"id":{id},"n":{id}}}"#)));
    scene.run(&format!("load t.jsonl {upsert}")).loaded(300);
    scene.sql("CREATE INDEX by_n ON t (n)");
    add(scene, r#"{"id":"a1","n":"many"}"#, upsert);
    add(scene, r#"{"id":20,"n":"twenty"}"#, upsert);
    assert_eq!(scene.count("t"), 301);
    assert_eq!(scene.sql("SELECT n FROM t WHERE id = '20'"), "twenty");
    assert_eq!(scene.sql("SELECT id FROM t WHERE n = '100'"), "100");
    scene.assert_sound();
}

fn a_column_that_cannot_widen_costs_one_record(scene: &Scene) {
    add(scene, r#"{"id":1,"n":1}"#, "");
    scene.sql("CREATE VIEW total AS SELECT CAST(sum(n) AS int) AS n FROM t");
    scene.append("t.jsonl", "{\"id\":2,\"n\":\"n/a\"}\n{\"id\":3,\"n\":3}\n");
    // A database may widen the column under the view, or have the record rejected.
    scene.run("load t.jsonl").says("read 2 = ");
    assert_eq!(scene.sql("SELECT n FROM total"), "4");
}

fn a_rejected_record_leaves_the_types_alone(scene: &Scene) {
    let upsert = "--mode upsert --key id";
    add(scene, r#"{"n":9,"id":1}"#, upsert);
    scene.append("t.jsonl", "{\"n\":\"junk\",\"noise\":1,\"id\":null}\n{\"n\":10,\"id\":2}\n");
    scene.run(&format!("load t.jsonl {upsert}")).loaded_and_rejected(1, 1);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY n"), "9|1\n10|2");
}

fn a_users_table_never_widens(scene: &Scene) {
    scene.sql("CREATE TABLE t (n bigint)");
    scene.write("t.jsonl", "{\"n\":1}\n{\"n\":1.5}\n{\"n\":\"x\"}\n{\"n\":\"12\"}\n");
    scene.run("load t.jsonl --extra add").loaded_and_rejected(2, 2);
    assert_eq!(scene.sql("SELECT n FROM t ORDER BY n"), "1\n12");
}

fn a_field_without_a_column_follows_the_extra_setting(scene: &Scene) {
    scene.sql("CREATE TABLE a (id int); CREATE TABLE b (id int); CREATE TABLE c (id int)");
    scene.write("in.jsonl", "{\"id\":1}\n{\"id\":2,\"more\":\"x\"}\n");
    scene.run("load in.jsonl --table a").loaded_and_rejected(1, 1).says("more").says("--extra");
    scene.run("load in.jsonl --table b --extra ignore").loaded(2);
    scene.run("load in.jsonl --table c --extra add").loaded(2);
    assert_eq!(["a", "b", "c"].map(|table| scene.columns(table)), ["id", "id", "id,more"]);
    assert_eq!(scene.sql("SELECT * FROM c ORDER BY id"), "1|NULL\n2|x");

    add(scene, r#"{"id":1}"#, "");
    scene.append("t.jsonl", "{\"id\":2,\"more\":1}\n");
    scene.run("load t.jsonl --extra reject").loaded_and_rejected(0, 1);
}

fn names_match_exactly_and_then_in_any_case(scene: &Scene) {
    scene.sql(r#"CREATE TABLE orders (userid int, "order" int, "a""b" int)"#);
    let records = r#"{"userId":1,"order":2,"a\"b":3}
        {"userid":4,"USERID":5}"#;
    scene.write("Orders.jsonl", records);
    scene.run("load Orders.jsonl").loaded_and_rejected(1, 1);
    assert_eq!(scene.sql("SELECT * FROM orders"), "1|2|3");
    assert_eq!(scene.tables(), ["orders"]);
}

fn odd_names_are_kept_as_they_are(scene: &Scene) {
    let record = r#"{"id":1,"a\"b":1,"n":1,"c0":1,"mask":1,"with space":1,"日本":1,"$1":1,"?":1}"#;
    scene.write("shop.Orders-v1.jsonl", format!("{record}\n"));
    scene.run("load shop.Orders-v1.jsonl --mode upsert --key id").loaded(1);
    scene.append("shop.Orders-v1.jsonl", record.replace(":1,\"n\":1", ":\"x\",\"n\":2") + "\n");
    scene.run("load shop.Orders-v1.jsonl --mode upsert --key id").loaded(1);
    let [table] = &scene.tables()[..] else { panic!("{:?}", scene.tables()) };
    assert_eq!(scene.columns(table), "id,a\"b,n,c0,mask,with space,日本,$1,?");
    assert_eq!(scene.sql(&format!("SELECT * FROM \"{table}\"")), "1|x|2|1|1|1|1|1|1");
}

fn wide_batches_fit_the_statement_limits(scene: &Scene) {
    for (table, rows, width) in [("long", 5000, 40), ("wide", 120, 900)] {
        let line =
            |cell: &dyn Fn(u64) -> String| (0..width).map(cell).collect::<Vec<_>>().join(",");
        let body = lines(1..=rows, |row| line(&|column| (row + column).to_string()));
        scene.write("in.csv", line(&|column| format!("k{column}")) + "\n" + &body);
        for _ in 0..2 {
            let load = format!("load in.csv --table {table} --mode upsert --key k0 --again");
            scene.run(&load).loaded(rows);
        }
        let last = width - 1;
        assert_eq!(scene.count(&format!("{table} WHERE k{last} = k0 + {last}")), rows);
    }
}

fn a_key_still_matches_itself_after_widening(scene: &Scene) {
    let upsert = "--mode upsert --key id";
    add(scene, r#"{"id":"2024-01-01T10:00:00","v":1}"#, upsert);
    scene.append("t.jsonl", "{\"id\":\"x\"}\n{\"id\":\"2024-01-01T10:00:00\",\"v\":2}\n");
    scene.run(&format!("load t.jsonl {upsert}"));
    assert_eq!(scene.sql("SELECT v FROM t WHERE v > 0"), "2");
}

fn the_note_on_a_text_column_names_a_step_that_works(scene: &Scene) {
    let cases = [
        ("03/04/2025", "05/06/2025", "--date-order", "dmy", "2025-06-05"),
        ("1.234", "2.345", "--decimal", "comma", "2345"),
        ("10", "n/a", "--null", "n/a", "10"),
    ];
    for (usual, last, flag, value, most) in cases {
        scene.write("t.csv", format!("id;v\n{}2;{last}\n3;\n", format!("1;{usual}\n").repeat(5)));
        scene.run("load t.csv").loaded(7).says(flag).says("is dropped and loaded again");
        scene.sql("DROP TABLE t");
        scene.run(&format!("load t.csv {flag} {value}")).loaded(7).never_says("is text");
        assert_eq!(scene.sql("SELECT max(v) FROM t"), most);
        scene.sql("DROP TABLE t");
    }
}

fn a_key_is_never_a_decimal(scene: &Scene) {
    scene.write("t.csv", "Version,n\n1.10,1\n1.1,2\n");
    scene.run("load t.csv --mode upsert --key version").loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY n"), "1.10|1\n1.1|2");

    scene.write("u.csv", "id,n\n10,1\n9,2\n");
    scene.run("load u.csv --mode upsert --key id").loaded(2);
    assert_eq!(scene.sql("SELECT max(id) FROM u"), "10");
    scene.append("u.csv", "9.10,3\n9.1,4\n9,5\n");
    scene.run("load u.csv --mode upsert --key id").loaded(3);
    assert_eq!(scene.sql("SELECT * FROM u ORDER BY n"), "10|1\n9.10|3\n9.1|4\n9|5");
}
