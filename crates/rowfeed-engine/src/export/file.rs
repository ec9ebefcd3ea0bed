//! Brings one table's file up to date. The rows, the rejects and the mark commit through one journal.

use std::collections::BTreeMap;
use std::path::Path;

use rowfeed_format::write::journal::{self, Batch, Journal};
use rowfeed_model::source::Report;
use rowfeed_model::{Error, Flaw, Result, Stop};

use super::mark::{self, Mark};
use super::render::Renderer;
use super::scan::{Page, Row, Scan};
use crate::store::Database;
use crate::{Event, Observer};

/// The journal's state, by table, since several tables may go to one file.
type Marks = BTreeMap<String, Mark>;

pub struct Export<'a> {
    pub scan: Scan<'a>,
    pub renderer: &'a Renderer,
    /// A row that cannot be written stops the job.
    pub is_strict: bool,
    pub path: &'a Path,
    /// The last part of `path`.
    pub file: &'a str,
    pub cursor_path: &'a Path,
    pub observer: Observer<'a>,
}

impl Export<'_> {
    pub fn catch_up(&mut self, db: &mut Database, stop: &Stop) -> Result<()> {
        while !stop.is_overdue() {
            let mut journal = Journal::lock(journal::parent(self.path), self.file, stop)?;
            let mark = self.mark(db, &mut journal)?;
            let Some(page) = self.scan.page(db, mark.as_ref().map(|it| &*it.last))? else {
                return Ok(());
            };
            self.write(&page, &mut journal)?;
            if page.is_final {
                return Ok(());
            }
        }
        Err(Error::stopped())
    }

    /// Where to go on from. Deleting the cursor file asks for the whole table, but a reboot may do
    /// that too, so it counts only if the rows' file has also gone or their numbering is new.
    fn mark(&self, db: &mut Database, journal: &mut Journal<Marks>) -> Result<Option<Mark>> {
        let (key, cursor_path) = (self.key(), self.cursor_path.display());
        let shown = match (mark::shown(self.cursor_path)?, journal.state().get(&key)) {
            (Some(shown), _) => shown,
            (None, Some(saved)) if self.path.exists() && !saved.is_outdated(db, &self.scan)? => {
                String::new()
            }
            (None, _) => {
                let mut marks = journal.state().clone();
                if marks.remove(&key).is_some() {
                    journal.commit(&Batch::default(), marks, |_, _| Ok(Vec::new()))?;
                    self.note(format!("{cursor_path} is gone, so the export of {key} starts over"));
                }
                return journal::replace(self.cursor_path, b"").map(|()| None);
            }
        };
        let mark = match journal.state().get(&key) {
            Some(saved) => saved.clone(),
            None if shown.is_empty() => return Ok(None),
            None => Mark::adopt(&shown, &self.scan, self.cursor_path)?,
        };
        if mark.is_outdated(db, &self.scan)? {
            let (cursor, last) = (self.scan.cursor_name(), &mark.last);
            return Err(Error::fatal(format!(
                "its {cursor} has started over since {last} was exported, so rows would be skipped"
            ))
            .remedy(format!("delete {cursor_path} to export the table from its first row")));
        }
        if shown != mark.last {
            journal::replace(self.cursor_path, mark.last.as_bytes())?;
        }
        Ok(Some(mark))
    }

    fn write(&self, page: &Page, journal: &mut Journal<Marks>) -> Result<()> {
        let mut batch = Batch::default();
        let failed = self.renderer.write(self.scan.table, &page.rows, batch.to(self.file));
        let mut fatal = failed.iter().filter(|(_, flaw)| self.is_strict || flaw.is_jobs());
        if let Some((at, flaw)) = fatal.next() {
            self.scan.before(page, *at).map_or(Ok(()), |good| self.write(&good, journal))?;
            return Err(Error::fatal(self.describe(&page.rows[*at], flaw))
                .remedy("mend the block or the row, and run again: the export then catches up"));
        }
        let rejects = format!("{}.rejects.jsonl", self.file);
        for (at, flaw) in &failed {
            batch.to(&rejects).extend(self.reject(&page.rows[*at], flaw).bytes());
        }
        let mut marks = journal.state().clone();
        marks.insert(self.key(), Mark::after(page, &self.scan));
        journal.commit(&batch, marks, |name, file| {
            if name == self.file && !self.renderer.is_text() {
                return Ok(Vec::new());
            }
            journal::missing_line_end(file).map_err(journal::failure(self.path))
        })?;
        if let Some((at, flaw)) = failed.first() {
            self.note(format!(
                "left {} of the rows of {} out of its file, and kept them in {}; the first is {}",
                failed.len(),
                self.key(),
                self.path.with_file_name(rejects).display(),
                self.describe(&page.rows[*at], flaw),
            ));
        }
        journal::replace(self.cursor_path, page.last.as_bytes())
    }

    /// A line of JSON.
    fn reject(&self, row: &Row, flaw: &Flaw) -> String {
        let names = self.scan.table.columns.iter().map(|column| column.name.clone());
        let cells: serde_json::Map<_, _> = names.zip(row.iter().cloned().map(Into::into)).collect();
        let reject = serde_json::json!({
            "table": self.key(),
            "cursor": self.scan.cursor_of(row),
            "reason": flaw.to_string(),
            "row": cells,
        });
        format!("{reject}\n")
    }

    fn describe(&self, row: &Row, flaw: &Flaw) -> String {
        let (name, value) = (self.scan.cursor_name(), self.scan.cursor_of(row).unwrap_or_default());
        format!("the row whose {name} is {value}: {flaw}")
    }

    fn key(&self) -> String {
        self.scan.table.name.to_string()
    }

    fn note(&self, note: String) {
        (self.observer)(Event::Report(Report::Note(note)));
    }
}
