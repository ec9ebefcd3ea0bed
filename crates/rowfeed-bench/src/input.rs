//! The files that loads read, each generated when it is first needed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use rowfeed_testkit::events::{self, Encoding, Event};

use crate::Result;

const SEED: u64 = 1;
/// Enough for 4 GiB of JSON lines.
const HUGE_ROWS: i64 = 21_000_000;
/// Ten seconds of paced sending.
const PACED_ROWS: i64 = 10_000;

#[derive(Clone, Copy)]
pub struct Input(pub Records, pub Encoding);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Records {
    All,
    /// All, in random order.
    Shuffled,
    /// All, in the order of `created_at`.
    InTimeOrder,
    /// All, but where `id % 1000 = 500` there is text in place of `bytes`. Only as JSON.
    Spoilt,
    /// Those where `id % 10 = 0`, with the agent `old`.
    OldTenth,
    /// Every other id, with other values in all the other fields.
    StaleHalf,
    Ten,
    Huge,
    /// As many as are sent to measure latency.
    Paced,
}

impl Records {
    /// The highest id, given the `--rows` asked for.
    pub fn last_id(self, rows: i64) -> i64 {
        match self {
            Self::Ten => 10,
            Self::Huge => HUGE_ROWS,
            Self::Paced => rows.min(PACED_ROWS),
            _ => rows,
        }
    }

    fn event(self, id: i64) -> Option<Event> {
        match self {
            Self::OldTenth => {
                (id % 10 == 0).then(|| Event { agent: "old", ..Event::new(SEED, id) })
            }
            Self::StaleHalf => (id % 2 == 0).then(|| Event::new(SEED + 1, id)),
            _ => Some(Event::new(SEED, id)),
        }
    }
}

impl Input {
    /// The bytes of each record, for a sender.
    pub fn records(self, rows: i64) -> Result<Vec<Vec<u8>>> {
        let encode = |event: Event| {
            let mut bytes = Vec::new();
            event.write(self.1, &mut bytes)?;
            Ok(bytes)
        };
        self.events(rows).map(encode).collect()
    }

    fn events(self, rows: i64) -> Box<dyn Iterator<Item = Event>> {
        let events = (1..=self.0.last_id(rows)).filter_map(move |id| self.0.event(id));
        if !matches!(self.0, Records::Shuffled | Records::InTimeOrder) {
            return Box::new(events);
        }
        let mut events = Vec::from_iter(events);
        match self.0 {
            Records::Shuffled => fastrand::Rng::with_seed(SEED).shuffle(&mut events),
            _ => events.sort_by_key(|event| event.created_at),
        }
        Box::new(events.into_iter())
    }

    /// Makes the file in `folder`, unless it is there, and gives its name.
    pub fn file(self, folder: &Path, rows: i64) -> Result<String> {
        let Self(records, encoding) = self;
        let extension = match encoding {
            Encoding::JsonLines => "jsonl",
            Encoding::Csv => "csv",
            Encoding::Msgpack => "msgpack",
            Encoding::BinaryCopy => "copy",
        };
        let name = format!("{records:?}.{extension}").to_lowercase();
        let path = folder.join(&name);
        if !path.exists() {
            let events = self.events(rows);
            match records {
                Records::Spoilt => write_spoilt(&path, events)?,
                _ => events::write_file(&path, encoding, events),
            }
            // Otherwise the file would be written back during a timed load.
            File::open(&path)?.sync_all()?;
        }
        Ok(name)
    }
}

fn write_spoilt(path: &Path, events: impl Iterator<Item = Event>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    for event in events {
        if event.id % 1000 == 500 {
            let mut line = Vec::new();
            event.write(Encoding::JsonLines, &mut line)?;
            let good = format!(r#""bytes":{}"#, event.bytes);
            out.write_all(String::from_utf8(line)?.replace(&good, r#""bytes":"many""#).as_bytes())?;
        } else {
            event.write(Encoding::JsonLines, &mut out)?;
        }
    }
    Ok(out.flush()?)
}
