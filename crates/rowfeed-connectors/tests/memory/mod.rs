//! What the tests of sources share: an engine that decodes and commits in memory.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use bumpalo::Bump;
use rowfeed_model::source::{Chunk, Feed, History, Position, Report, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

#[derive(Default)]
pub struct Store {
    pub positions: History,
    /// The text of each record that loaded, for each output.
    pub rows: Vec<Vec<String>>,
    /// The lane, offset and text of the first output's rejects.
    pub rejects: Vec<(String, u64, String)>,
    /// The rest is about the latest run only.
    pub chunks: Vec<Chunk>,
    pub capacities: Vec<usize>,
    pub reports: Vec<Report>,
    pub claims: usize,
    /// After so many more chunks, one `send` fails as in an outage.
    pub outage_after: Option<usize>,
    /// Chunks are taken, and never committed.
    pub stalled: bool,
    /// After so many more chunks, a newer process has every lane.
    pub lost_after: Option<usize>,
}

/// Calls `read` again after each outage, as the engine does.
pub fn drive(mut source: Box<dyn Source>, store: &Mutex<Store>, stop: &Stop) -> Result<()> {
    loop {
        let history = store.lock().unwrap().positions.clone();
        match source.read(&mut Memory { store, stop, history, claimed: HashSet::new() }) {
            Err(error) if error.kind == ErrorKind::Transient => {}
            result => return result,
        }
    }
}

struct Memory<'a> {
    store: &'a Mutex<Store>,
    stop: &'a Stop,
    history: History,
    claimed: HashSet<String>,
}

impl Feed for Memory<'_> {
    fn history(&self) -> &History {
        &self.history
    }

    fn claim(&mut self, lanes: &[&str]) -> Result<Vec<Vec<Option<Position>>>> {
        let mut store = self.store.lock().unwrap();
        store.claims += 1;
        let none = vec![None; store.rows.len()];
        let positions = lanes.iter().map(|lane| {
            assert!(self.claimed.insert(lane.to_string()), "{lane} was claimed twice");
            store.positions.get(*lane).unwrap_or(&none).clone()
        });
        Ok(positions.collect())
    }

    fn restart(&mut self, lane: &str) {
        assert!(self.claimed.contains(lane));
        self.store.lock().unwrap().positions.remove(lane);
    }

    fn send(&mut self, chunk: Chunk) -> Result<()> {
        let lane = &chunk.origin.lane;
        assert!(self.claimed.contains(lane), "{lane} was not claimed");
        let store = &mut *self.store.lock().unwrap();
        if store.outage_after.take_if(|left| *left == 0).is_some() {
            store.stalled = false;
            return Err(Error::transient("the target is down"));
        }
        store.outage_after = store.outage_after.map(|left| left - 1);
        store.lost_after = store.lost_after.map(|left| left.saturating_sub(1));
        if !store.stalled {
            commit(store, &chunk);
        }
        store.capacities.push(chunk.bytes.capacity());
        store.chunks.push(chunk);
        Ok(())
    }

    fn committed(&self, lane: &str) -> u64 {
        let store = self.store.lock().unwrap();
        store.positions.get(lane).into_iter().flatten().map(offset).min().unwrap_or(0)
    }

    fn is_lost(&self, _: &str) -> bool {
        self.store.lock().unwrap().lost_after == Some(0)
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        self.stop.sleep(duration)
    }

    fn report(&mut self, report: Report) {
        self.store.lock().unwrap().reports.push(report);
    }
}

fn commit(store: &mut Store, chunk: &Chunk) {
    let lane = &chunk.origin.lane;
    let positions =
        store.positions.entry(lane.clone()).or_insert_with(|| vec![None; store.rows.len()]);
    if let Some(least) = positions.iter().map(offset).min().filter(|least| *least > 0) {
        assert!(chunk.offset <= least, "a gap from {least} to {}", chunk.offset);
    }
    let resumed = offset(&positions[0]);
    store.rejects.retain(|(of, at, _)| of != lane || *at < resumed);
    chunk.origin.decoder.decode(&chunk.bytes, &Bump::new(), &mut |place, fields| {
        let start = chunk.offset + place.start as u64;
        let text = String::from_utf8_lossy(&chunk.bytes[place]).into_owned();
        for (output, position) in positions.iter().enumerate() {
            match fields {
                _ if start < offset(position) => {}
                Ok(_) => store.rows[output].push(text.clone()),
                Err(_) if output == 0 => store.rejects.push((lane.clone(), start, text.clone())),
                Err(_) => {}
            }
        }
    });
    for position in
        positions.iter_mut().filter(|position| offset(position) <= chunk.position.offset)
    {
        *position = Some(chunk.position.clone());
    }
}

fn offset(position: &Option<Position>) -> u64 {
    position.as_ref().map_or(0, |position| position.offset)
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in: {text}"));
}
