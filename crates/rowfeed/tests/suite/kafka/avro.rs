//! Avro, with its schemas in a registry.

use rowfeed_testkit::kafka::{Message, Registry};

use super::{follow, ids, load, topic_of, wait_for_rows};
use crate::support::Scene;

const FIRST: &str = r#"{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}"#;
const SECOND: &str = r#"{"type":"record","name":"r","fields":[
    {"name":"id","type":"long"},
    {"name":"name","type":["null","string"]},
    {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
    {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}"#;
/// 2, "é", a second after 1970 began, and -1.50.
const OF_SECOND: &[u8] = b"\x04\x02\x04\xc3\xa9\xd0\x0f\x04\xff\x6a";

fn framed(header: &[u8], datum: &[u8]) -> Message {
    Message::new([header, datum].concat())
}

#[test]
fn each_message_is_read_by_its_own_schema_which_is_fetched_once() {
    let (scene, registry) = (Scene::postgres(), Registry::start());
    let (first, second) = (registry.register(FIRST), registry.register(SECOND));
    let topic =
        topic_of([framed(&first, b"\x02"), framed(&second, OF_SECOND), framed(&first, b"\x06")]);
    load(&scene, &topic, &format!("--registry {}", registry.url())).loaded(3);
    assert_eq!(
        scene.sql("SELECT id, name, at, price FROM events ORDER BY id"),
        "1|NULL|NULL|NULL\n2|é|1970-01-01 00:00:01+00|-1.50\n3|NULL|NULL|NULL"
    );
    assert_eq!(registry.requests(), 2);
}

#[test]
fn a_bad_message_is_rejected_and_a_replay_needs_no_registry() {
    let (scene, registry) = (Scene::sqlite(), Registry::start());
    scene.sql("CREATE TABLE events (id int)");
    let (first, second) = (registry.register(FIRST), registry.register(SECOND));
    let (cut_short, unframed) = (framed(&second, &OF_SECOND[..4]), Message::new("{}"));
    let topic =
        topic_of([cut_short, unframed, framed(&second, OF_SECOND), framed(&first, b"\x02")]);
    load(&scene, &topic, &format!("--registry {}", registry.url())).loaded_and_rejected(1, 3);
    drop(registry);
    scene.run("rejects replay --extra add").loaded_and_rejected(1, 2);
    assert_eq!(scene.sql("SELECT id, name FROM events ORDER BY id"), "1|NULL\n2|é");
}

#[test]
fn an_outage_of_the_registry_rejects_nothing() {
    let (scene, registry) = (Scene::postgres(), Registry::start());
    let topic = topic_of([framed(&registry.register(FIRST), b"\x02")]);
    let mut running = follow(&scene, &topic, &format!("--registry {}", registry.url()));
    wait_for_rows(&mut running, &scene, 1);
    registry.set_down(true);
    topic.send([framed(&registry.register(SECOND), OF_SECOND)]);
    running.wait_until("say that it waits", |it| it.stderr().contains("503"));
    registry.set_down(false);
    wait_for_rows(&mut running, &scene, 2);
    running.stop().loaded(2);
}

#[test]
fn a_refused_login_stops_the_job_and_a_password_is_never_shown_or_stored() {
    let (scene, registry) = (Scene::sqlite(), Registry::start());
    registry.demand("Basic YW5uOmh1bnRlcjI=");
    let header = registry.register(FIRST);
    let topic = topic_of([framed(&header, b"\x02"), framed(&header, b"\x80")]);
    let login = |password| format!("--registry http://ann:{password}@{}", registry.address());
    load(&scene, &topic, &login("hunter3")).exits(1).never_says("hunter3");
    load(&scene, &topic, &login("hunter2")).loaded_and_rejected(1, 1).never_says("hunter2");
    assert!(!scene.sql(".dump").contains("hunter"));
}

#[test]
fn a_tombstone_finds_its_row_by_an_avro_key() {
    let (scene, registry) = (Scene::postgres(), Registry::start());
    let header = registry.register(FIRST);
    let datum = |id: u8| [&header[..], &[id * 2]].concat();
    let put = |id| Message::new(datum(id)).key(datum(id));
    let topic = topic_of([put(1), put(2), Message::tombstone(datum(1))]);
    let flags = format!("--registry {} --key-format avro --mode upsert --key id", registry.url());
    load(&scene, &topic, &flags).exits(0);
    assert_eq!(ids(&scene), "2");
}

#[test]
fn bare_avro_takes_its_schema_from_a_file() {
    let scene = Scene::sqlite();
    scene.write("r.avsc", SECOND);
    load(&scene, &topic_of([Message::new(OF_SECOND)]), "--avro-schema r.avsc").loaded(1);
    assert_eq!(scene.sql("SELECT id, name FROM events"), "2|é");
}
