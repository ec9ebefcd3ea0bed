//! What a table lacks for some records to fit.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rowfeed_model::convert::{ambiguity, infer, widen};
use rowfeed_model::{Flaw, Type, Value};

#[derive(Clone, Default)]
pub struct Needs {
    /// In the order in which they were first seen.
    pub added: Vec<NewColumn>,
    /// By the name in lower case, since columns are matched so.
    places: HashMap<String, usize>,
    /// By the column's place: the type that it needs, and why its own will not do.
    pub widened: BTreeMap<usize, (Type, Flaw)>,
}

#[derive(Clone)]
pub struct NewColumn {
    pub field: String,
    /// `None` while only NULL has been seen.
    pub ty: Option<Type>,
    /// A value that is text only because it could be read in two ways.
    pub doubt: Option<Flaw>,
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.widened.is_empty()
    }

    /// Asks for a column, and returns its place in `added`.
    pub fn add(&mut self, field: &str) -> usize {
        *self.places.entry(field.to_lowercase()).or_insert_with(|| {
            self.added.push(NewColumn { field: field.to_owned(), ty: None, doubt: None });
            self.added.len() - 1
        })
    }

    pub fn widen(&mut self, column: usize, to: Type, why: Flaw) {
        let wider = self.widened.get(&column).map_or(to.clone(), |(ty, _)| widen(ty, &to));
        if self.widened.get(&column).is_none_or(|(ty, _)| *ty != wider) {
            self.widened.insert(column, (wider, why));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for new in &other.added {
            let place = self.add(&new.field);
            self.added[place].allow(new.ty.clone(), || new.doubt.clone());
        }
        for (column, (to, why)) in &other.widened {
            self.widen(*column, to.clone(), why.clone());
        }
    }
}

impl NewColumn {
    pub fn observe(&mut self, value: Value<'_>) {
        if self.ty != Some(Type::TEXT) {
            self.allow(infer(value), || ambiguity(value));
        }
    }

    fn allow(&mut self, seen: Option<Type>, doubt: impl FnOnce() -> Option<Flaw>) {
        let Some(seen) = seen else { return };
        if seen == Type::TEXT && self.ty != Some(Type::TEXT) {
            self.doubt = doubt();
        }
        self.ty = Some(self.ty.as_ref().map_or(seen.clone(), |ty| widen(ty, &seen)));
    }
}
