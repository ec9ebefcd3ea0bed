use super::{Daemon, read};
use crate::support::Scene;

const MONTHLY: &str = r#"
  table_moniker {|order|d=order["placed"];"orders_"+d[0..3]+d[5..6]}
  insert_filter {|order|[order["ref"],order["placed"],order.to_json]}
  columns ref,placed,body
  values $1,$2,$3"#;

const TEA: &str = r#"{"ref":"a1","placed":"2031-01-31T23:59:59Z","item":"thé/茶","kg":1.0}"#;
const RICE: &str = r#"{"ref":"b2","placed":"2031-02-01T00:00:00Z","item":"rice"}"#;
const SALT: &str = r#"{"ref":"c3","placed":"2031-02-02T08:00:00Z","item":"sea\tsalt"}"#;

fn start<'a>(scene: &'a Scene, keys: &str) -> Daemon<'a> {
    let (port, name) = (scene.database().port(), scene.database().name());
    let connection =
        format!("host 127.0.0.1\n  port {port}\n  username postgres\n  database {name}");
    let config = format!("<match shop.*>\n  type pgdist\n  {connection}\n{keys}\n</match>\n");
    Daemon::start_as(scene, "forward", &config, "fluentd -c fluent.conf")
}

fn create(scene: &Scene, months: &[&str], first: &str) {
    for month in months {
        scene.sql(&format!("CREATE TABLE orders_{month} ({first}, placed timestamp, body text)"));
    }
}

#[test]
fn records_go_to_tables_that_are_made_after_the_start() {
    let scene = Scene::postgres();
    let mut daemon = start(&scene, MONTHLY);
    create(&scene, &["203101", "203102"], "ref text");
    daemon.send("elsewhere", &[TEA]);
    daemon.send("shop.web", &[TEA, RICE, RICE]);
    daemon.wait_for_rows("orders_203102", 2);
    daemon.stop().says("loaded 3 + filtered 1");
    assert_eq!(scene.sql("TABLE orders_203101"), format!("a1|2031-01-31 23:59:59|{TEA}"));
    let rice = format!("b2|2031-02-01 00:00:00|{RICE}");
    assert_eq!(scene.sql("TABLE orders_203102"), format!("{rice}\n{rice}"));
}

#[test]
fn repeats_of_a_unique_column_leave_no_gap_in_a_serial() {
    let scene = Scene::postgres();
    create(&scene, &["203102"], "seq serial, ref text UNIQUE");
    let mut daemon = start(&scene, &format!("{MONTHLY}\n  unique_column ref"));
    daemon.send("shop.web", &[RICE, RICE]);
    daemon.wait_for_rows("orders_203102", 1);
    daemon.send("shop.web", &[RICE, SALT]);
    daemon.wait_for_rows("orders_203102", 2);
    daemon.stop().says("duplicates 2");
    assert_eq!(scene.sql("SELECT seq, ref FROM orders_203102 ORDER BY 1"), "1|b2\n2|c3");
}

#[test]
fn tables_are_mirrored_in_files() {
    let scene = Scene::postgres();
    create(&scene, &["203101", "203102"], "n serial, ref text UNIQUE");
    let folder = scene.path("").display().to_string();
    let export = format!(
        r#"
  unique_column ref
  file_moniker {{|t|"{folder}#{{t}}.ltsv"}}
  file_format ltsv
  file_record_filter {{|names,row|[["n","at","item"],[row[0],row["placed"],JSON.parse(row["body"])["item"]]]}}
  sequence_moniker {{|t|"{folder}"+t+".at"}}
  sequnece_column n"#
    );
    let mut daemon = start(&scene, &format!("{MONTHLY}{export}"));
    daemon.send("shop.web", &[TEA, RICE, RICE, SALT]);
    daemon.wait_for_lines("orders_203101.ltsv", 1);
    daemon.wait_for_lines("orders_203102.ltsv", 2);
    daemon.stop().exits(0);
    assert_eq!(read(&scene, "orders_203101.ltsv"), "n:1\tat:2031-01-31 23:59:59\titem:thé/茶\n");
    assert_eq!(
        read(&scene, "orders_203102.ltsv"),
        "n:1\tat:2031-02-01 00:00:00\titem:rice\nn:2\tat:2031-02-02 08:00:00\titem:sea\\tsalt\n"
    );
    assert_eq!(read(&scene, "orders_203102.at"), "2");
}

#[test]
fn a_record_for_a_missing_table_is_replayed_later() {
    let scene = Scene::postgres();
    create(&scene, &["203102"], "ref text");
    let mut daemon = start(&scene, MONTHLY);
    daemon.send("shop.web", &[TEA, r#"{"ref":"undated"}"#, RICE]);
    daemon.wait_for_rows("orders_203102", 1);
    daemon.stop().says("rejected 2");
    assert_eq!(scene.tables(), ["orders_203102"]);

    create(&scene, &["203101"], "ref text");
    scene.run("rejects replay").exits(3);
    assert_eq!(scene.sql("SELECT body FROM orders_203101"), TEA);
    scene.run("rejects list").says("undated").never_says("a1");
}

#[test]
fn raise_exception_stops_at_the_bad_record() {
    let scene = Scene::postgres();
    create(&scene, &["203102"], "ref text CONSTRAINT no_salt CHECK (ref <> 'c3')");
    let daemon = start(&scene, &format!("{MONTHLY}\n  raise_exception true"));
    daemon.send("shop.web", &[RICE, SALT, RICE]);
    daemon.process.wait().exits(1).says("no_salt");
    assert_eq!(scene.sql("SELECT ref FROM orders_203102"), "b2");

    scene.sql("ALTER TABLE orders_203102 DROP CONSTRAINT no_salt");
    scene.run("run fluent.conf --once").loaded(2);
    assert_eq!(scene.sql("SELECT ref FROM orders_203102"), "b2\nc3\nb2");
}

#[test]
fn values_are_sql_and_blocks_see_the_tag_and_time() {
    let scene = Scene::postgres();
    scene
        .sql(r#"CREATE SCHEMA logs; CREATE TABLE logs.web (a text, "B" int, c text, recent bool)"#);
    let keys = r#"
  include_tag_key true
  include_time_key true
  table_moniker {|r|r["skip"] ? nil : "logs."+r["tag"].split(".")[1]}
  insert_filter {|r|[r["item"],r["n"],r["time"]]}
  columns A,"B",c,recent
  values upper($1), coalesce($2::int, 0) + 1, 'x,' || $1, $3::timestamptz > now() - interval '1 hour'"#;
    let mut daemon = start(&scene, keys);
    daemon.send("shop.web", &[r#"{"skip":1}"#, r#"{"item":"it's","n":4}"#, r#"{"item":"b"}"#]);
    daemon.wait_for_rows("logs.web", 2);
    daemon.stop().says("filtered 1");
    assert_eq!(scene.sql("TABLE logs.web"), "IT'S|5|x,it's|t\nB|1|x,b|t");
}
