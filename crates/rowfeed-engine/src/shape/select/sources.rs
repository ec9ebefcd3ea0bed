//! The source columns: which fields they are, and the text that the database parses for each.

use bumpalo::Bump;
use rowfeed_model::convert::{self, Conversion};
use rowfeed_model::job::{self, SourceColumn};
use rowfeed_model::target::Takes;
use rowfeed_model::time::Zone;
use rowfeed_model::{Error, Field, Flaw, Result, Type, Value, excerpt};

use super::scalar::{Base, Scalar};
use super::words::Fragment;
use crate::shape::{Declared, Plan};

/// The source column that stands for all of the table's.
const TABLE_COLUMNS: &str = "*";

pub struct Source {
    pub name: String,
    pub sql_type: String,
    pub scalar: Option<Scalar>,
    /// Its field's place, if it does not go by name.
    index: Option<usize>,
}

impl Source {
    /// Gives each listed column its type, and spells `*` out.
    pub fn list(listed: &[SourceColumn], plan: &Plan) -> Result<Vec<Self>> {
        let columns = &plan.table.columns;
        let source = |name: &str, sql_type: &str, index| {
            let read = Fragment::read(sql_type)
                .map_err(|error| error.context(format_args!("the source column {name:?}")))?;
            let scalar = Scalar::of(&read.words);
            Ok(Self { name: name.to_owned(), sql_type: read.sql, scalar, index })
        };
        let mut sources = Vec::new();
        for (at, SourceColumn { name, sql_type }) in listed.iter().enumerate() {
            if name != TABLE_COLUMNS {
                let inherited = plan.column(name).map(|it| &columns[it].sql_type);
                sources.push(source(
                    name,
                    sql_type.as_ref().or(inherited).map_or("text", |it| it),
                    None,
                )?);
            } else if at + 1 < listed.len() || sql_type.is_some() {
                return Err(Error::usage("the source column * must come last, and takes no type"));
            } else {
                for (column, index) in
                    columns.iter().filter(|it| it.takes != Takes::Never).zip(at..)
                {
                    sources.push(source(&column.name, &column.sql_type, Some(index))?);
                }
            }
        }
        let is_repeated = |(at, it): &(usize, &Self)| {
            sources[..*at].iter().any(|earlier| earlier.name == it.name)
        };
        match sources.iter().enumerate().find(is_repeated) {
            Some((_, it)) => {
                Err(Error::usage(format!("two source columns are called {:?}", it.name)))
            }
            None => Ok(sources),
        }
    }

    fn text<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Result<Option<&'a str>, Flaw> {
        let base = self.scalar.as_ref().map(|it| it.base);
        let text = match value {
            Value::Null => return Ok(None),
            Value::Text(text) | Value::Json(text) => text,
            Value::Bytes(bytes) if base == Some(Base::Bytea) => {
                let spelled = arena.alloc_slice_fill_copy(2 + 2 * bytes.len(), b'x');
                spelled[0] = b'\\';
                hex::encode_to_slice(bytes, &mut spelled[2..]).ok();
                str::from_utf8(spelled).unwrap_or_default()
            }
            Value::Untyped(text, _) if base == Some(Base::Text) => text,
            Value::Untyped(..) => match Conversion::to(Type::Other).apply(value, arena)? {
                Value::Null => return Ok(None),
                value => convert::text(value, arena)?,
            },
            _ => convert::text(value, arena)?,
        };
        if memchr::memchr(0, text.as_bytes()).is_some() {
            return Err(Flaw::new("the database cannot take the character U+0000 in text"));
        }
        // The cast that parses it would cut it in silence.
        let max_chars = self.scalar.as_ref().and_then(Scalar::max_chars);
        if max_chars
            .is_some_and(|max| text.len() > max && text.trim_end_matches(' ').chars().count() > max)
        {
            return Err(Flaw::new(format!(
                "{:?} is too long for {}",
                excerpt(text),
                self.sql_type
            )));
        }
        Ok(Some(text))
    }
}

/// The source columns that some SQL reads. The others are never looked at.
pub struct Sources {
    pub used: Vec<Source>,
    fields: Option<Declared>,
    /// How many fields a row must have, where they go by position.
    width: Option<usize>,
}

impl Sources {
    pub fn new(mut all: Vec<Source>, is_used: impl Fn(&str) -> bool) -> Result<Self> {
        let width = all.last().and_then(|last| Some(last.index? + 1));
        all.retain(|source| is_used(&source.name));
        let field = |it: &Source| job::Column {
            name: it.name.clone(),
            index: it.index,
            ..Default::default()
        };
        let fields = Declared::compile(&Vec::from_iter(all.iter().map(field)), &Zone::default())?;
        Ok(Self { used: all, fields, width })
    }

    /// Fills `texts` with one for each column. An absent field is NULL.
    pub fn read<'a>(
        &self,
        row: &[Field<'a>],
        arena: &'a Bump,
        texts: &mut Vec<Option<&'a str>>,
    ) -> Result<(), Flaw> {
        if let Some(width) = self.width.filter(|&width| width != row.len()) {
            return Err(Flaw::new(format!(
                "the record has {} fields for {width} columns",
                row.len()
            )));
        }
        texts.clear();
        let values = self.fields.iter().flat_map(|fields| fields.find(row));
        for (source, value) in self.used.iter().zip(values) {
            let text = source.text(value.unwrap_or(Value::Null), arena);
            texts.push(text.map_err(|flaw| flaw.in_column(&source.name))?);
        }
        Ok(())
    }
}
