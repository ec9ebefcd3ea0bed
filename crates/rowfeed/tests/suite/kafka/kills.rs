//! Three instances share twelve partitions while they are killed and frozen, and while the broker
//! and the database restart.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rowfeed_testkit::Postgres;
use rowfeed_testkit::kafka::{Kafka, Message, Topic};

use super::follow;
use crate::crash::ledger::Ledger;
use crate::crash::{committed, random, setting};
use crate::support::{Running, Scene};

const PARTITIONS: u64 = 12;
const QUERY: &str = "SELECT *, meta('partition') AS part, meta('offset') AS place FROM input";
/// One freeze, one restart of the database and one of the broker come with this many kills.
const KILLS_PER_ROUND: u64 = 10;

#[derive(Debug, Default)]
struct Tally {
    kills: u64,
    /// These come on top: the victim's group was still rebalancing after a kill.
    kills_in_rebalance: u64,
    freezes: u64,
    database_restarts: u64,
    broker_restarts: u64,
}

struct Fleet<'a> {
    scene: &'a Scene,
    topic: &'a Topic,
    /// With their client ids, which are never used twice, oldest first.
    instances: Vec<(String, Running)>,
    started: u64,
}

impl Fleet<'_> {
    fn add(&mut self) {
        let name = format!("{:06}", self.started);
        let flags = format!("--group fleet -X client.id={name} --extra add --sql \"{QUERY}\"");
        self.instances.push((name, follow(self.scene, self.topic, &flags)));
        self.started += 1;
    }

    fn replace(&mut self, index: usize) {
        let outcome = self.instances.remove(index).1.kill();
        assert_eq!(outcome.code, None, "{outcome}");
        self.add();
    }

    /// Freezes an instance until the others have all of its partitions.
    fn freeze(&mut self, index: usize) {
        let mut frozen = self.instances.remove(index);
        frozen.1.signal(Signal::SIGSTOP);
        self.settle();
        frozen.1.signal(Signal::SIGCONT);
        self.instances.insert(index, frozen);
    }

    /// Waits until the group is the running instances, and every partition has moved on since.
    fn settle(&mut self) {
        let (scene, topic) = (self.scene, self.topic);
        let names = Vec::from_iter(self.instances.iter().map(|(name, _)| name.clone()));
        self.wait_until("form a group", || topic.members("fleet") == names);
        let ends = topic.ends();
        let beyond = (0..).zip(ends).map(|(partition, end)| format!("({partition}, {end})"));
        let moved = format!(
            "(VALUES {}) AS was (part, place) WHERE place <= (SELECT max(place) FROM events \
             WHERE events.part = was.part)",
            Vec::from_iter(beyond).join(", ")
        );
        self.wait_until("load every partition", || scene.count(&moved) == PARTITIONS);
    }

    /// No instance may end by itself meanwhile.
    fn wait_until(&mut self, what: &str, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            let has_lost_one = self.instances.iter_mut().any(|(_, running)| running.has_ended());
            if has_lost_one || start.elapsed() > Duration::from_secs(120) {
                let outcomes = self.instances.drain(..).map(|(_, it)| it.kill().to_string());
                panic!("they never came to {what}:\n{}", Vec::from_iter(outcomes).join("\n"));
            }
            sleep(Duration::from_millis(100));
        }
    }
}

/// Sends 2,000 records a second until the channel closes. A record's id tells its place.
fn produce(topic: &Topic, mut ledger: Ledger, going_on: &Receiver<()>) -> Ledger {
    let producer = topic.producer(&[]);
    while going_on.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
        for record in ledger.issue(20) {
            let partition = (record.id % PARTITIONS) as i32;
            producer.queue(&Message::new(record.json_line()).partition(partition));
        }
    }
    producer.send([]);
    ledger
}

fn torment(fleet: &mut Fleet<'_>, kafka: &Kafka, database: &Postgres) -> Tally {
    let (mut random, mut tally) = (random(), Tally::default());
    for round in 0..setting("ROWFEED_KILLS", 5) {
        fleet.settle();
        sleep(Duration::from_millis(random.u64(..200)));
        fleet.replace(random.usize(..3));
        tally.kills += 1;
        match round % KILLS_PER_ROUND {
            0 | 6 | 8 => {
                sleep(Duration::from_millis(random.u64(..4000)));
                fleet.replace(random.usize(..3));
                tally.kills_in_rebalance += 1;
            }
            1 => {
                fleet.settle();
                fleet.freeze(random.usize(..3));
                tally.freezes += 1;
            }
            2 => {
                if tally.database_restarts.is_multiple_of(2) {
                    database.crash();
                }
                database.restart();
                tally.database_restarts += 1;
            }
            3 => {
                // An instance that is only starting gives up on a broker that is away.
                fleet.settle();
                if tally.broker_restarts.is_multiple_of(2) {
                    kafka.crash();
                }
                kafka.restart();
                tally.broker_restarts += 1;
            }
            _ => {}
        }
    }
    fleet.settle();
    tally
}

#[test]
fn three_instances_load_every_offset_once_whatever_fails() {
    let (kafka, database) = (Kafka::start(), Postgres::start());
    let (scene, topic) = (Scene::on(database.database()), kafka.topic(PARTITIONS as i32));
    let ledger = Ledger::new();
    ledger.create_table(&scene);
    scene.sql(
        "ALTER TABLE events ADD part int, ADD place int; CREATE INDEX ON events (part, place)",
    );
    let mut fleet = Fleet { scene: &scene, topic: &topic, instances: Vec::new(), started: 0 };
    (0..3).for_each(|_| fleet.add());

    let start = Instant::now();
    let (ledger, tally) = thread::scope(|scope| {
        let (topic, (producing, going_on)) = (&topic, mpsc::channel());
        let producer = scope.spawn(move || produce(topic, ledger, &going_on));
        let tally = torment(&mut fleet, &kafka, &database);
        drop(producing);
        (producer.join().unwrap(), tally)
    });
    fleet.wait_until("commit every record", || committed(&scene) >= ledger.issued());
    let ends = Vec::from_iter(topic.ends().into_iter().map(Some));
    fleet.wait_until("copy their offsets", || topic.committed("fleet") == ends);
    for (_, running) in fleet.instances {
        let outcome = running.stop();
        assert!(matches!(outcome.code, Some(0 | 3)), "{outcome}");
    }

    ledger.audit(&scene);
    assert_eq!(committed(&scene), ledger.issued());
    assert_eq!(scene.count(&format!("events WHERE id <> place * {PARTITIONS} + part")), 0);
    println!("{} offsets, each once, in {:.0?}: {tally:?}", ledger.issued(), start.elapsed());
}
