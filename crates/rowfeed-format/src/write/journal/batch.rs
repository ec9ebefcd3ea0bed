//! The bytes of one commit, for any number of files. What outgrows memory waits in a nameless file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rowfeed_model::Result;

use super::failure;

const MAX_HELD_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Batch {
    parts: BTreeMap<String, Part>,
    spill: Option<File>,
}

/// One file's bytes: those at these places in the spill, and then those that are held.
#[derive(Default)]
pub(super) struct Part {
    spilled: Vec<Range<u64>>,
    held: Vec<u8>,
}

impl Part {
    pub fn length(&self) -> u64 {
        self.spilled.iter().map(|it| it.end - it.start).sum::<u64>() + self.held.len() as u64
    }
}

impl Batch {
    /// Where to add bytes for the file with this path from the journal's folder.
    pub fn to(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self.parts.entry(name.to_owned()).or_default().held
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Moves the bytes to the disk of `folder`, if they have become many.
    pub fn relieve(&mut self, folder: &Path) -> Result<()> {
        if self.parts.values().map(|part| part.held.len()).sum::<usize>() <= MAX_HELD_BYTES {
            return Ok(());
        }
        self.spill_all(folder).map_err(failure(folder))
    }

    fn spill_all(&mut self, folder: &Path) -> io::Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(tempfile::tempfile_in(folder)?),
        };
        for part in self.parts.values_mut().filter(|part| !part.held.is_empty()) {
            let start = spill.seek(SeekFrom::End(0))?;
            spill.write_all(&part.held)?;
            part.spilled.push(start..start + std::mem::take(&mut part.held).len() as u64);
        }
        Ok(())
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = (&str, &Part)> {
        self.parts.iter().map(|(name, part)| (&**name, part))
    }

    /// Some of a part's first bytes, and at most `limit`.
    pub(super) fn head(&self, part: &Part, limit: usize) -> io::Result<Vec<u8>> {
        let Some((first, spill)) = part.spilled.first().zip(self.spill.as_ref()) else {
            return Ok(part.held[..limit.min(part.held.len())].to_vec());
        };
        let mut head = vec![0; (first.end - first.start).min(limit as u64) as usize];
        spill.read_exact_at(&mut head, first.start).map(|()| head)
    }

    pub(super) fn copy(&self, part: &Part, to: &mut File) -> io::Result<()> {
        if let Some(mut spill) = self.spill.as_ref() {
            for place in &part.spilled {
                spill.seek(SeekFrom::Start(place.start))?;
                io::copy(&mut spill.take(place.end - place.start), to)?;
            }
        }
        to.write_all(&part.held)
    }
}
