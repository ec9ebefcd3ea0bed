//! What a wrong query is told.

use rowfeed_expr::Query;
use rowfeed_model::ErrorKind;
use rowfeed_model::time::Zone;

use crate::run;

fn mistake(sql: &str) -> String {
    let error = Query::compile(sql, &Zone::UTC).err().unwrap_or_else(|| panic!("accepted: {sql}"));
    assert_eq!(error.kind, ErrorKind::Usage);
    error.to_string()
}

#[test]
fn a_mistake_shows_its_place() {
    assert_eq!(
        mistake("SELECT 'é' AS e,\n  lowr(name) FROM input"),
        "unknown function lowr\n --> query:2:3\n  |\n2 |   lowr(name) FROM input\n  |   ^^^^\n  help: did you mean lower?"
    );
}

#[test]
fn each_mistake_is_named_where_it_starts() {
    // `§` marks the place.
    for (marked, expected) in [
        ("§", "expected SELECT, found the end"),
        ("§DELETE FROM input", "expected SELECT"),
        ("SELECT a +§", "expected an expression, found the end"),
        ("SELECT a, §FROM input", "expected an expression"),
        ("SELECT a + §FROM input", "expected an expression"),
        ("SELECT CASE WHEN a §1 END AS x", "expected THEN"),
        ("SELECT §'open", "Unterminated string"),
        ("SELECT a FROM input; §SELECT b", "expected the end of the query"),
        ("SELECT a FROM §events", "unknown table events"),
        ("SELECT §a + 1", "name it with AS"),
        ("SELECT a, b AS §A", r#"two outputs are named "A""#),
        ("SELECT lower(a), §lower(b)", r#"two outputs are named "lower""#),
        ("SELECT *, §*", "a second *"),
        ("SELECT §user.*", "user.* is not supported"),
        ("SELECT §lower(a, b)", "lower takes 1 argument, not 2"),
        ("SELECT §json_build_object('a')", "takes pairs"),
        ("SELECT meta(§'ofset')", "unknown metadata 'ofset'"),
        ("SELECT §a::intger", r#"unknown type "intger""#),
        ("SELECT 'é' || §1 / 0 AS x", "division by zero"),
        ("SELECT a ~ §'(' AS x", "unclosed group"),
        ("SELECT §date_trunc('dya', a)", r#"unknown period "dya""#),
        ("SELECT §to_char(a, 'YYYY Q')", "the pattern Q is not supported"),
        ("SELECT §strftime(a, '%Y', 'Europe/Pariss')", "Europe/Paris"),
        ("SELECT a + INTERVAL §'1 dya' AS x", "is not an interval"),
        ("SELECT INTERVAL §'1 day' AS x", "can only be added"),
        ("SELECT §a & b AS x", "the operator & is not supported"),
        ("SELECT a WHERE §unnest(b)", "unnest cannot stand here"),
        ("SELECT §DISTINCT a", "DISTINCT is not supported"),
        ("SELECT a FROM input §JOIN b ON true", "JOIN is not supported"),
        ("SELECT a FROM input i §LEFT JOIN b ON true", "JOIN is not supported"),
        ("SELECT a FROM input, §b", "JOIN is not supported"),
        ("SELECT a FROM input §GROUP BY a", "GROUP BY is not supported"),
        ("SELECT a FROM input WHERE b §ORDER BY a", "ORDER BY is not supported"),
        ("SELECT * §LIMIT 1", "LIMIT is not supported"),
        ("SELECT a FROM input §UNION SELECT b", "UNION is not supported"),
        ("§WITH t AS (SELECT 1) SELECT a", "WITH is not supported"),
        ("SELECT §count(*)", "the aggregate count is not supported"),
        ("SELECT §lag(a) OVER ()", "the window function lag is not supported"),
        ("SELECT (§SELECT 1) AS x", "a subquery is not supported"),
        ("SELECT a WHERE §a IN (SELECT 1)", "a subquery is not supported"),
        ("SELECT a FROM §(SELECT 1) t", "a subquery is not supported"),
    ] {
        let column = marked.chars().position(|c| c == '§').unwrap() + 1;
        let message = mistake(&marked.replace('§', ""));
        assert!(
            message.contains(expected) && message.contains(&format!("query:1:{column}\n")),
            "{marked}\n{message}"
        );
    }
}

#[test]
fn deep_queries_are_refused_and_long_lists_are_not() {
    for count in [200, 9_990, 100_000] {
        for (open, close) in [
            ("(", ")"),
            ("- ", ""),
            ("abs(", ")"),
            ("", "+1"),
            ("", "::int"),
            ("", "->0"),
            ("CASE WHEN ", " THEN 1 END"),
        ] {
            let message =
                mistake(&format!("SELECT {}a{} AS x", open.repeat(count), close.repeat(count)));
            assert!(
                message.contains("more than") && message.len() < 1000,
                "{open}a{close}: {message:.1000}"
            );
        }
    }
    let sum = "+1".repeat(9_980);
    assert!(mistake(&format!("SELECT a + (b{sum})::interval AS x")).contains("more than"));
    assert!(mistake(&format!("SELECT (a{sum}, 1) AS x")).contains("is not supported"));
    assert_eq!(run(&format!("SELECT a{} AS x", "+1".repeat(120)), r#"{"a":0}"#), r#"{"x":120}"#);
    assert_eq!(
        run(&format!("SELECT {}a{} AS x", "abs(".repeat(120), ")".repeat(120)), r#"{"a":-1}"#),
        r#"{"x":1}"#
    );
    assert_eq!(
        run(&format!("SELECT a WHERE {}a = 2", "a = 1 OR ".repeat(3000)), r#"{"a":2}"#),
        r#"{"a":2}"#
    );
    assert_eq!(
        run(&format!("SELECT a WHERE a IN ({}2)", "1,".repeat(30_000)), r#"{"a":2}"#),
        r#"{"a":2}"#
    );
}
