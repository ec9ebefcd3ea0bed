//! Delivers a ledger's records as files in the folder `in`, whose names sort in the records' order.

use std::fs;

use rowfeed_testkit::program;

use super::ledger::Ledger;
use super::record::{Record, json_lines};
use crate::support::Scene;

/// The file that [`append`] writes.
pub const LOG: &str = "in/app.log";

/// A scene's empty table, and a log of this many records to load into it.
pub fn prepare(scene: &Scene, mut ledger: Ledger, count: u64) -> Ledger {
    ledger.create_table(scene);
    append(scene, &mut ledger, count);
    ledger
}

/// Adds JSON lines to [`LOG`].
pub fn append(scene: &Scene, ledger: &mut Ledger, count: u64) {
    fs::create_dir_all(scene.path("in")).unwrap();
    scene.append(LOG, json_lines(&ledger.issue(count)));
}

/// Adds files of random sizes and formats, some of them compressed. Each appears whole.
pub fn scatter(scene: &Scene, ledger: &mut Ledger, count: u64, random: &mut fastrand::Rng) {
    fs::create_dir_all(scene.path("in")).unwrap();
    let end = ledger.issued() + count;
    while ledger.issued() < end {
        let first = ledger.issued();
        let records = ledger.issue(random.u64(1..=count.div_ceil(2)).min(end - first));
        let (extension, bytes) = match random.u8(..3) {
            // A header would bring the late field in before its time.
            0 if records[0].late.is_some() => {
                let lines: String = records.iter().map(Record::csv_line).collect();
                ("csv", [Record::CSV_HEADER, &lines].concat().into_bytes())
            }
            1 => ("msgpack", records.iter().map(Record::msgpack).collect::<Vec<_>>().concat()),
            _ => ("jsonl", json_lines(&records).into_bytes()),
        };
        let mut name = format!("{first:010}.{extension}");
        scene.write(&name, bytes);
        if random.u8(..3) == 0 {
            scene.command(&program("gzip", "gzip"), &format!("-1 {name}")).run().exits(0);
            name += ".gz";
        }
        fs::rename(scene.path(&name), scene.path("in").join(name)).unwrap();
    }
}
