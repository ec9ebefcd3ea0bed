//! How an output's rows are written, on standard output and in files alike.

use bumpalo::Bump;
use rowfeed_format::write::{self, Cells, Columns, Delimiter, EventLine};
use rowfeed_model::job::{Extra, Output, WriteAs};
use rowfeed_model::source::Metadata;
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, json};

pub enum Form {
    /// A line of JSON, after the time and tag if it shows an event.
    Json {
        event: Option<EventLine>,
        unwrap: Option<String>,
    },
    Msgpack,
    Ltsv,
    Delimited(Delimited),
}

pub struct Delimited {
    pub delimiter: Delimiter,
    /// The columns that the job lists.
    pub listed: Option<Columns>,
    /// A field without a column is left out, rather than refused.
    leaves_out: bool,
}

impl Form {
    pub fn new(write_as: WriteAs, output: &Output) -> Result<Self> {
        let json = |event| Self::Json { event, unwrap: output.unwrap.clone() };
        Ok(match write_as {
            WriteAs::Json => json(None),
            WriteAs::Msgpack => Self::Msgpack,
            WriteAs::Ltsv => Self::Ltsv,
            WriteAs::Log => json(Some(EventLine::log(Zone::local())?)),
            WriteAs::Tagged => json(Some(EventLine::tagged(Zone::local())?)),
            WriteAs::Csv => Self::Delimited(Delimited::new(Delimiter::Comma, output)?),
            WriteAs::Tsv => Self::Delimited(Delimited::new(Delimiter::Tab, output)?),
        })
    }

    /// Appends a row, or nothing if it has a flaw.
    pub fn encode<'a>(
        &self,
        row: &[Field<'a>],
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        let start = out.len();
        match self {
            Self::Json { event, unwrap } => (event.iter())
                .try_for_each(|line| line.start(meta, arena, out))
                .and_then(|()| match Field::lone(row, unwrap.as_deref()) {
                    Some(value) => json::write(value, out).map(|()| out.push(b'\n')),
                    None => write::json_line(row, out),
                }),
            Self::Msgpack => write::msgpack_map(row, out),
            Self::Ltsv => write::ltsv_line(row, arena, out),
            Self::Delimited(form) => form.delimiter.cells(row, arena, out),
        }
        .inspect_err(|_| out.truncate(start))
    }

    /// Checks an encoded row against a destination's columns, which the first row settles.
    pub fn admit(&self, row: &[u8], columns: &mut Option<Columns>) -> Result<(), Flaw> {
        let Self::Delimited(form) = self else { return Ok(()) };
        let columns = match (columns, &form.listed) {
            (Some(columns), _) => columns,
            (none, Some(listed)) => none.insert(listed.clone()),
            (none, None) => none.insert(Columns::of_row(form.delimiter, Cells(row))?),
        };
        columns.check(Cells(row), form.leaves_out)
    }

    /// Appends the final bytes of a row that was admitted.
    pub fn finish(&self, row: &[u8], columns: Option<&Columns>, out: &mut Vec<u8>) -> Result<()> {
        match (self, columns) {
            (Self::Delimited(form), Some(columns)) => {
                columns.write(Cells(row), form.leaves_out, out).map_err(|_| unscreened())
            }
            (Self::Delimited(_), None) => Err(unscreened()),
            _ => {
                out.extend_from_slice(row);
                Ok(())
            }
        }
    }
}

impl Delimited {
    fn new(delimiter: Delimiter, output: &Output) -> Result<Self> {
        if output.extra == Some(Extra::Add) {
            return Err(Error::usage("CSV and TSV cannot gain columns after their header")
                .remedy("list the job's columns, or write JSON"));
        }
        let names: Vec<_> = output.columns.iter().map(|column| column.name.clone()).collect();
        let listed = (!names.is_empty()).then(|| Columns::new(delimiter, names)).transpose();
        Ok(Self {
            delimiter,
            listed: listed.map_err(|flaw| Error::usage(flaw.to_string()))?,
            leaves_out: output.extra == Some(Extra::Ignore),
        })
    }
}

pub fn unscreened() -> Error {
    Error::fatal("a row was written before it was screened")
}
