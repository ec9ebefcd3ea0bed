//! What the source is like, and all that would keep a job from following it. It changes nothing.

use rowfeed_model::job::Output;
use rowfeed_model::source::Finding;
use rowfeed_model::target::TableName;
use rowfeed_model::{Error, ErrorKind, Result, Stop};
use serde::Deserialize;

use super::Replication;
use super::catalog::{self, Pattern, Table};
use super::events::Framing;
use super::plugin::{PGOUTPUT, Plugin, WAL2JSON};
use super::session::{Session, literal, quote};
use super::slot::{self, PREFIX};
use crate::postgres::client::Settings;

const SERVER: &str = "
    SELECT current_setting('server_version_num')::int / 10000 AS version,
           current_setting('wal_level') AS wal_level,
           pg_postmaster_start_time() AS started_at,
           (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = session_user)
               OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication'
                          AND pg_has_role(oid, 'MEMBER')) AS may_replicate,
           has_database_privilege(current_database(), 'CREATE') AS may_publish,
           current_setting('max_replication_slots')::int
               - (SELECT count(*) FROM pg_replication_slots) AS free_slots,
           current_setting('max_wal_senders')::int
               - (SELECT count(*) FROM pg_stat_replication) AS free_senders,
           (SELECT setting::bigint FROM pg_settings
            WHERE name = 'wal_sender_timeout') AS sender_timeout_millis,
           ARRAY(SELECT slot_name FROM pg_replication_slots
                 WHERE database = current_database()) AS slots";

#[derive(Deserialize)]
pub struct Server {
    version: u32,
    wal_level: String,
    /// Tells it from any other server, even from a copy of itself.
    started_at: String,
    may_replicate: bool,
    may_publish: bool,
    pub free_slots: i64,
    free_senders: i64,
    pub sender_timeout_millis: u64,
    slots: Vec<String>,
}

pub struct Survey<'a> {
    job: &'a Replication,
    pub session: Session,
    pub server: Server,
    pub plugin: Plugin<'a>,
    pub tables: Vec<Table>,
    /// The tables that the job writes in the source's own database, as far as it names them.
    pub written: Vec<TableName>,
    problems: Vec<Error>,
}

impl<'a> Survey<'a> {
    pub fn take(job: &'a Replication, stop: &Stop) -> Result<Self> {
        let (options, mut session) = (&job.options, Session::open(&job.settings, stop)?);
        let server = Server::read(&mut session)?;
        let named = options.slot.as_ref().map(|name| slot::status(&mut session, name));
        let plugin =
            options.plugin.clone().or(named.transpose()?.flatten().and_then(|it| it.plugin));
        let plugin = Plugin::new(plugin.unwrap_or(PGOUTPUT.to_owned()), options, job.is_mirror())?;

        let inward = job.outputs.iter().filter(|output| server.is_target(job, output, stop));
        let inward: Vec<&Output> = inward.collect();
        let written: Vec<_> = inward.iter().filter_map(|output| table_of(output)).collect();
        let choice =
            catalog::choose(&mut session, &options.tables, plugin.needs_tables(), &written)?;
        let tables = catalog::describe(&mut session, choice.oids)?;
        let mut survey =
            Self { job, session, server, plugin, tables, written, problems: choice.problems };
        survey.check_server();
        survey.check_tables();
        survey.check_outputs(&inward);
        Ok(survey)
    }

    /// Fails with all the problems at once, if there are any.
    pub fn approve(self) -> Result<Self> {
        let lasting = self.problems.iter().find(|problem| problem.kind != ErrorKind::Transient);
        match &self.problems[..] {
            [] => Ok(self),
            [only] => Err(only.clone()),
            all => {
                let each = all.iter().map(|problem| format!("\n- {problem}")).collect::<String>();
                let kind = lasting.map_or(ErrorKind::Transient, |problem| problem.kind.clone());
                Err(Error::new(kind, format!("the source cannot be followed yet:{each}")))
            }
        }
    }

    /// What is good to know about a job that can run.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let lacking = self.tables.iter().filter(|it| !it.generated.is_empty());
        lacking.filter(|_| self.plugin.name == PGOUTPUT).map(|table| {
            let columns = table.generated.join(", ");
            format!(
                "the generated columns of {table} are left out, as they are not sent: {columns}"
            )
        })
    }

    pub fn findings(mut self) -> Vec<Finding> {
        if self.problems.is_empty() && self.plugin.name != PGOUTPUT {
            let tried = self.try_plugin();
            self.problems.extend(tried.err());
        }
        let Server { version, free_slots, .. } = self.server;
        let mut findings = Vec::new();
        if self.problems.is_empty() {
            let (source, plugin) = (&self.job.settings, &self.plugin.name);
            let names: Vec<String> = self.tables.iter().map(Table::to_string).collect();
            findings.push(Finding::Fine(format!(
                "{source} is PostgreSQL {version}, and can be followed with {plugin}"
            )));
            if !self.job.options.tables.is_empty() {
                findings.push(Finding::Fine(format!("follows {}", names.join(", "))));
            }
            if free_slots <= 0 {
                let note = "no replication slot is free: the job can only go on with one it has";
                findings.push(Finding::Note(note.to_owned()));
            }
        }
        findings.extend(self.notes().map(Finding::Note));
        findings.extend(self.problems.into_iter().map(Finding::Problem));
        findings
    }

    /// Only a slot can load a plugin. This one is gone within the statement, which may be cut short
    /// since it goes on to wait for every running transaction.
    fn try_plugin(&mut self) -> Result<()> {
        let (name, plugin) = (literal(&slot::random_name()), literal(&self.plugin.name));
        self.session.run("SET statement_timeout = '1s'")?;
        let tried = self.session.run(&format!(
            "SELECT pg_drop_replication_slot(slot_name)
             FROM pg_create_logical_replication_slot({name}, {plugin}, true)"
        ));
        tried.or_else(|error| match error.kind {
            ErrorKind::Transient => Ok(()),
            _ => Err(slot::explain_plugin(error)),
        })
    }

    fn problem(&mut self, problem: impl Into<String>, remedy: impl Into<String>) {
        self.problems.push(Error::fatal(problem).remedy(remedy));
    }

    fn check_server(&mut self) {
        let (job, user) = (self.job, self.job.settings.user());
        let Server { version, may_replicate, may_publish, free_slots, free_senders, .. } =
            self.server;
        if version < 13 {
            self.problem(
                format!("the source is PostgreSQL {version}"),
                "upgrade it to 13 or later",
            );
        }
        if self.server.wal_level != "logical" {
            self.problem(
                format!("the source's wal_level is {}, not logical", self.server.wal_level),
                "run ALTER SYSTEM SET wal_level = logical; and restart the server",
            );
        }
        if !may_replicate {
            let remedy = format!("run ALTER ROLE {} REPLICATION;", quote(user));
            self.problem(format!("the role {user} lacks the REPLICATION right"), remedy);
        }
        let is_its = |slot: &String| match &job.options.slot {
            Some(named) => slot == named,
            None => slot.starts_with(PREFIX),
        };
        // Only the job's position tells whether it has.
        let may_have_slot = self.server.slots.iter().any(is_its);
        if !may_have_slot && free_slots <= 0 {
            self.problems.push(no_free_slot());
        }
        if !may_have_slot && !may_publish && self.plugin.needs_publication() {
            let (database, role) = (quote(job.settings.database()), quote(user));
            let remedy = format!("run GRANT CREATE ON DATABASE {database} TO {role};");
            self.problem(format!("the role {user} may not create a publication"), remedy);
        }
        if free_senders <= 0 {
            let kind = if may_have_slot { ErrorKind::Transient } else { ErrorKind::Fatal };
            let remedy = "raise max_wal_senders and restart the server, or end another replica";
            self.problems
                .push(Error::new(kind, "the source has no free WAL sender").remedy(remedy));
        }
    }

    fn check_tables(&mut self) {
        let (user, is_mirror) = (self.job.settings.user(), self.job.is_mirror());
        let role = quote(user);
        for table in self.tables.iter().filter(|_| self.plugin.needs_tables()) {
            let mut problem = |problem: String, remedy: String| {
                self.problems.push(Error::fatal(problem).remedy(format!("run {remedy};")));
            };
            let name = &table.sql_name;
            let is_published = table.publications.iter().any(|it| it.starts_with(PREFIX));
            if self.plugin.needs_publication() && !table.is_owned && !is_published {
                problem(
                    format!("the role {user} does not own {table}, and so may not publish it"),
                    format!("ALTER TABLE {name} OWNER TO {role}; or GRANT its owner TO {role}"),
                );
            }
            if is_mirror && !table.is_readable {
                let schema = quote(&table.schema);
                problem(
                    format!("the role {user} may not read {table}"),
                    format!(
                        "GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {name} TO {role}"
                    ),
                );
            }
            if is_mirror && table.is_restricted {
                problem(
                    format!("row security hides rows of {table} from the role {user}"),
                    format!("ALTER ROLE {role} BYPASSRLS"),
                );
            }
            self.problems.extend(table.identity_problem());
        }
    }

    /// `inward` are the outputs that write to the source's own database.
    fn check_outputs(&mut self, inward: &[&Output]) {
        let (job, name) = (self.job, self.plugin.name.clone());
        let is_followed = |schema: &String| self.tables.iter().any(|it| it.schema == *schema);
        let can_leave_out = name == WAL2JSON && self.written.len() == inward.len();
        if job.is_mirror() && inward.iter().any(|it| it.schema.as_ref().is_none_or(is_followed)) {
            self.problem(
                "the mirror would be written over the tables that it follows",
                "name another database, or with --schema a schema that is not followed",
            );
        } else if self.plugin.is_raw()
            && job.options.tables.is_empty()
            && !inward.is_empty()
            && !can_leave_out
        {
            self.problem(
                "the job writes to the database that it follows, and would read its own rows",
                "list the tables to follow, or write to another database",
            );
        }
        let is_spread = job.outputs.iter().any(|output| output.to != job.outputs[0].to);
        if self.plugin.is_raw() && self.plugin.framing() == Framing::Unknown && is_spread {
            self.problem(
                format!("{name} does not show where transactions end, as several targets need"),
                "give each target a job and a slot of its own",
            );
        }
    }
}

impl Server {
    fn read(session: &mut Session) -> Result<Self> {
        let server = session.select(SERVER)?.into_iter().next();
        server.ok_or_else(|| Error::fatal("the source does not describe itself"))
    }

    /// Whether an output writes to the database that the job follows, under whatever address.
    fn is_target(&self, job: &Replication, output: &Output, stop: &Stop) -> bool {
        let url = output.to.as_deref().filter(|url| super::is_postgres(url));
        let settings = url.and_then(|url| Settings::parse(url).ok());
        settings.filter(|it| it.database() == job.settings.database()).is_some_and(|settings| {
            // The target may be behind a pooler, so its session must be left as it is.
            let started_at = literal(&self.started_at);
            let sql = format!("SELECT pg_catalog.pg_postmaster_start_time() = {started_at}");
            let answer = Session::plain(&settings, stop).and_then(|mut target| target.row(&sql));
            answer.is_ok_and(|answer| answer == ["t"])
        })
    }
}

/// The table that an output writes, unless its records choose one.
fn table_of(output: &Output) -> Option<TableName> {
    let Pattern { schema, name } = Pattern::parse(output.table.as_ref()?);
    let name = name.filter(|name| !name.contains("{{"))?;
    Some(TableName { schema: schema.or(output.schema.clone()), name })
}

pub fn no_free_slot() -> Error {
    Error::fatal("the source has no free replication slot")
        .remedy("raise max_replication_slots and restart the server, or drop a slot that is unused")
}
