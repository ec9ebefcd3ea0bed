use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Daemon, json_file, read};
use crate::support::Scene;

#[test]
fn without_a_match_events_are_printed() {
    let scene = Scene::sqlite();
    let mut daemon = Daemon::start(&scene, "");
    daemon.send("a.b", &[r#"{"n":1}"#]);
    daemon.process.wait_until("print", |process| process.stdout().ends_with('\n'));
    assert!(daemon.stop().stdout.ends_with(" +0000 a.b: {\"n\":1}\n"));
}

#[test]
fn filters_change_only_their_own_tags_and_convert_to_the_same() {
    let config = format!(
        r#"<filter app.**>
  @type grep
  <exclude>
    key $.user.name
    pattern /^bot/
  </exclude>
</filter>
<filter app.*>
  @type record_transformer
  remove_keys secret
  <record>
    n ${{record["secret"]}}
    from ${{tag_parts[1]}}:${{record["n"]}}
  </record>
</filter>
<match noise>
  @type null
</match>
<match **>
{}
</match>"#,
        json_file("out")
    );
    let record = r#"{"n":2,"secret":"s","@tag":"noise","z":null}"#;
    let bot = r#"{"n":1,"user":{"name":"bot7"}}"#;
    for command in ["run fluent.conf", "run converted.yml"] {
        let scene = Scene::sqlite();
        let mut daemon = Daemon::start_as(&scene, "forward", &config, command);
        daemon.send("noise", &[record]);
        daemon.send("app.web", &[bot, record]);
        daemon.send("db", &[bot, record]);
        daemon.wait_for_lines("out", 3);
        daemon.stop().exits(0);
        let changed = r#"{"n":"s","@tag":"noise","z":null,"from":"web:2"}"#;
        assert_eq!(read(&scene, "out"), format!("{changed}\n{bot}\n{record}\n"));
    }
}

#[test]
fn copies_and_labels_reach_files_and_other_daemons() {
    let (scene, far) = (Scene::sqlite(), Scene::sqlite());
    let mut receiver = Daemon::start(&far, &format!("<match a>\n{}\n</match>", json_file("got")));
    let config = format!(
        r#"<match **>
  @type copy
  <store>
    @type relabel
    @label @SLIM
  </store>
  <store>
    @type forward
    <server>
      host 127.0.0.1
      port {}
    </server>
  </store>
</match>
<label @SLIM>
  <filter>
    @type record_transformer
    renew_record true
    keep_keys at, n
    renew_time_key at
    remove_keys at
  </filter>
  <match a b>
    @type file
    path logs/${{tag}}
  </match>
</label>"#,
        receiver.port
    );
    let mut daemon = Daemon::start(&scene, &config);
    let record = r#"{"at":86400,"n":1,"more":true}"#;
    daemon.send("a", &[record]);
    daemon.wait_for_lines("logs/a.19700102_0.log", 1);
    receiver.wait_for_lines("got", 1);
    let line = read(&scene, "logs/a.19700102_0.log");
    assert!(
        line.starts_with("1970-01-02T00:00:00") && line.ends_with("\ta\t{\"n\":1}\n"),
        "{line}"
    );
    assert_eq!(read(&far, "got"), format!("{record}\n"));
}

#[test]
fn http_takes_the_tag_from_the_path_and_the_time_from_the_record() {
    let scene = Scene::sqlite();
    let mut daemon = Daemon::start_as(&scene, "http", "", "run fluent.conf");
    let body = r#"json={"time":1.5,"n":1}"#;
    let head = "POST /a/b HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\
                Content-Type: application/x-www-form-urlencoded";
    let mut connection = TcpStream::connect(("127.0.0.1", daemon.port)).unwrap();
    write!(connection, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    daemon.process.wait_until("print", |process| process.stdout().ends_with('\n'));
    assert_eq!(daemon.stop().stdout, "1970-01-01 00:00:01.500000000 +0000 a.b: {\"n\":1}\n");
}

#[test]
fn placeholders_may_hold_ruby() {
    let scene = Scene::sqlite();
    let config = r#"<filter>
  @type record_transformer
  enable_ruby
  <record>
    n ${record["n"] * 2}
    from ${tag_parts.last.upcase}:${record["n"] + 1}
  </record>
</filter>"#;
    let mut daemon = Daemon::start(&scene, config);
    daemon.send("app.web", &[r#"{"n":2}"#]);
    daemon.process.wait_until("print", |process| process.stdout().ends_with('\n'));
    daemon.stop().says(r#"app.web: {"n":4,"from":"WEB:3"}"#);
}

#[test]
fn several_matches_may_write_one_file() {
    let scene = Scene::sqlite();
    let section = |pattern| format!("<match {pattern}>\n{}\n</match>\n", json_file("out"));
    let mut daemon = Daemon::start(&scene, &["a", "{b,c}", "**"].map(section).concat());
    for (sent, tag) in ["c", "a", "z"].into_iter().enumerate() {
        daemon.send(tag, &[&format!(r#"{{"n":{sent}}}"#)]);
        daemon.wait_for_lines("out", sent + 1);
    }
    daemon.stop().exits(0);
    scene.run("run fluent.conf --once").exits(0);
    assert_eq!(read(&scene, "out"), "{\"n\":0}\n{\"n\":1}\n{\"n\":2}\n");
}
