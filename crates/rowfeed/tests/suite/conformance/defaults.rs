//! An absent field takes its column's default, and a null is NULL.

use crate::support::{Scene, in_every_dialect, lines};

in_every_dialect!(
    absent_and_null_differ_in_any_mix_and_order,
    serials_follow_the_order_of_the_input,
    a_given_serial_is_kept_beside_an_absent_one,
    a_selected_field_stays_absent,
    null_does_not_take_the_default_of_a_required_column,
);

fn absent_and_null_differ_in_any_mix_and_order(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, a text DEFAULT 'new', b int DEFAULT (2 + 3), c int)");
    let mut random = fastrand::Rng::with_seed(14);
    let mut expected = Vec::new();
    let records = lines(1..=500, |id| {
        let (mut fields, mut row) = (vec![format!("\"id\":{id}")], id.to_string());
        for (name, default) in [("a", "new"), ("b", "5"), ("c", "NULL")] {
            let given = random.choice([None, Some("null"), Some("7")]).unwrap();
            fields.extend(given.map(|value| format!("\"{name}\":{value}")));
            row += &format!("|{}", given.map_or(default.into(), str::to_uppercase));
        }
        expected.push(row);
        random.shuffle(&mut fields);
        format!("{{{}}}", fields.join(","))
    });
    scene.write("t.jsonl", records);
    for mode in ["append", "dedupe --key id", "upsert --key id"] {
        scene.run(&format!("load t.jsonl --again --mode {mode}")).loaded(500);
        assert_eq!(scene.sql("SELECT * FROM t ORDER BY id; DELETE FROM t"), expected.join("\n"));
    }
}

fn serials_follow_the_order_of_the_input(scene: &Scene) {
    scene.sql(&format!("CREATE TABLE t (id {}, n int, s text DEFAULT 'new')", scene.serial()));
    let rest = ["", r#","s":null"#, r#","s":"x""#];
    scene.write("t.jsonl", lines(1..=3000, |n| format!("{{\"n\":{n}{}}}", rest[n % 3])));
    scene.run("load t.jsonl").loaded(3000);
    assert_eq!(scene.count("t WHERE id = n"), 3000);
}

fn a_given_serial_is_kept_beside_an_absent_one(scene: &Scene) {
    scene.sql(&format!("CREATE TABLE t (id {}, n int)", scene.serial()));
    scene.write("t.jsonl", "{\"n\":1}\n{\"n\":2,\"id\":-5}\n{\"n\":3}\n");
    scene.run("load t.jsonl").loaded(3);
    assert_eq!(scene.sql("SELECT id FROM t ORDER BY n"), "1\n-5\n2");
}

fn a_selected_field_stays_absent(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, s text DEFAULT 'new')");
    scene.write("t.jsonl", "{\"id\":1}\n{\"id\":2,\"state\":null}\n");
    scene.run("load t.jsonl --sql 'SELECT id, state AS s FROM input'").loaded(2);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|new\n2|NULL");
}

fn null_does_not_take_the_default_of_a_required_column(scene: &Scene) {
    scene.sql("CREATE TABLE t (id int, s text NOT NULL DEFAULT 'new')");
    scene.write("t.jsonl", "{\"id\":1}\n{\"id\":2,\"s\":null}\n{\"id\":3,\"s\":\"x\"}\n");
    scene.run("load t.jsonl").loaded_and_rejected(2, 1);
    assert_eq!(scene.sql("SELECT * FROM t ORDER BY id"), "1|new\n3|x");
}
