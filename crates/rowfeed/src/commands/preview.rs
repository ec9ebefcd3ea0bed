//! `preview`.

use rowfeed_engine::{RehearsedTable, Reject};
use rowfeed_model::{Result, Stop};

use super::Task;
use crate::{Exit, console};

const REJECTS_SHOWN: usize = 5;

pub fn run(tasks: &[Task], max_rows: usize, stop: &Stop) -> Result<Exit> {
    for task in tasks {
        let (sample, pipeline) = (task.sample(stop)?, task.compile()?);
        sample.notes.iter().for_each(|note| console::note(note));
        pipeline.check_inputs(&sample.chunks)?.iter().for_each(|note| console::note(note));
        for rehearsal in pipeline.rehearse(&sample, max_rows, stop)? {
            rehearsal.tables.iter().for_each(show);
            String::from_utf8_lossy(&rehearsal.printed)
                .lines()
                .for_each(|line| _ = console::print(line));
            rehearsal.notes.iter().for_each(|note| console::note(note));
            show_rejects(&rehearsal.rejects);
            let counts = rehearsal.counts;
            console::status(&match counts.read() {
                0 => "the input holds no record now".to_owned(),
                read => format!(
                    "of the first {}, {} would load, {} be filtered and {} rejected",
                    console::counted(read, "record"),
                    counts.loaded,
                    counts.filtered,
                    counts.rejected
                ),
            });
        }
    }
    Ok(Exit::Done)
}

pub fn show_rejects(rejects: &[Reject]) {
    for reject in rejects.iter().take(REJECTS_SHOWN) {
        console::status(&format!("would reject {reject}"));
    }
}

fn show(rehearsed: &RehearsedTable) {
    let RehearsedTable { table, statements, rows, exists, .. } = rehearsed;
    if table.columns.is_empty() {
        return;
    }
    console::print(&format!("-- {} ({})", table.name, if *exists { "exists" } else { "new" }));
    statements.iter().for_each(|statement| _ = console::print(&format!("{statement};")));
    let header =
        table.columns.iter().map(|it| format!("{}\n{}", console::cell(&it.name), it.sql_type));
    let rows = rows.iter().map(|row| {
        let cells = row.iter().map(|cell| match cell {
            Some(Some(text)) => console::cell(text),
            Some(None) => "NULL".to_owned(),
            None => "(absent)".to_owned(),
        });
        cells.collect()
    });
    console::table(header, rows);
}
