//! The name of a file's lane, such as `/data/a.csv#1f2e3d4c5b6a7988`. This is a stored format.
//!
//! It is the path at which the content was first seen, and a hash of the content up to the end of
//! its first record. Where a rotated log's successor starts with the same record, it takes the
//! next generation: `…#1f2e3d4c5b6a7988.2`.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LaneName {
    pub path: PathBuf,
    pub head_hash: u64,
    pub generation: u32,
}

impl LaneName {
    /// `None` for the lanes of other kinds of source.
    pub fn parse(text: &str) -> Option<Self> {
        let (path, suffix) = text.rsplit_once('#').filter(|_| text.starts_with('/'))?;
        let (hash, generation) = suffix.split_once('.').unwrap_or((suffix, "1"));
        Some(Self {
            path: unescape(path),
            head_hash: u64::from_str_radix(hash, 16).ok()?,
            generation: generation.parse().ok()?,
        })
    }
}

impl fmt::Display for LaneName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{:016x}", escape(&self.path), self.head_hash)?;
        if self.generation > 1 { write!(f, ".{}", self.generation) } else { Ok(()) }
    }
}

/// A path as text, with `%XX` for `%` and for bytes that are not UTF-8.
pub fn escape(path: &Path) -> String {
    let mut text = String::new();
    for piece in path.as_os_str().as_bytes().utf8_chunks() {
        text.push_str(&piece.valid().replace('%', "%25"));
        text.extend(piece.invalid().iter().copied().map(percent_encoding::percent_encode_byte));
    }
    text
}

pub fn unescape(text: &str) -> PathBuf {
    OsString::from_vec(percent_encoding::percent_decode_str(text).collect()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_readable_and_lossless() {
        let path = PathBuf::from(OsString::from_vec(b"/d\xc3\xa9/a#1 %FF\xff.csv".to_vec()));
        let mut name = LaneName { path, head_hash: 0x1f2e, generation: 1 };
        assert_eq!(name.to_string(), "/dé/a#1 %25FF%FF.csv#0000000000001f2e");
        assert_eq!(LaneName::parse(&name.to_string()).as_ref(), Some(&name));
        name.generation = 12;
        assert_eq!(LaneName::parse(&name.to_string()), Some(name));
        assert_eq!(LaneName::parse("passing:#12"), None);
    }
}
