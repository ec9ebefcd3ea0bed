//! Finds installed programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The path of the program `name`, which the Debian package `package` provides.
pub fn program(name: &str, package: &str) -> PathBuf {
    let folders = search_path().chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| missing(name, package))
}

/// One of PostgreSQL's programs. They all come from the same installation: the one in the folder
/// that `ROWFEED_POSTGRES_BIN` names, or else the first found.
pub(crate) fn postgres_program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let is_whole = |folder: &PathBuf| {
            ["initdb", "postgres", "psql"].iter().all(|name| folder.join(name).is_file())
        };
        if let Some(chosen) = env::var_os("ROWFEED_POSTGRES_BIN").map(PathBuf::from) {
            assert!(is_whole(&chosen), "ROWFEED_POSTGRES_BIN: no server in {}", chosen.display());
            return Some(chosen);
        }
        search_path()
            .find(is_whole)
            .or_else(|| configured_folder().filter(is_whole))
            .or_else(|| debian_folders().into_iter().rfind(is_whole))
    });
    FOLDER.as_ref().unwrap_or_else(|| missing(name, "postgresql")).join(name)
}

/// Copies PostgreSQL 9.5 into a folder, since its server may run as a user who cannot reach ours.
/// Gives the folder of its programs.
pub(crate) fn copy_old_postgres(to: &Path) -> PathBuf {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/postgres-9.5");
    assert!(
        from.join("bin/postgres").is_file(),
        "PostgreSQL 9.5 is not installed. With micromamba or conda on PATH, run: scripts/install"
    );
    let parts = ["bin", "lib", "share"].map(|part| from.join(part));
    assert!(Command::new("cp").arg("-R").args(parts).arg(to).status().unwrap().success());
    to.join("bin")
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

fn configured_folder() -> Option<PathBuf> {
    let output = Command::new("pg_config").arg("--bindir").output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}

/// The oldest version first.
fn debian_folders() -> Vec<PathBuf> {
    let root = Path::new("/usr/lib/postgresql");
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut versions: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    versions.iter().map(|version| root.join(format!("{version}/bin"))).collect()
}

fn missing(name: &str, package: &str) -> ! {
    panic!("{name} is not installed. On Debian or Ubuntu, run: sudo apt-get install {package}")
}
