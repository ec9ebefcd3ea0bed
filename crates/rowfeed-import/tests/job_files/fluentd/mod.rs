//! Fluentd's configs. The tests of the binary run them.

mod lowering;
mod routing;
mod syntax;

use rowfeed_model::job::{Job, Output};

use crate::File;

const DAILY: &str = r#"{|r|d=r["day"];"hits_"+d[0..3]+d[5..6]}"#;

fn config(text: &str) -> File {
    File::named("fluent.conf", text)
}

/// A config in the oldest syntax. `more` starts on line 9.
fn pgdist(more: &str) -> File {
    config(&format!(
        "<match hits.*>\n  type pgdist\n  host db \n  username ann\n  database shop\n  \
         table_moniker {DAILY}\n  insert_filter {{|r|[r[\"id\"],r.to_json]}}\n  \
         columns id,body\n{more}\n</match>\n"
    ))
}

fn only_output(file: &File) -> Output {
    let [output] = file.job().outputs.try_into().unwrap();
    output
}

/// The jobs, which their converted file must give too.
fn jobs(file: &File) -> Vec<Job> {
    let jobs = file.try_read().unwrap_or_else(|error| panic!("{error}")).jobs;
    let yaml = file.convert().yaml;
    assert_eq!(File::yaml(&yaml).try_read().map(|read| read.jobs).as_ref(), Ok(&jobs), "{yaml}");
    jobs
}
