//! The spool behind a webhook: a disk that fails, large bodies, and a strict output.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::{fs, thread};

use rowfeed_testkit::free_port;

use crate::support::{Invocation, Running, Scene, lines};

/// Fails one sync, once the file `fail` appears. Linux too reports a lost write only once.
const FAILING_DISK: &str = r#"
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int file) {
    if (unlink("fail") != 0) return syscall(SYS_fdatasync, file);
    errno = FAILURE;
    return -1;
}
"#;

fn listen(invocation: Invocation) -> Running {
    let mut running = invocation.spawn();
    running.wait_until("listening", |running| running.stderr().contains("listening"));
    running
}

/// Whether the post was acknowledged.
fn post(port: u16, body: &str) -> bool {
    let mut status = [0; 12];
    let answered = TcpStream::connect(("127.0.0.1", port)).and_then(|mut socket| {
        write!(socket, "POST /shop HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", body.len())?;
        socket.write_all(body.as_bytes())?;
        socket.read_exact(&mut status)
    });
    answered.is_ok() && status == *b"HTTP/1.1 200"
}

#[test]
fn a_failed_sync_is_never_acknowledged_and_stops_the_job() {
    for failure in ["EIO", "ENOSPC"] {
        let (scene, port) = (Scene::sqlite(), free_port());
        scene.write("disk.c", FAILING_DISK);
        let build = format!("-shared -fPIC -DFAILURE={failure} -o disk.so disk.c");
        scene.command(Path::new("cc"), &build).run().exits(0);
        let load = format!("load webhook://127.0.0.1:{port} --table t");
        let mut running = listen(scene.rowfeed(&load).env("LD_PRELOAD", scene.path("disk.so")));
        assert!(post(port, r#"{"n":1}"#));
        running.wait_until("the row", |_| scene.count("t") == 1);

        scene.write("fail", "");
        assert!(!post(port, r#"{"n":2}"#));
        assert!(!post(port, r#"{"n":3}"#));
        running.wait().exits(1).says("no longer accepting events").says("spool");
        assert!(!fs::exists(scene.path("fail")).unwrap());

        let mut running = listen(scene.rowfeed(&load));
        assert!(post(port, r#"{"n":4}"#));
        running.wait_until("the next row", |_| scene.count("t") > 1);
        running.stop().loaded(1);
        assert_eq!(scene.sql("SELECT n FROM t ORDER BY n"), "1\n4");
    }
}

#[test]
fn four_of_the_largest_bodies_at_once_fit_in_memory() {
    const RECORDS: u64 = 32_000;
    let (scene, port) = (Scene::sqlite(), free_port());
    let text = "line\\n".repeat(170);
    let body = lines(0..RECORDS, |n| format!(r#"{{"n":{n},"text":"{text}"}}"#));
    assert_eq!(body.len() >> 20, 31);
    let mut running = listen(scene.rowfeed(&format!("load webhook://127.0.0.1:{port} --table t")));
    let idle = running.peak_mib();
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert!(post(port, &body)))));
    running.wait_until("all rows", |_| scene.count("t") == 4 * RECORDS);
    let peak = running.peak_mib();
    running.stop().loaded(4 * RECORDS);
    assert_eq!(scene.sql("SELECT sum(n) FROM t"), (2 * RECORDS * (RECORDS - 1)).to_string());
    println!("memory rose from {idle} MiB to {peak}");
    // What it takes when idle is mostly its code, which is far larger in a debug build.
    assert!(peak - idle < 130, "from {idle} MiB to {peak}");
}

#[test]
fn a_strict_output_stops_and_resumes_in_the_middle_of_a_post() {
    // The longer post makes a frame that is read in parts.
    for (good, padding) in [(2, 0), (600, 10_000)] {
        let (scene, port) = (Scene::sqlite(), free_port());
        scene.sql("CREATE TABLE t (n int)");
        let job = format!("from: webhook://127.0.0.1:{port}\ntable: t\nstrict: true\n");
        scene.write("job.yaml", job + "sql: SELECT n FROM input\n");
        let running = listen(scene.rowfeed("run job.yaml"));
        let padding = "x".repeat(padding);
        let body = lines(0..good, |n| format!(r#"{{"n":{n},"padding":"{padding}"}}"#));
        assert!(post(port, &(body + r#"{"n":"many"} {"n":7}"#)));
        running.wait().exits(1).says("stopped at a bad record").never_says("trying again");
        assert_eq!(scene.count("t"), good);
        let rest = format!("load webhook://127.0.0.1:{port} --table t --once");
        scene.run(&rest).loaded_and_rejected(1, 1);
    }
}
