//! The handshake and TLS, against senders that share no code with rowfeed.

use std::io::{Read, Write};
use std::net::TcpStream;

use rowfeed_testkit::forward::{ack, array, bin, msgpack};
use rowfeed_testkit::{Authority, program};
use serde_json::json;
use sha2::{Digest, Sha512};

use super::{connect, exchange, start, wait_for_note, wait_for_rows, write_job};
use crate::support::Scene;

const SALT: &[u8] = b"\xff\x00salt";

fn digest(parts: &[&[u8]]) -> String {
    hex::encode(Sha512::digest(parts.concat()))
}

/// Answers the HELO, and sends a record behind that. Gives the nonce and all that follows.
fn log_in(mut stream: TcpStream, key: &str, user: &str, password: &str) -> (Vec<u8>, Vec<u8>) {
    let mut helo = [0; 65];
    stream.read_exact(&mut helo).unwrap();
    let (nonce, auth) = (&helo[15..31], &helo[38..54]);
    let expected: [&[u8]; 5] =
        [b"\x92\xa4HELO\x83\xa5nonce", &bin(nonce), b"\xa4auth", &bin(auth), b"\xa9keepalive\xc3"];
    assert_eq!(helo[..], expected.concat());

    let text = |text: &str| msgpack(&json!(text));
    let proof = digest(&[SALT, b"sender", nonce, key.as_bytes()]);
    let password = digest(&[auth, user.as_bytes(), password.as_bytes()]);
    let ping = [text("PING"), text("sender"), bin(SALT), text(&proof), text(user), text(&password)];
    let record = msgpack(&json!(["t", 1, { "who": user }, { "chunk": "c" }]));
    stream.write_all(&[array(&ping), record].concat()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).ok();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    (nonce.to_vec(), answer)
}

#[test]
fn only_a_sender_with_the_key_and_a_login_is_heard() {
    let scene = Scene::sqlite();
    let users =
        json!([{ "name": "ann", "password": "pw-ann" }, { "name": "bo", "password": "pw-bo" }]);
    let listen = json!({ "shared_key": "hunter2", "hostname": "receiver", "users": users });
    let port = write_job(&scene, json!({ "listen": listen }));
    let mut running = start(&scene);
    exchange(port, b"");
    for (key, user, password, reason) in [
        ("wrong", "ann", "pw-ann", "shared_key mismatch"),
        ("hunter2", "ann", "pw-bo", "username/password mismatch"),
        ("hunter2", "", "", "username/password mismatch"),
    ] {
        let (_, answer) = log_in(connect(port), key, user, password);
        assert_eq!(answer, msgpack(&json!(["PONG", false, reason, "", ""])));
        wait_for_note(&mut running, reason);
    }
    let answer = exchange(port, &msgpack(&json!(["t", 1, { "who": "stranger" }])));
    assert!(answer.ends_with(&msgpack(&json!(["PONG", false, "invalid ping message", "", ""]))));

    let (nonce, answer) = log_in(connect(port), "hunter2", "bo", "pw-bo");
    let proof = digest(&[SALT, b"receiver", &nonce, b"hunter2"]);
    assert_eq!(answer, [msgpack(&json!(["PONG", true, "", "receiver", proof])), ack("c")].concat());
    wait_for_rows(&mut running, &scene, 1);
    assert_eq!(scene.sql("SELECT who FROM events"), "bo");
    running.stop().loaded(1).never_says("hunter2").never_says("pw-");
}

/// Writes `ca.pem`, and `server` and `client` with `.pem` and `.key`.
pub fn write_certificates(scene: &Scene) {
    let authority = Authority::new("test");
    scene.write("ca.pem", authority.root());
    for name in ["server", "client"] {
        let identity = authority.issue(name, &["127.0.0.1"]);
        scene.write(&format!("{name}.pem"), identity.certificate);
        scene.write(&format!("{name}.key"), identity.key);
    }
}

#[test]
fn openssl_is_acked_over_tls_and_plain_text_is_not_heard() {
    let scene = Scene::sqlite();
    write_certificates(&scene);
    let tls = json!({ "certificate": "server.pem", "key": "server.key" });
    let port = write_job(&scene, json!({ "listen": { "tls": tls } }));
    let mut running = start(&scene);
    exchange(port, br#"["t",1,{"id":9}]"#);

    let flags = format!("s_client -quiet -verify_return_error -CAfile ca.pem 127.0.0.1:{port}");
    let mut client = scene.command(&program("openssl", "openssl"), &flags).spawn();
    client.send(r#"["t",1,{"id":1},{"chunk":"c"}]"#);
    client.wait_until("get its ack", |it| it.stdout() == r#"{"ack":"c"}"#);
    wait_for_rows(&mut running, &scene, 1);
    running.stop().loaded(1);
    assert_eq!(scene.sql("SELECT id FROM events"), "1");
}
