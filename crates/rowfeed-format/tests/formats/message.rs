//! Messages, packed as a source does. Every record must also replay alone, from what is saved.

use bumpalo::Bump;
use rowfeed_format::message::{self, Message, Packer, Partition, Registry};
use rowfeed_model::job::{Format, FormatOptions, KeyFormat, RowShape};
use rowfeed_model::source::{Decoder, MetaKey};
use rowfeed_model::{Error, Field, Result, Value, json};

/// Each schema's id is its place, from 1. Any id past 9 finds the registry out.
pub struct Listed(pub Vec<Vec<String>>);

impl Registry for Listed {
    fn schema(&mut self, id: u32) -> Result<Option<Vec<String>>> {
        match id {
            10.. => Err(Error::transient("out")),
            _ => Ok(self.0.get((id as usize).wrapping_sub(1)).cloned()),
        }
    }
}

pub fn options(format: Format) -> FormatOptions {
    FormatOptions { format: Some(format), ..FormatOptions::default() }
}

/// Each record's place, and its offset, fields and these facts as text.
fn records(
    decoder: &dyn Decoder,
    chunk: &[u8],
    facts: &[MetaKey],
) -> (Vec<std::ops::Range<usize>>, Vec<String>) {
    let (arena, mut records) = (Bump::new(), Vec::new());
    decoder.deliver(chunk, &arena, &mut |span, fields, delivery| {
        let delivery = delivery.unwrap();
        let show =
            |value: Value| json::to_text(value, &arena).map_or(format!("{value:?}"), str::to_owned);
        let field = |it: &Field| format!("{}={}", it.name, show(it.value));
        let text = match fields {
            Ok(fields) => fields.iter().map(field).collect::<Vec<_>>().join("|"),
            Err(flaw) => format!("!{flaw}"),
        };
        let facts: String =
            facts.iter().map(|it| format!(" {}", show(delivery.get(*it)))).collect();
        records.push((span, format!("{}: {text}{facts}", delivery.offset())));
    });
    records.into_iter().unzip()
}

#[track_caller]
pub fn read_with(mut packer: Packer, messages: &[Message], facts: &[MetaKey]) -> Vec<String> {
    let mut chunk = Vec::new();
    let headers: [(&[u8], Option<&[u8]>); 4] =
        [(b"h", Some(b"old")), (b"none", None), (b"raw", Some(b"\0\xff")), (b"h", Some(b"new"))];
    for (message, offset) in messages.iter().zip(0..) {
        packer.append(&Message { offset, ..*message }, headers, &mut chunk).unwrap();
    }
    let decoder = packer.decoder(Partition { topic: "t".into(), number: 3, is_only: false });
    let (spans, texts) = records(&*decoder, &chunk, facts);
    let saved = decoder.messages_around(&chunk, &spans);
    assert_eq!(saved.len(), spans.len());
    for ((span, text), (offset, saved)) in spans.into_iter().zip(&texts).zip(saved) {
        let restored = message::restore(&saved, (offset, &chunk[span]), &Default::default(), None);
        let (alone, decoder) = restored.unwrap().unwrap();
        match &records(&*decoder, &alone, facts).1[..] {
            [again] if text.contains(": !") => assert!(again.contains(": !"), "{text}: {again}"),
            again => assert_eq!(again, std::slice::from_ref(text)),
        }
    }
    texts
}

pub fn of_values<'a>(values: &[&'a [u8]]) -> Vec<Message<'a>> {
    values.iter().map(|value| Message { value: Some(value), ..Message::default() }).collect()
}

#[track_caller]
pub fn read(options: &FormatOptions, values: &[&[u8]]) -> Vec<String> {
    read_with(Packer::new(options, None).unwrap(), &of_values(values), &[])
}

#[track_caller]
pub fn assert_start(records: &[String], starts: &[&str]) {
    let fits = records.iter().zip(starts).all(|(record, start)| record.starts_with(start));
    assert!(fits && records.len() == starts.len(), "{records:#?}");
}

#[test]
fn json_is_one_object_several_or_an_array() {
    let values: [&[u8]; 6] = [
        b" {\"a\":1}\n",
        b"{\"a\":2}\r\n{\"a\":3}{\"a\":4}",
        b"[{\"a\":5}, [{\"a\":0}], 7]",
        b"[]",
        b"\xef\xbb\xbf{\n\"a\": 6}",
        b"\xef\xbb\xbf[{\"a\":7}]",
    ];
    let expected =
        ["0: a=1", "1: a=2", "1: a=3", "1: a=4", "2: a=5", "2: !", "2: !", "4: a=6", "5: a=7"];
    assert_start(&read(&FormatOptions::default(), &values), &expected);
}

#[test]
fn a_value_that_is_not_json_throughout_is_one_flaw() {
    let values: [&[u8]; 6] =
        [b"{\"a\":", b"1}", b"{\"a\":1}\n{\"a\"", b" ", b"\0\0\0\0\x07\x02", b"{\"a\":2}"];
    let records = read(&FormatOptions::default(), &values);
    assert_start(
        &records,
        &["0: !", "1: !", "2: !", "3: !the message's value is blank", "4: !", "5: a=2"],
    );
    assert!(records[4].contains("id 7; pass --format avro --registry"), "{records:?}");
}

#[test]
fn a_whole_value_is_one_field() {
    let whole = FormatOptions { rows: RowShape::Whole, ..FormatOptions::default() };
    let records = read(&whole, &[b"[1,2]", b"{\"a\":1}\n\"x\"\n", b"12"]);
    assert_eq!(
        records,
        ["0: record=[1,2]", "1: record={\"a\":1}", "1: record=\"x\"", "2: record=12"]
    );
}

#[test]
fn delimited_values_have_no_header_and_a_quote_ends_with_its_message() {
    let records = read(&options(Format::Csv), &[b"1,\"open", b"x\",2\n3", b"\"a\nb\","]);
    let last = "2: column1=\"a\\nb\"|column2=null";
    assert_start(&records, &["0: !", "1: column1=\"x\\\"\"|column2=2", "1: column1=3", last]);

    let names = vec!["a".into(), "b".into()];
    let (delimiter, encoding) = (Some("<>".into()), Some("latin1".into()));
    let given = FormatOptions { names, delimiter, encoding, ..FormatOptions::default() };
    assert_start(&read(&given, &[b"\xe9<b<>1.5", b"1"]), &["0: a=\"é<b\"|b=1.5", "1: !"]);
    let marked = FormatOptions { null: Some("X".into()), as_text: true, ..options(Format::Csv) };
    let expected = [r#"0: column1=""|column2="""#, r#"0: column1=null|column2="X""#];
    assert_eq!(read(&marked, &[b",\n\nX,\"X\""]), expected);
    let headed = FormatOptions { header: Some(true), ..options(Format::Csv) };
    assert!(Packer::new(&headed, None).is_err());
}

#[test]
fn msgpack_is_maps_or_an_array_of_them() {
    let values: [&[u8]; 3] =
        [b"\x92\x81\xa1a\x01\x81\xa1a\x02", b"\x82\xa1a\x03", b"\x81\xa1a\x04"];
    assert_start(
        &read(&options(Format::Msgpack), &values),
        &["0: a=1", "0: a=2", "1: !", "2: a=4"],
    );
}

#[test]
fn a_key_is_what_its_format_says_or_else_its_bytes() {
    for (format, key, expected) in [
        (None, &b"{\"a\":1}"[..], r#""{\"a\":1}""#),
        (None, b"\xff", "Bytes([255])"),
        (Some(KeyFormat::Json), b"{\"schema\":{},\"payload\":{\"a\":1}}", "{\"a\":1}"),
        (Some(KeyFormat::Json), b"oops", "\"oops\""),
        (Some(KeyFormat::Integer), b"\xff\xff\xff\xfe", "-2"),
        (Some(KeyFormat::Bytes), b"a", "\"a\""),
        (Some(KeyFormat::Csv), b"01,b", r#"{"column1":"01","column2":"b"}"#),
    ] {
        let mut given = FormatOptions::default();
        given.message_key.format = format;
        let message = Message { key: Some(key), ..Message::default() };
        let records = read_with(Packer::new(&given, None).unwrap(), &[message], &[MetaKey::Key]);
        assert_eq!(records, [format!("0:  {expected}")]);
    }
}

#[test]
fn the_last_header_of_a_name_counts() {
    let packer = Packer::new(&FormatOptions::default(), None).unwrap();
    let records = read_with(packer, &[Message::default()], &[MetaKey::Headers, MetaKey::Partition]);
    assert_eq!(records, [r#"0:  {"h":"new","none":null,"raw":"AP8="} 3"#]);
}

#[test]
fn a_truncate_among_several_partitions_is_a_flaw() {
    let envelope = Some(rowfeed_model::job::Envelope::Debezium);
    let unavailable = br#"{"op":"u","after":{"id":1,"a":["__debezium_unavailable_value"],
        "b":{"__debezium_unavailable_value":"__debezium_unavailable_value"},"c":[],"d":{}}}"#;
    let records = read(
        &FormatOptions { envelope, ..FormatOptions::default() },
        &[b"{\"op\":\"t\"}", unavailable],
    );
    assert_start(&records, &["0: !the source's table was truncated", "1: id=1|c=[]|d={}"]);
}
