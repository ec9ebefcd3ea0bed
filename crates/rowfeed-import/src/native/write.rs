//! A job as a native file.

use rowfeed_model::job::{FormatOptions, Job, Output};
use rowfeed_model::{Error, Result};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::document::emit;
use crate::environment::escape;

/// A tidy native file, without defaults, that reads back as an equal job.
pub fn to_yaml(job: &Job) -> Result<String> {
    Ok(emit(&keys(job)?))
}

pub fn all_to_yaml(jobs: &[Job]) -> Result<String> {
    if let [only] = jobs {
        return to_yaml(only);
    }
    let listed = jobs.iter().map(|job| keys(job).map(Value::Object)).collect::<Result<_>>()?;
    Ok(emit(&Map::from_iter([("jobs".to_owned(), Value::Array(listed))])))
}

fn keys(job: &Job) -> Result<Map<String, Value>> {
    let mut root = Map::new();
    for (key, value) in settings(job)? {
        match key.as_str() {
            "format" => root.extend(format(&job.format)?),
            "files" => drop(root.insert(key, settings(&job.files)?.into())),
            "listen" => drop(root.insert(key, settings(&job.listen)?.into())),
            "replication" => drop(root.insert(key, settings(&job.replication)?.into())),
            "kafka" => drop(root.insert(key, settings(&job.kafka)?.into())),
            "outputs" => {}
            _ => drop(root.insert(key, value)),
        }
    }
    root.extend(outputs(&job.outputs)?);
    root.iter_mut().for_each(|(key, value)| tidy(key, value));
    Ok(root)
}

fn format(options: &FormatOptions) -> Result<Map<String, Value>> {
    let mut keys = settings(options)?;
    let nested = [
        ("message_key", settings(&options.message_key)?),
        ("registry", settings(&options.registry)?),
    ];
    for (key, given) in nested {
        keys.entry(key).and_modify(|value| *value = given.into());
    }
    Ok(keys)
}

fn outputs(outputs: &[Output]) -> Result<Map<String, Value>> {
    let [first, _, ..] = outputs else {
        return outputs.first().map_or(Ok(Map::new()), settings);
    };
    let shared = first.to.clone().filter(|_| outputs.iter().all(|output| output.to == first.to));
    let mut listed = Vec::new();
    for output in outputs {
        let to = output.to.clone().filter(|_| shared.is_none());
        listed.push(Value::Object(settings(&Output { to, ..output.clone() })?));
    }
    let mut keys = settings(&Output { to: shared, ..Output::default() })?;
    keys.insert("outputs".to_owned(), listed.into());
    Ok(keys)
}

/// The fields that differ from their defaults.
pub(super) fn settings<T: Serialize + Default>(value: &T) -> Result<Map<String, Value>> {
    let fields = |value: &T| match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => Ok(fields),
        _ => Err(Error::fatal("cannot write the job as YAML")),
    };
    let (mut given, defaults) = (fields(value)?, fields(&T::default())?);
    given.retain(|key, value| defaults.get(key) != Some(value));
    Ok(given)
}

/// Escapes `${`, and uses the short forms: a bare name for a column, a value for a list of one.
fn tidy(key: &str, value: &mut Value) {
    match value {
        Value::String(text) => *text = escape(text),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| tidy(key, item));
            if let ("from" | "key", [only]) = (key, items.as_mut_slice()) {
                *value = only.take();
            }
        }
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, value)| tidy(key, value));
            if let ("fields" | "columns", 1, Some(name)) = (key, map.len(), map.get_mut("name")) {
                *value = name.take();
            }
        }
        _ => {}
    }
}
