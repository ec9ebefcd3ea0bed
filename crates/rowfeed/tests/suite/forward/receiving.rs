//! What senders send, and what becomes of it.

use std::fs;
use std::io::{Read, Write};
use std::net::UdpSocket;
use std::path::Path;
use std::time::Duration;

use rowfeed_testkit::forward::{ack, array, event_time, msgpack, packed};
use serde_json::{Value, json};

use super::{TAGGED, connect, exchange, start, wait_for_note, wait_for_rows, write_job};
use crate::support::Scene;

const PYTHON_SENDER: &str = "
import sys
from fluent import sender
for nanos in (False, True):
    logger = sender.FluentSender('app', host='127.0.0.1', port=int(sys.argv[1]), nanosecond_precision=nanos)
    for n in range(500):
        assert logger.emit_with_time('login', 1700000000.25 if nanos else 1700000000, {'n': n, 'who': 'Zoë'})
    logger.close()
";

fn message(id: u32, chunk: &str) -> Vec<u8> {
    msgpack(&json!(["t", 1_700_000_000, { "id": id }, { "chunk": chunk }]))
}

#[test]
fn every_capture_loads_and_is_acked() {
    let scene = Scene::sqlite();
    let sql = "SELECT meta('tag') AS \"@@tag\", meta('time') AS \"@@time\", * FROM input";
    let port = write_job(&scene, json!({ "to": "-", "sql": sql }));
    let (mut running, mut events) = (start(&scene), Vec::new());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/forward");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().unwrap() == "bin") {
        let expected = fs::read(path.with_extension("json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let acks = expected["acks"].as_array().unwrap().iter();
        let acks: Vec<u8> = acks.flat_map(|id| ack(id.as_str().unwrap())).collect();
        assert_eq!(exchange(port, &fs::read(&path).unwrap()), acks, "{path:?}");
        events.extend(expected["events"].as_array().unwrap().clone());
    }
    running.wait_until("print every record", |it| it.stdout().lines().count() == events.len());
    for (mut row, event) in running.stop().loaded(48).json_lines().into_iter().zip(events) {
        let fields = row.as_object_mut().unwrap();
        let (tag, time) = (fields.remove("@@tag").unwrap(), fields.remove("@@time").unwrap());
        // JSON does not tell 2.0 from 2.
        fields.entry("whole").and_modify(|number| *number = json!(number.as_f64()));
        let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
        assert_eq!(
            json!([tag, time.as_second(), time.subsec_nanosecond(), row]),
            json!([event["tag"], event["sec"], event["nsec"], event["record"]])
        );
    }
}

#[test]
fn pythons_fluent_logger_is_understood() {
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/venv/bin/python");
    assert!(python.exists(), "fluent-logger is not installed. Run: scripts/install");
    let scene = Scene::postgres();
    let port = write_job(&scene, json!({ "sql": TAGGED }));
    let mut running = start(&scene);
    scene.command(&python, "-c").args([PYTHON_SENDER, &port.to_string()]).run().exits(0);
    wait_for_rows(&mut running, &scene, 1000);
    assert_eq!(
        scene.sql(
            "SELECT tag, time, who, count(DISTINCT n) FROM events GROUP BY 1, 2, 3 ORDER BY 2"
        ),
        "app.login|2023-11-14 22:13:20+00|Zoë|500\napp.login|2023-11-14 22:13:20.25+00|Zoë|500"
    );
    running.stop().loaded(1000);
}

#[test]
fn a_resent_chunk_is_acked_and_loads_once_across_a_kill() {
    let scene = Scene::sqlite();
    let port = write_job(&scene, json!({}));
    let chunk = |tag, id: u32, nanos, options: Value| {
        packed(tag, &array(&[event_time(9, nanos), msgpack(&json!({ "id": id }))]), &options)
    };
    let fluentd = || json!({ "chunk": "c1" });
    let fluent_bit = || json!({ "chunk": "c1", "fluent_signal": 0 });
    let chunks = [
        chunk("a", 1, 0, fluentd()),
        chunk("b", 2, 0, fluentd()),
        chunk("c", 3, 1, fluent_bit()),
        chunk("d", 4, 0, fluent_bit()),
        // It has no id, and shares a read with chunks that are dropped.
        chunk("a", 5, 0, json!({})),
    ];
    let twice = chunks.concat().repeat(2);
    let running = start(&scene);
    assert_eq!(
        exchange(port, &[&twice[..], &message(6, "end")].concat()),
        [ack("c1").repeat(8), ack("end")].concat()
    );
    running.kill();

    let mut running = start(&scene);
    assert_eq!(exchange(port, &chunks.concat()), ack("c1").repeat(4));
    wait_for_rows(&mut running, &scene, 10);
    running.stop().exits(0);
    let counts = scene.sql("SELECT id, count(*) FROM events GROUP BY id ORDER BY id");
    assert_eq!(counts, "1|1\n2|1\n3|1\n4|3\n5|3\n6|1");
}

#[test]
fn a_bad_or_slow_sender_costs_only_its_own_connection() {
    let scene = Scene::sqlite();
    let port = write_job(&scene, json!({ "listen": { "max_message_bytes": 1000 } }));
    let mut running = start(&scene);
    let (mut slow, slow_message) = (connect(port), message(1, "slow"));
    slow.write_all(&slow_message[..9]).unwrap();

    let mut bad = connect(port);
    bad.write_all(&[&message(2, "before")[..], b"\xc1", &message(9, "after")].concat()).unwrap();
    let mut answer = Vec::new();
    bad.read_to_end(&mut answer).unwrap();
    assert_eq!(answer, ack("before"));
    wait_for_note(&mut running, &format!("{}: byte 0xc1", bad.local_addr().unwrap()));

    assert_eq!(exchange(port, &message(9, &"x".repeat(1000))), b"");
    wait_for_note(&mut running, "longer than the limit of 1000 bytes");
    assert_eq!(exchange(port, &message(9, "cut")[..9]), b"");
    wait_for_note(&mut running, "ended 9 bytes into a message");
    assert_eq!(exchange(port, br#"["t",1,{"id":3},{"chunk":"j"}]"#), br#"{"ack":"j"}"#);

    slow.write_all(&slow_message[9..]).unwrap();
    answer.resize(ack("slow").len(), 0);
    slow.read_exact(&mut answer).unwrap();
    assert_eq!(answer, ack("slow"));
    (0..50).for_each(|_| _ = exchange(port, b"\xc1"));
    wait_for_rows(&mut running, &scene, 3);
    assert_eq!(scene.sql("SELECT id FROM events"), "2\n3\n1");
    assert!(running.stop().loaded(3).stderr.matches("0xc1").count() < 20);
}

#[test]
fn invalid_events_are_kept_as_rejects() {
    let scene = Scene::sqlite();
    let port = write_job(&scene, json!({}));
    let mut running = start(&scene);
    let entries =
        json!([[1, { "id": 1 }], [1, "no map"], ["no time", { "id": 9 }], [1, { "id": 2 }]]);
    assert_eq!(exchange(port, &msgpack(&json!(["t", entries, { "chunk": "c" }]))), ack("c"));
    wait_for_rows(&mut running, &scene, 2);
    running.stop().loaded_and_rejected(2, 2);
    let kept = "SELECT instr(record, CAST('no ' AS blob)) > 0, reason FROM rowfeed_rejects";
    assert_eq!(
        scene.sql(kept),
        "1|the record is a string, not a map\n1|the event's time is a string, and not a valid time"
    );
}

#[test]
fn heartbeats_are_answered_and_the_senders_address_cannot_be_forged() {
    let scene = Scene::sqlite();
    let port = write_job(&scene, json!({ "listen": { "address_field": "peer" } }));
    let mut running = start(&scene);
    let (udp, mut answer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [9; 8]);
    udp.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    udp.send_to(&[0], ("127.0.0.1", port)).unwrap();
    assert_eq!((udp.recv(&mut answer).unwrap(), answer[0]), (1, 0));
    assert_eq!([exchange(port, b""), exchange(port, b"\xc0")], [b""; 2]);

    exchange(port, &msgpack(&json!(["t", 1, { "id": 1, "peer": "forged" }])));
    exchange(port, br#"["t",1,{"id":2}]"#);
    wait_for_rows(&mut running, &scene, 2);
    assert_eq!(scene.sql("SELECT id, peer FROM events"), "1|127.0.0.1\n2|127.0.0.1");
    running.stop().loaded(2).never_says("closed the connection");
}
