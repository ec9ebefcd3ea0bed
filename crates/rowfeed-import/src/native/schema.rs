//! The native file's JSON Schema: the model's own, widened by the short forms that the reader takes.

use rowfeed_model::job::{Format, Job, Output, RowShape};
use rowfeed_model::{DateOrder, DecimalMark};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema for editors, as pretty JSON.
pub fn json_schema() -> String {
    let mut keys = Map::new();
    keys.insert("$schema".to_owned(), json!({"type": "string"}));
    keys.extend(
        [properties::<Job>(), properties::<FormatKeys>(), properties::<Output>()]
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
            if item.pointer("/properties/name").is_some() {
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

/// `FormatOptions` as editors see it. A test keeps their keys the same.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct FormatKeys {
    /// How the input is written. By default it is told from the data.
    format: Option<Format>,
    /// A WHATWG label. Without one, text is UTF-8 unless it starts with a byte order mark.
    encoding: Option<String>,
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    /// JSON and msgpack: what one record is.
    rows: RowShape,
    /// JSON and msgpack: whether the records are the elements of a top-level array.
    in_array: Option<bool>,
    /// CSV: what stands between fields.
    delimiter: Option<String>,
    /// CSV: the quote character. Empty text turns quoting off.
    quote: Option<String>,
    /// CSV: a character that escapes a quote or itself inside quotes.
    escape: Option<char>,
    /// CSV: whether a row names the columns.
    header: Option<bool>,
    /// CSV: lines to pass over before the header or the data.
    skip_lines: Option<u32>,
    /// CSV: the text that stands for NULL.
    null: Option<String>,
    /// CSV: lines that start with this are skipped.
    comment: Option<String>,
    /// CSV: strips spaces around unquoted fields.
    trim: bool,
    /// CSV: how many fields a row has, in a file without a header.
    width: Option<usize>,
    /// CSV: a row may end early, which leaves its last fields absent.
    allow_short_rows: bool,
    /// CSV: fields past the last column are dropped.
    allow_long_rows: bool,
}
