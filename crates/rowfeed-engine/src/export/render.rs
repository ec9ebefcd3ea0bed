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

    /// Fails at a row that cannot be written, since the file must have no gap.
    pub fn write(
        &self,
        table: &Table,
        cursor: usize,
        rows: &[Row],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut arena = Bump::new();
        for row in rows {
            arena.reset();
            let cells = table.columns.iter().zip(row).map(|(column, cell)| Field {
                name: &column.name,
                value: cell.as_deref().map_or(Value::Null, Value::Text),
            });
            let fields: bumpalo::collections::Vec<'_, _> = cells.collect_in(&arena);
            self.row(&fields, &arena, out).map_err(|flaw| {
                let name = &table.columns[cursor].name;
                let value = row.get(cursor).cloned().flatten().unwrap_or_default();
                Error::fatal(format!("the row whose {name} is {value}: {flaw}"))
                    .remedy("mend the block or the row, and run again: the export then catches up")
            })?;
        }
        Ok(())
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
