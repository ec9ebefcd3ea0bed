//! The forward target and `fluent-cat`, with another rowfeed as their receiver.

use std::io::{self, Read};
use std::net::TcpListener;
use std::thread;

use rowfeed_testkit::forward::msgpack;
use serde_json::json;

use super::security::write_certificates;
use super::{TAGGED, connect, exchange, start, wait_for_note, wait_for_rows, write_job};
use crate::support::{Scene, lines};

fn write_records(scene: &Scene, count: u64) {
    scene.write(
        "in.jsonl",
        lines(0..count, |id| json!({ "id": id, "in": { "a": [1.5] } }).to_string()),
    );
}

#[test]
fn a_relay_waits_for_its_receiver_and_keeps_tags_and_times() {
    let (relay, scene) = (Scene::sqlite(), Scene::postgres());
    let port = write_job(&scene, json!({ "sql": TAGGED }));
    let relay_port = write_job(&relay, json!({ "to": format!("forward://127.0.0.1:{port}") }));
    let mut relaying = start(&relay);
    for (tag, time) in [("a", 1_700_000_000.5), ("b", -1.0), ("a", 3.0)] {
        exchange(relay_port, &msgpack(&json!([tag, time, { "n": 1 }])));
    }
    wait_for_note(&mut relaying, "waiting: ");
    let mut running = start(&scene);
    wait_for_rows(&mut running, &scene, 3);
    assert_eq!(
        scene.sql("SELECT tag, time FROM events ORDER BY time"),
        "b|1969-12-31 23:59:59+00\na|1970-01-01 00:00:03+00\na|2023-11-14 22:13:20.5+00"
    );
    relaying.stop().loaded(3);
}

#[test]
fn a_file_is_sent_with_tls_a_login_and_gzip() {
    let scene = Scene::sqlite();
    write_certificates(&scene);
    write_records(&scene, 40_000);
    let tls = json!({ "certificate": "server.pem", "key": "server.key", "client_ca": "ca.pem" });
    let users = json!([{ "name": "ann", "password": "p@ss" }]);
    let listen = json!({ "tls": tls, "shared_key": "hunter2", "users": users });
    let port = write_job(&scene, json!({ "listen": listen, "sql": TAGGED }));
    let mut running = start(&scene);
    let url = format!(
        "forward://ann:p%40ss@127.0.0.1:{port}?shared_key=hunter2&compress=gzip\
         &tls_certificate=client.pem&tls_key=client.key&tls_ca=ca.pem"
    );
    for (right, wrong, complaint) in [
        ("hunter2", "hunter3", "shared_key mismatch"),
        ("p%40ss", "p%41ss", "username/password mismatch"),
        ("tls_ca=ca.pem", "tls_ca=client.pem", "certificate"),
        ("&tls_certificate=client.pem&tls_key=client.key", "", "CertificateRequired"),
    ] {
        let refused = scene.run(&format!("load in.jsonl --to {}", url.replace(right, wrong)));
        refused.exits(1).says(complaint).never_says("hunter").never_says("p%4");
    }
    scene.run(&format!("load in.jsonl --to {url}")).loaded(40_000).never_says("hunter");
    wait_for_rows(&mut running, &scene, 40_000);
    let loaded = r#"SELECT tag, "in", count(*), count(DISTINCT id) FROM events GROUP BY 1, 2"#;
    assert_eq!(scene.sql(loaded), r#"rowfeed|{"a":[1.5]}|40000|40000"#);
}

#[test]
fn a_chunk_whose_ack_is_lost_is_sent_again_and_loads_once() {
    let scene = Scene::sqlite();
    write_records(&scene, 100);
    let port = write_job(&scene, json!({}));
    let mut running = start(&scene);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("forward://{}", proxy.local_addr().unwrap());
    let proxy = thread::spawn(move || {
        // The first two connections end at their first ack.
        for (number, sender) in proxy.incoming().take(3).enumerate() {
            let (sender, receiver) = (sender.unwrap(), connect(port));
            thread::scope(|scope| {
                scope.spawn(|| {
                    io::copy(&mut &sender, &mut &receiver).ok();
                    receiver.shutdown(std::net::Shutdown::Write).ok();
                });
                match number {
                    2 => _ = io::copy(&mut &receiver, &mut &sender),
                    _ => (&receiver).read_exact(&mut [0]).unwrap(),
                }
                sender.shutdown(std::net::Shutdown::Both).ok();
            });
        }
    });
    scene.run(&format!("load in.jsonl --to {url}")).loaded(100);
    proxy.join().unwrap();
    exchange(port, &msgpack(&json!(["last", 1, { "id": -1 }])));
    running.wait_until("load the last", |_| scene.count("events WHERE id = -1") == 1);
    running.stop().loaded(101);
}

#[test]
fn fluent_cat_sends_as_it_reads_and_names_a_bad_line() {
    let scene = Scene::sqlite();
    let port = write_job(&scene, json!({ "sql": TAGGED }));
    let mut running = start(&scene);
    let cat = |flags: &str| scene.rowfeed(&format!("fluent-cat --port {port} {flags}"));

    let mut json = cat("json").spawn();
    json.send("{\"message\":\"1\"}\n{\"mess");
    wait_for_rows(&mut running, &scene, 1);
    json.send("age\":\"2\"}\n\n[4]\n{\"message\":\"5\"}");
    assert_ne!(json.wait().says("line 4").code, Some(0));
    cat("--format none text").run_with_input("a \"b\"\r\n").exits(0);
    cat("--format msgpack maps").run_with_input(msgpack(&json!({ "message": "m" }))).exits(0);
    wait_for_rows(&mut running, &scene, 5);
    let rows = scene.sql("SELECT tag, message FROM events");
    assert_eq!(rows, "json|1\njson|2\njson|5\ntext|a \"b\"\nmaps|m");
}
