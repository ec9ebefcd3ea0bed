//! Reads each input once, in order.

use std::time::Duration;

use rowfeed_model::{Error, Result};

use super::find::{Found, Input};
use super::ledger::LaneId;
use super::pipe::{self, Pipe};
use super::probe::{self, Probe, Probed};
use super::reader::Filled;
use super::run::Run;

/// A group of files shares one claim. Its bytes are bounded so that the first is read promptly.
const GROUP_FILES: usize = 500;
const GROUP_BYTES: u64 = 64 << 20;

pub const NO_RECORD: &str = "holds no record, so nothing is loaded from it";

pub fn load(run: &mut Run, mut inputs: Vec<Input>, pipes: &mut [Pipe]) -> Result<()> {
    inputs.retain(|input| match input {
        Input::File(found) if run.ledger.is_untouched(found) => {
            run.skipped(found);
            false
        }
        _ => true,
    });
    run.total = inputs.iter().map(|input| input.file().map(|found| found.stat.stamp.size)).sum();
    run.progress(0);

    let mut group = Group::default();
    for input in inputs {
        match input {
            Input::File(found) => {
                // The files before one that fails still load.
                let added = group.add(run, &found);
                if added.is_err() || group.is_full() {
                    group.load(run)?;
                }
                added?;
            }
            Input::Pipe(path) => {
                group.load(run)?;
                pipes
                    .iter_mut()
                    .filter(|pipe| pipe.path == path)
                    .try_for_each(|pipe| load_pipe(run, pipe))?;
            }
        }
    }
    group.load(run)
}

#[derive(Default)]
struct Group {
    files: Vec<(Probed, LaneId)>,
    bytes: u64,
}

impl Group {
    fn add(&mut self, run: &mut Run, found: &Found) -> Result<()> {
        run.feed.wait(Duration::ZERO)?;
        match probe::probe(found, run.format, false)? {
            Probe::Ready(file, head) => {
                let kinship = run.kinship(&file, &head)?;
                if let Some(id) = run.assign(&file, kinship) {
                    self.bytes += found.stat.stamp.size;
                    self.files.push((file, id));
                    return Ok(());
                }
            }
            Probe::NoRecord => run.remark(&found.name, NO_RECORD),
            Probe::Gone => return Err(changed(found)),
        }
        run.spare(found.stat.stamp.size);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.files.len() >= GROUP_FILES || self.bytes >= GROUP_BYTES
    }

    fn load(&mut self, run: &mut Run) -> Result<()> {
        let Self { files, .. } = std::mem::take(self);
        run.claim(files.iter().map(|(_, id)| *id))?;
        files.iter().try_for_each(|(file, id)| load_file(run, file, *id))
    }
}

fn load_file(run: &mut Run, file: &Probed, id: LaneId) -> Result<()> {
    let found = &file.found;
    let mut reader = run.start(file, id)?.ok_or_else(|| changed(found))?;
    if reader.cursor > 0 {
        run.spare(reader.cursor);
    }
    loop {
        if run.feed.is_lost(&reader.chunker.origin.lane) {
            run.spare(found.stat.stamp.size.saturating_sub(reader.cursor));
            return Ok(());
        }
        let filled = reader.fill();
        run.progress(reader.move_cursor());
        match filled {
            Filled::More => reader.send_some(run.feed)?,
            Filled::End => break,
            Filled::Lengthened => return Err(changed(found)),
        }
    }
    reader.send_rest(run.feed)?;
    if !reader.has_sent_bytes {
        run.skipped(found);
    }
    Ok(())
}

fn load_pipe(run: &mut Run, pipe: &mut Pipe) -> Result<()> {
    while !pipe.is_done() {
        run.feed.wait(Duration::ZERO)?;
        pipe.poll(run, pipe::QUIET)?;
    }
    Ok(())
}

fn changed(found: &Found) -> Error {
    Error::fatal(format!("{} was moved or rewritten while the job ran", found.name))
        .remedy("run the job again, or use --follow for files that are in use")
}
