//! What an output does to a record before it meets a table: its queries, then its listed columns.

use bumpalo::Bump;
use rowfeed_expr::{Partial, Query, Record};
use rowfeed_model::convert::Conversion;
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Flaw, Result, Type, Value, job};

use super::Declared;

pub struct Transform {
    stages: Vec<Stage>,
    columns: Option<Declared>,
}

struct Stage {
    query: Query,
    /// A record for which the query gives no row goes on as it is.
    is_optional: bool,
    /// The outputs that are metadata rather than fields, with their types.
    sets: Vec<(&'static str, MetaKey, Conversion)>,
}

/// Lists that are filled anew for each record.
#[derive(Default)]
pub struct Scratch<'a> {
    stages: Vec<(Vec<Field<'a>>, Vec<usize>)>,
    picked: Vec<Field<'a>>,
}

/// Takes a row, and the record that it was selected from.
pub type EachRow<'f, 'a> = dyn FnMut(&[Field<'a>], Record<'_, 'a>) -> Result<(), Flaw> + 'f;

impl Transform {
    pub fn compile(spec: &job::Output, zone: &Zone) -> Result<Self> {
        let stage = |sql: &str, is_step: bool| {
            let required = sql.trim_end().strip_suffix(" ELSE *").filter(|_| is_step);
            let query = Query::compile(required.unwrap_or(sql), zone)?;
            let settable =
                [("@tag", MetaKey::Tag, Type::TEXT), ("@time", MetaKey::Time, Type::INSTANT)];
            let sets = (settable.into_iter())
                .filter(|(name, ..)| is_step && sql.contains(&format!("\"{name}\"")))
                .map(|(name, key, ty)| {
                    (name, key, Conversion { zone: zone.clone(), ..Conversion::to(ty) })
                });
            Ok(Stage { query, is_optional: required.is_some(), sets: sets.collect() })
        };
        let steps = spec.steps.iter().map(|sql| stage(sql, true));
        let stages =
            steps.chain(spec.sql.iter().map(|sql| stage(sql, false))).collect::<Result<_>>()?;
        Ok(Self { stages, columns: Declared::compile(&spec.columns, zone)? })
    }

    pub fn queries(&self) -> impl DoubleEndedIterator<Item = &Query> {
        self.stages.iter().map(|stage| &stage.query)
    }

    /// Its queries, for records that are known only in part.
    pub fn partial(&self) -> Vec<Partial<'_>> {
        self.queries().map(Partial::new).collect()
    }

    pub fn columns(&self) -> Option<&Declared> {
        self.columns.as_ref()
    }

    pub fn scratch<'a>(&self) -> Scratch<'a> {
        Scratch { stages: vec![Default::default(); self.stages.len()], ..Scratch::default() }
    }

    /// Calls `each` with every row that the record gives, which is none if it is filtered out.
    pub fn apply<'a>(
        &'a self,
        record: Record<'_, 'a>,
        arena: &'a Bump,
        Scratch { stages, picked }: &mut Scratch<'a>,
        each: &mut EachRow<'_, 'a>,
    ) -> Result<(), Flaw> {
        run(&self.stages, stages, record.fields, record, arena, &mut |row, record| match &self
            .columns
        {
            Some(columns) => columns.apply(row, arena, picked).and_then(|()| each(picked, record)),
            None => each(row, record),
        })
    }
}

/// Takes a row that was selected from `source` through the remaining stages.
fn run<'a>(
    stages: &'a [Stage],
    scratch: &mut [(Vec<Field<'a>>, Vec<usize>)],
    row: &[Field<'a>],
    source: Record<'_, 'a>,
    arena: &'a Bump,
    each: &mut impl FnMut(&[Field<'a>], Record<'_, 'a>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let ([stage, later @ ..], [(fields, ends), deeper @ ..]) = (stages, scratch) else {
        return each(row, source);
    };
    let record = Record { fields: row, meta: source.meta };
    fields.clear();
    ends.clear();
    stage.query.run(record, arena, fields, ends)?;
    if stage.is_optional && ends.is_empty() {
        return run(later, deeper, row, source, arena, each);
    }
    let mut start = 0;
    for &end in &*ends {
        let mut row = &mut fields[std::mem::replace(&mut start, end)..end];
        let mut meta = Amended { base: record.meta, set: [None; 2] };
        for ((name, key, conversion), slot) in stage.sets.iter().zip(&mut meta.set) {
            let Some(at) = row.iter().position(|field| field.name == *name) else { continue };
            let value =
                conversion.apply(row[at].value, arena).map_err(|flaw| flaw.in_column(name))?;
            *slot = (value != Value::Null).then_some((*key, value));
            row[..=at].rotate_right(1);
            row = &mut row[1..];
        }
        run(later, deeper, row, Record { meta: &meta, ..record }, arena, each)?;
    }
    Ok(())
}

struct Amended<'m, 'a> {
    base: &'m dyn Metadata<'a>,
    set: [Option<(MetaKey, Value<'a>)>; 2],
}

impl<'a> Metadata<'a> for Amended<'_, 'a> {
    fn get(&self, key: MetaKey) -> Value<'a> {
        let set = self.set.iter().flatten().find(|(it, _)| *it == key);
        set.map_or_else(|| self.base.get(key), |(_, value)| *value)
    }
}
