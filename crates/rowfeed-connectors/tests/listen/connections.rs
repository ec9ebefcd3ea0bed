//! What a listener does for any protocol: outages, slow senders, TLS and stopping.

use std::fs;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use rowfeed_model::Stop;
use rowfeed_model::job::ListenTls;
use rowfeed_testkit::Authority;

use crate::harness::{World, curl, eventually};
use crate::memory::assert_mentions;

#[test]
fn events_are_acked_while_the_target_is_down() {
    let world = World::new();
    let running = world.listen_in_outage();
    assert_mentions(running.post("/", &[], r#"{"n":1}"#), &["200 OK"]);
    assert_eq!(world.finish(running), [r#"{"n":1}"#]);
}

#[test]
fn stalled_senders_hold_up_neither_others_nor_a_stop() {
    let world = World::new();
    let running = world.listen();
    let starts = ["", "POST / HT", "POST / HTTP/1.1\r\nContent-Length: 30000000\r\n\r\n{"];
    let stalled: Vec<_> = (starts.iter().cycle().take(60))
        .map(|start| {
            let mut stream = running.connect();
            stream.write_all(start.as_bytes()).unwrap();
            stream
        })
        .collect();
    let started = Instant::now();
    assert_mentions(running.post("/", &[], r#"{"n":1}"#), &["200 OK"]);
    eventually(|| world.numbers(0) == [1]);
    running.stop();
    assert!(started.elapsed() < Duration::from_secs(5));
    assert!(stalled.into_iter().all(|mut stream| matches!(stream.read(&mut [0]), Ok(0))));
}

#[test]
fn a_port_in_use_is_named() {
    let (world, mut second) = (World::new(), World::new());
    let running = world.listen();
    second.job.from = vec![format!("webhook://:{}", running.port)];
    let mut source = rowfeed_connectors::source(&second.job).unwrap();
    let error = source.start(&Stop::default(), std::sync::Arc::new(|_| ())).unwrap_err();
    assert_mentions(error, &[&format!("cannot listen on webhook://127.0.0.1:{}", running.port)]);
    running.stop();
}

#[test]
fn tls_admits_only_senders_with_a_trusted_certificate() {
    let (mut world, authority) = (World::new(), Authority::new("test root"));
    let file = |name: &str, pem: &str| {
        let path = world.state.path().join(name);
        fs::write(&path, pem).unwrap();
        path.display().to_string()
    };
    let both = |it: rowfeed_testkit::Identity| it.certificate + &it.key;
    let root = file("root.pem", &authority.root());
    let server = file("server.pem", &both(authority.issue("server", &["127.0.0.1"])));
    let sender = file("sender.pem", &both(authority.issue("sender", &[])));
    let stranger = file("stranger.pem", &both(Authority::new("other").issue("sender", &[])));
    let client_ca = Some(root.clone());
    world.job.listen.tls = Some(ListenTls { certificate: server.clone(), key: server, client_ca });
    let running = world.listen();
    let url = format!("https://127.0.0.1:{}/", running.port);
    let post =
        |more: &[&str], body| curl(&url, &[&["--cacert", &root, "-d", body], more].concat(), b"");
    assert!(!post(&[], r#"{"n":1}"#).contains("200 OK"));
    assert!(!post(&["--cert", &stranger], r#"{"n":2}"#).contains("200 OK"));
    assert!(!running.post("/", &[], r#"{"n":3}"#).contains("200 OK"));
    assert_mentions(post(&["--cert", &sender], r#"{"n":4}"#), &["200 OK"]);
    assert_eq!(world.finish(running), [r#"{"n":4}"#]);
    assert_mentions(world.notes(), &["closed the connection from 127.0.0.1:"]);
}
