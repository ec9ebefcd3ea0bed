//! A standalone Kafka Connect worker, with Debezium's JDBC sink.

use super::{Kafka, java};
use crate::free_port;
use crate::sandbox::Sandbox;

pub struct Connect(Sandbox);

impl Connect {
    /// Each connector is the text of its properties file.
    pub fn start(kafka: &Kafka, connectors: &[String]) -> Self {
        let sandbox = Sandbox::for_java();
        // Connect takes each folder in its plugin path for one plugin.
        let plugin = sandbox.folder().join("plugins/jdbc-sink");
        std::fs::create_dir(sandbox.folder().join("plugins")).unwrap();
        std::os::unix::fs::symlink(java::jars("jdbc-sink"), plugin).unwrap();
        let worker = [
            &format!("bootstrap.servers={}", kafka.address()),
            &format!("listeners=http://127.0.0.1:{}", free_port()),
            "key.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
            "value.converter=org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename=offsets",
            "plugin.path=plugins",
            "plugin.discovery=service_load",
        ];
        sandbox.write("worker.properties", &worker.join("\n"));

        let mut java = java::with_kafka(&sandbox);
        java.args(["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"]);
        java.args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"]);
        for (number, connector) in connectors.iter().enumerate() {
            let name = format!("{number}.properties");
            sandbox.write(&name, connector);
            java.arg(name);
        }
        sandbox.start(&mut java, |_| true).unwrap_or_else(|log| panic!("no worker:\n{log}"));
        Self(sandbox)
    }

    /// Its log, if that has an error.
    pub fn failure(&self) -> Option<String> {
        Some(self.0.log()).filter(|log| log.contains("ERROR") || log.contains("Exception in"))
    }
}
