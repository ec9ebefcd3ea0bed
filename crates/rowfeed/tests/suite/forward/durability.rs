//! A sender that resends whatever is not acked, against kills, an outage and a full spool.
//!
//! `ROWFEED_KILLS` (4) and `ROWFEED_OUTAGE_SECONDS` (1) say how much each job has to bear.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use rowfeed_testkit::forward::{ack, array, event_time, packed};
use rowfeed_testkit::{Postgres, free_port};
use serde_json::json;

use super::{listening, wait_for_note, write_job};
use crate::crash::ledger::Ledger;
use crate::crash::{committed, random, setting};
use crate::support::{Running, Scene, binary};

const CHUNKS_IN_FLIGHT: usize = 4;
const CHUNK_RECORDS: u64 = 50;
/// How far the sender may run ahead of the database, unless it is to fill the spool.
const BACKLOG: u64 = 5000;

const PGDIST_CONFIG: &str = r#"
<source>
  type forward
  bind 127.0.0.1
  port LISTEN_PORT
</source>
<match ledger>
  type pgdist
  host 127.0.0.1
  port DATABASE_PORT
  username postgres
  database DATABASE_NAME
  table_moniker {|record|"events"}
  insert_filter {|r|[r["id"],r["k"],r["qty"],r["payload"],r["late"]]}
  columns id,k,qty,payload,late
  values $1,$2,$3,$4,$5
  file_moniker {|table|"FOLDER/"+table+".tsv"}
  sequence_moniker {|table|"FOLDER/"+table+".seq"}
</match>
"#;

/// Issues a ledger's records in chunks, on a thread, and moves on only as they are acked.
struct Sender {
    progress: Arc<Progress>,
    thread: JoinHandle<Ledger>,
}

#[derive(Default)]
struct Progress {
    /// Nothing new is issued once this many records are acked.
    allowed: AtomicU64,
    acked: AtomicU64,
    resent: AtomicU64,
    is_finishing: AtomicBool,
}

impl Sender {
    fn start(mut ledger: Ledger, port: u16) -> Self {
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let thread = thread::spawn(move || {
            let (mut unacked, mut stream) = (Vec::new(), None);
            // If the test has failed, nobody is left to ack.
            while Arc::strong_count(&shared) > 1 {
                if unacked.is_empty() && shared.is_finishing.load(SeqCst) {
                    break;
                } else if unacked.is_empty() && ledger.issued() < shared.allowed.load(SeqCst) {
                    unacked.extend((0..CHUNKS_IN_FLIGHT).map(|_| chunk(&mut ledger)));
                }
                if unacked.is_empty() || deliver(&mut stream, port, &mut unacked, &shared).is_err()
                {
                    sleep(Duration::from_millis(5));
                }
            }
            ledger
        });
        Self { progress, thread }
    }

    fn acked(&self) -> u64 {
        self.progress.acked.load(SeqCst)
    }

    fn allow(&self, records: u64) {
        self.progress.allowed.store(records, SeqCst);
    }
}

/// A chunk's id, and its message.
fn chunk(ledger: &mut Ledger) -> (String, Vec<u8>) {
    let id = format!("chunk {}", ledger.issued());
    let records = ledger.issue(CHUNK_RECORDS);
    let entries = records.iter().flat_map(|it| array(&[event_time(9, 0), it.msgpack()]));
    let message = packed("ledger", &entries.collect::<Vec<_>>(), &json!({ "chunk": id }));
    (id, message)
}

fn deliver(
    kept: &mut Option<TcpStream>,
    port: u16,
    unacked: &mut Vec<(String, Vec<u8>)>,
    progress: &Progress,
) -> io::Result<()> {
    let mut stream = match kept.take() {
        Some(stream) => stream,
        None => TcpStream::connect(("127.0.0.1", port))
            .inspect(|_| _ = progress.resent.fetch_add(unacked.len() as u64, SeqCst))?,
    };
    stream.set_nodelay(true)?;
    unacked.iter().try_for_each(|(_, message)| stream.write_all(message))?;
    while let Some((id, _)) = unacked.first() {
        let mut answer = ack(id);
        stream.read_exact(&mut answer)?;
        assert_eq!(answer, ack(id));
        unacked.remove(0);
        progress.acked.fetch_add(CHUNK_RECORDS, SeqCst);
    }
    *kept = Some(stream);
    Ok(())
}

/// A job, a server of its own, and a sender.
struct Trial {
    job: &'static str,
    sender: Sender,
    scene: Scene,
    server: Postgres,
}

impl Trial {
    fn new(job: &'static str, write: impl FnOnce(&Scene) -> u16) -> Self {
        let (server, ledger) = (Postgres::start(), Ledger::new().padded(100));
        let scene = Scene::on(server.database());
        ledger.create_table(&scene);
        Self { job, sender: Sender::start(ledger, write(&scene)), scene, server }
    }

    fn native(listen: serde_json::Value) -> Self {
        Self::new("job.yml", |scene| write_job(scene, json!({ "extra": "add", "listen": listen })))
    }

    fn pgdist() -> Self {
        Self::new("fluent.conf", |scene| {
            scene.sql("ALTER TABLE events ADD late int, ADD seq serial UNIQUE");
            let port = free_port();
            let config = PGDIST_CONFIG
                .replace("LISTEN_PORT", &port.to_string())
                .replace("DATABASE_PORT", &scene.database().port().to_string())
                .replace("DATABASE_NAME", scene.database().name())
                .replace("FOLDER/", scene.path("").to_str().unwrap());
            scene.write("fluent.conf", config);
            port
        })
    }

    fn start(&self) -> Running {
        listening(self.scene.rowfeed("run").args([self.job]).spawn())
    }

    /// Keeps the sender busy until the database has this many more records.
    fn work(&self, running: &mut Running, records: u64) {
        let goal = committed(&self.scene) + records;
        running.wait_until("make progress", |_| {
            let committed = committed(&self.scene);
            self.sender.allow(committed + BACKLOG);
            committed >= goal
        });
    }

    /// Each kill comes while the sender is at work: soon after the start, or soon after a commit.
    fn bear_kills(&self) {
        let mut random = random();
        for _ in 0..setting("ROWFEED_KILLS", 4) {
            let mut running = self.start();
            self.work(&mut running, random.u64(..3).min(1));
            self.sender.allow(u64::MAX);
            sleep(Duration::from_micros(random.u64(..150_000)));
            assert_eq!(running.kill().code, None);
            self.sender.allow(0);
        }
    }

    /// Records are acked all through the outage, and across a kill in the midst of it.
    fn bear_outage(&self) -> Running {
        let mut running = self.start();
        self.work(&mut running, 1);
        self.server.crash();
        for is_killed in [true, false] {
            let end =
                Instant::now() + Duration::from_secs(setting("ROWFEED_OUTAGE_SECONDS", 1)) / 2;
            while Instant::now() < end {
                let goal = self.sender.acked() + 1;
                self.sender.allow(goal);
                running.wait_until("ack in an outage", |_| self.sender.acked() >= goal);
                sleep(Duration::from_millis(100));
            }
            if is_killed {
                running.kill();
                running = self.start();
            }
        }
        self.server.restart();
        self.work(&mut running, 1);
        running
    }

    /// Stops the database, and sends until the spool is full and acks have ceased.
    fn fill_spool(&self, running: &mut Running) {
        self.server.stop();
        self.sender.allow(u64::MAX);
        wait_for_note(running, "senders are held back");
        running.wait_until("withhold acks", |_| {
            let acked = self.sender.acked();
            sleep(Duration::from_millis(300));
            acked == self.sender.acked()
        });
        self.sender.allow(0);
    }

    fn audit(self, mut running: Running) {
        let Self { job, sender: Sender { progress, thread }, scene, .. } = &self;
        progress.is_finishing.store(true, SeqCst);
        running.wait_until("ack every chunk", |_| thread.is_finished());
        let records = self.sender.acked();
        running.wait_until("commit every record", |_| committed(scene) >= records);
        let is_mirrored = *job == "fluent.conf";
        if is_mirrored {
            let last = scene.sql("SELECT max(seq) FROM events");
            let cursor = || fs::read_to_string(scene.path("events.seq")).unwrap_or_default();
            running.wait_until("mirror every row", |_| cursor().trim() == last);
        }
        let outcome = running.stop();
        assert!(matches!(outcome.code, Some(0 | 3)), "{outcome}");
        println!("{job}: {records} records, {} chunks resent", progress.resent.load(SeqCst));
        if is_mirrored {
            let rows = scene.sql("SELECT * FROM events ORDER BY seq");
            let rows = rows.replace('|', "\t").replace("NULL", r"\N") + "\n";
            let mirror = fs::read_to_string(scene.path("events.tsv")).unwrap();
            mirror.lines().zip(rows.lines()).for_each(|(line, row)| assert_eq!(line, row));
            assert_eq!(mirror.len(), rows.len());
        }
        self.sender.thread.join().unwrap().audit(&self.scene);
    }
}

#[test]
fn a_native_job_bears_kills_and_an_outage() {
    let trial = Trial::native(json!({}));
    trial.bear_kills();
    let running = trial.bear_outage();
    trial.audit(running);
}

#[test]
fn a_pgdist_config_and_its_mirror_bear_kills_and_an_outage() {
    let trial = Trial::pgdist();
    trial.bear_kills();
    let running = trial.bear_outage();
    trial.audit(running);
}

#[test]
fn a_spool_at_its_limit_withholds_acks() {
    let trial = Trial::native(json!({ "spool_bytes": 500_000 }));
    let mut running = trial.start();
    trial.work(&mut running, 1);
    trial.fill_spool(&mut running);
    running.kill();
    let mut running = trial.start();
    trial.server.restart();
    trial.work(&mut running, 2 * BACKLOG);
    trial.audit(running);
}

/// No file may pass a megabyte, so the spool's writes fail as on a full disk, some halfway through.
fn bear_full_disk(trial: Trial) {
    let limited = "-c 'trap \"\" XFSZ; ulimit -f 1000; exec \"$0\" run \"$1\"'";
    let limited =
        trial.scene.command(Path::new("bash"), limited).args([binary(), trial.job.into()]);
    let mut running = listening(limited.spawn());
    trial.fill_spool(&mut running);
    trial.server.restart();
    let acked = trial.sender.acked();
    running.wait_until("find room again", |_| trial.sender.acked() > acked);
    running.kill();
    let mut running = trial.start();
    trial.work(&mut running, 2 * BACKLOG);
    trial.audit(running);
}

#[test]
fn a_native_job_bears_a_full_disk() {
    bear_full_disk(Trial::native(json!({})));
}

#[test]
fn a_pgdist_config_and_its_mirror_bear_a_full_disk() {
    bear_full_disk(Trial::pgdist());
}
