//! Fluentd's forward protocol through the binary: as a source, as a target, and under faults.

mod durability;
mod receiving;
mod security;
mod sending;

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use rowfeed_testkit::free_port;
use serde_json::{Value, json};

use crate::support::{Running, Scene};

/// Every record with its tag, and its time in UTC.
const TAGGED: &str = "SELECT meta('tag') AS tag, meta('time') AS time, * FROM input";

/// Writes `job.yml`, which listens on the port that this gives, and loads the table `events`.
fn write_job(scene: &Scene, settings: Value) -> u16 {
    let port = free_port();
    let mut job = json!({ "from": format!("forward://127.0.0.1:{port}"), "table": "events" });
    job.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    scene.write("job.yml", job.to_string());
    port
}

#[track_caller]
fn start(scene: &Scene) -> Running {
    listening(scene.rowfeed("run job.yml").spawn())
}

#[track_caller]
fn listening(mut running: Running) -> Running {
    running.wait_until("listen", |it| it.stderr().contains("listening on"));
    running
}

#[track_caller]
fn wait_for_rows(running: &mut Running, scene: &Scene, rows: u64) {
    running.wait_until("load every record", |_| scene.count("events") >= rows);
}

#[track_caller]
fn wait_for_note(running: &mut Running, note: &str) {
    running.wait_until(&format!("say {note:?}"), |it| it.stderr().contains(note));
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// Sends these bytes on a connection of their own, and gives all that comes back.
fn exchange(port: u16, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut answer) = (connect(port), Vec::new());
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).ok();
    match stream.read_to_end(&mut answer) {
        Err(error) if error.kind() != ErrorKind::ConnectionReset => panic!("{error}"),
        _ => answer,
    }
}
