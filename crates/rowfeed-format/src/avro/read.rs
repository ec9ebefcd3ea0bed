//! Reads one value by its schema. A record's own fields keep their types, and what is nested in
//! them becomes JSON.

use bumpalo::Bump;
use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
use rowfeed_model::job::RowShape;
use rowfeed_model::{Field, Flaw, Value, json};

use super::schema::{Kind, Node, Schema};
use crate::logical::{self, Logical};
use crate::record;

const MAX_DEPTH: usize = 100;

/// A null takes no bytes, and a name or a symbol hardly any, so a few bytes can stand for any
/// amount of JSON. A value may make this much for each of its own bytes, and for a few more.
const GROWTH: usize = 256;
const GRACE_BYTES: usize = 256;

pub struct Reader<'a> {
    schema: &'a Schema,
    rest: &'a [u8],
    arena: &'a Bump,
    depth: usize,
    /// How many more bytes of JSON it may make.
    allowance: usize,
}

impl<'a> Reader<'a> {
    pub fn new(schema: &'a Schema, bytes: &'a [u8], arena: &'a Bump) -> Self {
        let allowance = ((bytes.len() + GRACE_BYTES) * GROWTH).min(4 * crate::MAX_RECORD_BYTES);
        Self { schema, rest: bytes, arena, depth: 0, allowance }
    }

    /// For what is written in Avro's primitives, but has no schema.
    pub(super) fn bare(bytes: &'a [u8], arena: &'a Bump) -> Self {
        static NONE: Schema = Schema { nodes: Vec::new(), root: 0 };
        Self::new(&NONE, bytes, arena)
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Bytes that `read` leaves over show that the schema is not the writer's.
    pub fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T, Flaw>) -> Result<T, Flaw> {
        let read = read(&mut self)?;
        match self.rest.len() {
            0 => Ok(read),
            left => Err(misfit(format_args!("{left} more bytes follow it"))),
        }
    }

    /// A value that is not a record is the one field `value`.
    pub fn record(&mut self, rows: RowShape, fields: &mut Vec<Field<'a>>) -> Result<(), Flaw> {
        fields.clear();
        if rows == RowShape::Whole {
            let mut text = ArenaString::new_in(self.arena);
            self.write(self.schema.root, &mut text)?;
            return record::push(fields, record::WHOLE_FIELD, Value::Json(text.into_bump_str()));
        }
        self.fields_or_value(fields)?.map_or(Ok(()), |value| record::push(fields, "value", value))
    }

    /// Adds a record's fields to `fields`, and gives any other value.
    pub fn fields_or_value(
        &mut self,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<Option<Value<'a>>, Flaw> {
        self.fields_or_value_of(self.schema.root, fields)
    }

    pub fn fields_or_value_of(
        &mut self,
        node: usize,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<Option<Value<'a>>, Flaw> {
        let node = self.branch(node)?;
        let Kind::Record(members) = &node.kind else { return self.value_of(node).map(Some) };
        for (name, node) in members {
            record::push(fields, name, self.value(*node).map_err(|flaw| flaw.in_column(name))?)?;
        }
        Ok(None)
    }

    /// Calls `read` with the name and node of each of a record's fields, which it must read.
    pub fn each_field(
        &mut self,
        mut read: impl FnMut(&mut Self, &'a str, usize) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let Kind::Record(members) = &self.branch(self.schema.root)?.kind else {
            return Err(Flaw::new("the Avro value is not a record"));
        };
        members.iter().try_for_each(|(name, node)| read(self, name, *node))
    }

    #[inline]
    pub fn value(&mut self, node: usize) -> Result<Value<'a>, Flaw> {
        let node = self.branch(node)?;
        self.value_of(node)
    }

    /// The node itself or, of a union, the one that the value has.
    #[inline]
    fn branch(&mut self, node: usize) -> Result<&'a Node, Flaw> {
        let mut node = &self.schema.nodes[node];
        while let Kind::Union(branches) = &node.kind {
            node = &self.schema.nodes[*self.choice(branches, "a union has no branch")?];
        }
        Ok(node)
    }

    fn value_of(&mut self, node: &'a Node) -> Result<Value<'a>, Flaw> {
        let written = match &node.kind {
            Kind::Null => Value::Null,
            Kind::Boolean => match self.fixed()? {
                [byte @ (0 | 1)] => Value::Bool(byte == 1),
                [byte] => return Err(misfit(format_args!("a boolean is {byte}"))),
            },
            Kind::Integer => Value::Int(self.integer()?),
            Kind::Float => Value::Float(widen(f32::from_le_bytes(self.fixed()?))),
            Kind::Double => Value::Float(f64::from_le_bytes(self.fixed()?)),
            Kind::Bytes => Value::Bytes(self.bytes()?),
            Kind::String => Value::Text(self.text()?),
            Kind::Fixed(size) => Value::Bytes(self.take(*size)?),
            Kind::Enum(symbols) => Value::Text(self.choice(symbols, "an enum has no symbol")?),
            Kind::Record(members) if node.logical.is_some() => {
                let mut fields = ArenaVec::new_in(self.arena);
                for (name, node) in members {
                    self.spend(size_of::<Field>() + name.len())?;
                    fields.push(Field { name, value: self.nested(|it| it.value(*node))? });
                }
                let value = Logical::of_struct(node.logical, &fields, self.arena)?;
                return self.spend(json::to_text(value, self.arena)?.len()).map(|()| value);
            }
            Kind::Record(_) | Kind::Array(_) | Kind::Map(_) | Kind::Union(_) => {
                let mut text = ArenaString::new_in(self.arena);
                self.write_of(node, &mut text)?;
                Value::Json(text.into_bump_str())
            }
        };
        node.logical.map_or(Ok(written), |logical| logical.apply(written, self.arena))
    }

    fn write(&mut self, node: usize, out: &mut ArenaString<'a>) -> Result<(), Flaw> {
        let node = self.branch(node)?;
        self.nested(|reader| reader.write_of(node, out))
    }

    fn write_of(&mut self, node: &'a Node, out: &mut ArenaString<'a>) -> Result<(), Flaw> {
        // Each part is followed by a comma, and the last comma gives way to the closer.
        let part = |reader: &mut Self, name: Option<&str>, node, out: &mut ArenaString<'a>| {
            if let Some(name) = name {
                reader.write_plain(Value::Text(name), out)?;
                out.push(':');
            }
            reader.write(node, out).map(|()| out.push(','))
        };
        let closer = match &node.kind {
            Kind::Record(members) if node.logical.is_none() => {
                out.push('{');
                members.iter().try_for_each(|(name, node)| part(self, Some(name), *node, out))?;
                '}'
            }
            Kind::Array(items) => {
                out.push('[');
                self.blocks(|reader| part(reader, None, *items, out))?;
                ']'
            }
            Kind::Map(values) => {
                out.push('{');
                self.blocks(|it| it.text().and_then(|name| part(it, Some(name), *values, out)))?;
                '}'
            }
            _ => return self.value_of(node).and_then(|value| self.write_plain(value, out)),
        };
        if out.ends_with(',') {
            out.pop();
        }
        out.push(closer);
        self.spend("[],".len())
    }

    fn write_plain(&mut self, value: Value<'_>, out: &mut ArenaString<'a>) -> Result<(), Flaw> {
        let start = out.len();
        json::emit(logical::nested(value, self.arena), &mut |text| out.push_str(text))?;
        self.spend(out.len() - start)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Flaw> {
        let left = self.allowance.checked_sub(bytes);
        self.allowance = left.ok_or_else(|| misfit("it unfolds to far more than its own size"))?;
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Flaw>) -> Result<T, Flaw> {
        if self.depth == MAX_DEPTH {
            return Err(Flaw::new(format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    /// Arrays and maps come in blocks. A negative count is followed by the block's size.
    pub(super) fn blocks(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        loop {
            let count = match self.integer()? {
                0 => return Ok(()),
                count @ 1.. => count.unsigned_abs(),
                count => self.integer().map(|_| count.unsigned_abs())?,
            };
            (0..count).try_for_each(|_| item(self))?;
        }
    }

    fn choice<T>(&mut self, among: &'a [T], lack: &str) -> Result<&'a T, Flaw> {
        let index = self.integer()?;
        let chosen = usize::try_from(index).ok().and_then(|index| among.get(index));
        chosen.ok_or_else(|| misfit(format_args!("{lack} {index}")))
    }

    #[inline]
    pub(super) fn integer(&mut self) -> Result<i64, Flaw> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(misfit("a number runs past ten bytes"))
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<&'a str, Flaw> {
        simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| misfit("a string is not UTF-8"))
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Flaw> {
        let length = self.integer()?;
        self.take(length.try_into().unwrap_or(usize::MAX))
    }

    #[inline]
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], Flaw> {
        self.rest.split_off(..length).ok_or_else(|| misfit("it is cut short"))
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        let (bytes, rest) =
            self.rest.split_first_chunk().ok_or_else(|| misfit("it is cut short"))?;
        self.rest = rest;
        Ok(*bytes)
    }
}

/// By way of its shortest digits, so that 0.1 does not become 0.10000000149011612.
fn widen(float: f32) -> f64 {
    zmij::Buffer::new().format(float).parse().unwrap_or(float.into())
}

#[cold]
fn misfit(how: impl std::fmt::Display) -> Flaw {
    Flaw::new(format!("the Avro value does not fit its schema: {how}"))
}
