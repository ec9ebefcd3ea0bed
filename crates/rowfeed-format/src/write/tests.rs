use bumpalo::Bump;
use rowfeed_model::source::Decoder;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Spelling, convert};

use super::*;
use crate::{Head, detect};

type Row = Vec<(String, Option<String>)>;

const NAMES: [&str; 4] = ["id", "a \"b\"", "c,d", "é"];

fn field<'a>(name: &'a str, value: Value<'a>) -> Field<'a> {
    Field { name, value }
}

/// Rows of awkward text, NULL and empty text.
fn random_rows(seed: u64) -> Vec<Row> {
    let pieces = [
        "a", "é", "😀", " ", ",", ";", "\t", "\n", "\r", "\"", "\\", "\\N", "\\t", ":", "#", "\0",
        "\x07", "\x08", "\u{feff}", "1",
    ];
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut text = move || {
        let count = rng.usize(..6).checked_sub(1)?;
        Some((0..count).map(|_| pieces[rng.usize(..pieces.len())]).collect())
    };
    let mut cell = |at, id: usize| if at == 0 { Some(id.to_string()) } else { text() };
    (0..20).map(|id| (0..4).map(|at| (NAMES[at].to_owned(), cell(at, id))).collect()).collect()
}

fn fields(row: &Row) -> Vec<Field<'_>> {
    row.iter()
        .map(|(name, it)| field(name, it.as_deref().map_or(Value::Null, Value::Text)))
        .collect()
}

fn read(name: &str, bytes: &[u8], options: &FormatOptions) -> Vec<Row> {
    let layout = detect(bytes, Head::Whole, name, options).unwrap().unwrap();
    let (arena, mut rows) = (Bump::new(), Vec::new());
    layout.decode(&bytes[layout.body_start()..], &arena, &mut |_, fields| {
        let text =
            |value| (value != Value::Null).then(|| convert::text(value, &arena).unwrap().into());
        rows.push(fields.unwrap().iter().map(|it| (it.name.into(), text(it.value))).collect());
    });
    rows
}

fn cells(delimiter: Delimiter, fields: &[Field<'_>]) -> Vec<u8> {
    let mut cells = Vec::new();
    delimiter.cells(fields, &Bump::new(), &mut cells).unwrap();
    cells
}

#[test]
fn json_and_msgpack_read_back_unchanged() {
    for seed in 0..100 {
        let (rows, mut json, mut msgpack) = (random_rows(seed), Vec::new(), Vec::new());
        for row in &rows {
            json_line(&fields(row), &mut json).unwrap();
            msgpack_map(&fields(row), &mut msgpack).unwrap();
        }
        assert_eq!(read("a.jsonl", &json, &FormatOptions::default()), rows, "seed {seed}");
        assert_eq!(read("a.msgpack", &msgpack, &FormatOptions::default()), rows, "seed {seed}");
    }
}

#[test]
fn csv_and_tsv_read_back_unchanged() {
    for (name, delimiter) in [("a.csv", Delimiter::Comma), ("a.tsv", Delimiter::Tab)] {
        let columns = Columns::new(delimiter, NAMES.map(str::to_owned).into()).unwrap();
        for seed in 0..100 {
            let (rows, mut out) = (random_rows(seed), Vec::new());
            columns.write_header(&mut out);
            assert_eq!(Columns::of_header(delimiter, &out).as_ref(), Ok(&columns));
            for row in &rows {
                let mut fields = fields(row);
                fields.rotate_left(seed as usize % 2);
                columns.write(Cells(&cells(delimiter, &fields)), false, &mut out).unwrap();
            }
            assert_eq!(read(name, &out, &FormatOptions::default()), rows, "{name}, seed {seed}");
        }
    }
}

#[test]
fn escaped_tsv_reads_back_unchanged() {
    let options =
        FormatOptions { null: Some("\\N".into()), header: Some(false), ..Default::default() };
    let values = |rows: Vec<Row>| rows.into_iter().flatten().map(|it| it.1).collect::<Vec<_>>();
    for seed in 0..100 {
        let (mut rows, mut out) = (random_rows(seed), Vec::new());
        rows[0][1].1 = Some("\\N".into());
        for row in &rows {
            escaped_tsv_line(&fields(row), &Bump::new(), &mut out).unwrap();
        }
        assert_eq!(values(read("a.tsv", &out, &options)), values(rows), "seed {seed}");
    }
}

#[test]
fn ltsv_reads_back_with_empty_text_as_null_or_is_refused() {
    for seed in 0..100 {
        for mut row in random_rows(seed) {
            let mut out = Vec::new();
            let is_written = ltsv_line(&fields(&row), &Bump::new(), &mut out).is_ok();
            let mut texts = row.iter().filter_map(|it| it.1.as_deref());
            assert_eq!(is_written, !texts.any(|it| it.contains(['\t', '\n', '\r'])));
            row.iter_mut().for_each(|(_, text)| _ = text.take_if(|it| it.is_empty()));
            if is_written {
                assert_eq!(read("a.ltsv", &out, &FormatOptions::default()), [row], "seed {seed}");
            }
        }
    }
    assert!(ltsv_line(&[field("a:b", Value::Int(1))], &Bump::new(), &mut Vec::new()).is_err());
}

#[test]
fn a_field_outside_the_columns_never_shifts_the_others() {
    let comma = Delimiter::Comma;
    let columns = Columns::of_header(comma, b"\xef\xbb\xbfa,b\r\n").unwrap();
    let row = cells(comma, &[field("x", Value::Int(1)), field("b", Value::Int(2))]);
    assert_eq!(columns.check(Cells(&row), false).unwrap_err().column(), Some("x"));
    let mut out = Vec::new();
    columns.write(Cells(&row), true, &mut out).unwrap();
    assert_eq!(out, b",2\n");
    let twice = cells(comma, &[field("a", Value::Int(1)), field("a", Value::Int(2))]);
    assert!(columns.check(Cells(&twice), true).is_err());
}

/// The value that our reader finds in the packed one.
fn repacked(value: Value<'_>) -> Result<String, Flaw> {
    let (mut out, mut found) = (Vec::new(), String::new());
    msgpack_map(&[field("v", value)], &mut out)?;
    let layout = detect(&out, Head::Whole, "a.msgpack", &FormatOptions::default());
    layout.unwrap().unwrap().decode(&out, &Bump::new(), &mut |_, fields| {
        found = format!("{:?}", fields.unwrap()[0].value);
    });
    Ok(found)
}

#[test]
fn msgpack_keeps_types_and_nesting() {
    let list = |count: usize| format!("[{}]", vec!["[1,{\"k\":null}]"; count].join(","));
    let members: Vec<_> = (0..20).map(|at| format!("\"k{at}\":{}", list(at))).collect();
    let (object, long) = (format!("{{{}}}", members.join(",")), list(66_000));
    let instant = |seconds, nanos| Value::Instant(Timestamp { seconds, nanos });
    for value in [
        Value::Int(i64::MIN),
        Value::Bool(true),
        Value::Float(f64::NAN),
        Value::Decimal("18446744073709551615"),
        Value::Bytes(b"\xff"),
        instant(1, 0),
        instant(1 << 33, 5),
        instant(-1, 999_999_999),
        Value::Json(&object),
        Value::Json(&long),
    ] {
        assert_eq!(repacked(value), Ok(format!("{value:?}")));
    }
    let deep = "[".repeat(100_000);
    assert!(repacked(Value::Json(&deep)).is_err());
}

#[test]
fn msgpack_refuses_a_number_that_would_lose_digits() {
    for kept in ["1.10", "-0.0", "1e22", "0.30000000000000004", "0.10000000000000001", "5e-324"] {
        let float = Value::Float(kept.parse().unwrap());
        assert_eq!(repacked(Value::Decimal(kept)), Ok(format!("{float:?}")));
    }
    for lost in ["18446744073709551617", "0.1234567890123456789", "1e999", "1e-999"] {
        assert!(repacked(Value::Decimal(lost)).is_err(), "{lost}");
        assert!(repacked(Value::Json(&format!("[{lost}]"))).is_err(), "{lost}");
    }
}

#[test]
fn a_quoted_empty_cell_stays_text() {
    let cell = Value::Untyped("", Spelling::default());
    let mut out = Vec::new();
    json_line(&[field("a", cell)], &mut out).unwrap();
    assert_eq!(out, b"{\"a\":\"\"}\n");
    assert_eq!(repacked(cell).unwrap(), "Text(\"\")");
}
