//! Ruby blocks: pgdist's own, their limits, and the worker.

use bumpalo::Bump;
use rowfeed_expr::{Argument, Block, Query};
use rowfeed_model::time::{Timestamp, Zone};
use rowfeed_model::{ErrorKind, Field, Flaw, Value, json};

use crate::{compile, csv_fields, json_fields, rows, run};

const EVENT: &str = r#"{"id":"100","created_at":"2013-04-30T01:23:45Z","text":"message1"}"#;

fn compiled(source: &str) -> Block {
    let block = Block::compile(source).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(block.needs_ruby(), None, "{source}");
    block
}

/// The block with a statement in front that only Ruby can run.
fn in_worker(source: &str) -> Block {
    let (parameters, body) = source[2..].split_once('|').unwrap();
    let block = Block::compile(&format!("{{|{parameters}| $calls = 1; {body}")).unwrap();
    assert_eq!(block.needs_ruby(), Some("`$calls = 1`"));
    block
}

fn both_ways(source: &str) -> [Block; 2] {
    [compiled(source), in_worker(source)]
}

fn result(block: &Block, record: &str) -> Result<String, Flaw> {
    let arena = Bump::new();
    let value = block.call(&[Argument::Record(&json_fields(record, &arena))], &arena)?;
    Ok(json::to_text(value, &arena).unwrap().to_owned())
}

fn reason(block: &Block, record: &str) -> String {
    let flaw = result(block, record).unwrap_err();
    assert!(!flaw.is_jobs(), "{flaw}");
    flaw.to_string()
}

#[test]
fn pgdists_blocks_name_tables_and_files() {
    let moniker = r#"{|record|t=record["created_at"];"pgdist_test"+t[0..3]+t[5..6]+t[8..9]}"#;
    for block in both_ways(moniker) {
        assert_eq!(result(&block, EVENT).unwrap(), r#""pgdist_test20130430""#);
        assert!(reason(&block, "{}").starts_with("NoMethodError: undefined method"));
    }
    for block in both_ways(r#"{|table|"/tmp/"+table+".seq"}"#) {
        let arena = Bump::new();
        let path = block.call(&[Argument::Value(Value::Text("t"))], &arena);
        assert_eq!(path, Ok(Value::Text("/tmp/t.seq")));
    }
}

#[test]
fn pgdists_insert_filter_spreads_into_text() {
    for block in both_ways(r#"{|record|[record["id"],record["created_at"],record.to_json]}"#) {
        let (arena, mut out) = (Bump::new(), Vec::new());
        let record = json_fields(EVENT, &arena);
        block.call_spread(&[Argument::Record(&record)], &arena, &mut out).unwrap();
        assert_eq!(out, ["100", "2013-04-30T01:23:45Z", EVENT].map(Value::Text));
    }
}

#[test]
fn a_failed_spread_leaves_nothing_behind() {
    for source in [r#"{|r| [1, nil, r["a"].size]}"#, "{|r| 1}"] {
        for block in both_ways(source) {
            let (arena, mut out) = (Bump::new(), vec![Value::Int(7)]);
            assert!(block.call_spread(&[Argument::Record(&[])], &arena, &mut out).is_err());
            assert_eq!(out, [Value::Int(7)]);
        }
    }
}

#[test]
fn pgdists_ltsv_filter_reads_rows_by_name_and_by_position() {
    let by_name = r#"{|f,r|h=JSON.parse(r["value"]);[["seq","id","created_at","text"],[r["seq"],r["id"],r["created_at"],h["text"]]]}"#;
    let by_position = r#"{|f,r|h=JSON.parse(r[3]);[f[0..2]+["text"],r[0..2]+[h["text"]]]}"#;
    let cells =
        [("seq", "1"), ("id", "100"), ("created_at", "2013-04-30 01:23:45"), ("value", EVENT)];
    let row = csv_fields(&cells);
    for block in [by_name, by_position].into_iter().flat_map(both_ways) {
        let arena = Bump::new();
        let pair = block.call(&[Argument::Names(&row), Argument::Row(&row)], &arena);
        let expected =
            r#"[["seq","id","created_at","text"],["1","100","2013-04-30 01:23:45","message1"]]"#;
        assert_eq!(pair, Ok(Value::Json(expected)));
    }
}

#[test]
fn values_pass_through_a_block_unchanged() {
    let values = [
        Value::Null,
        Value::Bool(false),
        Value::Int(i64::MIN),
        Value::Decimal("123456789012345678901234567890"),
        Value::Float(0.1 + 0.2),
        Value::Float(f64::NEG_INFINITY),
        Value::Text("a\0\n\"é😀"),
        Value::Bytes(b"\xff\x00"),
        Value::Instant(Timestamp { seconds: -1, nanos: 123_456_789 }),
        Value::Json(r#"{"b":[1.0,null],"a":{}}"#),
    ];
    for block in both_ways(r#"{|r, v| v.nil? ? r["v"] : v}"#) {
        for value in values {
            let (arena, record) = (Bump::new(), [Field { name: "v", value }]);
            assert_eq!(block.call(&[Argument::Record(&record)], &arena), Ok(value));
            let args = [Argument::Record(&[]), Argument::Value(value), Argument::Value(value)];
            assert_eq!(block.call(&args, &arena), Ok(value));
        }
    }
}

#[test]
fn what_a_compiled_block_declines_ruby_answers() {
    let block = compiled(r#"{|r| [r["n"] * 4, Time.parse(r["t"]).utc.iso8601]}"#);
    let record = r#"{"n": 4611686018427387904, "t": "Tue, 30 Apr 2013 10:23:45 +0900"}"#;
    assert_eq!(result(&block, record).unwrap(), r#"[18446744073709551616,"2013-04-30T01:23:45Z"]"#);
}

#[test]
fn constructs_outside_the_subset_are_named() {
    for (source, construct) in [
        (r#"{|r| r["a"].succ}"#, "this use of `succ`"),
        (r#"{|r| r["a"] = 1; r}"#, "this use of `[]=`"),
        (r#"{|r| Digest::MD5.hexdigest("a")}"#, "`Digest::MD5`"),
        (r#"{|r| r["a"] =~ /a(?=b)/}"#, "`/a(?=b)/`"),
        (r#"{|r| r["a"] =~ /(a)/ && $1}"#, "`$1`"),
        (r#"{|r| r[:a]}"#, "`:a`"),
        (r#"{|r| t = Time.now; t.utc; t.hour}"#, "this use of `utc`"),
        (r#"{|r, _, t| t.utc; t.hour}"#, "this use of `utc`"),
        (r#"{|r| Time.now.strftime("%Q")}"#, "`\"%Q\"`"),
        ("{|*all| all}", "`|*all|`"),
    ] {
        assert_eq!(Block::compile(source).unwrap().needs_ruby(), Some(construct));
    }
}

#[test]
fn a_syntax_error_points_at_its_place() {
    for (source, part) in [
        ("{|r| r[\"é\"] + }", "block:1:1"),
        ("\n {|r|\n 1 +* 2}", "block:3:"),
        ("r[1]", "expected one Ruby block"),
        ("", "expected one Ruby block"),
        ("{|r| 1}; 2", "expected one Ruby block"),
        ("{|r| 1}.call(2)", "expected one Ruby block"),
        ("{|r| \"", "block:1:"),
    ] {
        let error = Block::compile(source).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Usage);
        assert!(error.message.contains(part), "{error}");
    }
}

#[test]
fn a_worker_outlives_exceptions_and_noise() {
    let source = r#"{|r| $n = ($n || 0) + 1; STDOUT.print " "; $stdin.read
        exit if r["exit"]; raise IOError, "no \xff\nmore" if r["raise"]
        %w[INT TERM].each { |signal| Process.kill(signal, $$) }; $n}"#;
    let block = Block::compile(source).unwrap();
    assert_eq!(result(&block, "{}").unwrap(), "1");
    assert_eq!(reason(&block, r#"{"raise":1}"#), "IOError: no \u{fffd}");
    assert_eq!(reason(&block, r#"{"exit":1}"#), "SystemExit: exit");
    assert_eq!(result(&block, "{}").unwrap(), "4");
}

#[test]
fn a_worker_has_its_own_process_group_and_ends_with_its_block() {
    let block = Block::compile("{|r| $$ if Process.getpgrp == $$}").unwrap();
    let process = format!("/proc/{}", result(&block, "{}").unwrap());
    assert!(std::fs::exists(&process).unwrap());
    drop(block);
    assert!(!std::fs::exists(&process).unwrap());
}

#[test]
fn threads_get_their_own_answers() {
    let block = in_worker(r#"{|r| r["n"] + 1}"#);
    std::thread::scope(|scope| {
        for start in [0, 1000, 2000] {
            let block = &block;
            scope.spawn(move || {
                for n in start..start + 100 {
                    assert_eq!(result(block, &format!(r#"{{"n":{n}}}"#)), Ok((n + 1).to_string()));
                }
            });
        }
    });
}

#[test]
fn a_dead_worker_stops_the_job_wherever_its_block_stands() {
    let dies = "ruby('{ exit!(3) }')";
    for sql in [
        format!("SELECT TRY_CAST({dies} AS int) AS a"),
        format!("SELECT a WHERE {dies}"),
        format!("SELECT x FROM input, unnest({dies}) AS x"),
        format!("SELECT * REPLACE (coalesce({dies}, 1) AS a)"),
    ] {
        let flaw = rows(&compile(&sql), &[], &Bump::new()).unwrap_err();
        assert!(flaw.is_jobs() && flaw.reason().contains("died (exit status: 3)"), "{flaw}");
    }
}

#[test]
fn size_and_depth_are_bounded() {
    for source in [
        r#"{|r| "ab" * 9_000_000_000_000_000_000}"#,
        r#"{|r| "a".rjust(1_000_000_000_000)}"#,
        r#"{|r| a = "x" * 1_000_000; [1] + ("y" * 100).chars.map { |c| a }}"#,
    ] {
        assert!(reason(&compiled(source), "{}").contains("longer than 64 MiB"), "{source}");
    }
    assert!(
        reason(&compiled(r#"{|r| ("," * 1_000_001).split(",", -1)}"#), "{}").contains("elements")
    );
    let garbage = r#"{|r| a = "x" * 1_000_000; a.chars.any? { |c| (a + a).nil? }}"#;
    assert!(reason(&compiled(garbage), "{}").contains("more than 256 MiB"));

    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    for block in both_ways("{|r| r.to_json.size}") {
        assert_eq!(result(&block, &nested(99)).unwrap(), "204");
        assert!(reason(&block, &nested(150)).starts_with("JSON::NestingError"));
    }
    let parenthesized = |depth| format!("{{|r| {}1{}}}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(result(&compiled(&parenthesized(40)), "{}").unwrap(), "1");
    let deep = Block::compile(&parenthesized(50)).unwrap();
    assert_eq!(deep.needs_ruby(), Some("nesting deeper than 42 levels"));
    assert!(Block::compile(&parenthesized(30_000)).is_err());
    assert!(Block::compile(&parenthesized(1_000_000)).is_err());
}

#[test]
fn sql_calls_blocks() {
    let sql = r##"SELECT ruby('{|record, tag| "#{tag}:#{record["a"]}"}') AS b WHERE ruby('{ $x = true }')"##;
    assert_eq!(run(sql, r#"{"a": 1.50}"#), r#"{"b":"app.web:1.5"}"#);
    let query = compile(sql);
    let needs: Vec<_> = query.blocks().iter().map(|block| block.needs_ruby()).collect();
    assert_eq!(needs, [None, Some("`$x = true`")]);
    for (sql, part) in [("SELECT ruby(a)", "in quotes"), ("SELECT ruby('{ 1 + }')", "block:1:")] {
        let error = Query::compile(sql, &Zone::UTC).err().unwrap();
        assert!(error.message.contains(part), "{error}");
    }
}
