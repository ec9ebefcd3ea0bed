//! Every column type keeps its edge values, in the first copy and in the stream.

use rowfeed_testkit::Postgres;

use super::feed::Feed;
use crate::support::{Dialect, Scene, lines, on_every_database};

on_every_database!(
    direct: every_type_keeps_its_values,
    a_generated_column_is_right_or_absent,
    a_source_in_another_encoding_arrives_as_unicode,
);

const OWN_TYPES: &str = "CREATE TYPE mood AS ENUM ('sad', 'so so');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE pair AS (a int, b text);";

/// Each type, and its values with `|` between them.
const TYPES: &[(&str, &str)] = &[
    ("boolean", "true|false"),
    ("smallint", "-32768|32767"),
    ("integer", "-2147483648|2147483647"),
    ("bigint", "-9223372036854775808|9223372036854775807|9007199254740993"),
    ("real", "0.1|3.4028235e38|1e-45|NaN|-Infinity"),
    ("double precision", "0.30000000000000004|1.7976931348623157e308|5e-324|NaN|Infinity"),
    ("numeric", "0.1234567890123456789012345678901234|1e60|-1.500|NaN|-Infinity|0"),
    ("numeric(20,2)", "999999999999999999.99|-0.01|5"),
    ("money", "-92233720368547758.08|1234.5"),
    ("text", r#"| |\N|NULL|a"b'c\d|01234|1e5|é😀|\.|  padded  "#),
    ("text", "tab\tand\nline\r\nend|\u{1}\u{feff}"),
    ("character varying(3)", "ééé|a |007"),
    ("character(3)", "a|ééé|"),
    ("\"char\"", "a|"),
    ("name", "some name"),
    ("bytea", r"\x|\x00ff5c27|\x5c7830"),
    ("date", "2024-03-04|0044-03-15 BC|5874897-12-31|infinity|-infinity"),
    ("timestamp without time zone", "2024-03-04 02:30:00.000001|0001-01-01 00:00:00 BC|infinity"),
    ("timestamp(0) without time zone", "294276-12-31 23:59:59|1999-12-31 23:59:59"),
    ("timestamp with time zone", "2024-03-10 02:30:00.123456+05:30|1800-01-01 00:00+00|-infinity"),
    ("time without time zone", "00:00|24:00|12:00:00.000001"),
    ("time with time zone", "12:00+05:45|24:00-15:59"),
    ("interval", "-1 day -02:03:04.5|1 year -2 mons 3 days -00:00:00.000001|-178000000 years|0"),
    ("uuid", "00000000-0000-0000-0000-000000000000|A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
    ("json", r#"{"b": 1,  "b": 2.0}|null|"text"|1e400|"\u0000"| [ ] "#),
    ("jsonb", r#"{"n": 9007199254740993, "s": "é\n"}|null|"12"|1.10|true"#),
    ("xml", "<a b=\"c\">d</a>|text"),
    ("inet", "192.0.2.1/24|::1"),
    ("cidr", "192.0.2.0/24"),
    ("macaddr", "08:00:2b:01:02:03"),
    ("bit(4)", "0010"),
    ("bit varying(9)", "|000000001"),
    ("point", "(0.30000000000000004,-1)"),
    ("box", "(1,1),(0,0)|(3,3),(2,2)"),
    ("polygon", "((0,0),(1,1),(1,0))"),
    ("tsvector", "a:1A 'b c':2"),
    ("pg_lsn", "FFFFFFFF/0"),
    ("oid", "4294967295"),
    ("int4range", "empty|[1,5)|(,)"),
    ("tstzrange", "[2024-03-04 00:00+02,infinity)"),
    ("nummultirange", "{[1.0,2),[3,4]}"),
    ("integer[]", "{}|{1,NULL}|{{1,2},{3,4}}|[0:1]={7,8}"),
    ("text[]", r#"{"","NULL",NULL,"a,b","c\"d\\"}"#),
    ("date[]", "{2024-03-04}"),
    ("regclass", "pg_class"),
    ("mood", "so so"),
    ("mood[]", r#"{sad,"so so"}"#),
    ("positive", "7"),
    ("pair", r#"(1,"a ""b""")|(,)"#),
];
/// The types from this one on have no meaning in another database.
const FIRST_LOCAL_TYPE: &str = "regclass";

/// For each type, `keyed_N` has a key, and the rows of `bag_N` are known by their values alone.
fn create_tables() -> String {
    let create = |(n, (name, _)): (usize, &(&str, &str))| {
        format!(
            "CREATE TABLE keyed_{n} (id int PRIMARY KEY, v {name});
             CREATE TABLE bag_{n} (LIKE keyed_{n}); ALTER TABLE bag_{n} REPLICA IDENTITY FULL;"
        )
    };
    OWN_TYPES.to_owned() + &lines(TYPES.iter().enumerate(), create)
}

/// Gives each table a NULL with the id `first`, and then its type's values.
fn insert_values(first: usize) -> String {
    lines(TYPES.iter().enumerate(), |(n, (_, values))| {
        let rows = values.split('|').zip(first + 1..);
        let rows = lines(rows, |(value, id)| format!(", ({id}, $v${value}$v$)"));
        lines(["keyed", "bag"], |it| format!("INSERT INTO {it}_{n} VALUES ({first}, NULL){rows};"))
    })
}

/// What to ask of the source, and of SQLite, for the same answer.
fn in_sqlite(name: &str) -> (&'static str, &'static str) {
    match name {
        "boolean" => ("v::int", "v"),
        "bytea" => ("upper(encode(v, 'hex'))", "iif(v IS NULL, NULL, hex(v))"),
        "real" | "double precision" => (
            "CASE v WHEN 'NaN' THEN 'NaN'
                 ELSE upper(encode(float8send(v::text::float8), 'hex')) END",
            "iif(typeof(v) = 'real', hex(ieee754_to_blob(v)), v)",
        ),
        "timestamp with time zone" => ("v AT TIME ZONE 'UTC'", "v"),
        _ => ("v", "v"),
    }
}

#[track_caller]
fn assert_same_values(feed: &Feed<'_>, stage: &str) {
    feed.once().exits(0);
    let is_sqlite = feed.scene.dialect() == Dialect::Sqlite;
    let query = |side: fn((&'static str, &'static str)) -> &'static str| {
        lines(TYPES.iter().enumerate(), |(n, (name, _))| {
            let value = if is_sqlite { side(in_sqlite(name)) } else { "v" };
            lines(["keyed", "bag"], |table| {
                format!("SELECT '{table} {name}', id, {value} FROM {table}_{n} ORDER BY 2;")
            })
        })
    };
    let (theirs, ours) = (feed.source.sql(&query(|it| it.0)), feed.scene.sql(&query(|it| it.1)));
    let only_in = |one: &str, other: &str| {
        lines(one.lines().filter(|row| !other.lines().any(|it| it == *row)), str::to_owned)
    };
    let (lost, gained) = (only_in(&theirs, &ours), only_in(&ours, &theirs));
    assert!(theirs == ours, "after {stage}, the source has\n{lost}and the mirror\n{gained}");
}

fn every_type_keeps_its_values(scene: &Scene) {
    let feed = Feed::new(scene, "public.*", &(create_tables() + &insert_values(0)));
    assert_same_values(&feed, "the copy");
    feed.source.sql(&insert_values(100));
    assert_same_values(&feed, "inserts");
    feed.source.sql(&lines(0..TYPES.len(), |n| {
        format!(
            "UPDATE keyed_{n} a SET v = b.v FROM keyed_{n} b WHERE a.id % 100 = b.id - 1;
             UPDATE bag_{n} SET id = id + 200 WHERE id < 100; DELETE FROM bag_{n} WHERE id < 200;"
        )
    }));
    assert_same_values(&feed, "updates and deletes");

    if scene.dialect() == Dialect::Postgres {
        let built_in = || TYPES.iter().take_while(|(name, _)| *name != FIRST_LOCAL_TYPE);
        let declared = scene.sql(&lines(built_in().enumerate(), |(n, _)| {
            format!(
                "SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                 WHERE attrelid = 'keyed_{n}'::regclass AND attname = 'v';"
            )
        }));
        assert_eq!(declared + "\n", lines(built_in(), |(name, _)| name.to_string()));
    }
}

fn a_generated_column_is_right_or_absent(scene: &Scene) {
    let setup = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int,
            twice int GENERATED ALWAYS AS (n * 2) STORED, n int);
        ALTER TABLE t DROP gone; INSERT INTO t (n) VALUES (1), (2)";
    let feed = Feed::new(scene, "t", setup);
    feed.once().exits(0);
    feed.source.sql("INSERT INTO t (n) VALUES (3); UPDATE t SET n = 10 WHERE id = 1");
    feed.once().exits(0);
    assert_eq!(feed.difference(&scene.columns("t"), "t"), None);
    assert_eq!(feed.difference("id, n", "t"), None);
}

fn a_source_in_another_encoding_arrives_as_unicode(scene: &Scene) {
    let latin = "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0";
    let feed = Feed { source: Postgres::shared_source().database_with(latin), scene, tables: "é" };
    feed.source.sql("CREATE TABLE é (ü text PRIMARY KEY); INSERT INTO é VALUES ('copié')");
    feed.sync(&["é"]);
    feed.source.sql("INSERT INTO é VALUES ('après')");
    feed.sync(&["é"]);
}
