//! Every job in `examples/`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rowfeed_import::{Overrides, is_job_file};
use rowfeed_testkit::Postgres;

use super::contents;
use crate::support::Scene;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn job_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { job_files(&path) } else { vec![path] });
    // GPSS's need a broker and tables, and have tests of their own.
    paths.filter(|path| is_job_file(path) && !folder.ends_with("gpss")).collect()
}

fn ends_by_itself(path: &Path) -> bool {
    let jobs = rowfeed_import::read(path, &Overrides::default()).unwrap().jobs;
    jobs.iter().all(|job| !job.follow && !job.from.iter().any(|from| from.contains("://")))
}

fn follows_a_database(path: &Path) -> bool {
    let jobs = rowfeed_import::read(path, &Overrides::default()).unwrap().jobs;
    jobs.iter().any(|job| job.source_database().is_some())
}

/// Stands in for the repository's root.
fn with_examples(scene: Scene) -> Scene {
    symlink(root().join("examples"), scene.path("examples")).unwrap();
    scene
}

#[test]
fn each_job_runs_and_its_conversion_loads_the_same_rows() {
    let mut files = job_files(&root().join("examples"));
    files.retain(|file| ends_by_itself(file));
    assert!(files.len() >= 6, "{files:?}");
    for file in files.iter().map(|file| file.strip_prefix(root()).unwrap().display()) {
        for scene in [Scene::sqlite, Scene::postgres] {
            let [original, converted] = [scene(), scene()].map(with_examples);
            original.run(&format!("run {file} --to {}", original.url())).exits(0);
            converted.write("job.yml", &converted.run(&format!("convert {file}")).exits(0).stdout);
            converted.run(&format!("run job.yml --to {}", converted.url())).exits(0);

            let tables = contents(&original);
            assert!(
                !tables.is_empty() && tables.iter().all(|(.., rows)| !rows.is_empty()),
                "{file}"
            );
            assert_eq!(contents(&converted), tables, "{file}");
        }
    }
}

#[test]
fn each_job_that_listens_passes_check() {
    let mut files = job_files(&root().join("examples"));
    files.retain(|file| !ends_by_itself(file) && !follows_a_database(file));
    assert!(files.len() >= 2, "{files:?}");
    Scene::sqlite().rowfeed("check").args(files).run().exits(0);
}

#[test]
fn each_job_that_follows_a_database_gets_its_changes() {
    let mut files = job_files(&root().join("examples"));
    files.retain(|file| follows_a_database(file));
    assert!(files.len() >= 2, "{files:?}");
    for file in files {
        let (scene, source) = (Scene::sqlite(), Postgres::shared_source().database());
        source.sql(
            "CREATE TABLE orders (id int PRIMARY KEY);
             CREATE SCHEMA sales; CREATE TABLE sales.leads (id int PRIMARY KEY)",
        );
        let run = || scene.rowfeed(&format!("run --once --from {}", source.url())).args([&file]);
        run().run().exits(0);
        source.sql("INSERT INTO orders VALUES (424242)");
        let printed = run().run().exits(0).stdout.contains("424242");
        assert!(printed || scene.count("orders") == 1, "{file:?}");
    }
}

#[test]
fn the_first_command_needs_no_server() {
    let scene = with_examples(Scene::sqlite());
    scene.rowfeed("load examples/orders.csv").env_remove("ROWFEED_TO").run().loaded(12);
    let order = scene.sql("SELECT postcode, item, amount FROM orders WHERE id = 1003");
    assert_eq!(order, "02139|Chef's knife, 8\"|89.5");
}
