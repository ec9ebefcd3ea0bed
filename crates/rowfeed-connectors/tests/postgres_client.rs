//! The PostgreSQL client against real servers.
#![cfg(test)]

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{iter, thread};

use rowfeed_connectors::postgres::client::{Client, ClientError, Param, ServerError, Settings};
use rowfeed_model::{ErrorKind, Result, Stop};
use rowfeed_testkit::{
    Authority, Cut, Database, Identity, Options, PgBouncer, Postgres, Proxy, free_port, program,
    wait_until,
};
use tempfile::TempDir;

/// A user's home folder, and the only environment that the client sees.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Writes a private file and gives its path.
    fn write(&self, name: &str, contents: &str) -> String {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        path.display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn settings(&self, url: &str) -> Settings {
        let home = self.0.path().display().to_string();
        Settings::parse_with(url, |name| (name == "HOME").then(|| home.clone())).unwrap()
    }

    fn connect(&self, url: &str) -> Result<Client> {
        Client::connect(&self.settings(url), &Stop::default())
    }

    #[track_caller]
    fn is_encrypted(&self, url: &str) -> bool {
        let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        value(&mut self.connect(url).unwrap(), sql) == "t"
    }

    #[track_caller]
    fn assert_fails(&self, url: &str, kind: ErrorKind, words: &str) {
        let error = self.connect(url).err().expect("it should not connect");
        assert!(error.kind == kind && error.to_string().contains(words), "{error:?}");
        assert!(error.remedy.is_some() && !error.to_string().contains("hunter2"), "{error:?}");
    }

    #[track_caller]
    fn assert_refused(&self, url: &str, words: &str) {
        self.assert_fails(url, ErrorKind::Fatal, words);
    }
}

fn connect(url: &str) -> Client {
    Home::new().connect(url).unwrap()
}

#[track_caller]
fn value(client: &mut Client, sql: &str) -> String {
    client.query(sql, &[]).unwrap().rows.remove(0).remove(0).unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> ServerError {
    match outcome {
        Err(ClientError::Server(error)) => *error,
        other => panic!("expected an error from the server, got {other:?}"),
    }
}

#[track_caller]
fn failure<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> ErrorKind {
    match outcome {
        Err(ClientError::Other(error)) => error.kind,
        other => panic!("expected an error from the client, got {other:?}"),
    }
}

mod requests {
    use super::*;

    const COPY: &str = "COPY t FROM STDIN";

    fn with_table() -> Database {
        let database = Postgres::shared().database();
        database.sql("CREATE TABLE t (n int CONSTRAINT positive CHECK (n > 0), s text)");
        database
    }

    #[test]
    fn a_query_binds_its_parameters() {
        let mut client = connect(&with_table().url());
        let params =
            [Param::Binary { oid: 23, bytes: &[0, 0, 1, 0] }, Param::Text("é'"), Param::Null];
        let sql = "INSERT INTO t VALUES ($1, $2), (1, $3) RETURNING n, s";
        let reply = client.query(sql, &params).unwrap();
        let cell = |text: &str| Some(text.to_owned());
        assert_eq!(reply.rows, [[cell("256"), cell("é'")], [cell("1"), None]]);
        assert_eq!(reply.affected, 2);
        assert_eq!(client.parameter("application_name"), Some("rowfeed"));

        let error = refusal(client.query("INSERT INTO t VALUES ($1)", &[Param::Text("0")]));
        assert_eq!((&*error.code, error.constraint.as_deref()), ("23514", Some("positive")));
        assert_eq!(failure(client.query("SELECT '\0'", &[])), ErrorKind::Fatal);
        assert_eq!(value(&mut client, "SELECT length(repeat('x', 100000))"), "100000");
        assert_eq!(value(&mut client, "SELECT repeat('x', 3000000)").len(), 3_000_000);
    }

    /// Takes `client` through savepoints and failures, with every kind of request.
    fn exercise_deferred(client: &mut Client, database: &Database) {
        type Insert = fn(&mut Client, &str) -> Result<(), ClientError>;
        let inserts: [Insert; 3] = [
            |client, n| client.batch(&format!("INSERT INTO t VALUES ({n})")),
            |client, n| client.query("INSERT INTO t VALUES ($1)", &[Param::Text(n)]).map(drop),
            |client, n| client.copy_in("COPY t (n) FROM STDIN", iter::once(n.as_bytes())).map(drop),
        ];
        for insert in inserts {
            client.defer("TRUNCATE t; BEGIN");
            insert(client, "1").unwrap();
            client.defer("SAVEPOINT \"a;b\";");
            assert_eq!(refusal(insert(client, "0")).code, "23514");
            client.defer("ROLLBACK TO \"a;b\"; RELEASE \"a;b\"");
            client.defer("SAVEPOINT c");
            insert(client, "2").unwrap();
            client.batch("COMMIT").unwrap();

            client.defer("SELECT 1 / 0");
            assert_eq!(refusal(insert(client, "3")).code, "22012");
            insert(client, "4").unwrap();
            assert_eq!(database.sql("SELECT array_agg(n ORDER BY n) FROM t"), "{1,2,4}");
        }
        client.defer("SELECT 1");
        assert_eq!(client.query("DELETE FROM t WHERE false", &[]).unwrap(), Default::default());
    }

    /// A COPY that would never end, were the server's early error not noticed.
    fn exercise_early_failure(client: &mut Client) {
        let rows = "1\tx\n".repeat(20_000);
        let endless =
            iter::once(b"1\ta\nmany\tb\n".as_slice()).chain(iter::repeat(rows.as_bytes()));
        client.defer("BEGIN");
        let error = refusal(client.copy_in(COPY, endless));
        assert!(error.context.unwrap().contains("line 2"));
        client.defer("ROLLBACK");
        assert_eq!(client.copy_in(COPY, iter::once(rows.as_bytes())).unwrap(), 20_000);
    }

    #[test]
    fn deferred_statements_run_first_and_their_failure_stops_the_request() {
        let database = with_table();
        exercise_deferred(&mut connect(&database.url()), &database);
    }

    #[test]
    fn a_copy_ends_as_soon_as_the_server_refuses_a_row() {
        let mut client = connect(&with_table().url());
        exercise_early_failure(&mut client);
        assert_eq!(refusal(client.copy_in("COPY gone FROM STDIN", iter::empty())).code, "42P01");
        assert_eq!(client.copy_in(COPY, iter::empty()).unwrap(), 0);
    }

    #[test]
    fn everything_works_through_pgbouncer() {
        let database = with_table();
        let pooler = PgBouncer::start(&database);
        let mut clients = [(); 3].map(|()| connect(&pooler.url()));
        for client in &mut clients {
            exercise_deferred(client, &database);
            exercise_early_failure(client);
            assert_eq!(value(client, "SELECT count(*) FROM pg_prepared_statements"), "0");
        }
        Home::new().assert_refused(&format!("{}_gone", pooler.url()), "no such database");
    }

    #[test]
    fn copy_data_may_be_cut_anywhere() {
        let database = with_table();
        let rows: String = (1..=100_000).map(|n| format!("{n}\t{n:020}\n")).collect();
        let (mut rest, mut random) = (rows.as_bytes(), fastrand::Rng::with_seed(1));
        let slices = iter::from_fn(|| {
            let scale = random.u32(..20);
            let length = random.usize(..1 << scale).min(rest.len());
            rest.split_off(..length).filter(|slice| !(slice.is_empty() && rest.is_empty()))
        });
        assert_eq!(connect(&database.url()).copy_in(COPY, slices).unwrap(), 100_000);
        assert_eq!(database.sql("SELECT count(DISTINCT n) FROM t WHERE n = s::int"), "100000");
    }

    /// Sends and receives far more than the sockets' buffers hold, both at once.
    pub fn exercise_notices(url: &str) {
        let mut client = connect(url);
        let chatty = "CREATE TABLE chatty (s text);
            CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN RAISE NOTICE '%', NEW.s; RETURN NULL; END $$;
            CREATE TRIGGER say BEFORE INSERT ON chatty FOR EACH ROW EXECUTE FUNCTION say()";
        client.batch(chatty).unwrap();
        let row = "x".repeat(20_000) + "\n";
        client.copy_in("COPY chatty FROM STDIN", iter::repeat_n(row.as_bytes(), 2000)).unwrap();
        assert_eq!(value(&mut client, "SELECT 1"), "1");
    }

    #[test]
    fn a_flood_of_notices_does_not_deadlock_a_copy() {
        exercise_notices(&Postgres::shared().database().url());
    }

    #[test]
    fn a_fatal_error_closes_the_client() {
        let mut client = connect(&Postgres::shared().database().url());
        let error = refusal(client.batch("SELECT pg_terminate_backend(pg_backend_pid())"));
        assert_eq!((&*error.code, &*error.severity), ("57P01", "FATAL"));
        assert!(client.is_closed());
        assert_eq!(failure(client.batch("SELECT 1")), ErrorKind::Transient);
    }

    #[test]
    fn a_connection_cut_around_a_commit_is_transient() {
        for (cut, committed) in [(Cut::BeforeCommit(2), "1"), (Cut::AfterCommit(2), "2")] {
            let database = with_table();
            let proxy = Proxy::start(&database, cut);
            let mut client = connect(&proxy.url());
            client.batch("BEGIN; INSERT INTO t VALUES (1); COMMIT").unwrap();
            client.batch("BEGIN; INSERT INTO t VALUES (2)").unwrap();
            assert_eq!(failure(client.query("COMMIT", &[])), ErrorKind::Transient);
            assert!(proxy.has_cut());
            assert_eq!(value(&mut connect(&proxy.url()), "SELECT count(*) FROM t"), committed);
        }
    }

    #[test]
    fn a_stop_cancels_a_wait_for_a_lock() {
        let database = with_table();
        let mut holder = connect(&database.url());
        holder.batch("BEGIN; LOCK t").unwrap();
        let stop = Stop::default();
        let mut client = Client::connect(&Home::new().settings(&database.url()), &stop).unwrap();
        stop.request();
        assert_eq!(value(&mut client, "SELECT 'still working'"), "still working");
        assert_eq!(failure(client.batch("INSERT INTO t VALUES (1)")), ErrorKind::Stopped);
        assert!(stop.is_overdue());
        let waiting =
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 't'::regclass";
        wait_until("the statement to be cancelled", || database.sql(waiting) == "0");
    }
}

mod connecting {
    use super::*;

    #[test]
    fn passwords_work_by_every_method() {
        let hba = &[
            "host all scram 127.0.0.1/32 scram-sha-256",
            "host all hashed 127.0.0.1/32 md5",
            "host all clear 127.0.0.1/32 password",
        ];
        let server = Postgres::start_with(&Options { hba, ..Options::default() });
        let database = server.database();
        database.sql(
            "CREATE USER scram PASSWORD 'p@ß:w'; CREATE USER clear PASSWORD 'p@ß:w';
             SET password_encryption = md5; CREATE USER hashed PASSWORD 'p@ß:w'",
        );
        for (user, method) in [("scram", "scram-sha-256"), ("hashed", "md5"), ("clear", "password")]
        {
            let home = Home::new();
            let url = database.url_as(&format!("{user}:p%40ß:w"));
            home.connect(&format!("{url}?require_auth={method}")).unwrap();
            home.assert_refused(&format!("{url}?require_auth=!{method}"), "require_auth");
            home.assert_refused(&format!("{url}?channel_binding=require"), "channel_binding");
            home.assert_refused(&database.url_as(&format!("{user}:hunter2")), "PGPASSWORD");
            home.assert_refused(&database.url_as(user), "wants a password");
            home.write(".pgpass", &format!("127.0.0.1:{}:*:{user}:p@ß\\:w", server.port()));
            let mut client = home.connect(&database.url_as(user)).unwrap();
            assert_eq!(value(&mut client, "SELECT current_user"), user);
        }
        Home::new().assert_refused(&database.url_as("stranger"), "pg_hba.conf");
    }

    #[test]
    fn a_socket_folder_is_a_host() {
        let (server, home) = (Postgres::shared(), Home::new());
        let (folder, port) = (server.socket_folder().display().to_string(), server.port());
        for url in [
            format!("postgres://postgres@?host={folder}&port={port}&sslmode=require"),
            format!("postgres://postgres@{}:{port}", folder.replace('/', "%2F")),
        ] {
            assert_eq!(
                value(&mut home.connect(&url).unwrap(), "SELECT inet_client_addr() IS NULL"),
                "t"
            );
        }
    }

    #[test]
    fn hosts_are_tried_until_one_has_the_role() {
        let (port, home) = (Postgres::shared().port(), Home::new());
        let url = |role| {
            let hosts = format!("127.0.0.1:{},127.0.0.1:{port}", free_port());
            format!("postgres://postgres@{hosts}?target_session_attrs={role}")
        };
        for role in ["any", "read-write", "primary", "prefer-standby"] {
            home.connect(&url(role)).unwrap();
        }
        home.assert_fails(&url("standby"), ErrorKind::Transient, "is not a standby");
        let read_only = "&options=-c%20default_transaction_read_only%3Don";
        home.connect(&(url("read-only") + read_only)).unwrap();
        home.assert_fails(&(url("read-write") + read_only), ErrorKind::Transient, "is read-only");
    }

    #[test]
    fn what_may_pass_is_transient_and_the_rest_fatal() {
        let (server, home) = (Postgres::start(), Home::new());
        let database = server.database();
        let url = database.url();
        home.assert_refused(&format!("{url}_gone"), "createdb");
        home.assert_refused(&format!("{url}?sslmode=require"), "does not offer TLS");
        home.assert_refused(&format!("{url}?options=-c%20nonsense%3D1"), "nonsense");
        database.sql("CREATE USER limited CONNECTION LIMIT 0");
        home.assert_fails(&database.url_as("limited"), ErrorKind::Transient, "too many");

        let mut client = home.connect(&url).unwrap();
        server.crash();
        assert_eq!(failure(client.batch("SELECT 1")), ErrorKind::Transient);
        home.assert_fails(&url, ErrorKind::Transient, "is running");
        server.restart();
        home.connect(&url).unwrap();
        assert!(server.log().contains("automatic recovery"));
    }

    #[test]
    fn a_silent_server_times_out_or_is_stopped() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, home) = (format!("postgres://u@{}", listener.local_addr().unwrap()), Home::new());
        home.assert_fails(&format!("{url}?connect_timeout=1"), ErrorKind::Transient, "no answer");

        let (stop, start) = (Stop::default(), Instant::now());
        let settings = home.settings(&format!("{url}?connect_timeout=60"));
        thread::scope(|scope| {
            let connecting = scope.spawn(|| Client::connect(&settings, &stop).err().unwrap());
            let _both = [listener.accept().unwrap(), listener.accept().unwrap()];
            stop.request();
            assert_eq!(connecting.join().unwrap().kind, ErrorKind::Stopped);
        });
        assert!(start.elapsed() < Duration::from_secs(4));
    }

    #[test]
    fn another_kind_of_server_is_named_as_such() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        for mode in ["prefer", "disable"] {
            let url = format!("postgres://u@{}?sslmode={mode}", listener.local_addr().unwrap());
            thread::scope(|scope| {
                let refused = scope.spawn(|| Home::new().assert_refused(&url, "not PostgreSQL"));
                let (mut stream, _) = listener.accept().unwrap();
                stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
                refused.join().unwrap();
            });
        }
    }
}

mod tls {
    use super::*;

    fn start(identity: &Identity, options: Options<'_>) -> (Postgres, Database) {
        let server = Postgres::start_with(&Options { identity: Some(identity), ..options });
        let database = server.database();
        (server, database)
    }

    /// A URL that reaches `database` on loopback, but expects a certificate for `host`.
    fn verifying(database: &Database, host: &str, root: &str) -> String {
        let url = database.url();
        format!("{url}?hostaddr=127.0.0.1&host={host}&sslmode=verify-full&sslrootcert={root}")
    }

    #[test]
    fn each_sslmode_follows_libpq() {
        let authority = Authority::new("root");
        let hba = &[
            "hostssl all secure 127.0.0.1/32 scram-sha-256",
            "hostnossl all plain 127.0.0.1/32 trust",
        ];
        let identity = authority.issue("common.test", &["*.db.test"]);
        let (_server, database) = start(&identity, Options { hba, ..Options::default() });
        database.sql("CREATE USER secure PASSWORD 'right'; CREATE USER plain");
        let url = |login, mode| format!("{}?sslmode={mode}", database.url_as(login));
        let home = Home::new();

        for (mode, encrypted) in
            [("disable", false), ("allow", false), ("prefer", true), ("require", true)]
        {
            assert_eq!(home.is_encrypted(&url("postgres", mode)), encrypted, "{mode}");
        }
        assert!(home.is_encrypted(&url("secure:right", "allow")));
        assert!(home.is_encrypted(&url("secure:right", "require&channel_binding=require")));
        assert!(home.is_encrypted(&url("secure:right", "require&channel_binding=disable")));
        assert!(!home.is_encrypted(&url("plain", "prefer")));
        home.assert_refused(&url("plain", "require"), "pg_hba.conf");
        home.assert_refused(&url("secure:hunter2", "prefer"), "password authentication failed");
        home.assert_refused(&url("secure:hunter2", "allow"), "password authentication failed");
        home.assert_refused(&url("postgres", "verify-ca"), "needs a root certificate");
        home.assert_refused(&url("postgres", "require&sslrootcert=/nonexistent"), "cannot read");
        home.assert_refused(&verifying(&database, "a.db.test", "system"), "trusted root");

        home.write(".postgresql/root.crt", &Authority::new("root").root());
        home.assert_refused(&url("postgres", "require"), "trusted root");
        assert!(!home.is_encrypted(&url("postgres", "prefer")));

        let root = home.write(".postgresql/root.crt", &authority.root());
        assert!(home.is_encrypted(&url("postgres", "verify-ca")));
        assert!(home.is_encrypted(&verifying(&database, "a.db.test", &root)));
        for host in ["127.0.0.1", "a.b.db.test", "common.test"] {
            home.assert_refused(&verifying(&database, host, &root), "not for this host");
        }
        requests::exercise_notices(&url("postgres", "require"));
    }

    #[test]
    fn a_client_certificate_logs_in() {
        let authority = Authority::new("root");
        let options = Options {
            hba: &["hostssl all app 127.0.0.1/32 cert"],
            client_root: Some(&authority.root()),
            ..Options::default()
        };
        let (_server, database) = start(&authority.issue("db", &["127.0.0.1"]), options);
        database.sql("CREATE USER app");
        let home = Home::new();
        home.write(".postgresql/root.crt", &authority.root());
        let url = format!("{}?sslmode=verify-full", database.url_as("app"));
        home.assert_refused(&url, "client certificate");

        let (own, foreign) = (authority.issue("app", &[]), Authority::new("x").issue("app", &[]));
        home.write(".postgresql/postgresql.crt", &own.certificate);
        let key = home.write(".postgresql/postgresql.key", &own.key);
        assert!(home.is_encrypted(&url));

        let url_with_key = format!("{url}&sslkey={}", home.write("foreign.key", &foreign.key));
        home.assert_refused(&url_with_key, "is not the key of");
        let certificate = home.write("foreign.crt", &foreign.certificate);
        home.assert_refused(&format!("{url_with_key}&sslcert={certificate}"), "refused the TLS");
        fs::set_permissions(key, fs::Permissions::from_mode(0o644)).unwrap();
        home.assert_refused(&url, "chmod 600");
    }

    /// Makes `name`.crt and `name`.key with OpenSSL, as PostgreSQL's manual does: self-signed, or
    /// signed by `issuer`. Without `extensions`, a signed one is X.509 v1.
    fn openssl(home: &Home, name: &str, issuer: Option<&str>, extensions: &str) -> Identity {
        let run = |arguments: String| {
            let mut openssl = Command::new(program("openssl", "openssl"));
            let output = openssl.current_dir(&home.0).args(arguments.split(' ')).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        let request = format!("req -new -nodes -text -keyout {name}.key -subj /CN={name}");
        if let Some(issuer) = issuer {
            run(format!("{request} -out {name}.csr"));
            let mut sign = format!("x509 -req -in {name}.csr -text -out {name}.crt");
            if !extensions.is_empty() {
                sign += &format!(" -extfile {}", home.write("extensions", extensions));
            }
            run(format!("{sign} -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"));
        } else {
            run(format!("{request} -x509 -out {name}.crt"));
        }
        let [certificate, key] = ["crt", "key"].map(|kind| home.read(&format!("{name}.{kind}")));
        Identity { certificate, key }
    }

    #[test]
    fn a_self_signed_certificate_is_its_own_root() {
        let home = Home::new();
        let namesake = home.write("namesake", &openssl(&home, "db.test", None, "").certificate);
        let identity = openssl(&home, "db.test", None, "");
        let root = home.write("root", &identity.certificate);
        let (_server, database) = start(&identity, Options::default());
        assert!(home.is_encrypted(&verifying(&database, "db.test", &root)));
        home.assert_refused(&verifying(&database, "other.test", &root), "not for this host");
        home.assert_refused(&verifying(&database, "db.test", &namesake), "trusted root");
    }

    #[test]
    fn version_1_certificates_are_trusted_through_authorities_only() {
        const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
        let constrained = format!("{AUTHORITY}\nnameConstraints=permitted;DNS:elsewhere.test");
        let home = Home::new();
        let namesake = home.write("namesake", &openssl(&home, "root", None, "").certificate);
        let root_pem = openssl(&home, "root", None, "").certificate;
        let root = home.write("root", &root_pem);
        let user = openssl(&home, "app", Some("root"), "");
        home.write(".postgresql/postgresql.crt", &user.certificate);
        home.write(".postgresql/postgresql.key", &user.key);

        for (extensions, version, trusted) in [
            (AUTHORITY, "TLSv1.3", true),
            (AUTHORITY, "TLSv1.2", true),
            ("basicConstraints=CA:FALSE", "TLSv1.3", false),
            (&constrained, "TLSv1.3", false),
        ] {
            let intermediate = openssl(&home, "intermediate", Some("root"), extensions);
            let mut identity = openssl(&home, "db.test", Some("intermediate"), "");
            identity.certificate += &intermediate.certificate;
            let options = Options {
                settings: &[&format!("ssl_max_protocol_version = '{version}'")],
                hba: &["hostssl all app 127.0.0.1/32 cert"],
                client_root: Some(&root_pem),
                ..Options::default()
            };
            let (_server, database) = start(&identity, options);
            database.sql("CREATE USER app");
            let url = |root| verifying(&database, "db.test", root) + "&user=app";
            assert_eq!(home.connect(&url(&root)).is_ok(), trusted, "{extensions} {version}");
            home.assert_refused(&url(&namesake), "trusted root");
        }
    }
}
