//! A Java server, run from the jars that `scripts/fetch-jars` brings.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::program;
use crate::sandbox::Sandbox;

/// The folder of the jars that `scripts/jars/NAME.pom.xml` lists.
pub fn jars(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/jars").join(name);
    let found = folder.canonicalize().ok().filter(|folder| folder.join("pom.xml").exists());
    found.unwrap_or_else(|| panic!("{name} is not installed. Run: scripts/fetch-jars {name}"))
}

/// Java with Kafka on its class path, logging to the sandbox's log and writing nowhere else.
pub fn with_kafka(sandbox: &Sandbox) -> Command {
    let mut java = sandbox.command(&program("java", "openjdk-25-jre-headless"));
    java.arg("--class-path").arg(jars("kafka").join("*"));
    java.arg(format!("-Djava.io.tmpdir={}", sandbox.folder().display()));
    java.args(["-XX:-UsePerfData", "--enable-native-access=ALL-UNNAMED"]);
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    java
}
