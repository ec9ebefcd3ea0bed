//! TLS, logins and their failures.

use rowfeed_testkit::Authority;
use rowfeed_testkit::kafka::{Kafka, Listener, PASSWORD, Topic, USER};

use super::{numbered, topic_of};
use crate::support::{Outcome, Scene};

const TLS: &str = "-X security.protocol=ssl -X ssl.ca.location=ca.pem";

fn prepare() -> (Scene, Topic) {
    let scene = Scene::sqlite();
    scene.write("ca.pem", Kafka::shared().authority().root());
    (scene, topic_of([numbered(1)]))
}

fn url(listener: Listener, topic: &Topic) -> String {
    format!("kafka://{}/{}", Kafka::shared().address_of(listener), topic.name())
}

fn load_through(listener: Listener, scene: &Scene, topic: &Topic, flags: &str) -> Outcome {
    scene.run(&format!("load {} --once {flags}", url(listener, topic)))
}

#[test]
fn tls_checks_who_signed_the_certificate_and_whose_it_is() {
    let (scene, topic) = prepare();
    scene.write("other.pem", Authority::new("stranger").root());
    let untrusted = TLS.replace("ca.pem", "other.pem");
    load_through(Listener::Tls, &scene, &topic, &untrusted).exits(1).says("certificate");
    let misnamed = url(Listener::Tls, &topic).replace("127.0.0.1", "localhost");
    scene.run(&format!("load {misnamed} --once {TLS}")).exits(1).says("certificate");
    load_through(Listener::Tls, &scene, &topic, "").exits(1).says("security.protocol");
    load_through(Listener::Tls, &scene, &topic, TLS).loaded(1);
}

#[test]
fn a_client_certificate_is_presented() {
    let (scene, topic) = prepare();
    let identity = Kafka::shared().authority().issue("loader", &[]);
    scene.write("client.pem", identity.certificate);
    scene.write("client.key", identity.key);
    load_through(Listener::MutualTls, &scene, &topic, TLS).exits(1).says("certificate");
    let own = "-X ssl.certificate.location=client.pem -X ssl.key.location=client.key";
    load_through(Listener::MutualTls, &scene, &topic, &format!("{TLS} {own}")).loaded(1);
}

#[test]
fn each_mechanism_logs_in_and_no_password_is_shown_or_stored() {
    let (scene, topic) = prepare();
    for (table, mechanism) in [("a", "PLAIN"), ("b", "SCRAM-SHA-256"), ("c", "SCRAM-SHA-512")] {
        let properties = format!(
            "# Logs in\nsecurity.protocol=sasl_ssl\nssl.ca.location=ca.pem\n\
             sasl.mechanism={mechanism}\nsasl.username={USER}\nsasl.password=${{SECRET}}\n"
        );
        scene.write("kafka.properties", properties);
        let url = url(Listener::Sasl, &topic);
        let command = format!("load {url} --table {table} --once --kafka-config kafka.properties");
        let with = |password| scene.rowfeed(&command).env("SECRET", password).run();
        with("guesswork").exits(1).says("sasl.password").never_says("guesswork");
        with(PASSWORD).loaded(1).never_says(PASSWORD);
    }
    let show = |flags| scene.rowfeed(&format!("positions show --json {flags}"));
    let shown = show("--kafka-config kafka.properties").env("SECRET", PASSWORD).run();
    assert!(shown.exits(0).json_lines().iter().all(|row| row["lag"] == 0), "{shown}");
    // Without the login there is no lag to show, but the offsets are still there.
    assert_eq!(show("").run().exits(0).json_lines().len(), 3);
    assert!(!scene.sql(".dump").contains(PASSWORD));
}

#[test]
fn a_target_logs_in_too() {
    let (scene, topic) = prepare();
    scene.write("in.jsonl", "{\"id\":2}\n");
    let command = format!(
        "load in.jsonl --to {} -X security.protocol=sasl_ssl -X ssl.ca.location=ca.pem \
         -X sasl.mechanism=PLAIN -X sasl.username={USER} -X sasl.password=",
        url(Listener::Sasl, &topic)
    );
    scene.run(&format!("{command}guesswork")).exits(1).never_says("guesswork");
    scene.run(&format!("{command}{PASSWORD}")).loaded(1);
    assert_eq!(topic.ends(), [2]);
}
