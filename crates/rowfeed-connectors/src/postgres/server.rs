//! Which kind of server a session has reached, by what it reports unasked.

use rowfeed_model::{Error, Result};

use super::client::Client;

/// The releases of PostgreSQL at which the SQL that rowfeed writes changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// What Greenplum 6 is built on.
    V9_4,
    V10,
    /// What Greenplum 7 is built on.
    V12,
}

#[derive(Debug, PartialEq)]
pub struct Server {
    pub release: Release,
    /// Greenplum or a fork of it, which spreads each table over several segments.
    pub is_greenplum: bool,
}

impl Server {
    pub const POSTGRES: Self = Self { release: Release::V12, is_greenplum: false };

    pub fn of(client: &Client) -> Result<&'static Self> {
        let version = client.parameter("server_version").unwrap_or_default();
        Self::reporting(version, client.parameter("gp_server_version").is_some())
    }

    /// A version that cannot be read is taken to be recent.
    fn reporting(version: &str, is_greenplum: bool) -> Result<&'static Self> {
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
        let major = numbers.next().and_then(Result::ok).unwrap_or(u32::MAX);
        let minor = numbers.next().and_then(Result::ok).unwrap_or(0);
        Ok(match ((major, minor), is_greenplum) {
            ((12.., _), false) => &Self::POSTGRES,
            ((12.., _), true) => &Self { release: Release::V12, is_greenplum: true },
            ((10.., _), false) => &Self { release: Release::V10, is_greenplum: false },
            ((9, 4..), false) => &Self { release: Release::V9_4, is_greenplum: false },
            ((9, 4..) | (10.., _), true) => &Self { release: Release::V9_4, is_greenplum: true },
            _ => {
                return Err(Error::fatal(format!("PostgreSQL {version} is too old to load into"))
                    .remedy("use PostgreSQL 9.4, Greenplum 6, or a later release of either"));
            }
        })
    }

    /// The weakest lock that keeps a table from being altered, and the rights of which it takes one.
    ///
    /// A writer's lock suits a role that may only insert, but 9.4 denies it to that role. In
    /// Greenplum, two jobs that held it would deadlock once each went on to update.
    pub fn holding_lock(&self) -> (&'static str, &'static str) {
        match self.is_greenplum || self.release == Release::V9_4 {
            true => ("ACCESS SHARE", "SELECT"),
            false => ("ROW EXCLUSIVE", "INSERT, UPDATE, DELETE"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_servers_spell_them() {
        for (version, release) in [
            ("9.4.26", Some(Release::V9_4)),
            ("9.6.24", Some(Release::V9_4)),
            ("11.22", Some(Release::V10)),
            ("12.12", Some(Release::V12)),
            ("15.14 (Debian 15.14-0+deb12u1)", Some(Release::V12)),
            ("19beta1", Some(Release::V12)),
            ("", Some(Release::V12)),
            ("9.3.25", None),
            ("8.3.23", None),
        ] {
            let server = Server::reporting(version, false);
            assert_eq!(server.ok().map(|it| it.release), release, "{version}");
        }
    }
}
