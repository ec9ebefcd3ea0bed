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
            account: account(output, job),
            max_files: output.max_tables.unwrap_or(DEFAULT_MAX_FILES),
            created: Mutex::default(),
        })))
    }
}

/// The job's name, and a number for each further output that it has to the same place.
fn account(output: &Output, job: &Job) -> String {
    let twins = || job.outputs.iter().filter(|it| it.to == output.to);
    let place = twins().position(|it| std::ptr::eq(it, output));
    let name = job.name.as_deref().unwrap_or_default();
    match place.or_else(|| twins().position(|it| it == output)) {
        None | Some(0) => name.to_owned(),
        Some(place) => format!("{name}#{}", place + 1),
    }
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
