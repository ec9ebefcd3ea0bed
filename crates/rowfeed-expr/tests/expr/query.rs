//! The shape of the output: names, `*`, absent fields, nested access and `unnest`.

use rowfeed_model::{Digits, Type};

use crate::{compile, run};

const ORDER: &str = r#"{"id":1,"userId":"u7","user":{"Name":"Ann","tags":["a","b"],"nick":null},"items":[{"sku":"x","n":2},{"sku":"y"}]}"#;

#[test]
fn outputs_are_named_after_their_field_key_or_function() {
    assert_eq!(
        run(
            "SELECT e.id::text, input.userid, user.name, user->'tags'->>0, upper(userId), trim(' a'), 1 one FROM input e;",
            ORDER
        ),
        r#"{"id":"1","userid":"u7","name":"Ann","tags":"a","upper":"U7","btrim":"a","one":1}"#
    );
}

#[test]
fn fields_may_be_named_like_keywords() {
    let record = r#"{"offset":1,"user":2,"interval":3,"date":4,"value":5,"order":6,"floor":7,"timestamp":8,"input":9}"#;
    assert_eq!(
        run(
            r#"SELECT offset, user, interval, date, value, "order", floor, timestamp, "input" FROM input"#,
            record
        ),
        record
    );
    assert_eq!(
        run("SELECT interval AS i FROM input WHERE interval > 2 AND date < timestamp", record),
        r#"{"i":3}"#
    );
    assert_eq!(run("SELECT left('abc', 1)", "{}"), r#"{"left":"a"}"#);
}

#[test]
fn a_name_matches_exactly_or_by_case_alone_but_is_never_guessed() {
    let record = r#"{"ab":1,"AB":2,"Cd":3,"Été":4,"o":{"k":1,"K":2,"xy":3,"XY":4}}"#;
    assert_eq!(
        run(r#"SELECT AB, cd, "cD" AS quoted, été, o.K"#, record),
        r#"{"AB":2,"cd":3,"été":4,"K":2}"#
    );
    assert!(run("SELECT Ab", record).contains(r#"Ab could mean "ab" or "AB""#));
    assert!(run("SELECT o.Xy", record).contains(r#"Xy could mean "xy" or "XY""#));
}

#[test]
fn absent_stays_absent_only_when_selected_as_it_is() {
    assert_eq!(
        run(
            "SELECT gone, user.gone.deeper, user->>'no', id.x, items[5], user.nick, gone + 1 AS sum, gone::int AS cast_",
            ORDER
        ),
        r#"{"nick":null,"sum":null,"cast_":null}"#
    );
}

#[test]
fn star_excepts_replaces_and_yields_to_named_outputs() {
    let record = r#"{"a":1,"B":2,"c":3}"#;
    assert_eq!(
        run("SELECT 0 AS z, * EXCEPT (b, gone), 9 AS y", record),
        r#"{"z":0,"a":1,"c":3,"y":9}"#
    );
    assert_eq!(run("SELECT input.* EXCLUDE a FROM input", record), r#"{"B":2,"c":3}"#);
    assert_eq!(run("SELECT *, b * 10 AS b", record), r#"{"a":1,"c":3,"b":20}"#);
    assert_eq!(
        run("SELECT * REPLACE (b + 1 AS b, x + 1 AS x, coalesce(y, 0) AS y)", record),
        r#"{"a":1,"B":3,"c":3,"y":0}"#
    );
}

#[test]
fn where_keeps_only_true() {
    let kept = |record| !run("SELECT * FROM input WHERE n > 1", record).is_empty();
    assert_eq!(
        [r#"{"n":2}"#, r#"{"n":1}"#, r#"{"n":null}"#, "{}"].map(kept),
        [true, false, false, false]
    );
    assert_eq!(
        run("SELECT * WHERE n > 1", r#"{"n":"x"}"#),
        r#"WHERE: cannot compare "x" with the number 1"#
    );
}

#[test]
fn nested_access_has_several_spellings() {
    for path in [
        "items[0].sku",
        "items[0]['sku']",
        "input.items[-2].sku",
        "items->0->>'sku'",
        "items->-2->>'sku'",
        "items#>>'{0,sku}'",
        "(items->0).sku",
        "items[id - 1]->>'sku'",
        "(items::text)[0].sku",
    ] {
        assert_eq!(run(&format!("SELECT {path} AS v"), ORDER), r#"{"v":"x"}"#, "{path}");
    }
    assert_eq!(
        run("SELECT items->0->>'n'::int + 1 AS a, '#' || user->>'Name' AS b", ORDER),
        r##"{"a":3,"b":"#Ann"}"##
    );
    assert_eq!(
        run("SELECT user->'Name' = 'Ann' AS a, user->'Name' = '\"Ann\"' AS b", ORDER),
        r#"{"a":true,"b":true}"#
    );
}

#[test]
fn unnest_in_from_crosses_and_is_filtered() {
    assert_eq!(
        run("SELECT id, item.sku, item.n FROM input, unnest(items) AS item", ORDER),
        r#"{"id":1,"sku":"x","n":2} {"id":1,"sku":"y"}"#
    );
    assert_eq!(
        run(
            "SELECT sku.sku, t.tag FROM input CROSS JOIN LATERAL unnest(items) sku, unnest(user.tags) t(tag) WHERE tag > 'a'",
            ORDER
        ),
        r#"{"sku":"x","tag":"b"} {"sku":"y","tag":"b"}"#
    );
    assert_eq!(
        run(
            "SELECT * EXCEPT (m, inner_) FROM input, unnest(m) inner_, unnest(inner_) n",
            r#"{"id":1,"m":[[1,2],[],[3]]}"#
        ),
        r#"{"id":1,"n":1} {"id":1,"n":2} {"id":1,"n":3}"#
    );
}

#[test]
fn unnests_in_the_select_list_go_side_by_side() {
    let sql = "SELECT unnest(a) * 2 AS x, unnest(string_to_array(b, ',')) AS y";
    assert_eq!(run(sql, r#"{"a":[1,2],"b":"p"}"#), r#"{"x":2,"y":"p"} {"x":4,"y":null}"#);
    assert_eq!(run(sql, r#"{"a":[]}"#), "");
    assert_eq!(run(sql, r#"{"a":5}"#), "unnest: the number 5 is not an array");
    assert_eq!(run(sql, r#"{"a":[1,"two"]}"#), r#"column "x": "two" is not a number"#);
}

#[test]
fn unnest_is_bounded() {
    let record = |count| format!(r#"{{"a":[{}0]}}"#, "0,".repeat(count));
    assert!(
        run("SELECT x FROM input, unnest(a) x, unnest(a) y WHERE false", &record(1000))
            .contains("more than 1000000")
    );
    assert!(run("SELECT * FROM input, unnest(a) x", &record(20_000)).contains("more than 256 MiB"));
}

#[test]
fn metadata_and_the_whole_record_can_be_read() {
    assert_eq!(
        run(
            "SELECT meta('file') AS f, meta('line') + 1 AS l, meta('topic') AS t, to_jsonb(input) AS doc",
            r#"{"a":[1]}"#
        ),
        r#"{"f":"events.jsonl","l":8,"t":null,"doc":{"a":[1]}}"#
    );
}

#[test]
fn a_query_and_a_template_serve_every_thread() {
    fn shared<T: Send + Sync>(_: &T) {}
    let query = compile("SELECT regexp_replace(a, 'b+', '-') AS a");
    shared(&rowfeed_expr::Template::compile("t", &Default::default()).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let arena = bumpalo::Bump::new();
                let rows =
                    crate::rows(&query, &crate::json_fields(r#"{"a":"abbc"}"#, &arena), &arena);
                assert_eq!(rows.unwrap()[0][0].value, rowfeed_model::Value::Text("a-c"));
            });
        }
    });
}

#[test]
fn inputs_and_types_are_reported() {
    let query = compile(
        "SELECT * REPLACE (zip::text AS zip), a, lower(b.c) AS low, '1'::numeric(6,2) AS n, 'web' AS origin, \
         CASE WHEN a THEN upper(d) END AS maybe, coalesce(a, 'x') AS mixed FROM input, unnest(e) item WHERE f > item",
    );
    assert_eq!(query.inputs(), ["a", "b", "d", "zip", "e", "f"]);
    for text in ["zip", "ZIP", "low", "origin", "maybe"] {
        assert_eq!(query.output_type(text), Some(Type::TEXT), "{text}");
    }
    assert_eq!(
        query.output_type("n"),
        Some(Type::Decimal(Digits::Fixed { precision: 6, scale: 2 }))
    );
    assert_eq!(["a", "mixed", "other"].map(|name| query.output_type(name)), [None, None, None]);
}

#[test]
fn error_rejects_the_record_that_reaches_it() {
    let sql = "SELECT CASE WHEN n > 0 THEN n WHEN n < 0 THEN error('negative: ' || n) \
               ELSE TRY_CAST(error('no n') AS int) END AS n";
    assert_eq!(run(sql, r#"{"n": 1}"#), r#"{"n":1}"#);
    assert_eq!(run(sql, r#"{"n": -1}"#), r#"column "n": negative: -1"#);
    assert_eq!(run(sql, "{}"), r#"column "n": no n"#);
}

#[test]
fn the_first_unknown_input_is_pointed_at() {
    let query = compile("SELECT ID, input.nmae, x FROM input, unnest(items) AS x WHERE other");
    assert_eq!(query.unknown_input(&["id", "nmae", "items", "other"]), None);
    let error = query.unknown_input(&["id", "name", "items"]).unwrap();
    assert!(error.message.contains("no field \"nmae\"") && error.message.contains("query:1:18"));
    assert_eq!(error.remedy.as_deref(), Some("did you mean \"name\"?"));
}
