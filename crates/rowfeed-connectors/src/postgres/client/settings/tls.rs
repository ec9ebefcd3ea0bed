//! The `ssl*` parameters.

use std::path::{Path, PathBuf};

use rowfeed_model::{Error, Result};

use super::parameters::Parameters;

#[derive(Clone)]
pub struct TlsSettings {
    pub mode: SslMode,
    /// `None` stands for the system's roots.
    pub roots: Option<File>,
    pub revocations: File,
    pub certificate: File,
    pub key: File,
    pub sni: bool,
    pub allow_tls12: bool,
}

/// In rising order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub enum File {
    /// Must be there: a slip in its name must not weaken the connection.
    Named(PathBuf),
    /// In the home folder, if there is one, and used if it is there.
    Usual(Option<PathBuf>),
}

impl TlsSettings {
    /// `folder` is `~/.postgresql`.
    pub(super) fn new(given: &Parameters, folder: Option<PathBuf>) -> Result<Self> {
        let usual = |name| File::Usual(folder.as_ref().map(|folder| folder.join(name)));
        let file = |parameter, name| {
            given.get(parameter).map_or_else(|| usual(name), |path| File::Named(path.into()))
        };
        let system_roots = given.get("sslrootcert") == Some("system");
        let default = if system_roots { SslMode::VerifyFull } else { SslMode::Prefer };
        let mode = given.choice("sslmode", SslMode::NAMES)?.unwrap_or(default);
        if system_roots && mode != SslMode::VerifyFull {
            let message = "sslrootcert=system proves nothing unless the host's name is checked";
            return Err(Error::usage(message).remedy("use sslmode=verify-full"));
        }
        let versions = [("TLSv1", true), ("TLSv1.1", true), ("TLSv1.2", true), ("TLSv1.3", false)];
        Ok(Self {
            mode,
            roots: (!system_roots).then(|| file("sslrootcert", "root.crt")),
            revocations: usual("root.crl"),
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
            sni: given.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
            allow_tls12: given.choice("ssl_min_protocol_version", &versions)?.unwrap_or(true),
        })
    }
}

impl SslMode {
    const NAMES: &[(&str, Self)] = &[
        ("disable", Self::Disable),
        ("allow", Self::Allow),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyCa),
        ("verify-full", Self::VerifyFull),
    ];
}

impl File {
    /// The path to read, unless the file is one that can be done without.
    pub fn to_read(&self) -> Option<&Path> {
        match self {
            Self::Named(path) => Some(path),
            Self::Usual(path) => path.as_deref().filter(|path| path.exists()),
        }
    }
}
