//! Avro values. The bytes of the order and the containers are as the library fastavro wrote them.

use rowfeed_format::message::{Message, Packer};
use rowfeed_model::job::{Envelope, Format, FormatOptions, RowShape};
use rowfeed_model::source::MetaKey;

use crate::message::{Listed, assert_start, of_values, options, read, read_with};

const ORDER: &str = r#"{"type":"record","name":"order","namespace":"shop","fields":[
    {"name":"id","type":"long"},
    {"name":"note","type":["null","string"]},
    {"name":"ratio","type":"float"},
    {"name":"state","type":{"type":"enum","name":"state","symbols":["new","paid"]}},
    {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
    {"name":"huge","type":{"type":"fixed","name":"wide","size":20,"logicalType":"decimal","scale":3}},
    {"name":"day","type":{"type":"int","logicalType":"date"}},
    {"name":"noon","type":{"type":"int","logicalType":"time-millis"}},
    {"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
    {"name":"wall","type":{"type":"long","logicalType":"local-timestamp-millis"}},
    {"name":"uuid","type":{"type":"string","logicalType":"uuid"}},
    {"name":"tags","type":{"type":"map","values":{"type":"array","items":["double","state"]}}},
    {"name":"parts","type":{"type":"record","name":"part","fields":[
        {"name":"n","type":"wide"},{"name":"next","type":["null","shop.part"]}]}}]}"#;

const AN_ORDER: &str = "0000000001\
    ffffffffffffffffff010206c3a90acdcccc3d0202fbfffa76c91ad85298613c556d10a4838b0e1d208701e8bf9929\
    fd887af0db8fa6be634830303030303030302d303030302d303030302d303030302d30303030303030303030303104\
    0461220600000000000000f83f020000000000000000f87f0002620000000000000000000000000000000000000000\
    03e802000000000000000000000000000000000000000100";

const DEFLATED: &[u8] = b"Obj\x01\x04\x14avro.codec\x0edeflate\x16avro.schema\n\"int\"\0\
    SSSSSSSSSSSSSSSS\x06\ncba\x03\0SSSSSSSSSSSSSSSS";
const SNAPPY: &[u8] = b"Obj\x01\x04\x14avro.codec\x0csnappy\x16avro.schema\n\"int\"\0\
    SSSSSSSSSSSSSSSS\x06\x12\x03\x08\x02\x04\x06q\xcamMSSSSSSSSSSSSSSSS";

fn packer(given: &FormatOptions, schemas: &[&[&str]]) -> Packer {
    let owned = schemas.iter().map(|texts| texts.iter().map(|it| it.to_string()).collect());
    Packer::new(given, Some(Box::new(Listed(owned.collect())))).unwrap()
}

#[track_caller]
fn by(schema: &[&str], values: &[&[u8]]) -> Vec<String> {
    let framed: Vec<_> = values.iter().map(|value| [b"\0\0\0\0\x01", *value].concat()).collect();
    let framed: Vec<_> = framed.iter().map(Vec::as_slice).collect();
    read_with(packer(&options(Format::Avro), &[schema]), &of_values(&framed), &[])
}

#[test]
fn every_type_lands_as_what_it_stands_for() {
    let value = hex::decode(AN_ORDER).unwrap();
    let [record] = by(&[ORDER], &[&value[5..]]).try_into().unwrap();
    let expected = [
        "0: id=-9223372036854775808",
        r#"note="é\n""#,
        "ratio=0.1",
        r#"state="paid""#,
        "price=-0.05",
        "huge=-123456789012345678901234567890123456789012.345",
        r#"day="1969-12-31""#,
        r#"noon="12:00:00.5""#,
        r#"at="1969-12-31T23:59:59.000001Z""#,
        r#"wall="2024-02-29 01:02:03""#,
        r#"uuid="00000000-0000-0000-0000-000000000001""#,
        r#"tags={"a\"":[1.5,"new","NaN"],"b":[]}"#,
        r#"parts={"n":1.000,"next":{"n":0.001,"next":null}}"#,
    ];
    assert_eq!(record.split('|').collect::<Vec<_>>(), expected);

    let whole = FormatOptions { rows: RowShape::Whole, ..options(Format::Avro) };
    let records = read_with(packer(&whole, &[&[ORDER]]), &of_values(&[&value]), &[]);
    assert_start(&records, &[r#"0: record={"id":-9223372036854775808,"note":"é\n","#]);
}

#[test]
fn damage_costs_its_own_message_alone() {
    let (mut random, good) = (fastrand::Rng::with_seed(1), &hex::decode(AN_ORDER).unwrap()[5..]);
    let sound = by(&[ORDER], &[good, good]).remove(1);
    for _ in 0..300 {
        let mut bad = good[..random.usize(good.len() - 20..=good.len())].to_vec();
        let at = random.usize(..bad.len());
        bad[at] = random.u8(..);
        assert_eq!(by(&[ORDER], &[&bad, good])[1], sound);
    }
}

#[test]
fn a_few_bytes_cannot_ask_for_any_amount_of_memory() {
    let endless = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\0";
    let unfolds = ["0: !the Avro value does not fit its schema: it unfolds"];
    assert_start(&by(&[r#"{"type":"array","items":"null"}"#], &[endless]), &unfolds);
    let empty = r#"{"type":"array","items":{"type":"record","name":"r","fields":[]}}"#;
    assert_start(&by(&[empty], &[endless]), &unfolds);
    assert_start(&by(&[r#""bytes""#], &[endless]), &["0: !"]);
    let itself = r#"{"type":"record","name":"r","fields":[{"name":"r","type":"r"}]}"#;
    assert!(by(&[itself], &[b""])[0].contains("nested more than"));
}

#[test]
fn a_schema_uses_the_names_of_those_it_refers_to() {
    let referred = r#"{"type":"enum","name":"a.state","symbols":["x","y"]}"#;
    let array = r#"{"type":"array","items":"a.state"}"#;
    // The second block has a negative count, and its size.
    assert_eq!(by(&[referred, array], &[b"\x02\0\x01\x02\x02\0"]), [r#"0: value=["x","y"]"#]);
    assert_start(&by(&[array], &[b"\0"]), &["0: !schema 1: the type \"a.state\" is not defined"]);
}

#[test]
fn an_unknown_schema_is_a_flaw_and_an_outage_is_not() {
    let records =
        read_with(packer(&options(Format::Avro), &[]), &of_values(&[b"\0\0\0\0\x09"]), &[]);
    assert_start(&records, &["0: !the registry has no schema 9"]);
    let (mut packer, mut chunk) = (packer(&options(Format::Avro), &[]), Vec::new());
    assert!(packer.append(&of_values(&[b"\0\0\0\0\x0a"])[0], [], &mut chunk).is_err());
    assert!(chunk.is_empty());
}

#[test]
fn a_container_gives_a_record_for_each_value() {
    let records = read(&options(Format::Avro), &[DEFLATED, &SNAPPY[..SNAPPY.len() - 1], SNAPPY]);
    let expected = [
        "0: value=1",
        "0: value=2",
        "0: value=3",
        "1: !",
        "2: value=1",
        "2: value=2",
        "2: value=3",
    ];
    assert_start(&records, &expected);
}

#[test]
fn a_change_event_and_its_key_have_the_types_that_connect_names() {
    let envelope = r#"{"type":"record","name":"Envelope","fields":[
        {"name":"before","type":["null",{"type":"record","name":"Value","fields":[
            {"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}},
            {"name":"body","type":"string"}]}]},
        {"name":"after","type":["null","Value"]},
        {"name":"op","type":"string"}]}"#;
    let key = r#"{"type":"record","name":"Key","fields":[
        {"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}"#;
    let given = FormatOptions { envelope: Some(Envelope::Debezium), ..options(Format::Avro) };
    let message = Message {
        key: Some(b"\0\0\0\0\x02\x02"),
        value: Some(b"\0\0\0\0\x01\0\x02\x02\x38__debezium_unavailable_value\x02u"),
        ..Message::default()
    };
    let records = read_with(packer(&given, &[&[envelope], &[key]]), &[message], &[MetaKey::Key]);
    assert_eq!(records, [r#"0: day="1970-01-02" {"day":"1970-01-02"}"#]);
}
