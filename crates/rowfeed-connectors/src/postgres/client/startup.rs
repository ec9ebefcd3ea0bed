//! Opens a session: tries each host and address in turn, with and without TLS as `sslmode` says.

use postgres_protocol::message::frontend;
use rowfeed_model::{Error, ErrorKind, Result, Stop};
use socket2::SockAddr;

use super::settings::{Host, Role, Settings, SslMode};
use super::socket::{self, Patience};
use super::wire::Wire;
use super::{ClientError, ServerError, auth, tls};

pub fn connect(settings: &Settings, stop: &Stop) -> Result<Wire> {
    let outcome = match settings.role {
        Role::PreferStandby => {
            search(settings, Role::Standby, stop).or_else(|_| search(settings, Role::Any, stop))
        }
        role => search(settings, role, stop),
    };
    if outcome.is_err() && stop.is_requested() { Err(Error::stopped()) } else { outcome }
}

/// Finds a server in `role`. As in libpq, one that is reached and refuses us ends the search.
fn search(settings: &Settings, role: Role, stop: &Stop) -> Result<Wire> {
    let mut hosts: Vec<_> = settings.hosts.iter().collect();
    if settings.shuffle_hosts {
        fastrand::shuffle(&mut hosts);
    }
    let mut failures = Vec::new();
    for host in hosts {
        let addresses = socket::addresses(host, &Patience::connecting(settings, stop));
        let addresses = addresses.map_err(|error| failures.push(error.context(host)));
        for address in addresses.unwrap_or_default() {
            match (Attempt { settings, host, address, role, stop }).run() {
                Ok(wire) => return Ok(wire),
                Err(error) if error.kind == ErrorKind::Transient => {
                    failures.push(error.context(host));
                }
                Err(error) => return Err(summarise(vec![error.context(host)])),
            }
        }
    }
    Err(summarise(failures))
}

/// One error for all the failures. If any of them may pass, connecting is worth another try.
fn summarise(mut failures: Vec<Error>) -> Error {
    failures.dedup();
    let passing = failures.iter().any(|failure| failure.kind == ErrorKind::Transient);
    let messages: Vec<_> = failures.iter().map(|failure| failure.message.as_str()).collect();
    Error {
        kind: if passing { ErrorKind::Transient } else { ErrorKind::Fatal },
        message: format!("cannot connect to PostgreSQL at {}", messages.join("; at ")),
        remedy: failures.into_iter().find_map(|failure| failure.remedy),
    }
}

struct Attempt<'a> {
    settings: &'a Settings,
    host: &'a Host,
    address: SockAddr,
    role: Role,
    stop: &'a Stop,
}

impl Attempt<'_> {
    fn run(&self) -> Result<Wire> {
        let mode = if self.address.is_unix() { SslMode::Disable } else { self.settings.tls.mode };
        let (encrypt, mut has_tls) = (mode >= SslMode::Prefer, false);
        let first = match self.open(encrypt, &mut has_tls) {
            Ok(wire) => return Ok(wire),
            Err(error) => error,
        };
        let has_other_way = mode == SslMode::Allow || (mode == SslMode::Prefer && has_tls);
        let is_unwelcome = has_code(&first, "28000");
        let may_differ = is_unwelcome || has_code(&first, "28P01") || has_code(&first, "08P01");
        let may_differ = may_differ || (has_tls && matches!(first, ClientError::Other(_)));
        let first = explain(first);
        if !(has_other_way && may_differ && first.kind == ErrorKind::Fatal) {
            return Err(first);
        }
        let second = match self.open(!encrypt, &mut has_tls) {
            Ok(wire) => return Ok(wire),
            Err(error) => explain(error),
        };
        // Report the way that got further: pg_hba.conf often admits only one of the two.
        Err(if is_unwelcome || second.kind != ErrorKind::Fatal { second } else { first })
    }

    /// Sets `has_tls` once the server agrees to TLS.
    fn open(&self, encrypt: bool, has_tls: &mut bool) -> Result<Wire, ClientError> {
        let Self { settings, host, .. } = *self;
        let patience = Patience::connecting(settings, self.stop);
        let socket = socket::open(&self.address, settings, &patience)?;
        let mut wire = Wire::new(socket, self.address.clone(), patience);
        if encrypt {
            *has_tls = wire.ask_for_tls()?;
            if *has_tls {
                wire.shake_hands(tls::session(&settings.tls, host.name())?)?;
            } else if settings.tls.mode >= SslMode::Require {
                let remedy = "set ssl = on in the server, or use sslmode=prefer";
                return Err(Error::fatal("the server does not offer TLS").remedy(remedy).into());
            }
        }
        let mut parameters = vec![
            ("user", settings.user.as_str()),
            ("database", &settings.database),
            ("application_name", &settings.application_name),
            ("client_encoding", "UTF8"),
        ];
        parameters.extend(settings.options.as_deref().map(|options| ("options", options)));
        parameters.extend(settings.replicates.then_some(("replication", "database")));
        wire.send(|out| frontend::startup_message(parameters, out))?;
        auth::log_in(&mut wire, settings, host)?;
        wire.reply()?;
        self.check_role(&mut wire)?;
        wire.established(self.stop);
        Ok(wire)
    }

    fn check_role(&self, wire: &mut Wire) -> Result<(), ClientError> {
        const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only')::bool";
        const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
        let (question, wanted, otherwise) = match self.role {
            Role::Any | Role::PreferStandby => return Ok(()),
            Role::ReadWrite => (READ_ONLY, "f", "the server is read-only"),
            Role::ReadOnly => (READ_ONLY, "t", "the server is not read-only"),
            Role::Primary => (STANDBY, "f", "the server is a standby"),
            Role::Standby => (STANDBY, "t", "the server is not a standby"),
        };
        wire.send(|out| frontend::query(question, out))?;
        if wire.reply()?.rows == [[Some(wanted.to_owned())]] {
            return Ok(());
        }
        Err(Error::transient(otherwise).remedy("check the hosts and target_session_attrs").into())
    }
}

fn has_code(error: &ClientError, code: &str) -> bool {
    matches!(error, ClientError::Server(error) if error.code == code)
}

fn explain(error: ClientError) -> Error {
    match error {
        ClientError::Server(error) => refusal(&error),
        ClientError::Other(error) => error,
    }
}

/// What a server's refusal to start a session means for the job.
fn refusal(error: &ServerError) -> Error {
    const PASSWORD: &str = "check the user, and the password in the URL, PGPASSWORD or ~/.pgpass";
    const DATABASE: &str = "check the database's name, or create it with createdb";
    const ACCESS: &str = "check the user, sslmode and client certificate against pg_hba.conf";
    const PARAMETERS: &str = "check the connection's parameters, such as options or PGOPTIONS";

    let says = |words| error.message.contains(words);
    let fatal = |remedy| Error::fatal(error.to_string()).remedy(remedy);
    let transient = |remedy| Error::transient(error.to_string()).remedy(remedy);
    match error.code.as_str() {
        "28P01" => fatal(PASSWORD),
        "28000" => fatal(ACCESS),
        "3D000" => fatal(DATABASE),
        "42501" => fatal("grant this user CONNECT on the database"),
        "53300" => transient("close other sessions, or raise the server's connection limit"),
        // PgBouncer gives this one code for everything, so only its words tell.
        "08P01" if says("authentication failed") || says("no such user") => fatal(PASSWORD),
        "08P01" if says("no such database") => fatal(DATABASE),
        "08P01" if says("SSL required") || says("login rejected") => fatal(ACCESS),
        "08P01" if says("unsupported") => fatal(PARAMETERS),
        code if matches!(code.get(..2), Some("08" | "53" | "57" | "58")) => {
            transient("if this lasts, see the server's log")
        }
        _ => fatal(error.hint.as_deref().unwrap_or(PARAMETERS)),
    }
}
