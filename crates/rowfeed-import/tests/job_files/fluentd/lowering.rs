use rowfeed_model::job::{Export, FileStart, Mode, Output, WriteAs};

use super::{DAILY, config, jobs, only_output, pgdist};
use crate::File;

pub const EVERYTHING: &str = r#"<system>
  workers 2
</system>
<source>
  @type http
  bind ::1
</source>
<worker 0>
  <source>
    @type tail
    path /logs/*.log
    tag file.*
    <parse>
      @type regexp
      expression /^(?<level>\w+) (?<n>\d{1,3})$/i
      types n:integer
    </parse>
  </source>
</worker>
<filter **>
  @type record_transformer
  <record>
    where ${tag_parts[0]}-${record["a"]}
  </record>
</filter>
<match {a,file}.**>
  @type copy
  <store>
    @type file
    path /out/${tag}/%Y/x
  </store>
  <store>
    @type pgdist
    host db
    username ann
    database shop
    table_moniker '{|r| "s.t"}'
    insert_filter '{|r| [r["n"]]}'
    columns a,"B"
    values $1,f($q$,$q$, 'a')
  </store>
</match>
"#;

#[test]
fn each_source_is_a_job_and_converts_to_an_equal_one() {
    let file = config(EVERYTHING);
    let jobs = jobs(&file);
    let sources: Vec<_> = jobs.iter().map(|job| (&*job.from[0], job.outputs.len())).collect();
    assert_eq!(sources, [("webhook://[::1]:9880", 2), ("/logs/*.log", 2)]);
    assert!(jobs[0].listen.forms && jobs[1].follow && jobs[1].files.from_end);
    assert_eq!(file.notes()[0], "fluent.conf:1: `<system>` is accepted and has no effect");
    file.with(|overrides| overrides.from = vec!["a".into()]).fails_with(&["several sources"]);
}

#[test]
fn pgdist_is_an_output_with_blocks_and_a_mapping() {
    let keys = "values $1,$2\nunique_column ID\nraise_exception\nflush_interval 5s\n\
                file_moniker {|t|\"/x/\"+t}\nfile_format message_pack\nsequnece_column N";
    let file = pgdist(keys);
    let output = only_output(&file);
    let expected = Output {
        to: Some("postgres://ann@db:5432/shop".into()),
        table_block: Some(DAILY.into()),
        row_block: Some(r#"{|r|[r["id"],r.to_json]}"#.into()),
        mode: Mode::Dedupe,
        key: vec!["id".into()],
        create: Some(false),
        strict: true,
        export: Some(Export {
            path_block: r#"{|t|"/x/"+t}"#.into(),
            write_as: WriteAs::Msgpack,
            row_block: None,
            cursor: "n".into(),
            cursor_path_block: r#"{|table| "/tmp/" + table + ".seq"}"#.into(),
        }),
        ..Output::default()
    };
    assert_eq!(Output { steps: Vec::new(), mapping: Vec::new(), ..output }, expected);
    assert_eq!(file.notes(), ["fluent.conf:12: `flush_interval` is accepted and has no effect"]);
}

#[test]
fn columns_and_values_split_at_their_own_commas() {
    let values = ["f($1, ',')", "'it''s, so'", r"E'\',' || $2", "ARRAY[$1,$2]", "$$,$$"];
    let keys = format!("insert_columns Id, \"A,\"\"b\", c,d ,e\nvalues {}", values.join(", "));
    let mapping = only_output(&pgdist(&keys)).mapping;
    assert_eq!(Vec::from_iter(mapping.iter().map(|it| &it.value)), values);
    assert_eq!(Vec::from_iter(mapping.iter().map(|it| &it.column)), ["id", "A,\"b", "c", "d", "e"]);
    pgdist("values $1").fails_with(&["fluent.conf:9:", "each of 2 columns, and has 1"]);
    pgdist("values $1,f($2").fails_with(&["matching brackets"]);
    pgdist("").fails_with(&["fluent.conf:1:", "needs `values`"]);
}

#[test]
fn a_ruby_syntax_error_has_the_configs_line() {
    pgdist("values $1,$2\nfile_moniker {|t| t +}").fails_with(&["fluent.conf:10:", "t +"]);
    let filter =
        "<filter>\n@type record_transformer\nenable_ruby\n<record>\na ${1 +}\n</record>\n</filter>";
    config(filter).fails_with(&["fluent.conf:5:"]);
}

#[test]
fn a_block_output_is_known_by_its_stream() {
    let output = |pattern: &str, database: &str| {
        format!(
            "<match {pattern}>\n@type pgdist\nhost db\nusername ann\ndatabase {database}\n\
             table_moniker {{|r| '{pattern}'}}\ninsert_filter {{|r| [1]}}\ncolumns a\nvalues $1\n</match>\n"
        )
    };
    let outputs = [output("x.a", "one"), output("x.b", "two"), output("x.c", "one")].concat();
    let twins = |file: File| {
        Vec::from_iter(file.job().outputs.into_iter().map(|it| it.twin.unwrap_or_default()))
    };
    assert_eq!(twins(config(&outputs)), ["", "", "x.c"]);
    let redirected = config(&outputs).with(|it| it.to = Some("sqlite://a.db".into()));
    assert_eq!(twins(redirected), ["", "x.b", "x.c"]);
    let tail = "<source>\n@type tail\npath /a\ntag x.*\nformat json\n</source>\n";
    assert_eq!(twins(config(&format!("{tail}{outputs}"))), ["x.*", "x.*", "x.* > x.c"]);
}

#[test]
fn flags_redirect_the_outputs_that_write_tables() {
    let text = std::fs::read_to_string(&pgdist("values $1,$2").path).unwrap();
    let file = config(&(text + "<match **>\ntype stdout\n</match>")).with(|overrides| {
        (overrides.to, overrides.table) = (Some("sqlite://a.db".into()), Some("t".into()));
    });
    let [table, printed] = file.job().outputs.try_into().unwrap();
    assert_eq!((table.to.unwrap(), table.table.unwrap()), ("sqlite://a.db".into(), "t".into()));
    assert_eq!((table.table_block, printed.to.unwrap()), (None, "-".into()));
}

#[test]
fn a_listener_is_open_only_if_the_config_says_so() {
    let closed = config("<source>\n@type forward\n</source>");
    assert_eq!(closed.job().from, ["forward://127.0.0.1:24224"]);
    assert!(closed.notes()[0].contains("has no `bind`"));
    let open = config("<source>\n@type forward\nbind 0.0.0.0\n</source>");
    assert_eq!((open.job().from, open.notes()), (vec!["forward://0.0.0.0:24224".into()], vec![]));
    assert_eq!(only_output(&open).write_as, Some(WriteAs::Log));
}

#[test]
fn files_are_named_as_fluentd_names_them() {
    let day = |format: &str| format!("{{{{ meta('time') | strftime('{format}', 'UTC') }}}}");
    for (keys, name) in [
        ("path /a", format!("/a.{}_0.log", day("%Y%m%d"))),
        ("path /a.*.txt\nappend true", format!("/a.{}.txt", day("%Y%m%d"))),
        ("path /a\n<buffer>\ntimekey 30m30m\n</buffer>", format!("/a.{}_0.log", day("%Y%m%d%H"))),
        ("path /%Y/%m%d\nappend\nadd_path_suffix no", format!("/{}/{}", day("%Y"), day("%m%d"))),
        ("path /${tag}\n<buffer tag>\n</buffer>", "/{{ meta('tag') }}_0.log".to_owned()),
    ] {
        let output = only_output(&config(&format!("<match>\n@type file\nutc\n{keys}\n</match>")));
        assert_eq!(output.to.unwrap(), format!("file://{name}"));
    }
}

#[test]
fn a_pos_file_says_where_to_start() {
    let positions =
        File::named("pos", "/a\t00000000000000ff\t0000000000000010\n/b\tffffffffffffffff\t01\n");
    let tail = |pos_file: &str| {
        let keys = format!("@type tail\npath /*\ntag t\nformat none\npos_file {pos_file}");
        config(&format!("<source>\n{keys}\n</source>")).job().files
    };
    let files = tail(positions.path.to_str().unwrap());
    assert_eq!(files.start_at, [FileStart { path: "/a".into(), inode: 16, offset: 255 }]);
    assert!(!files.from_end && tail("/no/such/file").from_end);
}

#[test]
fn secrets_stay_out_of_messages_and_conversions() {
    let text = r##"<source>
  @type forward
  <security>
    self_hostname in
    shared_key hunter2a
    user_auth true
    <user>
      username ann
      password "#{ENV['UNSET_IN_TESTS'] || 'hunter2b'}"
    </user>
  </security>
</source>
<match **>
  @type forward
  <security>
    shared_key hunter2&c
  </security>
  <server>
    host out
    username bob
    password hunter2@d
  </server>
</match>"##;
    let file = config(text);
    let url = "forward://out:24224?shared_key=hunter2%26c&username=bob&password=hunter2%40d";
    assert_eq!(only_output(&file).to.unwrap(), url);
    assert_eq!(file.job().listen.users[0].password, "hunter2b");
    let shown = format!("{:?} {:?}", file.convert(), file.job());
    assert!(!shown.contains("hunter2") && shown.contains("${UNSET_IN_TESTS}"), "{shown}");
    for (right, wrong) in [("key hunter2a", "key \"hunter2\\q\""), ("password h", "pasword h")] {
        assert!(!config(&text.replace(right, wrong)).error().contains("hunter2"));
    }
}

#[test]
fn what_would_change_the_result_is_refused() {
    for (section, keys, message) in [
        ("match", "@type s3", "the output `s3` is not supported"),
        ("match", "@type file\npath a\ncompress gzip", "`compress` is not supported"),
        ("match", "@type forward\n<server>\n</server>\n<server>\n</server>", "a second <server>"),
        ("match", "@type copy\n<store ignore_if_prev_success>\n</store>", "depends on another"),
        ("filter", "@type parser", "the filter `parser` is not supported"),
        ("filter", "@type grep\nregexp1 a (?=b)", "look-around"),
        ("filter", "@type record_transformer\n<record>\na ${b}\n</record>", "placeholder `b`"),
        ("source", "@type http\nadd_http_headers true", "`add_http_headers` is not supported"),
        ("source", "@type http\nadd_remote_addr maybe", "cannot be `maybe`"),
        ("source", "@type tail\npath a\ntag t\nformat multiline", "the parser `multiline`"),
        ("source", "@type tail\npath %Y.log", "a date in a path"),
    ] {
        config(&format!("<{section}>\n{keys}\n</{section}>"))
            .fails_with(&["fluent.conf:", message]);
    }
}
