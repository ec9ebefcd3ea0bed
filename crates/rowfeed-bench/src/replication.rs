//! Times a mirror beside PostgreSQL's own ways to do the same, between the same two servers.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rowfeed_testkit::events::COLUMNS;
use rowfeed_testkit::{Database, Postgres, wait_until};

use crate::Result;
use crate::measure::{Meter, Sample};
use crate::runner::{Pair, connect};

const POLL: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(600);
const ROWS_PER_SCALE: i64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Scenario {
    /// A backlog of events, inserted a thousand to a transaction.
    LargeTransactions,
    /// A backlog of pgbench's transaction: three updates and an insert, which count as four rows.
    SmallTransactions,
    FirstCopy,
}

/// One run's databases, all new.
pub struct Trial<'a> {
    rowfeed: &'a Path,
    folder: &'a Path,
    source: Database,
    mirror: Database,
    /// Where PostgreSQL's own means put the rows.
    peer: Database,
}

impl<'a> Trial<'a> {
    pub fn new(rowfeed: &'a Path, folder: &'a Path, source: &Postgres, target: &Postgres) -> Self {
        let (source, mirror, peer) = (source.database(), target.database(), target.database());
        Self { rowfeed, folder, source, mirror, peer }
    }

    /// `events` is a binary COPY of `rows` events.
    pub fn run(&self, scenario: Scenario, rows: i64, events: &Path) -> Result<Pair> {
        let pair = match scenario {
            Scenario::LargeTransactions => self.large_transactions(rows, events),
            Scenario::SmallTransactions => self.small_transactions(rows),
            Scenario::FirstCopy => self.first_copy(events),
        };
        let pair = pair.and_then(|pair| self.check_rows().map(|()| pair));
        self.clear()?;
        pair
    }

    fn large_transactions(&self, rows: i64, events: &Path) -> Result<Pair> {
        self.source.try_sql(&format!("CREATE TABLE events ({COLUMNS}, PRIMARY KEY (id))"))?;
        self.start_following()?;
        self.source.try_sql(
            "CREATE SCHEMA aside; CREATE UNLOGGED TABLE aside.events (LIKE events INCLUDING ALL)",
        )?;
        copy_in(&self.source, "aside.events", File::open(events)?)?;
        self.catch_up(&format!(
            "FOR low IN 1..{rows} BY 1000 LOOP
                 INSERT INTO events SELECT * FROM aside.events WHERE id >= low AND id < low + 1000;
                 COMMIT;
             END LOOP"
        ))
    }

    fn small_transactions(&self, rows: i64) -> Result<Pair> {
        let scale = (rows / ROWS_PER_SCALE).max(1);
        let mut pgbench = self.source.pgbench();
        succeed(pgbench.args(["--initialize", "--init-steps=dtGvp", &format!("--scale={scale}")]))?;
        self.source.try_sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")?;
        self.start_following()?;
        // The server writes this backlog many times sooner than pgbench would.
        self.catch_up(&format!(
            "FOR n IN 1..{rows} / 4 LOOP DECLARE
                 account int := 1 + floor(random() * {scale} * {ROWS_PER_SCALE});
                 teller int := 1 + floor(random() * {scale} * 10);
                 branch int := 1 + floor(random() * {scale});
                 amount int := random() * 10000 - 5000;
             BEGIN
                 UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
                 UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
                 UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
                 INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());
                 COMMIT;
             END; END LOOP"
        ))
    }

    fn first_copy(&self, events: &Path) -> Result<Pair> {
        self.source.try_sql(&format!("CREATE TABLE events ({COLUMNS}, PRIMARY KEY (id))"))?;
        self.source.copy_to(&self.peer);
        copy_in(&self.source, "events", File::open(events)?)?;
        self.source.try_sql("VACUUM ANALYZE")?;

        self.settle()?;
        let start = Instant::now();
        let mut psql = self.source.psql();
        psql.args(["--command", "COPY events TO STDOUT BINARY"]).stdout(Stdio::piped());
        let mut reader = psql.spawn()?;
        let copied = copy_in(&self.peer, "events", reader.stdout.take().ok_or("no pipe")?);
        reader.wait()?;
        copied?;
        let baseline = Sample { seconds: start.elapsed().as_secs_f64(), ..Sample::default() };

        self.settle()?;
        Ok(Pair { subject: self.start_rowfeed()?.wait(0)?, baseline })
    }

    /// Gives both targets the source's tables as they are, and a slot that waits for more.
    fn start_following(&self) -> Result<()> {
        self.source.try_sql("CREATE TABLE finish (id int PRIMARY KEY)")?;
        self.source.copy_to(&self.peer);
        self.start_rowfeed()?.wait(0)?;
        self.source.try_sql("CREATE PUBLICATION peer FOR TABLES IN SCHEMA public")?;
        self.peer.try_sql(&format!(
            "CREATE SUBSCRIPTION peer CONNECTION '{}' PUBLICATION peer
             WITH (binary, copy_data = false, enabled = false)",
            self.source.url()
        ))?;
        for target in [&self.mirror, &self.peer] {
            target.try_sql("VACUUM ANALYZE")?;
        }
        Ok(())
    }

    /// Runs `backlog`, which is PL/pgSQL, and has each side catch up on it in turn.
    fn catch_up(&self, backlog: &str) -> Result<Pair> {
        self.source.try_sql(&format!("DO $$ BEGIN {backlog}; END $$"))?;
        self.source.try_sql("INSERT INTO finish VALUES (1)")?;

        self.settle()?;
        let mut client = connect(&self.peer)?;
        let start = Instant::now();
        client.batch("ALTER SUBSCRIPTION peer ENABLE")?;
        let seconds = finish(&self.peer, start, || false)?;
        let baseline = Sample { seconds, ..Sample::default() };
        client.batch("ALTER SUBSCRIPTION peer DISABLE")?;

        self.settle()?;
        let (start, mut rowfeed) = (Instant::now(), self.start_rowfeed()?);
        let seconds = finish(&self.mirror, start, || rowfeed.has_ended());
        let sample = rowfeed.wait(0)?;
        Ok(Pair { subject: Sample { seconds: seconds?, ..sample }, baseline })
    }

    fn start_rowfeed(&self) -> Result<Meter> {
        let mut rowfeed = Command::new(self.rowfeed);
        rowfeed.env("HOME", self.folder).args(["load", &self.source.url(), "--once"]);
        rowfeed.args(["--tables", "public.*", "--to", &self.mirror.url()]);
        Meter::start(&rowfeed, self.folder)
    }

    /// Leaves neither server any work from before.
    fn settle(&self) -> Result<()> {
        self.source.try_sql("CHECKPOINT")?;
        Ok(self.peer.try_sql("CHECKPOINT").map(drop)?)
    }

    fn check_rows(&self) -> Result<()> {
        let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
        for table in self.source.try_sql(tables)?.lines() {
            let query =
                format!("SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t");
            let expected = self.source.try_sql(&query)?;
            for target in [&self.peer, &self.mirror] {
                let found = target.try_sql(&query).unwrap_or_else(|_| "missing".to_owned());
                if found != expected {
                    return Err(format!("{table} is {found}, beside {expected}").into());
                }
            }
        }
        Ok(())
    }

    /// Frees the disk and the slots.
    fn clear(&self) -> Result<()> {
        self.peer.try_sql("DROP SUBSCRIPTION IF EXISTS peer")?;
        let active = "SELECT FROM pg_replication_slots WHERE active";
        wait_until("idle slots", || self.source.sql(&format!("SELECT EXISTS ({active})")) == "f");
        for database in [&self.source, &self.mirror, &self.peer] {
            let name = database.name();
            database.try_sql(&format!("\\connect postgres\nDROP DATABASE {name} (FORCE)"))?;
        }
        Ok(())
    }
}

/// The seconds from `start` until the backlog's last row shows in `target`.
fn finish(target: &Database, start: Instant, mut has_ended: impl FnMut() -> bool) -> Result<f64> {
    let mut client = connect(target)?;
    loop {
        let is_hopeless = has_ended() || start.elapsed() > PATIENCE;
        if !client.query("SELECT id FROM finish", &[])?.rows.is_empty() {
            return Ok(start.elapsed().as_secs_f64());
        }
        if is_hopeless {
            return Err("the last row never came".into());
        }
        sleep(POLL);
    }
}

fn copy_in(database: &Database, table: &str, data: impl Into<Stdio>) -> Result<()> {
    let statement = format!("COPY {table} FROM STDIN BINARY");
    succeed(database.psql().args(["--command", &statement]).stdin(data))
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr)?.into()) }
}
