//! `kill -9` and database crashes at random moments of a load.

use rowfeed_testkit::{Options, Postgres, wait_until};

use super::ledger::Ledger;
use super::pace::Pace;
use super::{LOAD, committed, positions_total, setting};
use crate::support::{Counts, Scene};

const UPSERT: &str = "load in --table events --extra add --mode upsert";
/// The tests that share `ROWFEED_KILLS`.
const KILLING_TESTS: u64 = 5;
/// Then come an audit and a fresh table, which keeps long runs small.
const KILLS_PER_ROUND: u64 = 10;

/// Where kills or crashes have landed.
#[derive(Default)]
struct Tally {
    /// Before the process had claimed a file.
    starting: u64,
    before_commit: u64,
    after_commit: u64,
    /// With everything committed.
    too_late: u64,
    records: u64,
}

impl Tally {
    fn mid_load(&self) -> u64 {
        self.before_commit + self.after_commit
    }

    /// Starting over is easy: some blow must leave a load to be taken up in its middle.
    fn falls_short_of(&self, goal: u64) -> bool {
        self.mid_load() < goal || self.after_commit == 0
    }
}

/// Kills `command` until enough kills have landed mid-load. It runs in the first of the scenes,
/// and loads them all.
fn survives_kills(
    name: &str,
    command: &str,
    adapt: fn(Ledger) -> Ledger,
    scenes: impl Fn() -> Vec<Scene>,
) {
    let wanted = setting("ROWFEED_KILLS", 15).div_ceil(KILLING_TESTS);
    let (mut pace, mut tally) = (Pace::new(), Tally::default());
    while tally.mid_load() < wanted {
        let (scenes, mut ledger) = (scenes(), adapt(pace.ledger()));
        scenes.iter().for_each(|scene| ledger.create_table(scene));
        let goal = wanted.min(tally.mid_load() + KILLS_PER_ROUND);
        while tally.falls_short_of(goal) {
            kill_once(command, &scenes, &mut ledger, &mut pace, &mut tally);
        }
        let last = scenes[0].run(command);
        assert!(matches!(last.code, Some(0 | 3)), "{last}");
        for scene in &scenes {
            ledger.audit(scene);
            assert_eq!(committed(scene), ledger.issued());
            assert_eq!(positions_total(scene, "rejected"), ledger.counts().rejected);
        }
        tally.records += ledger.issued();
    }
    let Tally { starting, before_commit, after_commit, too_late, records } = tally;
    println!(
        "{name}: {records} records, each once, through {} kills mid-load ({before_commit} before \
         the process's first commit, {after_commit} after), {starting} at start-up and \
         {too_late} too late",
        tally.mid_load(),
    );
}

fn kill_once(
    command: &str,
    scenes: &[Scene],
    ledger: &mut Ledger,
    pace: &mut Pace,
    tally: &mut Tally,
) {
    let progress = || scenes.iter().map(committed).min().unwrap();
    let claims = || positions_total(&scenes[0], "epoch");
    let (before, claims_before) = (progress(), claims());
    pace.top_up(&scenes[0], ledger, before);

    let mut running = scenes[0].rowfeed(command).spawn();
    let was_running = pace.let_run(&mut running);
    let outcome = running.kill();
    assert!(matches!(outcome.code, None | Some(0 | 3)), "{outcome}");

    let after = progress();
    *match after {
        _ if after == ledger.issued() => &mut tally.too_late,
        _ if after > before => &mut tally.after_commit,
        _ if claims() > claims_before => &mut tally.before_commit,
        _ => &mut tally.starting,
    } += 1;
    if was_running {
        pace.learn(after > before);
    }
}

#[test]
fn appends_to_postgres_survive_kills() {
    survives_kills("append, PostgreSQL", LOAD, |it| it, || vec![Scene::postgres()]);
}

#[test]
fn appends_to_sqlite_survive_kills() {
    survives_kills("append, SQLite", LOAD, |it| it, || vec![Scene::sqlite()]);
}

#[test]
fn upserts_to_postgres_survive_kills() {
    survives_kills("upsert, PostgreSQL", UPSERT, Ledger::keyed, || vec![Scene::postgres()]);
}

#[test]
fn upserts_to_sqlite_survive_kills() {
    survives_kills("upsert, SQLite", UPSERT, Ledger::keyed, || vec![Scene::sqlite()]);
}

#[test]
fn two_outputs_in_two_databases_survive_kills() {
    let scenes = || {
        let scenes = vec![Scene::postgres(), Scene::sqlite()];
        scenes[0]
            .write("job.yml", super::job_with_outputs("in", &[scenes[0].url(), scenes[1].url()]));
        scenes
    };
    survives_kills("two databases", "run job.yml", |it| it, scenes);
}

#[test]
fn a_load_carries_on_through_database_crashes() {
    const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'";
    let server = Postgres::start_with(&Options { fsync: true, ..Options::default() });
    let (scene, mut pace) = (Scene::on(server.database()), Pace::new());
    let mut ledger = pace.ledger();
    ledger.create_table(&scene);

    let wanted = setting("ROWFEED_CRASHES", 2);
    let (mut tally, mut summaries) = (Tally::default(), Vec::new());
    // A process that runs out of work before the next crash is due has a successor.
    while tally.falls_short_of(wanted) {
        let mut before = committed(&scene);
        pace.top_up(&scene, &mut ledger, before);
        let mut running = scene.rowfeed(LOAD).spawn();
        while tally.falls_short_of(wanted) {
            wait_until("a connection", || running.has_ended() || scene.sql(SESSIONS) != "1");
            if !pace.let_run(&mut running) {
                break;
            }
            let said = running.stderr().len();
            server.crash();
            wait_until("it to notice", || {
                running.has_ended() || running.stderr()[said..].contains("waiting: ")
            });
            let has_struck = !running.has_ended();
            if has_struck {
                // It lists the folder anew when it reconnects.
                pace.top_up(&scene, &mut ledger, before);
            }
            server.restart();
            let after = committed(&scene);
            if has_struck {
                *if after > before { &mut tally.after_commit } else { &mut tally.before_commit } +=
                    1;
                pace.learn(after > before);
            }
            before = after;
        }
        let outcome = running.wait();
        assert!(matches!(outcome.code, Some(0 | 3)), "{outcome}");
        summaries.extend(outcome.summaries());
    }
    ledger.audit(&scene);
    assert_eq!(super::total(&summaries), ledger.counts());
    let Counts { loaded, rejected, .. } = ledger.counts();
    println!(
        "{loaded} rows and {rejected} rejects, each once, through {} database crashes mid-load \
         ({} with a commit since the last), in {} processes",
        tally.mid_load(),
        tally.after_commit,
        summaries.len()
    );
}
