use rowfeed_import::embulk::{Compression, Findings, FoundColumn, Syntax, guess, seed};
use rowfeed_model::job::{Format, FormatOptions, RowShape};
use rowfeed_model::{DateOrder, Spelling, Type};

use crate::File;

fn findings(format: FormatOptions, columns: &[(&str, Type, &str)]) -> Findings {
    let found = |(name, ty, text): &(&str, Type, &str)| FoundColumn {
        name: name.to_string(),
        ty: Some(ty.clone()),
        texts: vec![text.to_string()],
        spelling: Spelling { date_order: format.date_order, decimal: format.decimal },
    };
    let columns = columns.iter().map(found).collect();
    Findings { format, compression: Some(Compression::Gzip), columns }
}

#[test]
fn completes_a_seed_and_keeps_what_it_says() {
    let text = "in: {type: file, path_prefix: a, parser: {null_string: 'NULL'}}\nout: {type: stdout}\nexec: {max_threads: 2}";
    let file = File::yaml(text);
    let job = seed(&file.path, &file.overrides).unwrap();
    assert_eq!((job.from[0].as_str(), job.format.null.as_deref()), ("a*", Some("NULL")));

    let format = FormatOptions {
        format: Some(Format::Csv),
        delimiter: Some(";".into()),
        header: Some(true),
        skip_lines: Some(1),
        date_order: Some(DateOrder::Dmy),
        ..FormatOptions::default()
    };
    let columns = [
        ("id", Type::Int64, "1"),
        ("day", Type::Date, "13/04/2025"),
        ("at", Type::INSTANT, "2025-04-13T10:00:00.5Z"),
        ("odd", Type::Date, "March 4, 2025"),
    ];
    let expected = r#"in:
  type: file
  path_prefix: a
  decoders:
    - {type: gzip}
  parser:
    null_string: 'NULL'
    type: csv
    charset: UTF-8
    delimiter: ';'
    quote: '"'
    escape: '"'
    trim_if_not_quoted: false
    skip_header_lines: 2
    allow_extra_columns: false
    allow_optional_columns: false
    columns:
      - {name: id, type: long}
      - {name: day, type: timestamp, format: '%d/%m/%Y'}
      - {name: at, type: timestamp, format: '%Y-%m-%dT%H:%M:%S.%N%z'}
      - {name: odd, type: string}
out:
  type: stdout
exec:
  max_threads: 2
"#;
    let guessed = guess(&file.path, &file.overrides, &findings(format, &columns), Syntax::Yaml);
    assert_eq!(guessed.unwrap(), expected);
    assert_eq!(File::yaml(expected).job().fields.len(), 4);
}

#[test]
fn a_guess_reads_back_as_what_was_found() {
    let format = FormatOptions {
        format: Some(Format::Msgpack),
        rows: RowShape::Array,
        in_array: Some(true),
        ..FormatOptions::default()
    };
    let found =
        findings(format.clone(), &[("column1", Type::Float64, ""), ("column2", Type::Bool, "")]);
    for syntax in [Syntax::Yaml, Syntax::Json] {
        let seed = File::yaml("type: file\npath_prefix: a");
        let job = File::yaml(&guess(&seed.path, &seed.overrides, &found, syntax).unwrap()).job();
        assert_eq!(job.format, format);
        let fields: Vec<_> =
            job.fields.iter().map(|f| (f.name.as_str(), f.index, f.ty.clone())).collect();
        assert_eq!(
            fields,
            [("c0", Some(0), Some(Type::Float64)), ("c1", Some(1), Some(Type::Bool))]
        );
    }
}
