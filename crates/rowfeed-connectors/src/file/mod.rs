//! Files and pipes as a source. `docs/files.md` says what users can count on.
//!
//! A file passes through [`find`], which lists it; [`probe`], which reads its head; [`ledger`],
//! which tells which lane it is; and [`reader`], which takes it up where that lane stands.
//! [`load`] and [`follow`] drive those steps. A [`pipe`] shares only the [`chunker`] with them.

mod checkpoint;
mod chunker;
mod find;
mod follow;
mod guard;
mod lane;
mod ledger;
mod load;
mod open;
mod outset;
mod pipe;
mod probe;
mod reader;
mod run;
mod siblings;

use std::path::Path;

use rowfeed_model::job::{FormatOptions, Job};
use rowfeed_model::source::{Extent, Feed, Report, Reporter, Source};
use rowfeed_model::{Error, Result, Stop};

use find::{Finder, Input};
use outset::Outset;
use pipe::Pipe;
use run::Run;

const COMPRESSION_EXTENSIONS: [&str; 6] = ["gz", "gzip", "zst", "zstd", "bz2", "bzip2"];

/// Checks the job's inputs, and reads none of them yet.
pub fn open(job: &Job) -> Result<Box<dyn Source>> {
    rowfeed_format::check(&job.format)?;
    let finder = Finder::new(job)?;
    let pipes = finder.scan()?.inputs.into_iter().filter_map(|input| match input {
        Input::Pipe(path) => Some(Pipe::new(path, job)),
        Input::File(_) => None,
    });
    Ok(Box::new(FileSource {
        pipes: pipes.collect(),
        finder,
        outset: Outset::of(job),
        format: job.format.clone(),
        follow: job.follow,
        keyed: !job.outputs.is_empty() && job.outputs.iter().all(|output| output.mode.is_keyed()),
    }))
}

/// The stem of the job's one named file: `events` for `events.jsonl.gz`.
pub fn default_table(job: &Job) -> Option<String> {
    let [argument] = job.from.as_slice() else { return None };
    if !find::names_one_file(argument) {
        return None;
    }
    Some(without_compression(Path::new(argument)).file_stem()?.to_str()?.to_owned())
}

/// Whether a lane holds content that was first seen at this path, which need not exist any more.
pub fn is_lane_of(lane: &str, path: &Path) -> bool {
    let full = path.canonicalize().or_else(|_| std::path::absolute(path));
    lane::LaneName::parse(lane).zip(full.ok()).is_some_and(|(lane, full)| lane.path == full)
}

/// The file's name, less an extension such as `.gz`.
fn without_compression(path: &Path) -> &Path {
    let extension = path.extension().unwrap_or_default();
    let compressed =
        COMPRESSION_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    Path::new(if compressed { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

fn unreadable(name: impl std::fmt::Display, cause: &std::io::Error) -> Error {
    Error::fatal(format!("cannot read {name}: {cause}"))
        .remedy("check that it exists and that this user may read it, then run the job again")
}

struct FileSource {
    finder: Finder,
    outset: Option<Outset>,
    /// A pipe cannot be opened twice, so these outlive a call of `read`.
    pipes: Vec<Pipe>,
    format: FormatOptions,
    follow: bool,
    /// Whether every output can take a record twice without doubling it.
    keyed: bool,
}

impl Source for FileSource {
    fn extent(&self) -> Extent {
        match (self.follow, self.pipes.is_empty()) {
            (true, _) => Extent::Endless,
            (false, true) => Extent::Finite,
            (false, false) => Extent::Once,
        }
    }

    fn start(&mut self, _: &Stop, _: Reporter) -> Result<()> {
        self.outset.iter_mut().try_for_each(|outset| outset.survey(&self.finder))
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.pipes.iter_mut().try_for_each(|pipe| pipe.claim(feed))?;
        self.outset.iter_mut().try_for_each(|outset| outset.settle(&self.finder, feed))?;
        let mut run = Run::new(feed, &self.format, self.keyed, self.outset.as_ref());
        if self.follow {
            follow::follow(&mut run, &self.finder, &mut self.pipes)
        } else {
            let inputs = self.finder.scan()?.inputs;
            if inputs.is_empty() {
                let sources = self.finder.arguments.join(", ");
                run.feed.report(Report::Note(format!("{sources} gives no file to load")));
            }
            load::load(&mut run, inputs, &mut self.pipes)
        }
    }
}
