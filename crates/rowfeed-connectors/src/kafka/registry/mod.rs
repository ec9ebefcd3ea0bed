//! A client of the schema registry that Confluent defined, and that others have copied.
//!
//! Only the registry's own word that it has no such schema makes a message a reject. Anything else
//! is an outage or a mistake in the job, and no offset moves past the message.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rowfeed_format::message::Registry;
use rowfeed_model::job::{FormatOptions, RegistryOptions};
use rowfeed_model::source::Finding;
use rowfeed_model::{Error, ErrorKind, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 8 << 20;
const MAX_REFERENCES: usize = 200;

/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

/// The registry that the options name, if they name one. Nothing is asked of it yet.
pub fn open(options: &FormatOptions) -> Result<Option<Box<dyn Registry>>> {
    Ok(Client::new(&options.registry)?.map(|client| Box::new(client) as _))
}

pub fn check(options: &FormatOptions) -> Option<Finding> {
    let answered = Client::new(&options.registry).transpose()?.and_then(|mut client| {
        client.get("schemas/ids/1")?;
        Ok(format!("the schema registry at {} answers", client.addresses[0].base))
    });
    Some(answered.map_or_else(Finding::Problem, Finding::Fine))
}

struct Client {
    agent: Agent,
    /// The one that last answered is first.
    addresses: Vec<Address>,
}

struct Address {
    /// Without a user or password.
    base: String,
    authorization: Option<String>,
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(default)]
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

impl Registry for Client {
    fn schema(&mut self, id: u32) -> Result<Option<Vec<String>>> {
        // Its ids are signed, and it takes a larger one for a path that it does not serve.
        if i32::try_from(id).is_err() {
            return Ok(None);
        }
        let Some(registered) = self.get(&format!("schemas/ids/{id}"))? else { return Ok(None) };
        let mut texts = Vec::new();
        self.gather(registered, &mut HashSet::new(), &mut texts)?;
        Ok(Some(texts))
    }
}

impl Client {
    fn new(options: &RegistryOptions) -> Result<Option<Self>> {
        let Some(list) = &options.url else { return Ok(None) };
        let mut addresses = addresses(list)?;
        // A list mostly names its user once.
        let shared = addresses[0].authorization.clone();
        let is_secure = |address: &Address| address.base.starts_with("https:");
        let first_is_secure = is_secure(&addresses[0]);
        for address in addresses.iter_mut().filter(|it| is_secure(it) || !first_is_secure) {
            address.authorization = address.authorization.take().or_else(|| shared.clone());
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .user_agent("rowfeed");
        let config = match addresses.iter().any(is_secure) {
            true => config.tls_config(tls(options)?),
            false if options.ca.is_some() || options.cert.is_some() => {
                return Err(Error::usage("the registry has certificates, but no https:// address"));
            }
            false => config,
        };
        Ok(Some(Self { agent: config.build().into(), addresses }))
    }

    /// Adds a schema's text after those that it refers to. One that has gone is left out, and then
    /// shows as a type that is not defined.
    fn gather(
        &mut self,
        registered: Registered,
        seen: &mut HashSet<String>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        for Reference { subject, version } in registered.references.into_iter().flatten() {
            let subject = utf8_percent_encode(&subject, NON_ALPHANUMERIC);
            let path = format!("subjects/{subject}/versions/{version}?deleted=true");
            if seen.len() < MAX_REFERENCES
                && seen.insert(path.clone())
                && let Some(referred) = self.get(&path)?
            {
                self.gather(referred, seen, texts)?;
            }
        }
        texts.push(registered.schema);
        Ok(())
    }

    /// Asks each address in turn. One may not have heard of a new schema yet, so a schema is
    /// missing only if none has it.
    fn get(&mut self, path: &str) -> Result<Option<Registered>> {
        let (mut is_denied, mut failure) = (false, None::<Error>);
        for _ in 0..self.addresses.len() {
            match self.ask(&self.addresses[0], path) {
                Ok(None) => is_denied = true,
                Err(error) => {
                    failure = failure.filter(|it| it.kind == ErrorKind::Transient).or(Some(error));
                }
                found => return found,
            }
            self.addresses.rotate_left(1);
        }
        failure.filter(|_| !is_denied).map_or(Ok(None), Err)
    }

    fn ask(&self, address: &Address, path: &str) -> Result<Option<Registered>> {
        let about = |what: &dyn std::fmt::Display| {
            format!("the schema registry at {}: {what}", address.base)
        };
        let failed = |error: ureq::Error| match is_tls_refusal(&error) {
            true => Error::fatal(about(&error))
                .remedy("check --registry-ca, and --registry-cert with --registry-key"),
            false => Error::transient(about(&error)),
        };
        let request = self.agent.get(format!("{}/{path}", address.base));
        let request = address
            .authorization
            .iter()
            .fold(request, |request, credentials| request.header("authorization", credentials));
        let mut reply = request.call().map_err(failed)?;
        let body = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        let (status, body) = (reply.status(), body.map_err(failed)?);
        let code = serde_json::from_slice(&body).map(|it: Refusal| it.error_code);
        match status.as_u16() {
            200 if let Ok(registered) = serde_json::from_slice(&body) => Ok(Some(registered)),
            404 if code.is_ok_and(|code| NOT_FOUND.contains(&code)) => Ok(None),
            401 | 403 => Err(Error::fatal(about(&status))
                .remedy("give its user and password in --registry https://USER:PASSWORD@HOST")),
            408 | 429 | 500.. => Err(Error::transient(about(&status))),
            _ => Err(Error::fatal(about(&format_args!("{status}, and not a registry's reply")))
                .remedy("check the address in --registry")),
        }
    }
}

fn is_tls_refusal(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
        other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
    }
}

/// Never empty. A mistake is not quoted, since a password may be the cause of it.
fn addresses(list: &str) -> Result<Vec<Address>> {
    let address = |url: &str| {
        let (scheme, rest) = url.trim().split_once("://")?;
        let (user, host) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let base = format!("{scheme}://{}", host.trim_end_matches('/'));
        let uri = base.parse::<Uri>().ok().filter(|_| matches!(scheme, "http" | "https"))?;
        let authority = uri.authority().filter(|_| uri.query().is_none())?;
        let has_bad_port = authority.port().is_none() && authority.as_str() != authority.host();
        let credentials = user.map(|user| percent_decode_str(user).collect::<Vec<u8>>());
        let authorization = credentials.map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        (!has_bad_port).then_some(Address { base, authorization })
    };
    list.split(',').map(address).collect::<Option<_>>().ok_or_else(|| {
        Error::usage("--registry is not a list of http:// or https:// addresses")
            .remedy("write https://HOST:8081, and a comma in a password as %2C")
    })
}

fn tls(options: &RegistryOptions) -> Result<TlsConfig> {
    let roots = match &options.ca {
        Some(path) => certificates(path)?,
        None => (rustls_native_certs::load_native_certs().certs.iter())
            .map(|der| Certificate::from_der(der).to_owned())
            .collect(),
    };
    let own = match (&options.cert, &options.key) {
        (Some(cert), Some(key)) => {
            // The parser's own errors may quote the file.
            let key = PrivateKey::from_pem(&read(key)?).map_err(|_| {
                Error::usage(format!(
                    "{key} is not a private key in PEM form, without a passphrase"
                ))
            })?;
            Some(ClientCert::new_with_certs(&certificates(cert)?, key))
        }
        (None, None) => None,
        _ => return Err(Error::usage("--registry-cert and --registry-key go together")),
    };
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    // The HTTP client would panic at a key that is not its certificate's.
    if let Some((cert, key)) = options.cert.as_ref().zip(options.key.as_ref()) {
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
        let pair = chain.ok().zip(PrivateKeyDer::from_pem_file(key).ok());
        pair.and_then(|(chain, key)| CertifiedKey::from_der(chain, key, &provider).ok())
            .ok_or_else(|| Error::usage(format!("{key} is not the key of {cert}")))?;
    }
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::from(roots))
        .client_cert(own)
        .build())
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::usage(format!("cannot read {path}: {error}")))
}

fn certificates(path: &str) -> Result<Vec<Certificate<'static>>> {
    let pem = read(path)?;
    let found = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Some(found.collect::<Vec<_>>())
        .filter(|found| !found.is_empty())
        .ok_or_else(|| Error::usage(format!("{path} holds no PEM certificate")))
}
