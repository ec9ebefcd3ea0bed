//! How tombstones and change events find their rows, from a scripted topic. `kafka` has a real one.

mod model;
mod topic;

use rowfeed_engine::Counts;
use rowfeed_model::job::{Job, Mode};

use crate::support::{Scene, in_every_dialect};
use topic::{debezium, load, pairs, upsert};

in_every_dialect!(direct:
    a_delete_goes_through_the_query_as_its_row_did,
    a_delete_goes_to_the_table_that_its_key_names,
    a_delete_that_cannot_be_placed_is_a_reject,
    a_delete_changes_no_table_and_makes_none,
    a_refused_delete_is_kept_and_replays_only_by_consent,
    change_events_make_a_table_with_the_key_of_their_messages,
    a_condition_never_judges_by_a_value_that_is_not_there,
    the_old_row_gives_a_key_that_the_message_lacks,
    envelopes_that_load_as_rows_are_pointed_out,
);

fn run(job: &Job, messages: &str) -> Counts {
    load(job, &pairs(messages), usize::MAX).0
}

fn rows(scene: &Scene, table: &str) -> String {
    scene.sql(&format!("SELECT * FROM {table} ORDER BY 1")).replace('\n', " ")
}

fn with(mut job: Job, key: &str, sql: &str) -> Job {
    job.outputs[0].key = key.split_terminator(',').map(str::to_owned).collect();
    job.outputs[0].sql = (!sql.is_empty()).then(|| sql.to_owned());
    job
}

fn counts([loaded, filtered, rejected]: [u64; 3]) -> Counts {
    Counts { loaded, filtered, rejected, duplicates: 0 }
}

fn a_delete_goes_through_the_query_as_its_row_did(scene: &Scene) {
    let sql = "SELECT lower(mail) AS id, n + 1 AS n FROM input WHERE n IS NOT NULL AND n > 0";
    let messages = r#"A {"mail":"A","n":1}
        B {"mail":"B","n":2}
        C {"mail":"C","n":3}
        A
        {"mail":"B"}"#;
    assert_eq!(run(&with(upsert(scene, "t"), "id", sql), messages), counts([5, 0, 0]));
    assert_eq!(rows(scene, "t"), "c|4");

    // Another tenant's delete must not take this one's row.
    let messages = r#"- {"tenant":1,"user":{"id":7}}
        - {"tenant":1,"user":{"id":8}}
        {"tenant":2,"id":7}
        {"tenant":1,"id":8}"#;
    let sql = "SELECT input.user.id AS id FROM input WHERE tenant = 1";
    assert_eq!(run(&with(upsert(scene, "u"), "id", sql), messages), counts([3, 1, 0]));
    assert_eq!(rows(scene, "u"), "7");

    let job = with(upsert(scene, "v"), "k", "SELECT meta('key') AS k, n FROM input");
    run(&job, "007 {\"n\":1}\nx7 {\"n\":2}\n007");
    assert_eq!(rows(scene, "v"), "x7|2");
}

fn a_delete_goes_to_the_table_that_its_key_names(scene: &Scene) {
    let messages = "1 {\"id\":1}\n2 {\"id\":2}\n3 {\"id\":3}\n4 {\"id\":4}\n3\n2";
    run(&with(upsert(scene, "{{ meta('topic') }}_{{ id % 2 }}"), "id", ""), messages);
    assert_eq!([rows(scene, "topic_0"), rows(scene, "topic_1")], ["4", "1"]);
}

fn a_delete_that_cannot_be_placed_is_a_reject(scene: &Scene) {
    let messages = "1 {\"id\":1,\"n\":2,\"area\":\"eu\"}\n1";
    let by_area = with(upsert(scene, "t_{{ coalesce(area, 'eu') }}"), "id", "");
    assert_eq!(run(&by_area, messages), counts([1, 0, 1]));
    assert_eq!(run(&with(upsert(scene, "pair"), "id,n", ""), messages), counts([1, 0, 1]));
    let joined = with(upsert(scene, "joined"), "k", "SELECT concat(id, n) AS k FROM input");
    assert_eq!(run(&joined, &format!("{messages}\n-")), counts([1, 0, 2]));
    let listed = scene.run("rejects list");
    listed.says("which table").says("does not give this column").says("neither a value nor a key");
}

fn a_delete_changes_no_table_and_makes_none(scene: &Scene) {
    let job = with(upsert(scene, "t"), "id", "");
    assert_eq!(run(&job, "1"), counts([1, 0, 0]));
    assert!(scene.tables().is_empty());
    let messages = "1\n1 {\"id\":1}\nabc\n{\"id\":2,\"other\":1}";
    assert_eq!(load(&job, &pairs(messages), 1).0.rejected, 0);
    assert_eq!((scene.columns("t"), rows(scene, "t")), ("id".into(), "1".into()));
}

fn a_refused_delete_is_kept_and_replays_only_by_consent(scene: &Scene) {
    scene.sql(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);
         CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (2)",
    );
    assert_eq!(run(&upsert(scene, "t"), "1\n2\n3"), counts([2, 0, 1]));
    scene.run("rejects list").says("topic/0 at offset 1");
    scene.sql("DELETE FROM child");
    scene.run("rejects replay").loaded_and_rejected(0, 1).says("--overwrite to delete");
    assert_eq!(rows(scene, "t"), "2");
    scene.run("rejects replay --overwrite").loaded(1);
    assert_eq!(rows(scene, "t"), "");
}

fn change_events_make_a_table_with_the_key_of_their_messages(scene: &Scene) {
    let messages = r#"{"a":9,"b":"z"} {"op":"r","after":{"a":9,"b":"z","body":"old"}}
        - {"op":"t"}
        {"a":1,"b":"x"} {"op":"r","after":{"a":1,"b":"x","body":"long"}}
        {"a":1,"b":"y"} {"op":"c","after":{"a":1,"b":"y","body":"short"}}
        {"a":1,"b":"x"} {"op":"u","after":{"a":1,"b":"x","body":"__debezium_unavailable_value"}}
        {"a":1,"b":"y"} {"op":"d","before":{"a":1,"b":"y","body":""}}
        {"a":1,"b":"y"}
        - {"op":"m"}
        - {"op":"x"}"#;
    for batch in [1, 100] {
        let table = format!("t_{batch}");
        let job = with(debezium(scene, &table), "", "SELECT *, length(body) AS n FROM input");
        assert_eq!(load(&job, &pairs(messages), batch).0, counts([7, 1, 1]));
        assert_eq!(rows(scene, &table), "1|x|long|4");
        assert!(scene.try_sql(&format!("INSERT INTO {table} VALUES (1, 'x', '', 0)")).is_err());
    }
}

fn a_condition_never_judges_by_a_value_that_is_not_there(scene: &Scene) {
    let messages = r#"{"id":1} {"op":"c","after":{"id":1,"body":"a"}}
        {"id":2} {"op":"c","after":{"id":2,"body":"b"}}
        {"id":1} {"op":"u","after":{"id":1,"body":"__debezium_unavailable_value"}}
        {"id":2} {"op":"d","before":{"id":2,"body":""}}"#;
    let job = with(debezium(scene, "t"), "", "SELECT * FROM input WHERE body <> ''");
    assert_eq!((run(&job, messages), rows(scene, "t")), (counts([3, 0, 1]), "1|a".into()));
    scene.run("rejects list").says("REPLICA IDENTITY");
}

fn the_old_row_gives_a_key_that_the_message_lacks(scene: &Scene) {
    let messages = r#"{"id":1} {"op":"c","after":{"id":1,"mail":"a","area":"eu"}}
        {"id":2} {"op":"c","after":{"id":2,"mail":"b","area":"eu"}}
        {"id":1} {"op":"d","before":{"id":1,"mail":"a","area":"eu"}}
        {"id":1}"#;
    let job = with(debezium(scene, "t_{{ area }}"), "mail", "");
    assert_eq!(run(&job, messages), counts([3, 1, 0]));
    assert_eq!(rows(scene, "t_eu"), "2|b|eu");
}

fn envelopes_that_load_as_rows_are_pointed_out(scene: &Scene) {
    let messages = pairs(r#"1 {"before":null,"after":{"id":1},"source":{},"op":"c"}"#);
    let mut job = upsert(scene, "t");
    job.outputs[0].mode = Mode::Append;
    assert!(load(&job, &messages, 1).1.contains("--envelope debezium"));
    assert!(!load(&with(debezium(scene, "u"), "id", ""), &messages, 1).1.contains("--envelope"));
}

#[test]
fn connect_types_reach_columns_of_their_kind() {
    let scene = Scene::postgres();
    scene.sql(
        "CREATE TABLE t (day date PRIMARY KEY, price numeric(9,2), at timestamp, zoned timestamptz,
           noon time, gap interval, blob bytea, doc jsonb, free numeric)",
    );
    let field = |name: &str, ty: &str, logical: &str| {
        serde_json::json!({ "field": name, "type": ty, "name": logical, "parameters": { "scale": "2" },
            "fields": [{ "field": "value", "type": "bytes" }] })
    };
    let fields = [
        field("day", "int32", "io.debezium.time.Date"),
        field("price", "bytes", "org.apache.kafka.connect.data.Decimal"),
        field("at", "int64", "io.debezium.time.MicroTimestamp"),
        field("zoned", "string", "io.debezium.time.ZonedTimestamp"),
        field("noon", "int64", "io.debezium.time.MicroTime"),
        field("gap", "int64", "io.debezium.time.MicroDuration"),
        field("blob", "bytes", ""),
        field("doc", "string", "io.debezium.data.Json"),
        field("free", "struct", "io.debezium.data.VariableScaleDecimal"),
    ];
    let key =
        |day| serde_json::json!({ "schema": { "fields": fields }, "payload": { "day": day } });
    let event = |day| {
        let after = serde_json::json!({ "day": day, "price": "/2o=", "at": 1_500_001,
            "zoned": "1970-01-01T02:00:00+01:00", "noon": 43_200_000_500_i64, "gap": -1_500_000,
            "blob": "AP8=", "doc": "{\"a\":1}", "free": { "scale": 3, "value": "MDk=" } });
        let schema = serde_json::json!({ "fields": [{ "field": "after", "fields": fields }] });
        serde_json::json!({ "schema": schema, "payload": { "op": "c", "after": after } })
    };
    let messages = format!("{} {}\n{} {}\n{}", key(1), event(1), key(2), event(2), key(1));
    assert_eq!(run(&debezium(&scene, "t"), &messages), counts([3, 0, 0]));
    assert_eq!(
        rows(&scene, "t"),
        "1970-01-03|-1.50|1970-01-01 00:00:01.500001|1970-01-01 01:00:00+00|12:00:00.0005|\
         -00:00:01.5|\\x00ff|{\"a\": 1}|12.345"
    );
}
