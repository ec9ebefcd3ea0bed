//! The webhook, as curl and hand-written requests meet it.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, ZlibEncoder};
use rowfeed_model::time::Timestamp;

use crate::harness::{World, curl, eventually};
use crate::memory::{assert_mentions, gzip};

const OK: &str = "HTTP/1.1 200 OK";
const TWO: &[u8] = b"{\"n\":1}\n{\"n\":2}\n";

#[test]
fn every_shape_of_body_loads() {
    let world = World::new();
    let running = world.listen();
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut raw = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(TWO).and(raw.write_all(TWO)).unwrap();
    let bodies: [(&[&str], Vec<u8>); 13] = [
        (&[], TWO.into()),
        (&["-X", "PUT"], b"\xef\xbb\xbf{\n  \"n\": 1\n}{\"n\":2}".into()),
        (&["-H", "Content-Type: application/json"], b" [{\"n\":1},\n{\"n\":2}]\n".into()),
        (&["-H", "Content-Type: application/msgpack"], b"\x81\xa1n\x01\x81\xa1n\x02".into()),
        (&[], b"\x92\x81\xa1n\x01\x81\xa1n\x02".into()),
        (&["-H", "Content-Encoding: gzip"], [gzip(&TWO[..5]), gzip(&TWO[5..])].concat()),
        (&[], gzip(TWO)),
        (&["-H", "Content-Encoding: deflate"], zlib.finish().unwrap()),
        (&["-H", "Content-Encoding: deflate"], raw.finish().unwrap()),
        (&["-H", "Transfer-Encoding: chunked"], TWO.into()),
        (&["-H", "Expect: 100-continue", "--expect100-timeout", "60"], TWO.into()),
        (&["--http1.0"], TWO.into()),
        (&[], [TWO, &[b' '; 3 << 20]].concat()),
    ];
    let before = Timestamp::now();
    for (arguments, body) in &bodies {
        let reply = running.post("/app/caf%C3%A9?time=1", arguments, body);
        assert_mentions(reply, &[OK, r#"{"records":2,"unreadable":0}"#]);
    }
    assert_mentions(running.post("/", &[], "[ ]"), &[OK, r#""records":0"#]);
    assert_eq!(world.finish(running), [r#"{"n":1}"#, r#"{"n":2}"#].repeat(bodies.len()));
    assert!(world.seen().iter().all(|seen| seen.tag == "app.café" && seen.time >= before));
}

#[test]
fn a_bad_record_among_good_ones_is_kept_and_one_alone_is_refused() {
    let world = World::new();
    let running = world.listen();
    for body in [&b"{\"n\":1}\n{\"n\":\"x\n{\"n\":2}"[..], b"\x81\xa1n\x03\x81\xa1n\x04\x81\xa1n"] {
        assert_mentions(running.post("/", &[], body), &[OK, r#"{"records":2,"unreadable":1}"#]);
    }
    for (header, body, words) in [
        ("X: y", "json={}", ["400", "is not JSON"]),
        ("X: y", "[1, 2]", ["400", "a number, not an object"]),
        ("X: y", "", ["400", "holds no record"]),
        ("X: y", "[", ["400", "record"]),
        ("Content-Encoding: gzip", "{}", ["400", "cannot be decompressed"]),
        ("Content-Encoding: br", "{}", ["415", "not gzip or deflate"]),
    ] {
        assert_mentions(running.post("/", &["-H", header], body), &words);
    }
    let good = world.finish(running).into_iter().filter(|record| !record.starts_with('!'));
    assert!(good.eq((1..=4).map(|n| format!("{{\"n\":{n}}}"))));
    let rejects = &world.store().rejects;
    assert!(rejects.len() == 2 && rejects[0].2.ends_with("{\"n\":\"x"));
}

#[test]
fn requests_follow_one_another_on_a_connection() {
    let world = World::new();
    let running = world.listen();
    let reply = running.exchange(
        "POST /a HTTP/1.1\r\nContent-Length: 7\r\n\r\n{\"n\":1}\r\n\
         HEAD /?json=%7B%7D HTTP/1.1\r\n\r\n\
         POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nno\
         POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n\
         3;note\r\n{\"n\r\n4\r\n\":2}\r\n0\r\nTrailer: x\r\n\r\n\
         GET / HTTP/1.1\r\nConnection: close\r\n\r\n\
         POST /a HTTP/1.1\r\nContent-Length: 7\r\n\r\n{\"n\":3}",
    );
    let codes: Vec<_> = reply.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..3]).collect();
    assert_eq!(codes, ["200", "200", "400", "200", "200"]);
    assert_eq!(world.finish(running), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[test]
fn a_malformed_or_unfinished_request_loads_nothing() {
    let world = World::new();
    let running = world.listen();
    let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n";
    for (request, code) in [
        ("{\"n\":1}".to_owned(), "400"),
        ("hello there\r\n\r\n".to_owned(), "400"),
        ("POST / HTTP/1.1\r\nContent-Length: -2\r\n\r\n{}".to_owned(), "400"),
        (format!("{chunked}Content-Length: 2\r\n\r\n{{}}"), "400"),
        (format!("{chunked}\r\n2\r\n{{}}{{}}\r\n0\r\n\r\n"), "400"),
        (format!("{chunked}\r\n2\r\n{{}}\r\n\r\n\r\n"), "400"),
        (format!("{chunked}\r\n2\r\n{{}}\r\nffffffffffffffff\r\n"), "413"),
        (format!("POST / HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(40_000)), "431"),
        ("DELETE / HTTP/1.1\r\n\r\n".to_owned(), "405"),
        (format!("{chunked}\r\n2\r\n{{}}\r\n"), ""),
        ("POST / HTTP/1.1\r\nContent-Length: 3\r\n\r\n{}".to_owned(), ""),
    ] {
        assert_eq!(running.exchange(&request).get(9..12).unwrap_or(""), code, "{request:.80}");
    }
    assert!(world.finish(running).is_empty());
}

#[test]
fn bodies_past_a_limit_get_413() {
    let mut world = World::new();
    let listen = &mut world.job.listen;
    (listen.max_message_bytes, listen.max_expanded_bytes) = (Some(10_000), Some(20_000));
    let running = world.listen();
    let padded = |length: usize| [b"{}".to_vec(), vec![b' '; length - 2]].concat();
    for header in ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"] {
        assert_mentions(running.post("/", &["-H", header], padded(10_000)), &[OK]);
        for length in [10_001, 3 << 20] {
            let reply = running.post("/", &["-H", header], padded(length));
            assert_mentions(reply, &["413", "max_message_bytes"]);
        }
    }
    assert_mentions(running.post("/", &[], gzip(padded(20_000))), &[OK]);
    assert_mentions(running.post("/", &[], gzip(padded(20_001))), &["413", "max_expanded_bytes"]);
    let long_tag = format!("/{}", "t".repeat(10_000));
    assert_mentions(running.post(&long_tag, &[], [0x80; 10_000]), &["413", "too many records"]);
    assert_eq!(world.finish(running).len(), 4);
}

#[test]
fn a_retry_with_the_same_key_lands_once_even_after_a_restart() {
    let world = World::new();
    for _ in 0..2 {
        let running = world.listen();
        for (path, key, n) in [("/a", "k", 1), ("/a", "k", 1), ("/a", "l", 2), ("/b", "k", 3)] {
            let header = format!("Idempotency-Key: {key}");
            assert_mentions(running.post(path, &["-H", &header], format!("{{\"n\":{n}}}")), &[OK]);
        }
        world.finish(running);
    }
    assert_eq!(world.numbers(0), [1, 2, 3]);
}

#[test]
fn a_full_spool_answers_503_until_the_target_catches_up() {
    let mut world = World::new();
    world.job.listen.spool_bytes = Some(10);
    world.store().stalled = true;
    let running = world.listen();
    let second = || running.post("/", &["-H", "Idempotency-Key: 2"], r#"{"n":2}"#);
    assert_mentions(running.post("/", &[], r#"{"n":1}"#), &[OK]);
    assert_mentions(second(), &["503", "Retry-After: 1", "the spool is full"]);
    eventually(|| world.store().chunks.len() == 1);
    {
        let mut store = world.store();
        let chunk = store.chunks[0].clone();
        store.positions.insert(chunk.origin.lane.clone(), vec![Some(chunk.position)]);
        store.stalled = false;
    }
    eventually(|| second().contains(OK));
    assert_eq!(world.finish(running), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[test]
fn a_token_guards_posts_and_is_never_shown() {
    let mut world = World::new();
    world.job.listen.token = Some("s3cret".into());
    let running = world.listen();
    for header in ["X: y", "Authorization: Bearer s3cre", "Authorization: Basic s3cret"] {
        let reply = running.post("/", &["-H", header], TWO);
        assert_mentions(reply, &["401", "WWW-Authenticate: Bearer"]);
    }
    assert_mentions(running.exchange("GET / HTTP/1.1\r\n\r\n"), &[OK]);
    assert_mentions(running.post("/", &["-H", "Authorization: bearer s3cret"], "{}"), &[OK]);
    assert_eq!(world.finish(running), ["{}"]);
    assert!(!world.notes().contains("s3cre"));
    world.job.listen.token = Some(String::new());
    assert_mentions(world.load().unwrap_err(), &["listen.token is empty"]);
}

#[test]
fn only_pages_of_allowed_origins_may_post() {
    let mut world = World::new();
    world.job.listen.origins = vec!["https://app.test".into(), "https://*.shop.test".into()];
    let running = world.listen();
    let post = |origin| running.post("/", &["-H", &format!("Origin: {origin}")], "{}");
    for origin in ["null", "http://app.test", "https://app.test.x", "https://myshop.test"] {
        let reply = post(origin);
        assert!(reply.contains("403") && !reply.contains("Access-Control"), "{reply}");
    }
    assert_mentions(post("https://a.shop.test"), &[OK, "Allow-Origin: https://a.shop.test"]);
    let preflight = running.exchange(
        "OPTIONS / HTTP/1.1\r\nOrigin: https://app.test\r\n\
         Access-Control-Request-Headers: authorization\r\n\r\n",
    );
    assert_mentions(preflight, &[OK, "Origin: https://app.test", "Headers: authorization", "POST"]);
    assert_eq!(world.finish(running), ["{}"]);
}

#[test]
fn forms_carry_records_and_times_as_for_fluentd() {
    let mut world = World::new();
    (world.job.listen.forms, world.job.listen.address_field) = (true, Some("ip".into()));
    let running = world.listen();
    let url = format!("http://127.0.0.1:{}/a?time=6", running.port);
    for reply in [
        running.post("/a", &[], "time=1.000000002&json=%7B%22s%22:%22a+b%2B%22,%22time%22:9%7D"),
        running.post("/a?time=2", &[], "msgpack=%81%A2ip%01"),
        running.post("/a?time=3&ndjson=%7B%7D", &[], ""),
        running.post("/a", &[], r#"[{"time":4.5,"s":"&json=1"}, {"time":"5"}]"#),
        curl(&url, &["-F", "other=1", "-F", r#"json={"n":6}"#], b""),
        running.post("/a", &[], r#"{"time":"noon"}"#),
    ] {
        assert!(reply.contains(OK) && reply.ends_with("\r\n\r\n"), "{reply}");
    }
    assert_mentions(running.post("/a?time=noon", &[], "{}"), &["400", "time parameter"]);
    let own = [
        r#""s":"a b+","time":9,"#,
        "",
        "",
        r#""s":"&json=1","#,
        "",
        r#""n":6,"#,
        r#""time":"noon","#,
    ];
    assert_eq!(world.finish(running), own.map(|own| format!(r#"{{{own}"ip":"127.0.0.1"}}"#)));
    let times: Vec<_> = world.seen().iter().map(|it| (it.time.seconds, it.time.nanos)).collect();
    assert_eq!(times[..6], [(1, 2), (2, 0), (3, 0), (4, 500_000_000), (5, 0), (6, 0)]);
}
