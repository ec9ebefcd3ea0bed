//! The client against scripted servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rowfeed_model::job::ListenTls;
use rowfeed_testkit::Authority;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::*;

/// Gives a status and a body for a request's head.
type Script = fn(&str) -> (u16, serde_json::Value);

fn answer(mut stream: impl Read + Write, script: Script) -> std::io::Result<()> {
    let mut head = String::new();
    let mut reader = BufReader::new(&mut stream);
    while reader.read_line(&mut head)? > 2 {}
    let (status, body) = script(&head);
    let (body, close) = (body.to_string(), "Connection: close");
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{close}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    stream.flush()
}

/// Gives its host and port.
fn serve(script: Script, tls: Option<Arc<ServerConfig>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let session = tls.clone().map(|tls| ServerConnection::new(tls).unwrap());
            let _ = match session {
                Some(session) => answer(StreamOwned::new(session, &stream), script),
                None => answer(&stream, script),
            };
            // Closing with bytes unread would reset the connection, and lose an alert.
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    address
}

fn fetch(options: &RegistryOptions, id: u32) -> Result<Option<Vec<String>>> {
    Client::new(options)?.unwrap().schema(id)
}

fn at(url: String) -> RegistryOptions {
    RegistryOptions { url: Some(url), ..RegistryOptions::default() }
}

fn plain(script: Script) -> String {
    format!("http://{}", serve(script, None))
}

const HAS_IT: Script = |_| (200, json!({ "schema": "s" }));
const LACKS_IT: Script = |_| (404, json!({ "error_code": 40403 }));
const IS_OUT: Script = |_| (503, json!({}));

#[test]
fn references_come_first_and_once_although_they_form_a_ring() {
    let url = plain(|head| {
        let to = |subjects: &[&str]| -> Vec<_> {
            subjects.iter().map(|it| json!({ "subject": it, "version": 2 })).collect()
        };
        let (schema, references) = match head.split([' ', '?']).nth(1).unwrap() {
            "/schemas/ids/1" => ("top", to(&["a/b", "c"])),
            "/subjects/a%2Fb/versions/2" => ("a", to(&["c"])),
            _ => ("c", to(&["a/b"])),
        };
        (200, json!({ "schema": schema, "references": references }))
    });
    assert_eq!(fetch(&at(url), 1).unwrap().unwrap(), ["c", "a", "top"]);
}

#[test]
fn only_the_registrys_own_word_makes_a_schema_unknown() {
    let kind = |script| fetch(&at(plain(script)), 1).map_err(|error| error.kind);
    assert_eq!(kind(LACKS_IT), Ok(None));
    assert_eq!(kind(IS_OUT), Err(ErrorKind::Transient));
    assert_eq!(kind(|_| (404, json!({ "error_code": 404 }))), Err(ErrorKind::Fatal));
    assert_eq!(kind(|_| (200, json!("a proxy's page"))), Err(ErrorKind::Fatal));
}

#[test]
fn every_address_is_tried_with_the_first_ones_login() {
    let guarded =
        plain(|head| if head.contains("Basic YTpiLEBj") { HAS_IT(head) } else { (401, json!({})) });
    let url = format!("http://a:b%2C@c@{},{},{guarded}", serve(IS_OUT, None), plain(LACKS_IT));
    assert_eq!(fetch(&at(url), 1).unwrap().unwrap(), ["s"]);
}

#[test]
fn a_mistake_in_the_address_never_shows_a_password() {
    for url in
        ["a:hunter2@host", "http://a:hunter2,x@host", "ftp://a:hunter2@host", "http://a:hunter2"]
    {
        let error = Client::new(&at(url.into())).err().unwrap();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn both_sides_prove_who_they_are() {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new("ours"));
    let file = |name: &str, pem: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, pem).unwrap();
        path.display().to_string()
    };
    let (server, client) = (authority.issue("s", &["127.0.0.1"]), authority.issue("c", &[]));
    let (ca, server_key) = (Some(file("ca", authority.root())), file("s.key", server.key));
    let certificate = file("s", server.certificate);
    let tls = ListenTls { certificate, key: server_key.clone(), client_ca: ca.clone() };
    let url = format!("https://{}", serve(HAS_IT, crate::listen::tls::config(&tls).ok()));
    let (cert, key) = (Some(file("c", client.certificate)), Some(file("c.key", client.key)));
    let good = RegistryOptions { url: Some(url), ca, cert, key };
    assert_eq!(fetch(&good, 1).unwrap().unwrap(), ["s"]);

    let kind = |options| fetch(&options, 1).unwrap_err().kind;
    let stranger = Some(file("other", Authority::new("other").root()));
    assert_eq!(kind(RegistryOptions { ca: stranger, ..good.clone() }), ErrorKind::Fatal);
    assert_eq!(kind(RegistryOptions { cert: None, key: None, ..good.clone() }), ErrorKind::Fatal);
    assert_eq!(kind(RegistryOptions { key: Some(server_key), ..good }), ErrorKind::Usage);
}
