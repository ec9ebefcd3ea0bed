//! What a table lacks for some records to fit.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rowfeed_model::convert::{ambiguity, infer, widen};
use rowfeed_model::{Flaw, Type, Value, excerpt};

#[derive(Clone, Default)]
pub struct Needs {
    /// In the order in which they were first seen.
    pub added: Vec<NewColumn>,
    /// By each spelling seen, and by the name in lower case, since columns are matched so.
    places: HashMap<String, usize>,
    /// By the column's place: the type that it needs, and why its own will not do.
    pub widened: BTreeMap<usize, (Type, Flaw)>,
    /// The fields that identify a row of a new table, if records say so rather than the job.
    pub key: Vec<String>,
}

#[derive(Clone, Default)]
pub struct NewColumn {
    pub field: String,
    /// `None` while only NULL has been seen.
    pub ty: Option<Type>,
    /// How many of its values are text, and how many are something else.
    texts: usize,
    others: usize,
    /// The first value that is text, and why if it could be read in two ways.
    first_text: Option<(String, Option<Flaw>)>,
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.widened.is_empty()
    }

    /// Asks for a column.
    pub fn add(&mut self, field: &str) -> &mut NewColumn {
        let place = self.places.get(field).copied().unwrap_or_else(|| {
            let place = *self.places.entry(field.to_lowercase()).or_insert(self.added.len());
            self.places.insert(field.to_owned(), place);
            place
        });
        if place == self.added.len() {
            self.added.push(NewColumn { field: field.to_owned(), ..NewColumn::default() });
        }
        &mut self.added[place]
    }

    pub fn widen(&mut self, column: usize, to: Type, why: Flaw) {
        let wider = self.widened.get(&column).map_or(to.clone(), |(ty, _)| widen(ty, &to));
        if self.widened.get(&column).is_none_or(|(ty, _)| *ty != wider) {
            self.widened.insert(column, (wider, why));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.key.is_empty() {
            self.key.clone_from(&other.key);
        }
        for new in &other.added {
            let column = self.add(&new.field);
            new.ty.iter().for_each(|ty| column.allow(ty));
            (column.texts, column.others) = (column.texts + new.texts, column.others + new.others);
            column.first_text = column.first_text.take().or_else(|| new.first_text.clone());
        }
        for (column, (to, why)) in &other.widened {
            self.widen(*column, to.clone(), why.clone());
        }
    }
}

impl NewColumn {
    pub fn observe(&mut self, value: Value<'_>) {
        let Some(ty) = infer(value) else { return };
        self.allow(&ty);
        let (Type::Text { .. }, Value::Text(text) | Value::Untyped(text, _)) = (ty, value) else {
            self.others += 1;
            return;
        };
        self.texts += 1;
        self.first_text.get_or_insert_with(|| (excerpt(text).into_owned(), ambiguity(value)));
    }

    fn allow(&mut self, seen: &Type) {
        self.ty = Some(self.ty.as_ref().map_or_else(|| seen.clone(), |ty| widen(ty, seen)));
    }

    /// Why it is text, if its user may well expect otherwise.
    pub fn doubt(&self) -> Option<String> {
        match self.first_text.as_ref()? {
            (_, Some(ambiguity)) => Some(ambiguity.reason().to_owned()),
            (stray, None) => (self.others > 4 * self.texts).then(|| {
                format!("a few of its values are, such as {stray:?}; in a CSV file, --null can make one NULL")
            }),
        }
    }
}
