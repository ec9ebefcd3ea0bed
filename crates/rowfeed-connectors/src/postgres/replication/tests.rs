//! Plugins' messages, written by hand, on their way to changes and events.

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_format::event;
use rowfeed_model::change::{SourceColumn, SourceTable};
use rowfeed_model::source::Decoder;
use rowfeed_model::target::TableName;
use rowfeed_model::{Result, Type};

use super::events::{Events, Framing, Pgoutput, Raw, Wal2json};
use super::mirror::frames::{self, Frames};
use super::pgoutput::{self, Message};
use super::stream::{Cutter, Translator};

const BETWEEN: Framing = Framing::Between { begin: "BEGIN", commit: "COMMIT" };
const FORMAT_1: &str = r#"{"xid":7,"nextlsn":"0/20","timestamp":"2000-01-01 00:00:01.5+00","change":[
    {"kind":"update","schema":"s","table":"t","columnnames":["id","doc"],
     "columntypeoids":[20,3802],"columnvalues":[2,"{\"a\": 1}"],
     "oldkeys":{"keynames":["id"],"keytypeoids":[20],"keyvalues":[1]}}]}"#;
const FORMAT_2: [&str; 3] = [
    r#"{"action":"B","xid":7,"timestamp":"2000-01-01 00:00:01.5+00","lsn":"0/20"}"#,
    r#"{"action":"U","schema":"s","table":"t","identity":[{"name":"id","typeoid":20,"value":1}],
        "columns":[{"name":"id","typeoid":20,"value":2},
                   {"name":"doc","typeoid":3802,"value":"{\"a\": 1}"}]}"#,
    r#"{"action":"C"}"#,
];

/// A change to table 1. In its rows, `-` is NULL and `?` an unchanged value.
fn change(kind: u8, rows: &[(u8, &[&str])]) -> Vec<u8> {
    let mut out = vec![kind, 0, 0, 0, 1];
    for (row, cells) in rows {
        out.extend([*row, 0, cells.len() as u8]);
        for cell in *cells {
            match *cell {
                "-" => out.push(b'n'),
                "?" => out.push(b'u'),
                text => out.extend([b't', 0, 0, 0, text.len() as u8].iter().chain(text.as_bytes())),
            }
        }
    }
    out
}

/// The update of `FORMAT_1`, as pgoutput sends it.
fn transaction() -> Vec<Vec<u8>> {
    let column = |flag: u8, name: &str, ty: u32| {
        [&[flag], name.as_bytes(), b"\0", &ty.to_be_bytes(), &[0xff; 4]].concat()
    };
    let columns = [column(1, "id", 20), column(0, "doc", 3802), column(0, "body", 25)].concat();
    vec![
        [b"B", &32u64.to_be_bytes()[..], &1_500_000u64.to_be_bytes(), &[0, 0, 0, 7]].concat(),
        [b"R\0\0\0\x01s\0t\0d\0\x03", &columns[..]].concat(),
        change(b'U', &[(b'K', &["1", "-", "-"]), (b'N', &["2", r#"{"a": 1}"#, "?"])]),
        [b"C\0", &32u64.to_be_bytes()[..], &40u64.to_be_bytes(), &[0; 8]].concat(),
    ]
}

/// The records of the whole transactions among the messages, each of which stands at 32.
fn records(mut translator: impl Translator, messages: &[impl AsRef<[u8]>]) -> Vec<String> {
    let mut cutter = Cutter::default();
    messages.iter().for_each(|it| translator.translate(32, it.as_ref(), &mut cutter).unwrap());
    cutter.cut();
    let (bytes, mut records) = (cutter.take().unwrap().bytes, Vec::new());
    event::layout().decode(&bytes, &Bump::new(), &mut |place, _| {
        let (_, _, json) = event::json_parts(&bytes[place]).unwrap();
        records.push(String::from_utf8_lossy(json).into_owned());
    });
    records
}

/// A table of three columns, the last of which was added with the default `x`.
fn mirror(key: &[usize]) -> Frames {
    let column = |backfill: Option<&str>| SourceColumn {
        name: String::new(),
        ty: Type::TEXT,
        sql_type: String::new(),
        backfill: backfill.map(str::to_owned),
    };
    Frames(vec![Arc::new(SourceTable {
        name: TableName { schema: None, name: "t".to_owned() },
        columns: [None, None, Some("x")].map(column).to_vec(),
        key: key.to_vec(),
        dialect: "",
        prerequisites: Vec::new(),
    })])
}

fn mirrored(key: &[usize], message: &[u8]) -> Result<String> {
    let (mut bytes, mut shown) = (Vec::new(), String::new());
    if let Message::Row { change, .. } = pgoutput::parse(message)? {
        frames::write_change(0, change, &mut bytes);
    }
    mirror(key).changes(&bytes, &Bump::new(), &mut |_, change| {
        shown = format!("{change:?}").replace("Text(\"", "").replace("\")", "");
        Ok(())
    })?;
    Ok(shown)
}

#[test]
fn every_plugin_gives_the_same_event() {
    let event = [concat!(
        r#"{"op":"update","schema":"s","table":"t","old":{"id":1},"new":{"id":2,"doc":{"a": 1}},"#,
        r#""lsn":"0/20","xid":7,"commit_time":"2000-01-01T00:00:01.5Z"}"#
    )];
    assert_eq!(records(Pgoutput::new(Events::new(None)), &transaction()), event);
    assert_eq!(records(Wal2json::new(Events::new(None)), &[FORMAT_1]), event);
    assert_eq!(records(Wal2json::new(Events::new(None)), &FORMAT_2), event);
}

#[test]
fn raw_messages_pass_in_whole_transactions() {
    let messages = ["BEGIN 1", "COMMIT 1", "BEGIN 2", "row", "COMMIT 2", "BEGIN 3", "row"];
    let wrapped = |all: &[&str]| -> Vec<String> {
        all.iter().map(|text| format!(r#"{{"message":"{text}"}}"#)).collect()
    };
    assert_eq!(records(Raw::new(BETWEEN, None), &messages), wrapped(&messages[..5]));
    let mut filtered = Raw::new(BETWEEN, None);
    filtered.skips_empty = true;
    assert_eq!(records(filtered, &messages), wrapped(&messages[2..5]));
    assert_eq!(records(Raw::new(Framing::Unknown, None), &messages), wrapped(&[]));
}

#[test]
fn a_mirror_gets_the_old_row_only_where_it_names_another() {
    let update = |key, new: &[&str]| {
        mirrored(key, &change(b'U', &[(b'O', &["1", "big", "a"]), (b'N', new)])).unwrap()
    };
    assert_eq!(update(&[0], &["1", "?", "b"]), "Update { old: None, new: [1, Unchanged, b] }");
    assert_eq!(
        update(&[0], &["2", "?", "b"]),
        "Update { old: Some([1, Unchanged, Unchanged]), new: [2, Unchanged, b] }"
    );
    assert_eq!(update(&[1], &["2", "?", "b"]), "Update { old: None, new: [2, big, b] }");
    assert_eq!(
        update(&[], &["1", "?", "b"]),
        "Update { old: Some([1, big, a]), new: [1, big, b] }"
    );
}

#[test]
fn a_row_from_before_a_column_gets_its_default() {
    let delete = mirrored(&[], &change(b'D', &[(b'O', &["1", "-"])]));
    assert_eq!(delete.unwrap(), "Delete([1, Null, x])");
    assert!(mirrored(&[0], &change(b'I', &[(b'N', &["1", "2", "3", "4"])])).is_err());
}

#[test]
fn damaged_messages_never_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let texts = FORMAT_2.iter().chain([&FORMAT_1]).map(|text| text.as_bytes().to_vec());
    let samples: Vec<Vec<u8>> = transaction().into_iter().chain(texts).collect();
    let mut translators: [Box<dyn Translator>; 3] = [
        Box::new(Pgoutput::new(Events::new(None))),
        Box::new(Wal2json::new(Events::new(None))),
        Box::new(Raw::new(Framing::Whole, None)),
    ];
    let (mut refused, mut read) = (0, 0);
    for _ in 0..20_000 {
        let mut message = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..message.len());
            message[at] = if random.bool() { random.u8(..) } else { random.u8(..4) };
        }
        message.truncate(random.usize(..4 * message.len()));
        let mut cutter = Cutter::default();
        let translated = translators.iter_mut().map(|it| it.translate(32, &message, &mut cutter));
        let changes = [
            mirrored(&[0], &message).map(drop),
            mirror(&[]).changes(&message, &Bump::new(), &mut |_, _| Ok(())),
        ];
        for outcome in translated.chain(changes) {
            *(if outcome.is_ok() { &mut read } else { &mut refused }) += 1;
        }
    }
    assert!(refused > 10_000 && read > 25_000, "{refused} refused, {read} read");
}
