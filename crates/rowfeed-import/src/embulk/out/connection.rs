//! The connection keys and JDBC URLs of the database plug-ins, as one URL.

use percent_encoding::percent_decode_str;
use rowfeed_model::Result;
use rowfeed_model::job::Output;

use crate::document::{Node, Section, quoted};
use crate::embulk::address;
use crate::url::{self, encode};

pub const KEYS: &[&str] = &[
    "url",
    "host",
    "port",
    "instance",
    "user",
    "password",
    "database",
    "ssl",
    "options",
    "role_name",
];

/// PostgreSQL's JDBC properties, by their names in a connection URL.
const POSTGRES_PARAMETERS: &[(&str, &str)] = &[
    ("sslmode", "sslmode"),
    ("sslrootcert", "sslrootcert"),
    ("sslcert", "sslcert"),
    ("sslkey", "sslkey"),
    ("options", "options"),
    ("ApplicationName", "application_name"),
    ("connectTimeout", "connect_timeout"),
];

const DRIVER_TUNING: &[&str] = &[
    "loginTimeout",
    "connectTimeout",
    "socketTimeout",
    "tcpKeepAlive",
    "loglevel",
    "loggerLevel",
    "prepareThreshold",
    "reWriteBatchedInserts",
    "rewriteBatchedStatements",
    "useCompression",
    "useUnicode",
    "characterEncoding",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Postgres,
    Mysql,
    SqlServer,
    Oracle,
    Sqlite,
    /// Whichever its URL names.
    Jdbc,
}

impl Database {
    pub fn of_plugin(name: &str) -> Option<Self> {
        Some(match name {
            "postgresql" => Self::Postgres,
            "mysql" => Self::Mysql,
            "sqlserver" => Self::SqlServer,
            "oracle" => Self::Oracle,
            "sqlite3" => Self::Sqlite,
            "jdbc" => Self::Jdbc,
            _ => return None,
        })
    }

    fn scheme(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::SqlServer => "sqlserver",
            Self::Oracle => "oracle",
            Self::Sqlite | Self::Jdbc => "sqlite",
        }
    }
}

/// Sets the output's `to`, and its schema if the connection decides that.
pub fn lower(
    database: Database,
    out: &mut Section,
    output: &mut Output,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut url = Url::new(database);
    url.user = text(out, "user")?.unwrap_or_default();
    url.password = text(out, "password")?.unwrap_or_default();
    match database {
        Database::Sqlite => url.name = address(out.require("database")?)?.to_owned(),
        Database::Jdbc => url.read_jdbc(out.require("url")?, notes)?,
        Database::SqlServer | Database::Oracle if out.node.child("url").is_some() => {
            url.read_jdbc(out.require("url")?, notes)?;
        }
        _ => url.read_keys(out)?,
    }
    for option in out.take("options").map_or(Ok(&[][..]), Node::entries)? {
        url.set(&option.key, address(option)?, option, notes)?;
    }
    out.refuse(&["role_name"], "connect as that role, or make it the user's default")?;
    let default_schema = (database == Database::Postgres).then(|| "public".to_owned());
    output.schema = output.schema.take().or(url.schema.take()).or(default_schema);
    output.to = Some(url.spell());
    Ok(())
}

fn text(out: &mut Section, key: &'static str) -> Result<Option<String>> {
    Ok(out.take(key).map(address).transpose()?.map(str::to_owned))
}

struct Url {
    database: Database,
    user: String,
    password: String,
    /// The host, and the port if one is given.
    server: String,
    /// The database's name, or SQLite's file.
    name: String,
    schema: Option<String>,
    parameters: Vec<(&'static str, String)>,
}

impl Url {
    fn new(database: Database) -> Self {
        let [user, password, server, name] = Default::default();
        Self { database, user, password, server, name, schema: None, parameters: Vec::new() }
    }

    fn read_keys(&mut self, out: &mut Section) -> Result<()> {
        let host = address(out.require("host")?)?;
        self.server = url::host(host);
        if let Some(port) = text(out, "port")? {
            self.server += &format!(":{}", encode(&port));
        }
        self.name = address(out.require("database")?)?.to_owned();
        match self.database {
            Database::Postgres if out.flag("ssl")? => self.put("sslmode", "require"),
            Database::Mysql => {
                let (off, on) = ("disabled", "required");
                let modes = [
                    ("disable", off),
                    ("false", off),
                    ("enable", on),
                    ("true", on),
                    ("verify", "verify_identity"),
                ];
                self.parameters
                    .extend(out.choose("ssl", &modes)?.map(|mode| ("ssl-mode", mode.to_owned())));
            }
            Database::SqlServer => {
                self.parameters.extend(text(out, "instance")?.map(|name| ("instance", name)))
            }
            _ => {}
        }
        Ok(())
    }

    fn read_jdbc(&mut self, node: &Node, notes: &mut Vec<String>) -> Result<()> {
        let unreadable = || {
            node.key_error("this JDBC URL is not supported").remedy(
                "rowfeed reads jdbc:sqlite:, jdbc:postgresql://, jdbc:mysql://, jdbc:sqlserver:// \
                 and jdbc:oracle:thin:@//; or name the database with --to",
            )
        };
        let forms = [
            ("jdbc:sqlite:", Database::Sqlite),
            ("jdbc:postgresql://", Database::Postgres),
            ("jdbc:mysql://", Database::Mysql),
            ("jdbc:mariadb://", Database::Mysql),
            ("jdbc:sqlserver://", Database::SqlServer),
            ("jdbc:oracle:thin:@//", Database::Oracle),
        ];
        let url = address(node)?;
        let found =
            forms.iter().find_map(|(start, database)| Some((url.strip_prefix(start)?, *database)));
        let rest;
        (rest, self.database) = found.ok_or_else(unreadable)?;

        let is_url = self.database != Database::SqlServer;
        let decode = |text: &str| {
            if is_url {
                percent_decode_str(text).decode_utf8_lossy().into_owned()
            } else {
                text.to_owned()
            }
        };
        let (start, separator) = if is_url { ('?', '&') } else { (';', ';') };
        let (location, properties) = rest.split_once(start).unwrap_or((rest, ""));
        if self.database == Database::Sqlite {
            self.name = location.strip_prefix("file:").unwrap_or(location).to_owned();
        } else {
            let (server, name) = location.split_once('/').unwrap_or((location, ""));
            if server.contains(['\\', '@', ',']) {
                return Err(unreadable());
            }
            (self.server, self.name) = (server.to_owned(), decode(name));
        }
        for property in properties.split(separator).filter(|property| !property.is_empty()) {
            let (key, value) = property.split_once('=').ok_or_else(unreadable)?;
            self.set(key, &decode(value), node, notes)?;
        }
        Ok(())
    }

    /// Takes a JDBC property that the file gives at `node`.
    fn set(&mut self, key: &str, value: &str, node: &Node, notes: &mut Vec<String>) -> Result<()> {
        let parameter = POSTGRES_PARAMETERS.iter().find(|(name, _)| *name == key);
        match (self.database, key, parameter) {
            (_, "user", _) => value.clone_into(&mut self.user),
            (_, "password", _) => value.clone_into(&mut self.password),
            (Database::SqlServer, "databaseName" | "database", _) => {
                value.clone_into(&mut self.name)
            }
            (Database::SqlServer, "instanceName", _) => self.put("instance", value),
            (Database::Postgres, "currentSchema", _) if !value.contains(',') => {
                self.schema = Some(value.to_owned())
            }
            // The driver checks the certificate, unless `sslmode` says otherwise.
            (Database::Postgres, "ssl", _) => {
                if value != "false" && self.parameters.iter().all(|(name, _)| *name != "sslmode") {
                    self.put("sslmode", "verify-full");
                }
            }
            (Database::Postgres, _, Some((_, name))) => self.put(name, value),
            _ if DRIVER_TUNING.contains(&key) => {
                notes.push(format!(
                    "{}: the JDBC property `{key}` is accepted and has no effect",
                    node.key_place
                ));
            }
            _ => {
                let error =
                    node.key_error(format!("the JDBC property {} is not supported", quoted(key)));
                return Err(error.remedy("take it out, or name the database with --to"));
            }
        }
        Ok(())
    }

    fn put(&mut self, name: &'static str, value: &str) {
        self.parameters.retain(|(other, _)| *other != name);
        self.parameters.push((name, value.to_owned()));
    }

    fn spell(&self) -> String {
        let mut url = format!("{}://", self.database.scheme());
        if self.database == Database::Sqlite {
            return url + &self.name;
        }
        url += &url::login(&self.user, &self.password);
        url += &format!("{}/{}", self.server, encode(&self.name));
        for (position, (name, value)) in self.parameters.iter().enumerate() {
            url += &format!("{}{name}={}", if position == 0 { '?' } else { '&' }, encode(value));
        }
        url
    }
}
