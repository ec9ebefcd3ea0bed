//! Standard output. It keeps no position, and what is printed cannot be taken back.

use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex, PoisonError};

use bumpalo::Bump;
use rowfeed_format::write::Columns;
use rowfeed_model::source::Metadata;
use rowfeed_model::target::{LaneStates, Stream, StreamWriter};
use rowfeed_model::{Error, Field, Flaw, Result, Stop};

use super::Form;

#[derive(Clone)]
pub struct Stdout {
    form: Arc<Form>,
    /// It outlives each writer, so that a run prints one header.
    header: Arc<Mutex<Header>>,
}

#[derive(Default)]
struct Header {
    columns: Option<Columns>,
    is_printed: bool,
}

impl Stdout {
    pub fn new(form: Form) -> Self {
        Self { form: Arc::new(form), header: Arc::default() }
    }
}

impl Stream for Stdout {
    fn label(&self) -> String {
        "standard output".to_owned()
    }

    fn encode<'a>(
        &'a self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        self.form.encode(row, meta, arena, out)
    }

    fn open(&self, _: &Stop) -> Result<Box<dyn StreamWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl StreamWriter for Stdout {
    fn stored(&mut self) -> Result<Option<LaneStates>> {
        Ok(None)
    }

    fn screen(&mut self, rows: &[&[u8]]) -> Result<Vec<(usize, Flaw)>> {
        let mut header = self.header.lock().unwrap_or_else(PoisonError::into_inner);
        let flaws = rows.iter().map(|row| self.form.admit(row, &mut header.columns).err());
        Ok(flaws.enumerate().filter_map(|(place, flaw)| Some((place, flaw?))).collect())
    }

    fn write(&mut self, rows: &[&[u8]]) -> Result<()> {
        let mut header = self.header.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = Vec::with_capacity(rows.iter().map(|row| row.len()).sum());
        if let Header { columns: Some(columns), is_printed: is_printed @ false } = &mut *header {
            columns.write_header(&mut bytes);
            *is_printed = true;
        }
        for row in rows {
            self.form.finish(row, header.columns.as_ref(), &mut bytes)?;
        }
        let mut out = io::stdout().lock();
        out.write_all(&bytes).and_then(|()| out.flush()).map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Error::stopped(),
            _ => Error::fatal(format!("cannot write to standard output: {error}")),
        })
    }

    fn commit(&mut self, _: LaneStates) -> Result<()> {
        Ok(())
    }
}
