//! Finds where a rotated file went: beside its old path, by its identity or by its name.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::checkpoint::Identity;
use super::find::Found;
use super::without_compression;

/// An editor renames a file to one of these before it writes the new version. That is no rotation.
const BACKUP_SUFFIXES: [&str; 4] = ["~", ".bak", ".orig", ".backup"];

/// Lists each folder once, when it is first asked for.
#[derive(Default)]
pub struct Siblings(HashMap<PathBuf, Listing>);

#[derive(Default)]
pub struct Listing {
    by_name: BTreeMap<Vec<u8>, Found>,
    by_identity: HashMap<Identity, Found>,
}

impl Siblings {
    pub fn of(&mut self, folder: &Path) -> &Listing {
        self.0.entry(folder.to_owned()).or_insert_with(|| {
            let mut listing = Listing::default();
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                let is_backup =
                    BACKUP_SUFFIXES.iter().any(|suffix| bytes(&path).ends_with(suffix.as_bytes()));
                if !is_backup
                    && entry.file_type().is_ok_and(|kind| kind.is_file())
                    && let Some(found) = Found::at(&path)
                {
                    listing.by_identity.insert(found.stat.identity, found.clone());
                    listing.by_name.insert(bytes(&path).to_vec(), found);
                }
            }
            listing
        })
    }

    /// The files that may now hold what the file with this identity held at this path.
    pub fn heirs(&mut self, path: &Path, identity: Identity) -> Vec<Found> {
        let listing = self.of(path.parent().unwrap_or(path));
        let family = family(path);
        let named = listing.by_name.range(bytes(&family).to_vec()..);
        let named =
            named.take_while(|(name, _)| name.starts_with(bytes(&family))).map(|(_, found)| found);
        let named = named.filter(|found| found.stat.identity != identity);
        listing.by_identity.get(&identity).into_iter().chain(named).cloned().collect()
    }
}

impl Listing {
    pub fn files(&self) -> impl Iterator<Item = &Found> {
        self.by_name.values()
    }
}

/// What the rotated names of a file start with: `app.log`, for `app.log` and for `app.log.1.gz`.
pub fn family(path: &Path) -> PathBuf {
    let name = without_compression(path);
    let is_numbered = matches!(
        name.extension().map(OsStr::as_bytes),
        Some([b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9'])
    );
    path.with_file_name(name.file_stem().filter(|_| is_numbered).unwrap_or(name.as_os_str()))
}

/// Every family that a file of this name could belong to.
pub fn families(path: &Path) -> impl Iterator<Item = &OsStr> {
    let whole = bytes(path);
    let name_start = whole.len() - path.file_name().map_or(0, OsStr::len);
    (name_start + 1..=whole.len()).map(|end| OsStr::from_bytes(&whole[..end]))
}

/// Whether an editor has set the file that was at this path aside.
pub fn is_backed_up(path: &Path, identity: Identity) -> bool {
    BACKUP_SUFFIXES.iter().any(|suffix| {
        let mut backup = path.as_os_str().to_owned();
        backup.push(suffix);
        Found::at(Path::new(&backup)).is_some_and(|found| found.stat.identity == identity)
    })
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
