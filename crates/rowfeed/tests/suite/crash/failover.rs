//! The primary turns read-only under an open connection, and its successor lacks the last commits.

use rowfeed_testkit::Postgres;

use super::ledger::Ledger;
use super::record::{Record, json_lines};
use super::{FOLLOW, FOLLOW_STDIN, assert_complete, files, wait_for_all};
use crate::support::{Running, Scene};

struct Cluster {
    old: Scene,
    new: Scene,
    _servers: [Postgres; 2],
}

impl Cluster {
    fn start() -> Self {
        let servers = [Postgres::start(), Postgres::start()];
        let [old, new] = servers.each_ref().map(|server| Scene::on(server.database()));
        Self { old, new, _servers: servers }
    }

    /// Follows three deliveries: one that both servers get, one that only the old primary gets,
    /// and one that finds it read-only.
    fn fail_over(
        &self,
        command: &str,
        deliver: impl Fn(&mut Running, &[Record]),
    ) -> (Running, Ledger) {
        let (old, new) = (self.old.database(), self.new.database());
        let hosts = format!("127.0.0.1:{},127.0.0.1:{}", old.port(), new.port());
        let url =
            format!("postgres://postgres@{hosts}/{}?target_session_attrs=read-write", old.name());
        let mut ledger = files::prepare(&self.old, Ledger::new(), 0);
        let mut running = self.old.rowfeed(&format!("{command} --to {url}")).spawn();

        deliver(&mut running, &ledger.issue(1000));
        wait_for_all(&mut running, &ledger, &self.old);
        old.copy_to(new);
        deliver(&mut running, &ledger.issue(1000));
        wait_for_all(&mut running, &ledger, &self.old);

        old.sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
        running
            .wait_until("a read-only primary", |_| old.sql("SHOW transaction_read_only") == "on");
        deliver(&mut running, &ledger.issue(1000));
        running.wait_until("be refused", |it| it.stderr().contains("25006"));
        (running, ledger)
    }
}

#[test]
fn a_file_is_taken_up_where_the_new_primary_stands() {
    let cluster = Cluster::start();
    let (mut running, ledger) =
        cluster.fail_over(FOLLOW, |_, records| cluster.old.append(files::LOG, json_lines(records)));
    wait_for_all(&mut running, &ledger, &cluster.new);
    assert_complete(&running.stop(), &ledger, &cluster.new);
    ledger.first(2000).audit(&cluster.old);
}

#[test]
fn a_pipe_that_cannot_go_back_so_far_reports_the_gap() {
    let cluster = Cluster::start();
    let (running, _) = cluster.fail_over(FOLLOW_STDIN, |it, records| it.send(json_lines(records)));
    running.wait().exits(1).says("stdin");
}
