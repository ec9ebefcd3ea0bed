//! Table templates.

use bumpalo::Bump;
use rowfeed_expr::{Record, Template};
use rowfeed_model::time::Zone;

use crate::{Meta, json_fields};

const ROW: &str = r#"{"kind":"shaped"}"#;
const RECORD: &str = r#"{"kind":"raw","created_at":"2024-03-09T23:00:00-05:00","user":{"country":"NZ"},"n":7,"none":null,"blank":""}"#;

/// The text, the flaw or the mistake.
fn render(text: &str) -> String {
    let template = match Template::compile(text, &Zone::UTC) {
        Ok(template) => template,
        Err(error) => return error.to_string(),
    };
    let arena = Bump::new();
    let record = Record { fields: &json_fields(RECORD, &arena), meta: &Meta };
    template
        .render(&json_fields(ROW, &arena), record, &arena)
        .map_or_else(|flaw| flaw.to_string(), str::to_owned)
}

#[test]
fn parts_are_expressions_with_filters() {
    for (text, expected) in [
        ("plain", "plain"),
        (r#"log_{{ created_at | strftime("%Y%m%d") }}"#, "log_20240310"),
        (r#"{{ meta('tag') | replace(".", "_") | upper }}_x"#, "APP_WEB_x"),
        ("{{user.country|lower}}{{ n % 4 }}", "nz3"),
        ("{{ kind }}", "shaped"),
        ("{{ user->'country' }}", "NZ"),
        (r#"{{ gone | default("other") }}"#, "other"),
        (r#"{{ kind || " " | trim | substring(2, 3) | left(2) }}"#, "ha"),
        (r#"{{ "}}" || `n` }}"#, "}}7"),
    ] {
        assert_eq!(render(text), expected, "{text}");
    }
}

#[test]
fn a_part_that_gives_nothing_is_a_flaw() {
    assert_eq!(render("t_{{ gone }}"), "{{ gone }} is absent");
    assert_eq!(render("t_{{ none | lower }}"), "{{ none | lower }} is NULL");
    assert_eq!(render("t_{{ blank }}"), "{{ blank }} is empty");
    assert_eq!(
        render("t_{{ kind | strftime('%Y') }}"),
        r#"{{ kind | strftime('%Y') }}: "shaped" is not a time"#
    );
}

#[test]
fn a_mistake_points_into_the_template() {
    for (text, expected, column) in [
        ("é_{{ n }}_{{ n | lowr }}", "unknown function lowr", 18),
        ("t_{{ n", "this {{ has no }}", 3),
        ("t_{ n }}", "this }} has no {{", 7),
        ("t_{{ n m }}", "expected }}", 8),
        ("t_{{}}", "expected an expression", 5),
        ("t_{{ unnest(n) }}", "unnest cannot stand here", 6),
    ] {
        let message = render(text);
        assert!(
            message.contains(expected) && message.contains(&format!("template:1:{column}\n")),
            "{message}"
        );
    }
}
