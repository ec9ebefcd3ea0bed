//! A file that ends in the middle of a record, or of a character.

use crate::support::{Scene, in_every_dialect};

in_every_dialect!(direct:
    a_completed_line_takes_the_place_of_its_reject,
    half_a_character_is_a_reject_until_it_is_whole,
);

/// Loads a file that lacks its last bytes, and then the whole of it.
fn load_in_two_steps(scene: &Scene, name: &str, flags: &str, whole: &[u8], missing: usize) {
    let (start, rest) = whole.split_at(whole.len() - missing);
    let load = format!("load {name} --table t {flags}");
    scene.write(name, start);
    scene.run(&load).loaded_and_rejected(1, 1);
    scene.run(&load).loaded(0);
    scene.append(name, rest);
    scene.run(&load).loaded(1);
    assert_eq!(scene.sql("SELECT id, w FROM t ORDER BY id"), "1|x\n2|日", "{name}");
    assert_eq!(scene.count("rowfeed_rejects"), 0);
    scene.sql("DROP TABLE t");
}

fn a_completed_line_takes_the_place_of_its_reject(scene: &Scene) {
    let csv = "id,v,w\n1,a,x\n2,b,日\n".as_bytes();
    load_in_two_steps(scene, "short.csv", "", csv, 5);
    load_in_two_steps(scene, "torn.csv", "", csv, 2);
    load_in_two_steps(scene, "a.ltsv", "", "id:1\tw:x\nid:2\tw:日\n".as_bytes(), 5);
}

fn half_a_character_is_a_reject_until_it_is_whole(scene: &Scene) {
    let units = || "\u{feff}id,w\n1,x\n2,日\n".encode_utf16();
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
    for missing in [1, 3, 7] {
        load_in_two_steps(scene, &format!("little{missing}.csv"), "", &little, missing);
        load_in_two_steps(scene, &format!("big{missing}.csv"), "", &big, missing);
    }
    let japanese = b"id,w\n1,x\n2,\x93\xfa\n";
    load_in_two_steps(scene, "sjis.csv", "--encoding shift_jis", japanese, 2);
    let piped = scene.rowfeed("load - --table t --encoding shift_jis");
    piped.run_with_input(&japanese[..japanese.len() - 2]).loaded_and_rejected(1, 1);
}
