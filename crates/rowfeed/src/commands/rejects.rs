//! `rejects list`, `replay` and `clear`.

use std::path::Path;

use rowfeed_engine::{Amendments, OutputSummary, Reject};
use rowfeed_model::job::{Job, Output};
use rowfeed_model::{Error, Result, Stop};

use crate::cli::{Rejects, Scope};
use crate::console::Progress;
use crate::{Exit, console};

const LISTED_BY_DEFAULT: u64 = 50;

pub fn run(command: Rejects, stop: &Stop) -> Result<Exit> {
    match command {
        Rejects::List { scope, limit, json } => list(&scope, limit, json, stop),
        Rejects::Replay { scope, id, overwrite, job, encoding, shape, messages } => {
            let mended = job.map(|path| read_job(&path, &scope)).transpose()?;
            let amend = |job: &mut Job| {
                mended.iter().for_each(|mended| adopt(job, mended));
                job.format.encoding = encoding.clone().or(job.format.encoding.take());
                shape.amend(job);
                messages.amend(job);
            };
            let (url, ids) = (&scope.url(), id.as_deref());
            let amendments = Amendments {
                url,
                open: &rowfeed_connectors::endpoint,
                registry: rowfeed_connectors::kafka::registry::open,
                amend: &amend,
                overwrite,
                ids,
            };
            let (progress, mut summary) = (Progress::start(false), OutputSummary::default());
            let replayed =
                scope.open(stop)?.replay(&amendments, &mut summary, &|it| progress.hear(it), stop);
            let exit = if summary.counts.rejected > 0 { Exit::Rejects } else { Exit::Done };
            progress.summarise(&[summary], replayed.is_ok());
            replayed.map(|()| exit)
        }
        Rejects::Clear { scope, id, all: _ } => {
            let cleared = scope.open(stop)?.clear_rejects(id.as_deref())?;
            console::status(&format!("dropped {}", console::counted(cleared, "reject")));
            Ok(Exit::Done)
        }
    }
}

fn read_job(path: &Path, scope: &Scope) -> Result<Job> {
    if scope.table.is_none() {
        return Err(Error::usage("--job needs --table, to say whose rejects it is for"));
    }
    let jobs = rowfeed_import::read(path, &rowfeed_import::Overrides::default())?.jobs;
    let [job] = jobs.try_into().map_err(|_| Error::usage("--job needs a file with one job"))?;
    Ok(job)
}

/// Takes from a mended job what shapes the rows of the stored job's table.
fn adopt(stored: &mut Job, mended: &Job) {
    for output in &mut stored.outputs {
        let Some(new) = counterpart(output, &mended.outputs) else { continue };
        (output.table_block, output.unwrap) =
            (new.table_block.clone().or(output.table_block.take()), new.unwrap.clone());
        (output.sql, output.columns, output.extra) =
            (new.sql.clone(), new.columns.clone(), new.extra);
        (output.steps, output.row_block, output.mapping) =
            (new.steps.clone(), new.row_block.clone(), new.mapping.clone());
        (output.source_columns, output.filter) = (new.source_columns.clone(), new.filter.clone());
        if output.mode.merges() && new.mode == output.mode {
            (output.update_columns, output.order_by) =
                (new.update_columns.clone(), new.order_by.clone());
            (output.update_if, output.delete_if) = (new.update_if.clone(), new.delete_if.clone());
        }
        (stored.fields, stored.zone) = (mended.fields.clone(), mended.zone.clone());
        stored.format = mended.format.clone();
    }
}

/// The output that a stored one has become. Its block may be what was mended.
fn counterpart<'a>(stored: &Output, outputs: &'a [Output]) -> Option<&'a Output> {
    let alike = outputs.iter().filter(|it| it.table == stored.table && it.twin == stored.twin);
    match (outputs, &alike.collect::<Vec<_>>()[..]) {
        ([only], _) => Some(only),
        (_, [only]) => Some(only),
        (_, several) => several.iter().copied().find(|it| it.table_block == stored.table_block),
    }
}

fn list(scope: &Scope, limit: Option<u64>, as_json: bool, stop: &Stop) -> Result<Exit> {
    let mut kept = scope.open(stop)?;
    let limit = limit.unwrap_or(if as_json { u64::MAX } else { LISTED_BY_DEFAULT });
    let mut shown = 0;
    kept.rejects(|table, reject| {
        let text = || if as_json { to_json(table, reject) } else { to_text(table, reject) };
        let goes_on = shown < limit && !stop.is_requested() && console::print(&text());
        shown += u64::from(goes_on);
        goes_on
    })?;
    let total = kept.count_rejects()?;
    let rest =
        if shown < total { format!(", {shown} shown; --limit shows more") } else { String::new() };
    console::status(&format!("{}{rest}", console::counted(total, "reject")));
    Ok(Exit::Done)
}

fn to_text(table: &str, reject: &Reject) -> String {
    format!("#{} {table}  {reject}\n    {}", reject.id, console::record(&reject.record))
}

fn to_json(table: &str, reject: &Reject) -> String {
    let mut object = reject.to_json();
    (object["id"], object["table"]) = (reject.id.into(), table.into());
    let mut line = object.to_string();
    // Spliced in as text, since parsing it would round its long numbers.
    if let Some(json) = console::unpacked(&reject.record) {
        line.insert_str(line.len() - 1, &format!(",\"record_json\":{json}"));
    }
    line
}
