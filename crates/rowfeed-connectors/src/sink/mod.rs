//! Targets without tables: standard output, files, and nowhere.

mod file;
mod form;
mod null;
mod stdout;

use rowfeed_model::job::{Job, Output, WriteAs};
use rowfeed_model::target::Stream;
use rowfeed_model::{Error, Result};

use form::Form;

/// Whether [`stream`] knows this URL.
pub fn is_stream(url: &str) -> bool {
    matches!(url, "-" | "null:" | "null://") || url.starts_with("file://")
}

/// The stream for one of the job's outputs. Nothing is opened yet.
pub fn stream(url: &str, output: &Output, job: &Job) -> Result<Box<dyn Stream>> {
    match (url, url.strip_prefix("file://")) {
        (_, Some(path)) => Ok(Box::new(file::Files::at(path, output, job)?)),
        ("-", _) => {
            let form = Form::new(output.write_as.unwrap_or(WriteAs::Json), output)?;
            Ok(Box::new(stdout::Stdout::new(form)))
        }
        _ if is_stream(url) => Ok(Box::new(null::Null)),
        _ => {
            Err(Error::usage("the target is not a stream").remedy("write -, null: or file://PATH"))
        }
    }
}
