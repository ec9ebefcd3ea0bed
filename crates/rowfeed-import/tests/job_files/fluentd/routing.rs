//! Runs the steps that matches and filters become.

use bumpalo::Bump;
use rowfeed_expr::{Query, Record};
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::Zone;
use rowfeed_model::{Field, Value};

use super::{config, only_output};

struct Tag<'a>(&'a str);

impl<'a> Metadata<'a> for Tag<'a> {
    fn get(&self, key: MetaKey) -> Value<'a> {
        if key == MetaKey::Tag { Value::Text(self.0) } else { Value::Null }
    }
}

/// The texts of the row that an output's one step makes of a record whose `v` is `value`.
fn run(steps: &[String], tag: &str, value: &str) -> Option<Vec<String>> {
    let [step] = steps else { panic!("{steps:?}") };
    let query = Query::compile(step, &Zone::UTC).unwrap_or_else(|error| panic!("{error}"));
    let (arena, mut fields, mut ends) = (Bump::new(), Vec::new(), Vec::new());
    let record =
        Record { fields: &[Field { name: "v", value: Value::Text(value) }], meta: &Tag(tag) };
    query.run(record, &arena, &mut fields, &mut ends).unwrap();
    let text = |field: &Field| match field.value {
        Value::Text(text) | Value::Json(text) => text.to_owned(),
        other => format!("{other:?}"),
    };
    ends.first().map(|_| fields.iter().map(text).collect())
}

fn matches(patterns: &[&str]) -> String {
    let section =
        |(index, pattern)| format!("<match {pattern}>\n@type file\npath /{index}\n</match>\n");
    patterns.iter().enumerate().map(section).collect()
}

/// A pattern, the tags that it takes, and some that it does not.
const PATTERNS: [(&str, &str, &str); 11] = [
    ("a.b", "a.b", "a aXb a.b.c"),
    ("a.*", "a.b", "a a.b.c"),
    ("a*", "a abc", "a.b b"),
    ("a.**", "a a.b.c", "ab b.a"),
    ("a.b.**", "a.b a.b.c", "a a.bc"),
    ("a.**.b", "a.b a.x.y.b", "a.xb ab"),
    ("**.b", "b a.x.b", "ab b.c"),
    ("{a,b.{c,d*}}.x", "a.x b.c.x b.de.x", "b.x a"),
    ("a b.*", "a b.c", "b a.c"),
    (r"/a\d|b/", "a1 b", "a1x xb"),
    (r"a\*'", "a*'", "ab'"),
];

#[test]
fn patterns_take_the_tags_that_fluentds_do() {
    for (pattern, taken, left) in PATTERNS {
        let steps = only_output(&config(&matches(&[pattern]))).steps;
        assert!(taken.split(' ').all(|tag| run(&steps, tag, "").is_some()), "{pattern}: {steps:?}");
        assert!(left.split(' ').all(|tag| run(&steps, tag, "").is_none()), "{pattern}: {steps:?}");
    }
}

#[test]
fn the_first_match_takes_the_event_whatever_tests_are_spared() {
    let tags: Vec<_> =
        PATTERNS.iter().flat_map(|it| it.1.split(' ').chain(it.2.split(' '))).collect();
    let taken = PATTERNS.map(|(pattern, ..)| {
        let steps = only_output(&config(&matches(&[pattern]))).steps;
        Vec::from_iter(tags.iter().map(|tag| run(&steps, tag, "").is_some()))
    });
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..30 {
        let chosen = [(); 3].map(|()| random.usize(..PATTERNS.len()));
        let text = matches(&chosen.map(|index| PATTERNS[index].0));
        let outputs = config(&text).job().outputs;
        for at in (0..8).map(|_| random.usize(..tags.len())) {
            let reached = outputs.iter().filter(|it| run(&it.steps, tags[at], "").is_some());
            let reached: Vec<_> =
                reached.map(|it| it.to.as_ref().unwrap()[8..9].to_owned()).collect();
            let first = chosen.iter().position(|index| taken[*index][at]);
            assert_eq!(
                reached,
                Vec::from_iter(first.map(|it| it.to_string())),
                "{}\n{text}",
                tags[at]
            );
        }
    }
}

#[test]
fn ways_into_one_label_share_its_output_and_circles_are_refused() {
    let relabel = |tag: &str| format!("<match {tag}>\n@type relabel\n@label @X\n</match>\n");
    let text = |inner: &str| format!("{}{}<label @X>\n{inner}</label>", relabel("a"), relabel("b"));
    let steps = only_output(&config(&text(&matches(&["**"])))).steps;
    assert_eq!(["a", "b", "c"].map(|tag| run(&steps, tag, "").is_some()), [true, true, false]);
    config(&text(&relabel("**"))).fails_with(&["fluent.conf:10:", "would come back"]);
}

#[test]
fn rubys_regular_expressions_keep_their_meaning() {
    for (pattern, kept, dropped) in [
        (r"/^b$/", "a\nb", "ab"),
        (r"/a.b/", "a-b", "a\nb"),
        (r"/A.b/mi", "a\nb", "ab"),
        (r"/(?m:a.)b/", "a\nb", "ab"),
        (r"\A\d\h\Z", "1f\n", "١f"),
        (r"/\A[\w\/]{,2}\z/", "a/", "é"),
        (r"/(?'x'{a})\<\p{Greek}/", "{a}<λ", "a<λ"),
    ] {
        let text = format!(
            "<filter>\n@type grep\n<regexp>\nkey v\npattern {pattern}\n</regexp>\n</filter>"
        );
        let steps = only_output(&config(&text)).steps;
        assert!(
            run(&steps, "t", kept).is_some() && run(&steps, "t", dropped).is_none(),
            "{steps:?}"
        );
    }
}

#[test]
fn placeholders_give_fluentds_values() {
    for (value, expected) in [
        ("${tag} ${record['v']}${record[\"none\"]}!", "a.b.c x!"),
        ("${tag_parts[0]} ${tag_parts[-1]} ${tag_parts[3]}.", "a c ."),
        ("${tag_prefix[1]} ${tag_prefix[-1]} ${tag_prefix[-3]}", "a.b a.b.c a"),
        ("${tag_suffix[1]} ${tag_suffix[-1]} ${tag_suffix[-3]}", "b.c c a.b.c"),
        (r#"{"t": ["${tag}", 1, null]}"#, r#"{"t":["a.b.c",1,null]}"#),
        ("it's $5 {", "it's $5 {"),
    ] {
        let text = format!(
            "<filter>\n@type record_transformer\n<record>\nv {value}\n</record>\n</filter>"
        );
        assert_eq!(run(&only_output(&config(&text)).steps, "a.b.c", "x").unwrap(), [expected]);
    }
}
