//! Avro's binary encoding, read straight into a chunk's arena.
//!
//! A value is read by the schema that it was written with. Nothing is resolved against another
//! schema: a table takes fields by name, whichever version they come from. Schemas are parsed here
//! too, because Kafka Connect names its types in attributes that Avro's libraries drop.

mod container;
mod read;
mod schema;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bumpalo::Bump;
use rowfeed_model::Flaw;

use container::Container;
pub use read::Reader;
pub use schema::Schema;

/// How long an id counts as unknown before the registry is asked again.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

/// Garbage can name any id, so only this many unknown ones are remembered.
const MAX_UNKNOWN: usize = 1024;

/// The ids that containers' schemas get. A registry's are all lower.
const OWN_IDS: std::ops::Range<u32> = 1 << 31..(1 << 31) + 1024;

/// The schema's id and the value, if `bytes` have a registry's header: a zero and four bytes.
#[inline]
pub fn unframe(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let ([0, id @ ..], body) = bytes.split_first_chunk::<5>()? else { return None };
    Some((u32::from_be_bytes(*id), body))
}

/// Why a value that was expected to be text cannot be read, if that is because it is Avro.
pub fn hint(value: &[u8]) -> Option<Flaw> {
    if Container::open(value, &Bump::new()).is_some() {
        return Some(Flaw::new("the value is not JSON, but an Avro container; pass --format avro"));
    }
    let (id, _) = unframe(value)?;
    Some(Flaw::new(format!(
        "the value is not JSON, and looks like Avro with the schema id {id}; \
         pass --format avro --registry URL"
    )))
}

/// What a registry has said so far.
#[derive(Clone, Default)]
pub struct Schemas {
    known: BTreeMap<u32, Arc<Registered>>,
    unknown: BTreeMap<u32, Instant>,
}

struct Registered {
    texts: Vec<String>,
    schema: Result<Schema, Flaw>,
}

impl Schemas {
    /// Whether there is no need to ask about this id.
    #[inline]
    pub fn is_settled(&self, id: u32) -> bool {
        self.known.contains_key(&id)
            || self.unknown.get(&id).is_some_and(|asked| asked.elapsed() < UNKNOWN_FOR)
    }

    pub fn insert(&mut self, id: u32, texts: Option<Vec<String>>) {
        if self.unknown.len() >= MAX_UNKNOWN {
            self.unknown.pop_last();
        }
        match texts {
            Some(texts) => {
                let schema = Schema::parse(&texts);
                self.known.insert(id, Arc::new(Registered { texts, schema }));
            }
            None => _ = self.unknown.insert(id, Instant::now()),
        }
    }

    pub fn texts(&self, id: u32) -> Option<&[String]> {
        Some(&self.known.get(&id)?.texts)
    }

    /// If `bytes` are a sound container, calls `each` with every value as a registry's producer
    /// would have written it. Each can then be rejected and replayed alone.
    pub fn unpack(
        self: &mut Arc<Self>,
        bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Flaw>,
    ) -> Option<()> {
        let arena = Bump::new();
        let container = Container::open(bytes, &arena)?.ok()?;
        let is_its = |id: &u32| self.texts(*id).is_none_or(|texts| texts == [container.schema]);
        let id = { OWN_IDS }.find(is_its)?;
        if !self.known.contains_key(&id) {
            let texts = vec![container.schema.to_owned()];
            Schema::parse(&texts).ok()?;
            Arc::make_mut(self).insert(id, Some(texts));
        }
        let mut framed = [&[0][..], &id.to_be_bytes()].concat();
        let header = framed.len();
        let split = container.split(self.known.get(&id)?.schema.as_ref().ok()?, |value| {
            framed.truncate(header);
            framed.extend_from_slice(value);
            each(&framed)
        });
        split.ok()
    }

    /// The schema that `bytes` name, and the value after their header.
    #[inline]
    pub fn open<'a>(&'a self, bytes: &'a [u8]) -> Result<(&'a Schema, &'a [u8]), Flaw> {
        let (id, body) = unframe(bytes).ok_or_else(|| why_unframed(bytes))?;
        match self.known.get(&id).map(|it| &it.schema) {
            Some(Ok(schema)) => Ok((schema, body)),
            Some(Err(flaw)) => Err(flaw.clone().context(format!("schema {id}"))),
            None if self.unknown.is_empty() => {
                Err(Flaw::new(format!("it needs Avro schema {id}; pass --registry URL")))
            }
            None => Err(Flaw::new(format!(
                "the registry has no schema {id}; check that --registry is the producer's"
            ))),
        }
    }
}

/// A container gets here only if it could not be unpacked.
fn why_unframed(bytes: &[u8]) -> Flaw {
    let arena = Bump::new();
    let Some(container) = Container::open(bytes, &arena) else {
        return Flaw::new(
            "it lacks the header that names an Avro schema; \
             for Avro without one, pass --avro-schema FILE",
        );
    };
    let split = container.and_then(|it| it.split(&Schema::parse(&[it.schema.into()])?, |_| Ok(())));
    split.err().unwrap_or_else(|| {
        Flaw::new("the Avro container unfolds to too much, or this run has met too many schemas")
    })
}
