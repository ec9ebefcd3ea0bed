//! The native file's JSON Schema: the model's own, widened by the short forms that the reader takes.

use rowfeed_model::job::{FormatOptions, Job, Output};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema for editors, as pretty JSON.
pub fn json_schema() -> String {
    let mut keys = Map::new();
    keys.insert("$schema".to_owned(), json!({"type": "string"}));
    let about = "Several jobs, which run side by side. No other key can stand beside it.";
    let jobs = json!({"description": about, "type": "array", "items": {"$ref": "#"}});
    keys.insert("jobs".to_owned(), jobs);
    keys.extend(
        [properties::<Job>(), properties::<FormatOptions>(), properties::<Output>()]
            .into_iter()
            .flatten(),
    );
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rowfeed job",
        "type": "object",
        "properties": keys,
        "additionalProperties": false,
        "definitions": {"variable": {"type": "string", "pattern": r"\$\{.+\}"}},
    });
    format!("{schema:#}\n")
}

fn properties<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    widen(&mut schema);
    schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
}

fn widen(schema: &mut Value) {
    let Some(keys) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
    for key in keys.values_mut() {
        widen(key);
        let Some(key) = key.as_object_mut() else { continue };
        key.retain(|word, value| word != "default" || value.is_string());
        let mut short_forms = Vec::new();
        if let Some(item) = key.get_mut("items") {
            widen(item);
            if item.get("required") == Some(&json!(["name"])) {
                *item = json!({"anyOf": [{"type": "string"}, item.take()]});
            }
            if item.get("properties").is_none() {
                short_forms.push(json!({"type": "string"}));
            }
        } else if !is_free_text(key) && !key.contains_key("properties") {
            short_forms.push(json!({"$ref": "#/definitions/variable"}));
        }
        if !short_forms.is_empty() {
            let description = key.shift_remove("description");
            short_forms.insert(0, std::mem::take(key).into());
            key.extend(description.map(|text| ("description".to_owned(), text)));
            key.insert("anyOf".to_owned(), short_forms.into());
        }
    }
}

fn is_free_text(key: &Map<String, Value>) -> bool {
    let is_text = |ty: &Value| ty == "string" || ty.get(0).is_some_and(|ty| ty == "string");
    key.get("type").is_some_and(is_text) && !key.contains_key("enum")
}
