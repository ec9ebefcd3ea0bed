//! Every format and compression, from files and from pipes.

use rowfeed_testkit::events::{self, Encoding, Event};

use super::ids;
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    every_format_gives_the_same_rows,
    every_compression_gives_the_same_rows,
    generated_events_arrive_whole_in_every_encoding,
    a_spreadsheet_export_loads_as_it_was_meant,
    standard_input_keeps_no_position,
    standard_input_loads_in_one_transaction,
    records_before_a_truncation_are_kept,
);

const ROWS: &str = "1|é\n2|b";

fn every_format_gives_the_same_rows(scene: &Scene) {
    let files: [(&str, &[u8]); 8] = [
        ("lines.jsonl", "{\"id\":1,\"s\":\"é\"}\n{\"id\":2,\"s\":\"b\"}\n".as_bytes()),
        ("joined.json", br#"{"id":1,"s":"\u00e9"}{"id":2,"s":"b"}"#),
        ("listed.json", b"[\n {\"id\":1,\"s\":\"\\u00e9\"},\n {\"id\":2,\"s\":\"b\"}\n]"),
        ("commas.csv", "id,s\n1,é\n2,\"b\"".as_bytes()),
        ("tabs.tsv", "id\ts\n1\té\n2\tb\n".as_bytes()),
        ("labels.ltsv", "id:1\ts:é\nid:2\ts:b\n".as_bytes()),
        ("maps.msgpack", b"\x82\xa2id\x01\xa1s\xa2\xc3\xa9\x82\xa2id\x02\xa1s\xa1b"),
        ("packed.msgpack", b"\x92\x82\xa2id\x01\xa1s\xa2\xc3\xa9\x82\xa2id\x02\xa1s\xa1b"),
    ];
    for (name, contents) in files {
        scene.write(name, contents);
        scene.run(&format!("load {name}")).loaded(2);
        let (table, _) = name.split_once('.').unwrap();
        assert_eq!(scene.sql(&format!("SELECT id + 0, s FROM {table} ORDER BY 1")), ROWS);
    }
}

fn every_compression_gives_the_same_rows(scene: &Scene) {
    scene.write(
        "in/a.csv.gz",
        hex::decode("1f8b0800000000000003cb4ce132e70200894e019b05000000").unwrap(),
    );
    scene.write("in/b.csv.zst", hex::decode("28b52ffd045829000069640a370af5e24459").unwrap());
    scene.write("in/c.csv.bz2", hex::decode("425a6839314159265359d76884170000024900001000800420200030cd341990ae38bb9229c28486bb4420b8").unwrap());
    scene.run("load in --table t").loaded(3);
    assert_eq!(scene.sql("SELECT id, count(*) FROM t GROUP BY id"), "7|3");
}

fn generated_events_arrive_whole_in_every_encoding(scene: &Scene) {
    let all = || (1..=3000).map(|id| Event::new(1, id));
    let expected = lines(all(), |it| {
        let (time, micros) = (it.created_at.strftime("%F %T%.f"), (it.latency * 1000.0).round());
        format!("{}|{time}|{}|{}|{micros}|{}", it.id, it.path, it.status, u8::from(it.cached))
    });
    for (table, encoding) in
        [("a", Encoding::JsonLines), ("b", Encoding::Csv), ("c", Encoding::Msgpack)]
    {
        events::write_file(&scene.path(table), encoding, all());
        scene.sql(&format!("CREATE TABLE {table} ({})", events::COLUMNS));
        scene.run(&format!("load {table}")).loaded(3000);
        let rows = scene.sql(&format!(
            "SELECT id, {}, path, status, CAST(round(latency * 1000) AS int), CAST(cached AS int)
             FROM {table} ORDER BY id",
            scene.utc("created_at")
        ));
        assert_eq!(rows, expected.trim_end(), "{encoding:?}");
    }
}

fn a_spreadsheet_export_loads_as_it_was_meant(scene: &Scene) {
    let text =
        b"Sales report\r\n\r\nzip;town;price\r\n01234;K\xf6ln;1,5\r\n\r\n99999;\"a;b\";2,25\r\n";
    scene.write("t.csv", text);
    scene.run("load t.csv --encoding windows-1252").loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY zip"), "01234|Köln|1.5\n99999|a;b|2.25");
}

fn standard_input_keeps_no_position(scene: &Scene) {
    for _ in 0..2 {
        scene.rowfeed("load - --table t").run_with_input(ids(1..=3)).loaded(3);
    }
    assert_eq!((scene.count("t"), scene.count("rowfeed_positions")), (6, 0));
}

fn standard_input_loads_in_one_transaction(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int)");
    let input = ids(1..=150_000) + "{\"id\":\"many\"}\n";
    scene.rowfeed("load - --table t --max-rejects 0").run_with_input(input).exits(1);
    assert_eq!(scene.count("t"), 0);
}

fn records_before_a_truncation_are_kept(scene: &Scene) {
    scene.write("t.msgpack", b"\x81\xa2id\x01\x81\xa2id\x02\x81\xa2i");
    scene.run("load t.msgpack").says("byte 10");
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n2");
    scene.append("t.msgpack", b"d\x03");
    scene.run("load t.msgpack").loaded(1);
    assert_eq!((scene.count("t"), scene.count("rowfeed_rejects")), (3, 0));
}
