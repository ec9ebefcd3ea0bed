//! `in:`, apart from its parser: which files to read.

use std::path::Path;

use rowfeed_model::job::{FileOptions, Job};
use rowfeed_model::{Result, nearest};

use super::{address, plugin_name, unsupported_plugin};
use crate::Overrides;
use crate::document::Section;
use crate::environment::map_literals;

pub fn lower(input: &mut Section, overrides: &Overrides, notes: &mut Vec<String>) -> Result<Job> {
    let decoders = input.list("decoders");
    let job = if overrides.from.is_empty() {
        files(input, notes)?
    } else {
        input.replaced_by("--from", |_| true, notes);
        Job { from: overrides.from.clone(), ..Job::default() }
    };
    for decoder in decoders {
        let mut decoder = Section::of(decoder)?;
        let ty = decoder.require("type")?;
        if !matches!(plugin_name(ty)?, "gzip" | "bzip2" | "zstd") {
            let remedy = "rowfeed reads gzip, bzip2 and zstd; unpack other files first";
            return Err(unsupported_plugin(ty, "decoder", remedy));
        }
        decoder.finish()?;
    }
    Ok(job)
}

fn files(input: &mut Section, notes: &mut Vec<String>) -> Result<Job> {
    let Some(ty) = input.take("type") else {
        return Err(input
            .node
            .needs("`type`")
            .remedy("write `type: file`, or name the files with --from"));
    };
    if plugin_name(ty)? != "file" {
        let remedy = match nearest(plugin_name(ty)?, ["file"]) {
            Some(_) => "did you mean `file`?",
            None => "fetch the files and name them with --from, which keeps the rest of the job",
        };
        return Err(unsupported_plugin(ty, "input", remedy));
    }
    let prefix = address(input.require("path_prefix")?)?;
    let after = input.take("last_path").map(address).transpose()?.map(str::to_owned);
    input.tuning(&["follow_symlinks"], notes);
    input.finish()?;
    // A folder stands for what is below it, and not for its neighbours with longer names.
    let is_folder = !prefix.ends_with('/') && Path::new(prefix).is_dir();
    let from = vec![map_literals(prefix, escape_glob) + if is_folder { "/*" } else { "*" }];
    Ok(Job {
        from,
        files: FileOptions { after, allow_none: true, ..FileOptions::default() },
        ..Job::default()
    })
}

fn escape_glob(text: &str) -> String {
    text.chars()
        .map(|c| if "*?[]".contains(c) { format!("[{c}]") } else { c.to_string() })
        .collect()
}
