//! Listeners' flags, and Fluentd's commands.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rowfeed_testkit::{Authority, free_port};
use serde_json::json;

use super::{link, pack};
use crate::support::{Invocation, Running, Scene};

fn listen(invocation: Invocation) -> Running {
    let mut running = invocation.spawn();
    running.wait_until("listening", |running| running.stderr().contains("listening"));
    running
}

/// The status line of the answer.
fn post(port: u16, token: &str, body: &str) -> String {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
    let kind = "Host: localhost\r\nContent-Type: application/json\r\nConnection: close";
    socket
        .write_all(format!("POST /shop HTTP/1.1\r\n{kind}\r\n{head}\r\n\r\n{body}").as_bytes())
        .unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    String::from_utf8_lossy(&status).into_owned()
}

#[test]
fn fluent_cat_feeds_fluentd_in_each_format() {
    let (scene, port) = (Scene::sqlite(), free_port());
    let source = format!("<source>\n@type forward\nbind 127.0.0.1\nport {port}\n</source>\n");
    scene.write("fluent.conf", source + "<match app.**>\n@type stdout\n</match>\n");
    let (fluentd, cat) = (link(&scene, "fluentd"), link(&scene, "fluent-cat"));
    scene.command(&fluentd, "-c fluent.conf --dry-run").run().exits(0).never_says("listening");
    scene.command(&fluentd, "-c fluent.conf -d pid").run().exits(2).says("--daemon");

    let mut running = listen(scene.command(&fluentd, "-c fluent.conf --no-supervisor"));
    let send = |flags, input: &[u8]| {
        scene.command(&cat, &format!("-h 127.0.0.1 -p {port} {flags}")).run_with_input(input)
    };
    send("app.json", b"{\"n\":1}\noops\n{\"n\":2}\n").exits(3).says("line 2");
    send("--msgpack app.packed", &pack(&[json!({"n": 3})])).exits(0);
    send("-f none --message-key line app.text", b"plain words\n").exits(0);
    running.wait_until("four events", |running| running.stdout().lines().count() == 4);
    let outcome = running.stop();
    outcome.exits(0).says(r#"app.json: {"n":2}"#).says(r#"app.packed: {"n":3}"#);
    outcome.says(r#"app.text: {"line":"plain words"}"#);
}

#[test]
fn fluent_cat_waits_for_a_listener_that_starts_late_with_tls() {
    let (scene, port, authority) = (Scene::sqlite(), free_port(), Authority::new("test"));
    let identity = authority.issue("listener", &["127.0.0.1"]);
    scene.write("ca.pem", authority.root());
    scene.write("cert.pem", identity.certificate);
    scene.write("key.pem", identity.key);
    let url = format!("forward://127.0.0.1:{port}");
    let cat = format!("fluent-cat app --to {url}?tls_ca=ca.pem --retry-limit");
    scene.run(&format!("{cat} 0")).exits(1).says("cannot send").never_says("waiting");

    let mut sender = scene.rowfeed(&format!("{cat} 60")).spawn();
    sender.send(r#"{"n":1}"#);
    sender.wait_until("a retry", |sender| sender.stderr().contains("waiting"));
    let load = format!("load {url} --table logs --tls-cert cert.pem --tls-key key.pem");
    let mut running = listen(scene.rowfeed(&load));
    sender.wait().exits(0);
    running.wait_until("the row", |_| scene.count("logs") == 1);
    running.stop().loaded(1);
}

#[test]
fn a_shared_key_comes_from_the_environment() {
    let (scene, port) = (Scene::sqlite(), free_port());
    let url = format!("forward://127.0.0.1:{port}");
    let load =
        scene.rowfeed(&format!("load {url} --table logs --state-dir spools --spool-size 8M"));
    let mut running = listen(load.env("ROWFEED_SHARED_KEY", "sesame"));
    let send = |key, line| {
        scene.rowfeed(&format!("fluent-cat app --to {url}?shared_key={key}")).run_with_input(line)
    };
    send("wrong", r#"{"n":1}"#).exits(1);
    send("sesame", r#"{"n":2}"#).exits(0);
    running.wait_until("the row", |_| scene.count("logs") == 1);
    running.stop().loaded(1).never_says("sesame");
    assert_eq!(scene.sql("SELECT n FROM logs"), "2");
    assert!(scene.path("spools").is_dir() && !scene.path("state").exists());
}

#[test]
fn a_webhook_takes_its_token_and_shows_its_rejects_readably() {
    let (scene, port) = (Scene::sqlite(), free_port());
    scene.sql("CREATE TABLE hooks (n bigint)");
    let load = scene.rowfeed(&format!("load webhook://127.0.0.1:{port} --table hooks"));
    let mut running = listen(load.env("ROWFEED_TOKEN", "sesame"));
    assert_eq!(post(port, "wrong", r#"{"n":1}"#), "HTTP/1.1 401");
    assert!(post(port, "sesame", "{\"n\":2}\n{\"n\":\"many\"}\n").starts_with("HTTP/1.1 2"));
    running.wait_until("the reject", |_| scene.count("rowfeed_rejects") == 1);
    running.stop().loaded_and_rejected(1, 1).never_says("sesame");

    scene.run("rejects list").says("    [\"shop\",\"20").says(r#"Z",{"n":"many"}]"#);
    let listed = &scene.run("rejects list --json").json_lines()[0];
    assert_eq!(listed["record_json"][2], json!({"n": "many"}));
}

#[test]
fn preview_and_check_neither_bind_nor_wait() {
    let scene = Scene::sqlite();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["forward", "webhook"] {
        let source = format!("{scheme}://{} --table logs", taken.local_addr().unwrap());
        scene.run(&format!("preview {source}")).exits(0);
        scene.run(&format!("check {source}")).exits(0).says("holds no record");
    }
    assert!(!scene.path("state").exists() && !scene.path("rowfeed.db").exists());
}

#[test]
fn what_waits_in_a_spool_can_be_previewed_and_loaded_once() {
    let (scene, port) = (Scene::sqlite(), free_port());
    let job = format!("forward://127.0.0.1:{port} --table logs");
    // A database that never answers.
    let away = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = format!("postgres://app@{}/shop", away.local_addr().unwrap());
    let running = listen(scene.rowfeed(&format!("load {job} --to {to}")));
    scene
        .rowfeed(&format!("fluent-cat app -p {port}"))
        .run_with_input(r#"{"word":"kept"}"#)
        .exits(0);
    scene.run(&format!("preview {job}")).exits(0).says("kept");
    running.kill();
    scene.run(&format!("load {job} --once")).loaded(1).never_says("listening");
    assert_eq!(scene.sql("SELECT word FROM logs"), "kept");
}

#[test]
fn a_printed_event_leaves_the_spool() {
    let (scene, port) = (Scene::sqlite(), free_port());
    let load = format!("load forward://127.0.0.1:{port} --to -");
    let mut running = listen(scene.rowfeed(&load));
    scene.rowfeed(&format!("fluent-cat app -p {port}")).run_with_input(r#"{"n":1}"#).exits(0);
    running.wait_until("the event", |running| !running.stdout().is_empty());
    running.stop().loaded(1);
    scene.run(&format!("{load} --once")).loaded(0);
}
