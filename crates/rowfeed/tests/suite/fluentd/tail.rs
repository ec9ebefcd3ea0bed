use std::os::unix::fs::MetadataExt;

use crate::support::{Running, Scene};

fn write_config(scene: &Scene, keys: &str) {
    scene.write("fluent.conf", format!("<source>\n@type tail\n{keys}\n</source>\n"));
}

/// What a parser prints for these lines, in Tokyo.
#[track_caller]
fn printed(parser: &str, lines: &str) -> String {
    let scene = Scene::sqlite();
    scene.write("in/a.log", format!("{lines}\n"));
    write_config(
        &scene,
        &format!("path in/*\ntag x.*\nread_from_head\n<parse>\n{parser}\n</parse>"),
    );
    let mut process = scene.rowfeed("run fluent.conf").env("TZ", "Asia/Tokyo").spawn();
    process.wait_until("print", |process| process.stdout().ends_with('\n'));
    process.stop().stdout.trim_end().replace(".000000000 +0900 x.in.a.log:", "")
}

#[test]
fn parsers_give_fluentds_records_and_times() {
    let access =
        r#"10.0.0.1 - - [02/Jan/2031:03:04:05 +0000] "GET /a b HTTP/1.1" 200 - "-" "c\"d""#;
    for (parser, lines, expected) in [
        ("@type json", r#"{"time":60,"a":[1]}"#, r#"1970-01-01 09:01:00 {"a":[1]}"#),
        (
            "@type ltsv\nkeep_time_key true",
            "time:2031-01-02 03:04:05\tn:007\te:",
            r#"2031-01-02 03:04:05 {"time":"2031-01-02 03:04:05","n":"007","e":""}"#,
        ),
        (
            "@type csv\nkeys t,n,s,e\ntime_key t\ntypes n:integer,s:array:|",
            "0,007,a|b,",
            r#"1970-01-01 09:00:00 {"n":7,"s":["a","b"],"e":null}"#,
        ),
        (
            "@type tsv\nkeys t,a,b,c\ntime_key t\ntime_format %d.%m.%Y %H\nutc\nnull_value_pattern ^-$",
            "02.01.2031 03\t\"1\t-\t",
            r#"2031-01-02 12:00:00 {"a":"\"1","b":null,"c":""}"#,
        ),
        (
            "@type regexp\nexpression /^(?<time>\\d+) (?<ok>\\w+)$/\ntypes ok:bool",
            "no match\n1 yes",
            r#"1970-01-01 09:00:01 {"ok":true}"#,
        ),
        (
            "@type apache2",
            access,
            r#"2031-01-02 12:04:05 {"host":"10.0.0.1","user":null,"method":"GET","path":"/a b","code":200,"size":null,"referer":null,"agent":"c\\\"d"}"#,
        ),
        (
            "@type nginx",
            access,
            r#"2031-01-02 12:04:05 {"remote":"10.0.0.1","host":"-","user":"-","method":"GET","path":"/a b","code":"200","size":"-","referer":"-","agent":"c\\\"d"}"#,
        ),
    ] {
        assert_eq!(printed(parser, lines), expected);
    }
}

fn follow(scene: &Scene) -> Running {
    scene.rowfeed(&format!("run fluent.conf --to {} --table t", scene.url())).spawn()
}

fn wait_for_mark(scene: &Scene, process: &mut Running) {
    process.wait_until("its mark", |_| scene.run("positions show").stdout.contains("started:"));
}

#[track_caller]
fn ends_with_rows(scene: &Scene, mut process: Running, rows: &[&str]) {
    process.wait_until("the rows", |_| scene.count("t") >= rows.len() as u64);
    process.stop().exits(0);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY 1"), rows.join("\n"));
}

#[test]
fn only_the_first_start_begins_at_the_end() {
    let scene = Scene::sqlite();
    scene.write("in/a", "old\n".repeat(100_000) + "1 half");
    scene.write("in/idle", "old\n");
    write_config(
        &scene,
        "path in/*\nexclude_path [\"in/*.skip\"]\ntag t\nformat none\npath_key file",
    );
    let mut process = follow(&scene);
    wait_for_mark(&scene, &mut process);
    scene.append("in/a", " done\n");
    scene.write("in/b.skip", "excluded\n");
    scene.write("in/b", "2\n");
    ends_with_rows(&scene, process, &["1 half done|in/a", "2|in/b"]);

    scene.append("in/idle", "3\n");
    scene.write("in/c", "4\n");
    ends_with_rows(&scene, follow(&scene), &["1 half done|in/a", "2|in/b", "3|in/idle", "4|in/c"]);
}

#[test]
fn a_first_start_that_found_no_file_is_still_the_first() {
    let scene = Scene::sqlite();
    write_config(&scene, "path a.log\ntag t\nformat none");
    let mut process = follow(&scene);
    wait_for_mark(&scene, &mut process);
    process.kill();
    scene.write("a.log", "while it was down\n");
    ends_with_rows(&scene, follow(&scene), &["while it was down"]);
}

#[test]
fn it_takes_over_where_fluentd_stopped() {
    let scene = Scene::sqlite();
    let entry = |name: &str, text: &str, inode_error: u64| {
        scene.write(name, text);
        let inode = scene.path(name).metadata().unwrap().ino() + inode_error;
        format!("{name}\t{:016x}\t{inode:016x}\n", 10)
    };
    let entries = [
        entry("in/grown", "{\"n\":100}\n{\"n\":1}\n", 0),
        entry("in/replaced", "{\"n\":200}\n", 1),
        entry("in/truncated", "{\"n\":3}\n", 0),
    ];
    scene.write("pos", entries.concat());
    scene.write("in/unseen", "{\"n\":4}\n");
    write_config(&scene, "path in/*\ntag t\nformat json\npos_file pos");
    ends_with_rows(&scene, follow(&scene), &["1", "3", "4", "200"]);
}
