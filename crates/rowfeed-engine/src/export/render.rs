//! A table's rows as the lines of its file, through the job's block if it has one.

use bumpalo::Bump;
use bumpalo::collections::CollectIn;
use rowfeed_expr::{Argument, Block};
use rowfeed_format::write;
use rowfeed_model::job::{Export, WriteAs};
use rowfeed_model::target::Table;
use rowfeed_model::{Error, Field, Flaw, Result, Value, convert, json};

use super::scan::Row;

pub enum Renderer {
    Json(Option<Block>),
    Msgpack(Option<Block>),
    Ltsv(Option<Block>),
    Tsv,
}

impl Renderer {
    pub fn compile(spec: &Export) -> Result<Self> {
        let block = || spec.row_block.as_deref().map(Block::compile).transpose();
        match spec.write_as {
            WriteAs::Json => block().map(Self::Json),
            WriteAs::Msgpack => block().map(Self::Msgpack),
            WriteAs::Ltsv => block().map(Self::Ltsv),
            WriteAs::Tsv => Ok(Self::Tsv),
            WriteAs::Csv | WriteAs::Log | WriteAs::Tagged => {
                Err(Error::usage("an export cannot be written in this form")
                    .remedy("set its write_as to json, ltsv, msgpack or tsv"))
            }
        }
    }

    pub fn block(&self) -> Option<&Block> {
        match self {
            Self::Json(block) | Self::Msgpack(block) | Self::Ltsv(block) => block.as_ref(),
            Self::Tsv => None,
        }
    }

    pub fn is_text(&self) -> bool {
        !matches!(self, Self::Msgpack(_))
    }

    /// Gives the place and the flaw of each row that it had to leave out.
    pub fn write(&self, table: &Table, rows: &[Row], out: &mut Vec<u8>) -> Vec<(usize, Flaw)> {
        let (mut arena, mut failed) = (Bump::new(), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            arena.reset();
            let cells = table.columns.iter().zip(row).map(|(column, cell)| Field {
                name: &column.name,
                value: cell.as_deref().map_or(Value::Null, Value::Text),
            });
            let fields: bumpalo::collections::Vec<'_, _> = cells.collect_in(&arena);
            let length = out.len();
            if let Err(flaw) = self.row(&fields, &arena, out) {
                out.truncate(length);
                let ends_job = flaw.is_jobs();
                failed.push((at, flaw));
                if ends_job {
                    break;
                }
            }
        }
        failed
    }

    fn row<'a>(
        &'a self,
        row: &[Field<'a>],
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        match self {
            Self::Json(None) => write::json_line(row, out),
            Self::Json(Some(block)) => {
                json::write(block.call(&[Argument::Record(row)], arena)?, out)?;
                out.push(b'\n');
                Ok(())
            }
            Self::Msgpack(None) => write::msgpack_map(row, out),
            Self::Msgpack(Some(block)) => {
                write::msgpack_value(block.call(&[Argument::Record(row)], arena)?, out)
            }
            Self::Ltsv(None) => write::escaped_ltsv_line(row, arena, out),
            Self::Ltsv(Some(block)) => {
                let pair = block.call(&[Argument::Names(row), Argument::Row(row)], arena)?;
                write::escaped_ltsv_line(&zipped(pair, arena)?, arena, out)
            }
            Self::Tsv => write::escaped_tsv_line(row, arena, out),
        }
    }
}

/// The fields of `[names, values]`.
fn zipped<'a>(pair: Value<'a>, arena: &'a Bump) -> Result<Vec<Field<'a>>, Flaw> {
    let misshapen = || Flaw::new("the block must give [names, values], two arrays of one length");
    let elements = |array| {
        let Value::Json(array) = array else { return Err(misshapen()) };
        let mut found = Vec::new();
        json::elements(array, arena, |element| found.push(element)).map_err(|_| misshapen())?;
        Ok(found)
    };
    let [names, values] = elements(pair)?[..] else { return Err(misshapen()) };
    let (names, values) = (elements(names)?, elements(values)?);
    if names.len() != values.len() {
        return Err(misshapen());
    }
    let field = |(name, value)| Ok(Field { name: convert::text(name, arena)?, value });
    names.into_iter().zip(values).map(field).collect()
}
