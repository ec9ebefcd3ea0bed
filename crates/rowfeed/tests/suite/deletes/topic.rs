//! A topic in memory, which gives its messages in batches of any size.

use std::sync::{Arc, Mutex};

use rowfeed_engine::{Counts, Event, Pipeline};
use rowfeed_format::message::{Message, Packer, Partition};
use rowfeed_model::job::{Envelope, Job, Mode, Output};
use rowfeed_model::source::{Chunk, Extent, Feed, Origin, Position, Report, Source, Stretch};
use rowfeed_model::{Result, Stop};

use crate::support::Scene;

/// A key and a value. Empty text stands for none.
pub type Pair = (String, String);

/// One message to a line: its key, a blank, and its value.
pub fn pairs(text: &str) -> Vec<Pair> {
    let pair = |line: &str| {
        let (key, value) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        (if key == "-" { String::new() } else { key.to_owned() }, value.to_owned())
    };
    text.trim().lines().map(pair).collect()
}

pub fn upsert(scene: &Scene, table: &str) -> Job {
    let (to, table) = (Some(scene.url()), Some(table.to_owned()));
    let output = Output { to, table, mode: Mode::Upsert, ..Output::default() };
    Job { outputs: vec![output], max_rejects: Some(1000), ..Job::default() }
}

pub fn debezium(scene: &Scene, table: &str) -> Job {
    let mut job = upsert(scene, table);
    job.format.envelope = Some(Envelope::Debezium);
    job
}

/// Loads the messages that the job has not had yet, and gives its counts and notes.
#[track_caller]
pub fn load(job: &Job, messages: &[Pair], batch: usize) -> (Counts, String) {
    let pipeline = Pipeline::compile(job.clone(), &rowfeed_connectors::endpoint).unwrap();
    let packer = Packer::new(&job.format, None).unwrap();
    let (mut topic, notes) =
        (Topic { messages: messages.to_vec(), batch, packer }, Mutex::default());
    let hear = |event: Event<'_>| {
        if let Event::Report(Report::Note(note)) = event {
            String::push_str(&mut notes.lock().unwrap(), &note);
        }
    };
    let outcome = pipeline.run(&mut topic, &hear, &Stop::default());
    assert_eq!(outcome.error, None);
    (outcome.outputs[0].counts, notes.into_inner().unwrap())
}

struct Topic {
    messages: Vec<Pair>,
    batch: usize,
    packer: Packer,
}

impl Source for Topic {
    fn extent(&self) -> Extent {
        Extent::Finite
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        // A claim commits all that was sent before it.
        loop {
            let first = feed.claim(&["topic"])?[0][0].as_ref().map_or(0, |it| it.offset);
            let (mut bytes, mut offset) = (Vec::new(), first);
            for (key, value) in self.messages.iter().skip(first as usize).take(self.batch) {
                let [key, value] = [key, value].map(|it| (!it.is_empty()).then_some(it.as_bytes()));
                let time = Some(offset.cast_signed());
                self.packer.append(&Message { offset, time, key, value }, [], &mut bytes)?;
                offset += 1;
            }
            if offset == first {
                return Ok(());
            }
            let partition = Partition { topic: "topic".into(), number: 0, is_only: true };
            let decoder = self.packer.decoder(partition);
            feed.send(Chunk {
                origin: Arc::new(Origin { lane: "topic".into(), name: "topic/0".into(), decoder }),
                bytes,
                offset: first,
                line: 0,
                position: Position { offset, detail: serde_json::Value::Null },
                stretch: Stretch::Numbered,
            })?;
        }
    }
}
