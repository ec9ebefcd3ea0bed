//! A job's own list of fields or columns: picks them from a record and gives them their types.

use bumpalo::Bump;
use rowfeed_model::convert::Conversion;
use rowfeed_model::time::{TimeFormat, Zone};
use rowfeed_model::{Error, Field, Flaw, Result, Type, Value, job};

pub struct Declared(Vec<Pick>);

struct Pick {
    name: String,
    index: Option<usize>,
    conversion: Option<Conversion>,
}

impl Declared {
    /// An empty list declares nothing, and lets every field through.
    pub fn compile(list: &[job::Column], zone: &Zone) -> Result<Option<Self>> {
        let mut picks: Vec<Pick> = Vec::new();
        for column in list {
            if picks.iter().any(|pick| pick.name == column.name) {
                return Err(Error::usage(format!("{:?} is listed twice", column.name)));
            }
            let conversion = conversion(column, zone)
                .map_err(|error| error.context(format_args!("column {:?}", column.name)))?;
            picks.push(Pick { name: column.name.clone(), index: column.index, conversion });
        }
        Ok((!picks.is_empty()).then_some(Self(picks)))
    }

    /// Saying how a column's times are written says that it holds times.
    pub fn type_of(column: &job::Column) -> Option<Type> {
        let is_time = column.format.is_some() || column.zone.is_some() || column.epoch.is_some();
        column.ty.clone().or(is_time.then_some(Type::INSTANT))
    }

    /// A field that the record lacks stays absent.
    pub fn apply<'a>(
        &'a self,
        record: &[Field<'a>],
        arena: &'a Bump,
        picked: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        self.convert(self.find(record), arena, picked)
    }

    /// The same for some of a record's fields, whose positions say nothing.
    pub fn apply_by_name<'a>(
        &'a self,
        some: &[Field<'a>],
        arena: &'a Bump,
        picked: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        let find = |Pick { name, .. }: &Pick| {
            let is_it = |it: &&Field| it.name == name || self.is_spelling_of(name, it.name);
            some.iter().rfind(is_it).map(|field| field.value)
        };
        self.convert(self.0.iter().map(find), arena, picked)
    }

    fn convert<'a>(
        &'a self,
        values: impl Iterator<Item = Option<Value<'a>>>,
        arena: &'a Bump,
        picked: &mut Vec<Field<'a>>,
    ) -> Result<(), Flaw> {
        picked.clear();
        for (Pick { name, conversion, .. }, value) in self.0.iter().zip(values) {
            let Some(value) = value else { continue };
            let value = match conversion {
                Some(to) => to.apply(value, arena).map_err(|flaw| flaw.in_column(name))?,
                None => value,
            };
            picked.push(Field { name, value });
        }
        Ok(())
    }

    /// The record's value for each that is listed, as it is.
    pub fn find<'a>(&self, record: &[Field<'a>]) -> impl Iterator<Item = Option<Value<'a>>> {
        // Records mostly list their fields in the job's order, so try the next one first.
        let mut next = 0;
        self.0.iter().map(move |Pick { name, index, .. }| {
            let found = match index {
                Some(index) => Some(*index),
                None if record.get(next).is_some_and(|field| field.name == name) => Some(next),
                None => (record.iter().rposition(|field| field.name == name))
                    .or_else(|| record.iter().position(|it| self.is_spelling_of(name, it.name))),
            }?;
            let field = record.get(found)?;
            next = found + 1;
            Some(field.value)
        })
    }

    /// Letter case does not count, unless the list tells two names apart by it.
    fn is_spelling_of(&self, listed: &str, field: &str) -> bool {
        field.eq_ignore_ascii_case(listed) && self.0.iter().all(|pick| pick.name != field)
    }
}

fn conversion(column: &job::Column, zone: &Zone) -> Result<Option<Conversion>> {
    let Some(ty) = Declared::type_of(column) else { return Ok(None) };
    Ok(Some(Conversion {
        zone: column.zone.as_deref().map_or_else(|| Ok(zone.clone()), Zone::parse)?,
        format: column.format.as_deref().map(TimeFormat::compile).transpose()?,
        epoch: column.epoch,
        ..Conversion::to(ty)
    }))
}
