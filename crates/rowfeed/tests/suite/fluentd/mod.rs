//! Fluentd's configs, run by the binary.

mod blocks;
mod pgdist;
mod routing;
mod tail;

use std::fs;

use rowfeed_testkit::free_port;

use crate::support::{Outcome, Running, Scene};

/// A config that runs behind a forward source.
struct Daemon<'a> {
    scene: &'a Scene,
    process: Running,
    port: u16,
}

impl<'a> Daemon<'a> {
    fn start(scene: &'a Scene, rest: &str) -> Self {
        Self::start_as(scene, "forward", rest, "run fluent.conf")
    }

    fn start_as(scene: &'a Scene, source: &str, rest: &str, command: &str) -> Self {
        let port = free_port();
        let source = format!("<source>\n  type {source}\n  port {port}\n</source>\n");
        scene.write("fluent.conf", source + rest);
        scene.write("converted.yml", &scene.run("convert fluent.conf").exits(0).stdout);
        let mut process = scene.rowfeed(command).env("TZ", "UTC").spawn();
        process.wait_until("listen", |process| process.stderr().contains("listening"));
        Self { scene, process, port }
    }

    fn send(&self, tag: &str, records: &[&str]) {
        let command = self.scene.rowfeed(&format!("fluent-cat -p {} {tag}", self.port));
        command.run_with_input(records.join("\n") + "\n").exits(0);
    }

    #[track_caller]
    fn wait_for_rows(&mut self, table: &str, rows: u64) {
        self.process.wait_until("the rows", |_| self.scene.count(table) >= rows);
    }

    #[track_caller]
    fn wait_for_lines(&mut self, file: &str, lines: usize) {
        self.process.wait_until("the lines", |_| read(self.scene, file).lines().count() >= lines);
    }

    fn stop(self) -> Outcome {
        self.process.stop()
    }
}

/// Empty while there is no such file.
fn read(scene: &Scene, file: &str) -> String {
    fs::read_to_string(scene.path(file)).unwrap_or_default()
}

/// The keys of an output that appends JSON lines to one file.
fn json_file(name: &str) -> String {
    format!(
        "@type file\npath {name}\nappend\nadd_path_suffix false\nformat json\n<buffer []>\n</buffer>"
    )
}
