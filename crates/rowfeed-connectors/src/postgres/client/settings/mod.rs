//! Where and how to connect, resolved as libpq does: the URL first, then the service file, then
//! `PG*` variables, then defaults.

mod files;
mod parameters;
#[cfg(test)]
mod tests;
mod tls;
mod url;

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Uid, User};
use parameters::{Parameters, choose};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowfeed_model::{Error, Result};
pub use tls::{SslMode, TlsSettings};

/// Where packaged servers and those built from source keep their sockets.
pub const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const DEFAULT_PORT: u16 = 5432;

/// Both `Display` and `Debug` give a URL without the password or any parameters.
#[derive(Clone)]
pub struct Settings {
    pub(super) hosts: Vec<Host>,
    pub(super) shuffle_hosts: bool,
    pub(super) role: Role,
    pub(super) user: String,
    pub(super) database: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    pub(super) methods: Vec<Method>,
    pub(super) channel_binding: Binding,
    pub(super) tls: TlsSettings,
    pub(super) application_name: String,
    pub(super) options: Option<String>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) keepalive: Option<Keepalive>,
    pub(super) tcp_user_timeout: Option<Duration>,
    pub(super) replicates: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub place: Place,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// With an `address`, the name is not looked up, but still picks the password and certificate.
    Network {
        name: String,
        address: Option<IpAddr>,
    },
    Folder(PathBuf),
    /// Whichever of [`SOCKET_FOLDERS`] has the socket.
    Default,
}

/// The kind of server wanted: `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    Disable,
    Prefer,
    Require,
}

/// A way to log in, as `require_auth` tells them apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    None,
    Password,
    Md5,
    Scram,
}

#[derive(Clone)]
pub struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    pub count: u32,
}

impl Settings {
    /// Reads `url`, and this process's environment for what it leaves out.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, |name| std::env::var(name).ok())
    }

    /// As [`parse`](Self::parse), with `HOME` and the `PG*` variables taken from `environment`.
    pub fn parse_with(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let environment = |name: &str| environment(name).filter(|value| !value.is_empty());
        let account = || User::from_uid(Uid::effective()).ok().flatten();
        let home = environment("HOME").map(PathBuf::from).or_else(|| Some(account()?.dir));
        let in_home = |name: &str| home.as_ref().map(|home| home.join(name));

        let mut given = url::parse(url)?;
        let variables = Parameters::from_environment(&environment)?;
        if let Some(service) = given.get("service").or(variables.get("service")) {
            let own = environment("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| in_home(".pg_service.conf"));
            let folder = environment("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
            let paths = own.into_iter().chain([Path::new(&folder).join("pg_service.conf")]);
            given.inherit(files::service(service, paths)?);
        }
        given.inherit(variables);

        given.choice("client_encoding", &[("UTF8", ()), ("UTF-8", ())])?;
        given.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        given.choice("sslnegotiation", &[("postgres", ())])?;
        let text = |name| given.get(name).map(str::to_owned);
        let user = text("user").or_else(|| Some(account()?.name)).ok_or_else(|| {
            Error::usage("no PostgreSQL user is given").remedy("put one in the URL, or set PGUSER")
        })?;
        let nonzero = |time: Duration| Some(time).filter(|time| !time.is_zero());
        let connect_timeout = given.number("connect_timeout")?.unwrap_or(10);
        let tcp_user_timeout = given.number("tcp_user_timeout")?.unwrap_or(60_000);
        Ok(Self {
            hosts: hosts(&given)?,
            shuffle_hosts: given
                .choice("load_balance_hosts", &[("disable", false), ("random", true)])?
                .unwrap_or(false),
            role: given.choice("target_session_attrs", Role::NAMES)?.unwrap_or(Role::Any),
            database: text("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: text("password"),
            password_file: text("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass")),
            methods: methods(&given)?,
            channel_binding: given
                .choice("channel_binding", Binding::NAMES)?
                .unwrap_or(Binding::Prefer),
            tls: TlsSettings::new(&given, in_home(".postgresql"))?,
            application_name: text("application_name")
                .or_else(|| text("fallback_application_name"))
                .unwrap_or_else(|| "rowfeed".to_owned()),
            options: text("options"),
            connect_timeout: nonzero(Duration::from_secs(connect_timeout)),
            keepalive: Keepalive::new(&given)?,
            tcp_user_timeout: nonzero(Duration::from_millis(tcp_user_timeout)),
            replicates: false,
        })
    }

    /// The same, for a session that takes replication commands, and SQL without parameters.
    pub fn for_replication(&self) -> Self {
        Self { replicates: true, ..self.clone() }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    /// The password file is read each time, so that a running job survives a change of password.
    pub(super) fn password(&self, host: &Host) -> Result<String> {
        let found = match (&self.password, &self.password_file) {
            (None, Some(path)) => {
                let port = host.port.to_string();
                files::password(path, [host.name(), &port, &self.database, &self.user])?
            }
            (password, _) => password.clone(),
        };
        found.ok_or_else(|| {
            Error::fatal(format!("the server wants a password for user {:?}", self.user))
                .remedy("give it in ~/.pgpass, in PGPASSWORD or in the URL")
        })
    }
}

fn hosts(given: &Parameters) -> Result<Vec<Host>> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.list(name));
    let count = names.len().max(addresses.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !(fits(&names) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
        return Err(Error::usage("the lists of hosts, host addresses and ports differ in length")
            .remedy("give one port, or one for each host"));
    }
    let host = |index| {
        let [name, address, port] = [&names, &addresses, &ports]
            .map(|list| *list.get(index).or(list.first()).unwrap_or(&""));
        let place = match (name, address) {
            ("", "") => Place::Default,
            (folder, "") if folder.starts_with('/') => Place::Folder(folder.into()),
            (name, "") => Place::Network { name: name.to_owned(), address: None },
            (name, address) => Place::Network {
                name: if name.is_empty() { address } else { name }.to_owned(),
                address: Some(
                    address.parse().map_err(|_| Error::usage("hostaddr must be an IP address"))?,
                ),
            },
        };
        let port = if port.is_empty() { Ok(DEFAULT_PORT) } else { port.parse() };
        let Ok(port @ 1..) = port else {
            return Err(url::malformed("a port, there or in PGPORT, is not from 1 to 65535"));
        };
        Ok(Host { place, port })
    };
    (0..count).map(host).collect()
}

/// Reads `require_auth`: a list of the methods allowed, or of those forbidden, each after a `!`.
fn methods(given: &Parameters) -> Result<Vec<Method>> {
    let words = given.list("require_auth");
    let forbids = words.iter().all(|word| word.starts_with('!'));
    let mut choices = Method::ALL.map(|method| (method.name(), Some(method))).to_vec();
    choices.extend(["gss", "sspi", "oauth"].map(|name| (name, None)));
    let read = |word: &&str| {
        choose("require_auth", word.strip_prefix('!').filter(|_| forbids).unwrap_or(word), &choices)
    };
    let listed = words.iter().map(read).collect::<Result<Vec<_>>>()?;
    Ok(Method::ALL
        .into_iter()
        .filter(|method| listed.contains(&Some(*method)) != forbids)
        .collect())
}

impl Host {
    /// The name by which the password file and certificates know this host.
    pub fn name(&self) -> &str {
        match &self.place {
            Place::Network { name, .. } => name,
            Place::Folder(folder) if folder != Path::new(SOCKET_FOLDERS[0]) => {
                folder.to_str().unwrap_or_default()
            }
            Place::Folder(_) | Place::Default => "localhost",
        }
    }
}

impl Role {
    const NAMES: &[(&str, Self)] = &[
        ("any", Self::Any),
        ("read-write", Self::ReadWrite),
        ("read-only", Self::ReadOnly),
        ("primary", Self::Primary),
        ("standby", Self::Standby),
        ("prefer-standby", Self::PreferStandby),
    ];
}

impl Binding {
    const NAMES: &[(&str, Self)] =
        &[("disable", Self::Disable), ("prefer", Self::Prefer), ("require", Self::Require)];
}

impl Method {
    const ALL: [Self; 4] = [Self::None, Self::Password, Self::Md5, Self::Scram];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Password => "password",
            Self::Md5 => "md5",
            Self::Scram => "scram-sha-256",
        }
    }
}

impl Keepalive {
    /// By default a vanished server is noticed in a minute, where the system takes two hours.
    fn new(given: &Parameters) -> Result<Option<Self>> {
        let number = |name, default: u32| -> Result<u32> {
            Ok(given.number(name)?.filter(|number| *number > 0).unwrap_or(default))
        };
        let keepalive = Self {
            idle: Duration::from_secs(number("keepalives_idle", 30)?.into()),
            interval: Duration::from_secs(number("keepalives_interval", 10)?.into()),
            count: number("keepalives_count", 3)?,
        };
        Ok((given.number::<u32>("keepalives")? != Some(0)).then_some(keepalive))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port;
        match &self.place {
            Place::Network { name, .. } if name.contains(':') => write!(f, "[{name}]:{port}"),
            Place::Network { name, .. } => write!(f, "{name}:{port}"),
            Place::Folder(folder) => write!(f, "{}/.s.PGSQL.{port}", folder.display()),
            Place::Default => {
                write!(f, "the socket .s.PGSQL.{port} in {}", SOCKET_FOLDERS.join(" or "))
            }
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        let host = |host: &Host| match &host.place {
            Place::Network { .. } => host.to_string(),
            Place::Folder(folder) => format!("{}:{}", encode(&folder.to_string_lossy()), host.port),
            Place::Default => format!(":{}", host.port),
        };
        let hosts: Vec<_> = self.hosts.iter().map(host).collect();
        write!(
            f,
            "postgres://{}@{}/{}",
            encode(&self.user),
            hosts.join(","),
            encode(&self.database)
        )
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
