//! Chunks, compression, and files that fail.

use std::io::Write;

use rowfeed_format::MAX_RECORD_BYTES;
use rowfeed_model::source::Report;

use crate::harness::{World, assert_mentions, gzip, lines, range};

type Compressor = fn(&[u8]) -> Vec<u8>;

fn compressors() -> [Compressor; 3] {
    let bzip2 = |content: &[u8]| {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    };
    [|content| gzip(content), |content| zstd::encode_all(content, 1).unwrap(), bzip2]
}

#[test]
fn chunks_tile_the_file_and_know_their_place() {
    let world = World::new();
    let content = format!(
        "id,note\r\n{}",
        (0..40_000).map(|n| format!("{n},\"two\r\nlines\"\r\n")).collect::<String>()
    );
    world.write("a.csv", &content);
    world.load(&["a.csv"]).unwrap();
    let size = content.len() as u64;
    assert_eq!(world.progress(), Some(Report::Progress { done: size, total: Some(size) }));
    let store = world.store();
    assert_eq!((store.rows[0].len(), store.chunks.len()), (40_000, 4));
    let line_at = |offset: u64| content[..offset as usize].matches('\n').count() as u64 + 1;
    let mut offset = "id,note\r\n".len() as u64;
    for (chunk, capacity) in store.chunks.iter().zip(&store.capacities) {
        assert_eq!((chunk.offset, chunk.line), (offset, line_at(offset)));
        offset += chunk.bytes.len() as u64;
        assert_eq!(chunk.position.offset, offset);
        assert_eq!(chunk.position.detail["line"], line_at(offset));
        assert!(*capacity <= 257 << 10, "{capacity}");
    }
    assert_eq!(offset, size);
}

#[test]
fn many_small_files_share_claims_and_take_little_room() {
    let world = World::new();
    (0..1200).for_each(|n| world.write(&format!("part.{n:04}"), lines(n..n + 1)));
    world.load(&["part.*"]).unwrap();
    assert_eq!(world.numbers(), range(0..1200));
    assert_eq!(world.store().claims, 3);
    assert!(world.store().capacities.iter().all(|capacity| *capacity < 512));
}

#[test]
fn compression_is_told_by_content_and_may_have_many_members() {
    for compress in compressors() {
        let world = World::new();
        let packed =
            [compress(lines(0..3000).as_bytes()), compress(lines(3000..3005).as_bytes())].concat();
        world.write("data", &packed);
        world.load(&["data"]).unwrap();
        assert_eq!(world.numbers(), range(0..3005));
        let size = packed.len() as u64;
        assert_eq!(world.progress(), Some(Report::Progress { done: size, total: Some(size) }));
    }
}

#[test]
fn text_that_starts_like_bzip2_is_text() {
    let world = World::new();
    world.write("a.csv", "BZh9,b\n1,2\n");
    world.load(&["a.csv"]).unwrap();
    assert_eq!(world.rows(), ["1,2"]);
}

#[test]
fn a_truncated_archive_loads_what_it_holds_and_resumes_when_whole() {
    for compress in compressors() {
        let world = World::new();
        let packed = compress(lines(0..5000).as_bytes());
        world.write("a.jsonl.z", &packed[..packed.len() * 3 / 4]);
        for _ in 0..2 {
            let error = world.load(&["a.jsonl.z"]).unwrap_err();
            let loaded = world.rows().len() as u32;
            assert!(loaded > 2000 && world.rejects().is_empty(), "{loaded}");
            let place = format!("a.jsonl.z, byte {} (line {})", lines(0..loaded).len(), loaded + 1);
            assert_mentions(error, &[&place, "damaged or cut short", "help:"]);
        }
        world.write("a.jsonl.z", &packed);
        world.load(&["a.jsonl.z"]).unwrap();
        assert_eq!(world.numbers(), range(0..5000));
    }
}

#[test]
fn a_wrong_checksum_fails_every_time() {
    let world = World::new();
    let mut packed = gzip(lines(0..3));
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    world.write("a.gz", packed);
    for _ in 0..2 {
        assert_mentions(world.load(&["a.gz"]).unwrap_err(), &["a.gz", "damaged"]);
        assert_eq!(world.numbers(), range(0..3));
    }
}

#[test]
fn a_file_that_fails_stops_the_job_after_those_before_it() {
    let world = World::new();
    world.write("a", lines(0..2));
    world.write("b", b"PK\x03\x04 and so on");
    world.write("c", lines(2..4));
    assert_mentions(
        world.load(&["*"]).unwrap_err(),
        &["/b, byte 0 (line 1)", "zip archive", "help:"],
    );
    assert_eq!(world.numbers(), [0, 1]);
}

#[test]
fn lost_framing_names_the_place() {
    let world = World::new();
    world.write("a.msgpack", b"\x81\xa1n\x01\x81\xa1n\x02\xc1\x81\xa1n\x03");
    assert_mentions(
        world.load(&["a.msgpack"]).unwrap_err(),
        &["a.msgpack, byte 8 (record 3)", "help:"],
    );
    assert_eq!(world.rows().len(), 2);
}

#[test]
fn a_long_record_loads_and_one_past_the_limit_stops_the_job() {
    let world = World::new();
    let record = |length| format!("{{\"n\":0,\"pad\":\"{}\"}}\n", "x".repeat(length));
    world.write("a.jsonl", [record(1 << 20), record(1), record(MAX_RECORD_BYTES)].concat());
    let place = format!("a.jsonl, byte {} (line 3)", record(1 << 20).len() + record(1).len());
    assert_mentions(world.load(&["a.jsonl"]).unwrap_err(), &[&place, "64 MiB"]);
    assert_eq!(world.rows().len(), 2);
}

#[test]
fn files_without_records_get_a_note_but_not_each_of_many() {
    let world = World::new();
    world.write("0.csv", "id,name\n");
    (1..50).for_each(|n| world.write(&format!("{n}.csv"), ""));
    world.load(&["*.csv"]).unwrap();
    let notes = world.notes();
    assert_eq!((notes.len(), world.rows().len()), (3, 0));
    assert_mentions(&notes[0], &["/0.csv", "no record"]);
    assert_mentions(&notes[2], &["not repeated"]);
}

#[test]
fn the_layouts_notes_are_passed_on() {
    let world = World::new();
    world.write("a.json", "// made by hand\n[{\"n\":1}]\n");
    world.load(&["a.json"]).unwrap();
    assert_mentions(&world.notes()[0], &["a.json", "comment"]);
}

#[test]
fn an_array_that_never_closes_is_a_reject() {
    let world = World::new();
    world.write("a.json", "[{\"n\":1},{\"n\":2}");
    world.load(&["a.json"]).unwrap();
    assert_eq!((world.rows().len(), world.rejects().len()), (2, 1));
    world.append("a.json", ",{\"n\":3}]");
    world.load(&["a.json"]).unwrap();
    assert_eq!((world.rows().len(), world.rejects().len()), (3, 0));
}

#[test]
fn offsets_count_decoded_bytes() {
    let world = World::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.write("a.csv", utf16("\u{feff}id,name\n1,é\n"));
    world.load(&["a.csv"]).unwrap();
    assert_eq!(world.store().chunks[0].position.offset, "id,name\n1,é\n".len() as u64);
    world.append("a.csv", utf16("2,ü\n"));
    world.load(&["a.csv"]).unwrap();
    assert_eq!(world.rows(), ["1,é", "2,ü"]);
}

#[test]
fn a_lost_lane_is_read_no_further() {
    let world = World::new();
    world.write("a.jsonl", lines(0..10_000));
    world.store().lost_after = Some(1);
    world.load(&["a.jsonl"]).unwrap();
    assert_eq!(world.store().chunks.len(), 1);
}
