//! A source that plays changes from memory, so that a test decides what shares a batch.

use std::sync::Arc;

use bumpalo::Bump;
use rowfeed_engine::Pipeline;
use rowfeed_model::change::{Change, Datum, EachChange, SourceColumn, SourceTable};
use rowfeed_model::job::{Job, Mode, Output};
use rowfeed_model::source::{
    Chunk, Decoder, EachRecord, Extent, Feed, Origin, Position, Source, Stretch,
};
use rowfeed_model::target::TableName;
use rowfeed_model::{Result, Stop, Type};

use crate::support::Scene;

/// Cells are written between bars, with `~` for an unchanged value and `NULL` for null.
#[derive(Clone, Debug)]
pub enum Step {
    Copy,
    /// Rows in PostgreSQL's binary form.
    Bulk(Vec<u8>),
    Insert(String),
    Update(Option<String>, String),
    Delete(String),
    Truncate,
}

pub type Steps = Vec<(Arc<SourceTable>, Step)>;

/// A table whose columns are written as `name type, …`, and whose key is the first few.
pub fn table(name: &str, columns: &str, key_columns: usize) -> Arc<SourceTable> {
    let (schema, name) = name.split_once('.').unwrap_or(("public", name));
    let column = |definition: &str| {
        let (name, sql_type) = definition.split_once(' ').unwrap();
        let ty = sql_type.parse().unwrap_or(Type::Other);
        SourceColumn { name: name.into(), ty, sql_type: sql_type.into(), backfill: None }
    };
    Arc::new(SourceTable {
        name: TableName { schema: Some(schema.into()), name: name.into() },
        columns: columns.split(", ").map(column).collect(),
        key: (0..key_columns).collect(),
        dialect: "PostgreSQL",
        prerequisites: Vec::new(),
    })
}

/// Reads `copy`, `truncate`, `+row`, `-row`, `=row` and `=old>new`, with semicolons between them.
pub fn steps(table: &Arc<SourceTable>, script: &str) -> Steps {
    let step = |text: &str| match (text, text.split_at(1)) {
        ("copy", _) => Step::Copy,
        ("truncate", _) => Step::Truncate,
        (_, ("+", row)) => Step::Insert(row.into()),
        (_, ("-", row)) => Step::Delete(row.into()),
        (_, (_, rows)) => match rows.split_once('>') {
            Some((old, new)) => Step::Update(Some(old.into()), new.into()),
            None => Step::Update(None, rows.into()),
        },
    };
    script.split("; ").map(|text| (Arc::clone(table), step(text))).collect()
}

pub fn job(scene: &Scene) -> Job {
    let output = Output { to: Some(scene.url()), mode: Mode::Mirror, ..Output::default() };
    Job { outputs: vec![output], ..Job::default() }
}

/// Runs the steps as one batch of the job, and gives how many were loaded.
pub fn play(job: Job, steps: Steps) -> Result<u64> {
    let pipeline = Pipeline::compile(job, &rowfeed_connectors::endpoint)?;
    let outcome = pipeline.run(&mut Script(Arc::new(steps)), &|_| {}, &Stop::default());
    outcome.error.map_or(Ok(outcome.outputs[0].counts.loaded), Err)
}

#[derive(Clone)]
struct Script(Arc<Steps>);

impl Source for Script {
    fn extent(&self) -> Extent {
        Extent::Finite
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let offset = feed.claim(&["script"])?[0][0].as_ref().map_or(0, |it| it.offset);
        let decoder = Arc::new(self.clone());
        feed.send(Chunk {
            origin: Arc::new(Origin { lane: "script".into(), name: "script".into(), decoder }),
            bytes: vec![0],
            offset,
            line: 1,
            position: Position { offset: offset + 1, detail: serde_json::Value::Null },
            stretch: Stretch::Transactions,
        })
    }
}

impl Decoder for Script {
    fn changes<'a>(&'a self, _: &[u8], _: &Bump, each: &mut EachChange<'_, 'a>) -> Result<()> {
        let datum = |cell| match cell {
            "~" => Datum::Unchanged,
            "NULL" => Datum::Null,
            text => Datum::Text(text),
        };
        let cells = |row: &'a str| row.split('|').map(datum).collect::<Vec<_>>();
        self.0.iter().try_for_each(|(table, step)| match step {
            Step::Copy => each(table, Change::Copy { is_known: false }),
            Step::Bulk(rows) => each(table, Change::Bulk(rows)),
            Step::Insert(row) => each(table, Change::Insert(&cells(row))),
            Step::Update(old, new) => {
                let old = old.as_deref().map(cells);
                each(table, Change::Update { old: old.as_deref(), new: &cells(new) })
            }
            Step::Delete(row) => each(table, Change::Delete(&cells(row))),
            Step::Truncate => each(table, Change::Truncate),
        })
    }

    fn decode<'a>(&'a self, _: &'a [u8], _: &'a Bump, _: &mut EachRecord<'_, 'a>) {
        panic!("a mirror reads changes, not records");
    }

    fn lines(&self, _: &[u8]) -> u64 {
        0
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn saved(&self) -> serde_json::Value {
        serde_json::Value::Null
    }
}
