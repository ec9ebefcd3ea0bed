//! Files as a target. Rows, rejects and positions commit together, through a journal.

mod path;
mod writer;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bumpalo::Bump;
use rowfeed_expr::Record;
use rowfeed_format::write;
use rowfeed_model::job::{Job, Output, WriteAs};
use rowfeed_model::source::Metadata;
use rowfeed_model::target::{Stream, StreamWriter};
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Stop};

use super::Form;
use path::PathPattern;

const DEFAULT_MAX_FILES: usize = 1000;

/// Extensions that promise what rowfeed does not write.
const FOREIGN: [&str; 10] =
    ["gz", "zst", "bz2", "xz", "zip", "parquet", "avro", "xlsx", "db", "sqlite"];

/// An encoded row is its file's name, this byte, which no name holds, and the row in its form.
const AFTER_NAME: u8 = 0;

pub struct Files(Arc<Setup>);

struct Setup {
    pattern: PathPattern,
    form: Form,
    /// Whose positions these are, among all that write the same files.
    account: String,
    max_files: usize,
    /// The files that this run has made, or is about to.
    created: Mutex<BTreeSet<String>>,
}

impl Files {
    pub fn at(path: &str, output: &Output, job: &Job) -> Result<Self> {
        let extension = path.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
        if let Some(extension) = extension.filter(|it| FOREIGN.contains(&it.as_str())) {
            return Err(Error::usage(format!("rowfeed does not write .{extension} files"))
                .remedy("end the name with .jsonl, .csv, .tsv, .ltsv or .msgpack"));
        }
        let write_as = output.write_as.or_else(|| write::named_by(path)).unwrap_or(WriteAs::Json);
        let zone = job.zone.as_deref().map(Zone::parse).transpose()?.unwrap_or_default();
        Ok(Self(Arc::new(Setup {
            pattern: PathPattern::compile(path, &zone)?,
            form: Form::new(write_as, output)?,
            account: account(output, job)?,
            max_files: output.max_tables.unwrap_or(DEFAULT_MAX_FILES),
            created: Mutex::default(),
        })))
    }
}

/// The job's name and, if it has several outputs to this place, this one's.
fn account(output: &Output, job: &Job) -> Result<String> {
    let is_same = |it: &&Output| it.to == output.to && it.twin == output.twin;
    if job.outputs.iter().filter(is_same).count() > 1 {
        let place = output.to.as_deref().unwrap_or_default();
        return Err(Error::usage(format!("two outputs write {place}, and would share positions"))
            .remedy("give the one that is new a name of its own, with the key `twin`"));
    }
    let name = job.name.as_deref().unwrap_or_default();
    Ok(output.twin.as_ref().map_or_else(|| name.to_owned(), |twin| format!("{name}#{twin}")))
}

impl Stream for Files {
    fn label(&self) -> String {
        format!("file://{}", self.0.pattern)
    }

    fn encode<'a>(
        &'a self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        let name = self.0.pattern.render(Record { fields: row, meta }, arena)?;
        let start = out.len();
        out.extend_from_slice(name.as_bytes());
        out.push(AFTER_NAME);
        self.0.form.encode(row, meta, arena, out).inspect_err(|_| out.truncate(start))
    }

    fn open(&self, stop: &Stop) -> Result<Box<dyn StreamWriter>> {
        Ok(Box::new(writer::Writer::open(self.0.clone(), stop)?))
    }
}
