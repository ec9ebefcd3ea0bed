use rowfeed_import::{FluentdSyntax, Kind, is_job_file};

use super::{config, only_output, pgdist};
use crate::{File, VARIABLE};

fn source(type_key: &str, line: &str) -> File {
    config(&format!("<source>\n  {type_key} forward\n  {line}\n</source>\n"))
}

/// What a key that takes any text makes of this spelling.
fn value(spelling: &str, syntax: FluentdSyntax) -> Option<String> {
    let file = source("type", &format!("source_address_key {spelling}"));
    file.with(|overrides| overrides.fluentd = Some(syntax)).job().listen.address_field
}

#[test]
fn each_syntax_reads_values_its_own_way() {
    for (spelling, v0, v1) in [
        ("two  words ", "two  words", "two  words"),
        ("", "", ""),
        ("abc #note", "abc", "abc"),
        ("abc#def", "abc", "abc#def"),
        ("#note", "", "#note"),
        (r#""a\tb\"\\" # note"#, r#""a\tb\"\\""#, "a\tb\"\\"),
        (r"'a\n\'#{x}\\'", r"'a\n\'", r"a\n'#{x}\"),
        ("a#{ENV['HOME']}", "a", "a#{ENV['HOME']}"),
        (r#"{"a": [1]}"#, r#"{"a": [1]}"#, r#"{"a": [1]}"#),
        (
            r##"{|t|"/tmp/#{t}#{t}"} # note"##,
            r##"{|t|"/tmp/#{t}#{t}"}"##,
            r##"{|t|"/tmp/#{t}#{t}"}"##,
        ),
    ] {
        assert_eq!(value(spelling, FluentdSyntax::V0).as_deref(), Some(v0), "{spelling}");
        assert_eq!(value(spelling, FluentdSyntax::Either).as_deref(), Some(v1), "{spelling}");
    }
}

#[test]
fn strings_and_json_span_lines() {
    assert_eq!(value("\"a\n\n b\\\n c\"", FluentdSyntax::Either).unwrap(), "a\n\n b c");
    let origins = "cors_allow_origins [\n \"a#]\", # first\n \"b\"\n]";
    let job = config(&format!("<source>\n@type http\n{origins}\n</source>")).job();
    assert_eq!(job.listen.origins, ["a#]", "b"]);
}

#[test]
fn embedded_ruby_reads_the_environment() {
    let (name, set) = VARIABLE;
    for (code, expected) in [
        (format!("ENV['{name}']"), Some(set)),
        (format!(r#"ENV["{name}"] || "d""#), Some(set)),
        (format!("ENV.fetch('{name}')"), Some(set)),
        ("ENV['UNSET_IN_TESTS']".into(), Some("")),
        ("ENV['UNSET_IN_TESTS'] || 5".into(), Some("5")),
        ("ENV.fetch('UNSET_IN_TESTS', 'd')".into(), Some("d")),
        ("ENV.fetch('UNSET_IN_TESTS') { 'd' }".into(), Some("d")),
        ("ENV['UNSET_IN_TESTS'] || use_default".into(), None),
        ("worker_id".into(), Some("0")),
    ] {
        assert_eq!(value(&format!("\"#{{{code}}}\""), FluentdSyntax::Either).as_deref(), expected);
    }
    let host = std::process::Command::new("uname").arg("-n").output().unwrap().stdout;
    let named = value(r##""#{Socket.gethostname}\n""##, FluentdSyntax::Either);
    assert_eq!(named.unwrap().as_bytes(), host);
}

#[test]
fn a_file_shows_its_syntax() {
    let url = |more: &str| only_output(&pgdist(&format!("values $1,$2\n{more}"))).to.unwrap();
    assert_eq!(url("password a#b"), "postgres://ann:a@db:5432/shop");
    assert_eq!(url("password a#b\n@type pgdist"), "postgres://ann:a%23b@db:5432/shop");
    assert_eq!(url("password \"a#b\""), "postgres://ann:a%23b@db:5432/shop");
    let mixed = only_output(&pgdist("@type pgdist\ncolumns \"Id\",body\nvalues 'x',$2"));
    assert_eq!((&*mixed.mapping[0].column, &*mixed.mapping[0].value), ("Id", "'x'"));
}

#[test]
fn a_config_is_told_by_its_shape() {
    let file =
        File::named("td-agent", "\u{feff}# ours\r\n\r\n<match **> # all\r\n@type null\r\n</match>");
    assert_eq!(file.try_read().unwrap().kind, Kind::Fluentd);
    assert_eq!(config("# nothing\n").job().from, ["forward://127.0.0.1:24224"]);
    assert!(is_job_file(&config("").path));
}

#[test]
fn sizes_mean_what_they_say() {
    for (size, bytes) in [("10", 10), ("2k", 2048), ("8MB", 8 << 20), ("1.5m", 3 << 19)] {
        let job = source("@type", &format!("chunk_size_limit {size}")).job();
        assert_eq!(job.listen.max_message_bytes, Some(bytes));
    }
    assert_eq!(source("@type", "port 1\nport 2").job().from, ["forward://127.0.0.1:2"]);
}

#[test]
fn includes_are_spliced_in_order() {
    let file = config("@include conf.d/*.conf\n@include none/*\n<include last/>\n");
    let write =
        |name: &str, text: &str| std::fs::write(file.folder.path().join(name), text).unwrap();
    std::fs::create_dir(file.folder.path().join("conf.d")).unwrap();
    write("conf.d/2.conf", "<match b>\n@include ../type\n</match>");
    write("conf.d/1.conf", "<match a>\n@type stdout\n</match>");
    write("type", "@type null");
    write("last", "<match c>\n@type file\npath /c\n</match>");
    let targets: Vec<_> =
        file.job().outputs.into_iter().map(|it| it.to.unwrap()[..1].to_owned()).collect();
    assert_eq!(targets, ["-", "n", "f"]);

    write("type", "@type null\nbogus 1");
    file.fails_with(&["type:2:1", "unknown key `bogus`"]);
    write("type", "@include fluent.conf");
    file.fails_with(&["type:1", "includes itself"]);
}

#[test]
fn mistakes_are_placed() {
    for (line, message) in [
        ("tag \"open", "quote in this value is never closed"),
        ("tag 'a' b", "only a comment may follow"),
        (r#"tag "\d""#, "unknown escape"),
        (r##"tag "#{`ls`}""##, "Ruby in this"),
        (r##"tag "#{ENV.fetch('UNSET_IN_TESTS')}""##, "UNSET_IN_TESTS is not set"),
        ("tag [1,", "bracket in this value is never closed"),
        ("port 80a", "a number up to 65535"),
        ("chunk_size_limit lots", "a size such as"),
        ("prot 1", "did you mean `port`"),
        ("@lable @A", "did you mean `@label`"),
        ("@label @A", "there is no label `@A`"),
        ("</match>", "expected </source>"),
        ("<parse", "must end in `>`"),
        ("@include http://example.invalid/a", "only files"),
        ("@type syslog", "the source `syslog` is not supported"),
    ] {
        source("@type", line).fails_with(&["fluent.conf:3:", message]);
    }
    config("<match a>\n@type null").fails_with(&["fluent.conf:1:", "</match> is missing"]);
    config(&"<a>\n".repeat(100_000)).fails_with(&["more than 32 deep"]);
}

#[test]
fn a_damaged_config_is_read_or_refused_with_its_place() {
    const PIECES: [&str; 14] =
        ["\"", "'", "#", "#{", "${", "{", "}", "<", ">", "\n", "\\", "é", "%", " "];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut text = super::lowering::EVERYTHING.to_owned();
        let at = random.usize(..text.len() - 3);
        text.replace_range(at..at + random.usize(..3), PIECES[random.usize(..PIECES.len())]);
        if let Err(error) = config(&text).try_read() {
            assert!(error.message.contains("fluent.conf:"), "{error}\n{text}");
        }
    }
}
