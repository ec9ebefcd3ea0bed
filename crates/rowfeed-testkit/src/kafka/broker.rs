//! One KRaft node, which is both broker and controller.

use std::array;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::Signal;

use super::{Topic, java};
use crate::Authority;
use crate::sandbox::{Sandbox, free_port};

/// Who may sign in, by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
pub const USER: &str = "loader";
pub const PASSWORD: &str = "open-sesame";

const READY: &str = "Kafka Server started";

/// One of everything, and groups that form and notice a loss at once.
const SETTINGS: &str = "
process.roles=broker,controller
node.id=1
log.dirs=data
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT
listener.name.mutual.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location=identity.pem
ssl.truststore.type=PEM
ssl.truststore.location=root.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
num.network.threads=1
num.io.threads=2
background.threads=2
log.retention.ms=-1
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
message.max.bytes=16777216
";

#[derive(Clone, Copy)]
pub enum Listener {
    Plain,
    Tls,
    /// TLS that demands a client's certificate.
    MutualTls,
    /// SASL inside TLS.
    Sasl,
}

pub struct Kafka {
    sandbox: Sandbox,
    /// Those of the listeners in their order, then the controller's.
    ports: [u16; 5],
    authority: Authority,
    java_options: &'static [&'static str],
    topics: AtomicU32,
}

impl Kafka {
    /// This process's common broker.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(Kafka::start);
        &SHARED
    }

    /// A broker that is small and quick to start.
    pub fn start() -> Self {
        Self::start_with(&["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
    }

    /// A broker with the heap and the compiler that it has in production.
    pub fn start_at_full_speed() -> Self {
        Self::start_with(&["-Xms1g", "-Xmx1g"])
    }

    fn start_with(java_options: &'static [&'static str]) -> Self {
        let attempt = || {
            let kafka = Self {
                sandbox: Sandbox::for_java(),
                ports: array::from_fn(|_| free_port()),
                authority: Authority::new("kafka root"),
                java_options,
                topics: AtomicU32::new(0),
            };
            kafka.configure();
            kafka.format();
            kafka.launch().map(|()| kafka)
        };
        // Another process may snatch a port while Java starts.
        attempt().or_else(|_| attempt()).unwrap_or_else(|log| panic!("no broker:\n{log}"))
    }

    /// `host:port` of the listener without security.
    pub fn address(&self) -> String {
        self.address_of(Listener::Plain)
    }

    pub fn address_of(&self, listener: Listener) -> String {
        format!("127.0.0.1:{}", self.ports[listener as usize])
    }

    /// What signed the broker's certificate, and signs those of its clients.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// A name that no topic has, and that no other name from here begins with.
    pub fn unused_name(&self) -> String {
        format!("topic{:04}", self.topics.fetch_add(1, Ordering::Relaxed))
    }

    /// A new, empty topic.
    pub fn topic(&self, partitions: i32) -> Topic {
        self.topic_named(&self.unused_name(), partitions, &[])
    }

    pub fn topic_named(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        Topic::create(self.address(), name, partitions, settings)
    }

    /// Runs a class of `org.apache.kafka.tools` against this broker, and gives what it prints.
    pub fn tool(&self, class: &str, arguments: &[&str]) -> String {
        let mut tool = self.java(&format!("org.apache.kafka.tools.{class}"));
        output_of(tool.args(["--bootstrap-server", &self.address()]).args(arguments))
    }

    /// Shuts down cleanly.
    pub fn stop(&self) {
        self.sandbox.stop(Signal::SIGTERM);
    }

    /// Stops at once: the next start has to recover.
    pub fn crash(&self) {
        self.sandbox.stop(Signal::SIGKILL);
    }

    /// Starts again on the same ports, after stopping if it is running.
    pub fn restart(&self) {
        self.stop();
        self.launch().unwrap_or_else(|log| panic!("no restart:\n{log}"));
    }

    fn configure(&self) {
        let identity = self.authority.issue("kafka", &["127.0.0.1"]);
        self.sandbox.write("identity.pem", &(identity.key + &identity.certificate));
        self.sandbox.write("root.pem", &self.authority.root());

        let names = ["PLAINTEXT", "SSL", "MUTUAL", "SASL", "CONTROLLER"].iter().zip(self.ports);
        let listeners: Vec<_> =
            names.map(|(name, port)| format!("{name}://127.0.0.1:{port}")).collect();
        let login = |mechanism: &str, module: &str| {
            let module = format!("org.apache.kafka.common.security.{module}");
            format!("listener.name.sasl.{mechanism}.sasl.jaas.config={module};")
        };
        let settings = [
            SETTINGS.to_owned(),
            format!("listeners={}", listeners.join(",")),
            format!("controller.quorum.voters=1@127.0.0.1:{}", self.ports[4]),
            login("plain", &format!("plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\"")),
            login("scram-sha-256", "scram.ScramLoginModule required"),
            login("scram-sha-512", "scram.ScramLoginModule required"),
        ];
        self.sandbox.write("server.properties", &settings.join("\n"));
    }

    fn format(&self) {
        let mut tool = self.java("kafka.tools.StorageTool");
        let cluster: String = std::iter::repeat_with(fastrand::alphabetic).take(21).collect();
        tool.args(["format", "--config=server.properties", &format!("--cluster-id={cluster}A")]);
        for bits in [256, 512] {
            tool.args(["-S", &format!("SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]")]);
        }
        output_of(&mut tool);
    }

    fn launch(&self) -> Result<(), String> {
        self.sandbox.write("log", "");
        let mut broker = self.java("kafka.Kafka");
        self.sandbox.start(broker.arg("server.properties"), |_| self.sandbox.log().contains(READY))
    }

    fn java(&self, class: &str) -> Command {
        let mut java = java::with_kafka(&self.sandbox);
        java.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info");
        java.args(self.java_options).arg(class);
        java
    }
}

fn output_of(java: &mut Command) -> String {
    let output = java.output().expect("java should start");
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}
