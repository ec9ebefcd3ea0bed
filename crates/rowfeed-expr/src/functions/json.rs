//! JSON functions. The `json` and `jsonb` spelling of each do the same.

use rowfeed_model::json::{to_text, write, write_string};
use rowfeed_model::{Flaw, Value, convert};

use super::{Args, Function, INT, JSON, MANY, TEXT};
use crate::Outcome;
use crate::ops::{append, json};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["to_json", "to_jsonb"], 1..=1, JSON, |args| {
        to_text(args.context.for_json(args.value(0))?, args.context.arena).map(Value::Json)
    }),
    Function::new(&["json_build_object", "jsonb_build_object"], 0..=MANY, JSON, build_object)
        .taking_null(),
    Function::new(&["json_build_array", "jsonb_build_array"], 0..=MANY, JSON, |args| {
        args.build_array(args.values.iter().copied().map(Ok))
    })
    .taking_null(),
    Function::new(&["json_typeof", "jsonb_typeof"], 1..=1, TEXT, type_of),
    Function::new(&["json_array_length", "jsonb_array_length"], 1..=1, INT, |args| {
        let array = json::array(args.value(0), args.context)?;
        json::length(array.ok_or_else(|| args.context.mismatch(args.value(0), "an array"))?)
            .map(Value::Int)
    }),
    Function::new(&["json_extract_path", "jsonb_extract_path"], 2..=MANY, JSON, |args| {
        Ok(extract_path(args)?.map_or(Value::Null, Value::Json))
    }),
    Function::new(&["json_extract_path_text", "jsonb_extract_path_text"], 2..=MANY, TEXT, |args| {
        extract_path(args)?.map_or(Ok(Value::Null), |found| json::text(found, args.context.arena))
    }),
];

impl<'a> Args<'_, 'a> {
    pub(super) fn build_array(
        &self,
        elements: impl Iterator<Item = Outcome<Value<'a>>>,
    ) -> Outcome<Value<'a>> {
        let array = self.context.build(|out| {
            append(out, "[")?;
            for (index, element) in elements.enumerate() {
                append(out, if index == 0 { "" } else { "," })?;
                write(self.context.for_json(element?)?, out)?;
            }
            append(out, "]")
        });
        array.map(Value::Json)
    }
}

fn build_object<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let (pairs, []) = args.values.as_chunks() else {
        return Err(Flaw::new("an object is built from pairs: a key, then its value"));
    };
    let object = args.context.build(|out| {
        append(out, "{")?;
        for (index, &[key, value]) in pairs.iter().enumerate() {
            if key == Value::Null {
                return Err(Flaw::new("an object's key cannot be NULL"));
            }
            append(out, if index == 0 { "" } else { "," })?;
            write_string(args.context.text(key)?, out);
            append(out, ":")?;
            write(args.context.for_json(value)?, out)?;
        }
        append(out, "}")
    });
    object.map(Value::Json)
}

fn type_of<'a>(args: &Args<'_, 'a>) -> Outcome<Value<'a>> {
    let value = json::document(args.value(0)).ok().flatten().map_or(args.value(0), Value::Json);
    Ok(Value::Text(match convert::resolve(args.context.scalar(value), args.context.arena) {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) | Value::Float(_) | Value::Decimal(_) => "number",
        Value::Json(json) if json.starts_with('[') => "array",
        Value::Json(_) => "object",
        _ => "string",
    }))
}

fn extract_path<'a>(args: &Args<'_, 'a>) -> Outcome<Option<&'a str>> {
    args.values.iter().skip(1).try_fold(json::document(args.value(0))?, |place, key| {
        place.map_or(Ok(None), |parent| json::child(parent, *key, args.context))
    })
}
