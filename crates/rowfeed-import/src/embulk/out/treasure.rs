//! Treasure Data's `out:`, whose every table has a `time` column of epoch seconds.

use rowfeed_model::job::{Extra, Job, Mode, Output};
use rowfeed_model::time::EpochUnit;
use rowfeed_model::{Error, Result};

use super::column_options::{self, Form, Rendering};
use crate::Overrides;
use crate::document::{Section, quoted};
use crate::embulk::rows::{ColumnType, Rows, Slot};
use crate::embulk::times::{MadeUp, Reading, time_format, time_zone, unit};
use crate::embulk::{address, sql};

const TIME: &str = "time";

/// These reach or tune Treasure Data's service, which rowfeed does not talk to.
const SERVICE_KEYS: &[&str] = &[
    "apikey",
    "endpoint",
    "port",
    "use_ssl",
    "http_proxy",
    "additional_http_headers",
    "session",
    "pool_name",
    "tmpdir",
    "upload_concurrency",
    "file_split_size",
    "retry_limit",
    "retry_initial_interval_millis",
    "retry_max_interval_millis",
    "displayed_error_records_count_limit",
];

pub fn lower(
    out: &mut Section,
    rows: &mut Rows,
    overrides: &Overrides,
    job: &mut Job,
    notes: &mut Vec<String>,
) -> Result<Output> {
    let modes = [
        ("append", (Mode::Append, false)),
        ("replace", (Mode::Replace, true)),
        ("truncate", (Mode::Replace, false)),
    ];
    let (mode, recreate) = out.choose("mode", &modes)?.unwrap_or_default();
    let create = overrides.auto_create_table.or(out.read("auto_create_table")?);
    if out.flag("stop_on_invalid_record")? {
        job.max_rejects = Some(0);
    }
    out.tuning(SERVICE_KEYS, notes);
    add_time(out, rows, overrides)?;
    store_as_asked(out, rows)?;
    Ok(Output {
        schema: out.take("database").map(address).transpose()?.map(str::to_owned),
        mode,
        recreate,
        create: create.filter(|create| mode == Mode::Append && !create),
        extra: Some(Extra::Add),
        ..Output::default()
    })
}

fn add_time(out: &mut Section, rows: &mut Rows, overrides: &Overrides) -> Result<()> {
    let unit = unit(out)?;
    let (named, value) = (out.take("time_column"), out.take("time_value"));
    let prefer_own =
        out.flag("ignore_alternative_time_if_time_exists")? && rows.get(TIME).is_some();
    let source = match (&overrides.time_column, named) {
        (Some(name), _) => Some(name.as_str()),
        (None, node) => node.map(|node| node.text()).transpose()?,
    };
    // The flag has no place in the file.
    let blame = |error: Error| match (&overrides.time_column, named) {
        (Some(_), _) => error.context("--time-column"),
        (None, node) => node.unwrap_or(out.node).locate(error),
    };
    if let (Some(value), Some(_)) = (value, source) {
        return Err(value.key_error("`time_value` cannot stand beside a time column"));
    }
    let made_up = value.map(|value| {
        let mut value = Section::of(value)?;
        let time =
            MadeUp::Incremental.sql(&mut value, &Reading::new("%s"), EpochUnit::Seconds, rows)?;
        value.finish().map(|()| time)
    });
    let made_up = made_up.transpose()?.filter(|_| !prefer_own);
    let own = (made_up.is_none() && rows.get(TIME).is_some()).then_some(TIME);

    let Some(name) = source.filter(|_| !prefer_own).or(own) else {
        let time = made_up.as_deref().unwrap_or(MadeUp::UPLOAD_TIME);
        rows.append(Slot::new(TIME, ColumnType::Long, sql::to_epoch(time, EpochUnit::Seconds)));
        return Ok(());
    };
    let Some(slot) = rows.get(name) else {
        return Err(blame(
            Error::usage(format!("there is no column {}", quoted(name))).remedy(rows.suggest(name)),
        ));
    };
    let seconds = match slot.ty {
        ColumnType::Long if unit == EpochUnit::Seconds => slot.value.clone(),
        ColumnType::Long => sql::to_epoch(&sql::from_epoch(&slot.value, unit), EpochUnit::Seconds),
        ColumnType::Timestamp => sql::to_epoch(&slot.value, EpochUnit::Seconds),
        other => {
            let error = Error::usage(format!("the time column {} is a {other}", quoted(name)));
            return Err(blame(
                error.remedy("make it a long or a timestamp, or use the add_time filter"),
            ));
        }
    };
    if name == TIME {
        slot.compute(ColumnType::Long, seconds);
    } else {
        rows.append(Slot::new(TIME, ColumnType::Long, seconds));
    }
    Ok(())
}

/// Timestamps and booleans keep their types, unless the job says how to store them.
fn store_as_asked(out: &mut Section, rows: &mut Rows) -> Result<()> {
    let format = out.take("default_timestamp_format").map(time_format).transpose()?;
    let zone = out.take("default_timezone").map(time_zone).transpose()?.flatten();
    let timestamps = out.choose(
        "default_timestamp_type_convert_to",
        &[("string", Form::Text), ("sec", Form::Long)],
    )?;
    let booleans = out.choose(
        "default_boolean_type_convert_to",
        &[("long", Form::Long), ("string", Form::Text)],
    )?;
    let defaults = Rendering { format: format.unwrap_or("%Y-%m-%d %H:%M:%S.%3N"), zone };
    let types = [
        ("int", Form::Long),
        ("long", Form::Long),
        ("float", Form::Double),
        ("double", Form::Double),
        ("boolean", Form::Boolean),
        ("string", Form::Text),
        ("timestamp", Form::Text),
        ("array", Form::Json),
        ("map", Form::Json),
    ];
    column_options::for_each(out, rows, |slot, options| {
        let ty = options.choose("type", &types)?;
        let form = options.choose("value_type", &types)?.or(ty);
        let rendering = defaults.with(options, "format")?;
        let asks_for_text = format.is_some() || rendering != Rendering { zone: None, ..defaults };
        let form = form.or(match slot.ty {
            ColumnType::Timestamp => timestamps.or(asks_for_text.then_some(Form::Text)),
            ColumnType::Boolean => booleans,
            _ => None,
        });
        if let Some(form) = form {
            form.apply(slot, &rendering);
        }
        Ok(())
    })
}
