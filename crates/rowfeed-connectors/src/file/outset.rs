//! What a job passes over at its very first start: `from_end` and `start_at`.
//!
//! The first start leaves a lane of its own in the target before it passes over anything, and no
//! run that finds that lane passes over a byte. A crash in between loads too much, never too little.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use rowfeed_format::Head;
use rowfeed_model::Result;
use rowfeed_model::job::{FileOptions, Format, FormatOptions, Job};
use rowfeed_model::source::{Feed, Position};

use super::checkpoint::FileId;
use super::chunker::{self, Chunker};
use super::find::{Finder, Found, Input};
use super::guard::{Ends, Guard};
use super::lane::LaneName;
use super::open;

pub struct Outset {
    options: FileOptions,
    lane: String,
    /// How each file began when the process started, up to where it is to be read from.
    old_parts: HashMap<FileId, Guard>,
    is_settled: bool,
}

impl Outset {
    /// `None` if the job reads its files whole.
    pub fn of(job: &Job) -> Option<Self> {
        let options = job.files.clone();
        let full = |path| std::path::absolute(path).unwrap_or_default().display().to_string();
        let lane = format!("started:{}", job.from.iter().map(full).collect::<Vec<_>>().join(","));
        let is_wanted = options.from_end || !options.start_at.is_empty();
        // Loading again is never a first start, but may come before all others.
        let options = if job.again { FileOptions::default() } else { options };
        is_wanted.then(|| Self { options, lane, old_parts: HashMap::new(), is_settled: false })
    }

    /// Comes before the target is reached, so that what is written during an outage is new.
    pub fn survey(&mut self, finder: &Finder) -> Result<()> {
        let real = |path| Path::new(path).canonicalize().ok();
        let starts = self.options.start_at.iter();
        let starts: HashMap<_, _> =
            starts.filter_map(|it| Some(((real(&it.path)?, it.inode), it.offset))).collect();
        for found in finder.scan()?.inputs.iter().filter_map(Input::file) {
            let given = starts.get(&(found.path.clone(), found.stat.identity.inode)).copied();
            let length = given.or(self.options.from_end.then_some(found.stat.stamp.size));
            if let Some((length, file)) = length.zip(File::open(&found.path).ok()) {
                self.old_parts.insert(found.stat.id(), Ends::of(&file, length).guard());
            }
        }
        Ok(())
    }

    /// Tells whether this is the first start, and sees to it that no other will be.
    pub fn settle(&mut self, finder: &Finder, feed: &mut dyn Feed) -> Result<()> {
        let is_marked = feed.history().contains_key(&self.lane);
        if !std::mem::replace(&mut self.is_settled, true) {
            let scan = finder.scan()?;
            let mut files = feed.history().keys().filter_map(|lane| LaneName::parse(lane));
            if is_marked || files.any(|lane| scan.covers(&lane.path)) {
                self.old_parts.clear();
            }
        }
        if is_marked { Ok(()) } else { self.mark(feed) }
    }

    fn mark(&self, feed: &mut dyn Feed) -> Result<()> {
        feed.claim(&[&self.lane])?;
        // A chunk needs a layout, though this one has no bytes.
        let lines = FormatOptions { format: Some(Format::Lines), ..FormatOptions::default() };
        let Some(layout) = chunker::detect(b"-", Head::Whole, "", &lines)? else { return Ok(()) };
        let mut chunker = Chunker::new(self.lane.clone(), self.lane.clone(), Arc::new(layout));
        let nothing = chunker.nothing();
        feed.send(chunker.chunk(nothing, Position { offset: 1, detail: serde_json::Value::Null }))
    }

    /// How many of the file's decoded bytes are old, if they are still there.
    pub fn old_length(&self, found: &Found, format: &FormatOptions) -> Option<u64> {
        let guard = self.old_parts.get(&found.stat.id())?;
        let file = File::open(&found.path).ok().filter(|file| guard.change(file).is_none())?;
        let (mut stream, _) = open::decode(file.take(guard.cursor), &found.name, format).ok()?;
        io::copy(&mut stream, &mut io::sink()).ok()
    }
}
