//! A strict output loads all that comes before a bad record, and nothing from there on.

use super::ids;
use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(direct:
    a_file_loads_up_to_the_bad_record_and_goes_on_once_it_is_mended,
    a_followed_pipe_loads_up_to_the_bad_record,
);

/// A file's name, its good start, its bad end, that end mended, and how many records are good.
type Case<'a> = (&'a str, &'a [u8], &'a [u8], &'a [u8], u64);

fn strict_job(scene: &Scene, from: &str) {
    scene.write("job.yaml", format!("from: '{from}'\ntable: t\nstrict: true\n"));
}

fn a_file_loads_up_to_the_bad_record_and_goes_on_once_it_is_mended(scene: &Scene) {
    let many = ids(1..=40_000);
    let rows = lines(1..=2, |id| format!("{id}\r"));
    let cases: [Case; 5] = [
        ("a.jsonl", many.as_bytes(), b"{\"id\":\"x\"}\n{\"id\":9}\n", b"{\"id\":0}\n", 40_000),
        ("b.csv", &[b"id\r\n", rows.as_bytes()].concat(), b"-1\r\n9\r\n", b"0\r\n", 2),
        ("c.csv", b"id\n1\n2\n", b"3,4", b"0", 2),
        ("d.json", b"[\n  {\"id\":1}", b",\n  {\"id\":-1}\n]", b",{\"id\":0}]", 1),
        ("e.msgpack", b"\x81\xa2id\x0d", b"\x81\xa2id\xff\x81\xa2id\x09", b"\x81\xa2id\x00", 1),
    ];
    scene.sql("CREATE TABLE t (id int CHECK (id >= 0))");
    for (name, good, bad, mended, count) in cases {
        scene.sql("DELETE FROM t");
        strict_job(scene, name);
        scene.write(name, [good, bad].concat());
        for _ in 0..2 {
            let stopped = scene.run("run job.yaml");
            stopped.exits(1).says("stopped at a bad record").never_says("trying again");
            assert_eq!(scene.count("t"), count, "{name}");
        }
        scene.write(name, [good, mended].concat());
        scene.run("run job.yaml").loaded(1);
    }
    assert_eq!(scene.count("rowfeed_rejects"), 0);
}

fn a_followed_pipe_loads_up_to_the_bad_record(scene: &Scene) {
    strict_job(scene, "-");
    let input = ids(1..=2) + "oops\n" + &ids([3]);
    scene.rowfeed("run job.yaml --follow").run_with_input(input).exits(1).says("stdin:3");
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY id"), "1\n2");
}
