//! Pieces of the query that a job is lowered to.

use rowfeed_model::time::EpochUnit;

pub fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The right side of `#>` and `#>>`.
pub fn path(steps: &[String]) -> String {
    let step = |step: &String| {
        let is_word = step.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_word && !step.is_empty() && !step.eq_ignore_ascii_case("null") {
            return step.clone();
        }
        format!("\"{}\"", step.replace('\\', "\\\\").replace('"', "\\\""))
    };
    text(&format!("{{{}}}", steps.iter().map(step).collect::<Vec<_>>().join(",")))
}

pub fn cast(value: &str, ty: &str) -> String {
    format!("CAST({value} AS {ty})")
}

pub fn from_epoch(value: &str, unit: EpochUnit) -> String {
    format!("from_epoch({value}, {})", unit_name(unit))
}

pub fn to_epoch(value: &str, unit: EpochUnit) -> String {
    format!("to_epoch({value}, {})", unit_name(unit))
}

pub fn strptime(value: &str, format: &str, zone: Option<&str>) -> String {
    with_format("strptime", value, format, zone)
}

pub fn strftime(value: &str, format: &str, zone: Option<&str>) -> String {
    with_format("strftime", value, format, zone)
}

fn with_format(function: &str, value: &str, format: &str, zone: Option<&str>) -> String {
    let zone = zone.map(|zone| format!(", {}", text(zone))).unwrap_or_default();
    format!("{function}({value}, {}{zone})", text(format))
}

fn unit_name(unit: EpochUnit) -> &'static str {
    match unit {
        EpochUnit::Seconds => "'s'",
        EpochUnit::Milliseconds => "'ms'",
        EpochUnit::Microseconds => "'us'",
        EpochUnit::Nanoseconds => "'ns'",
    }
}
