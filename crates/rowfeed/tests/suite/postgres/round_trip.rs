//! Generated values are stored just as if the server had parsed their text itself.

use fastrand::Rng;

use crate::support::{Scene, lines};

const ROWS: u64 = 1500;

type Generator = fn(&mut Rng) -> String;

const COLUMNS: [(&str, Generator); 14] = [
    ("bigint", |random| (random.i64(..) >> random.u8(..64)).to_string()),
    ("numeric", decimal),
    ("numeric(40,3)", decimal),
    ("float8", |random| format!("{}e{}", decimal(random), random.i32(-200..200))),
    ("float4", decimal),
    ("bool", |random| random.choice(["t", "FALSE", "yes", "0"]).unwrap().to_owned()),
    ("date", date),
    ("timestamp", time),
    ("timestamptz", zoned_time),
    ("timestamptz(3)", zoned_time),
    ("uuid", |random| format!("{:032x}", random.u128(..))),
    ("bytea", |random| format!("\\x{:016x}", random.u64(..))),
    ("text", text),
    ("jsonb", |random| {
        serde_json::json!({text(random): [text(random), random.i64(..)]}).to_string()
    }),
];

fn digits(random: &mut Rng, count: usize) -> String {
    (0..count).map(|_| if random.bool() { '0' } else { random.digit(10) }).collect()
}

fn decimal(random: &mut Rng) -> String {
    let (sign, places) = (random.choice(["", "-"]).unwrap(), random.usize(1..20));
    let whole = random.u64(..) >> random.u8(..64) >> 1;
    format!("{sign}{whole}.{}", digits(random, places))
}

fn date(random: &mut Rng) -> String {
    format!("{:04}-{:02}-{:02}", random.u16(2..9999), random.u8(1..=12), random.u8(1..=28))
}

fn time(random: &mut Rng) -> String {
    let [hour, minute, second] = [24, 60, 60].map(|end| random.u8(..end));
    // No fraction is a tie, which the server would round by its binary form.
    let places = random.usize(..6);
    format!("{}T{hour:02}:{minute:02}:{second:02}.{}7", date(random), digits(random, places))
}

fn zoned_time(random: &mut Rng) -> String {
    time(random) + random.choice(["Z", "+05:45", "-11:00", "+14"]).unwrap()
}

fn text(random: &mut Rng) -> String {
    let parts = ["a", "é", "😀", "\\", "\\N", "\t", "\n", "\r", "\"", "'", ",", "{", " ", "\\. "];
    (0..random.usize(..6)).map(|_| random.choice(parts).unwrap()).collect()
}

/// `extra` are more columns, which can change how rows travel.
fn round_trip(extra: &str, seed: u64) {
    let (scene, mut random) = (Scene::postgres(), Rng::with_seed(seed));
    let columns = || COLUMNS.iter().enumerate();
    let names: String = columns().map(|(at, _)| format!(",c{at}")).collect();
    let definitions: String = columns().map(|(at, (ty, _))| format!(", c{at} {ty}")).collect();
    scene.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY {definitions} {extra}); CREATE TABLE parsed (LIKE t)"
    ));
    for mode in ["append", "upsert"] {
        let rows = lines(1..=ROWS, |id| {
            let cells = COLUMNS.map(|(_, generate)| generate(&mut random).replace('"', "\"\""));
            format!("{id},\"{}\"", cells.join("\",\""))
        });
        scene.write("t.csv", format!("id{names}\n{rows}"));
        scene.run(&format!("load t.csv --decimal point --mode {mode}")).loaded(ROWS);
        let differences = scene.sql(&format!(
            "TRUNCATE parsed;
             \\copy parsed (id{names}) FROM '{}' (FORMAT csv, HEADER)
             SELECT t, parsed FROM t FULL JOIN parsed USING (id)
             WHERE t::text IS DISTINCT FROM parsed::text LIMIT 2",
            scene.path("t.csv").display()
        ));
        assert_eq!(differences, "", "seed {seed}, {mode}");
    }
}

#[test]
fn values_sent_in_binary_equal_the_servers_parsing() {
    round_trip("", 1);
}

#[test]
fn values_sent_as_text_equal_the_servers_parsing() {
    round_trip(", address inet", 2);
}
