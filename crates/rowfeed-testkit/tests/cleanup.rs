//! A server does not outlive the test process that started it.
#![cfg(test)]

use std::env;
use std::io::{BufRead, BufReader, stdin};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use rowfeed_testkit::{Postgres, wait_until};

/// Set in the copy of this test that plays the process to be killed.
const VICTIM: &str = "ROWFEED_TESTKIT_VICTIM";

#[test]
fn a_killed_process_takes_its_server_and_folder_along() {
    if env::var_os(VICTIM).is_some() {
        let server = Postgres::shared();
        eprintln!("{} {}", server.port(), server.socket_folder().display());
        stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut victim = Command::new(env::current_exe().unwrap())
        .arg("--nocapture")
        .env(VICTIM, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(victim.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (port, folder) = line.split_once(' ').unwrap();
    let is_listening = || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok();
    assert!(is_listening() && Path::new(folder).exists());

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("the server to go", || !is_listening() && !Path::new(folder).exists());
}
