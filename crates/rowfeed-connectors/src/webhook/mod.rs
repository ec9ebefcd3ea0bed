//! `webhook://`: records posted over HTTP. `docs/webhook.md` says what senders can count on.
//!
//! [`http`] reads a request, [`payload`] finds the bytes of its records, and [`events`] wraps them
//! for the spool. This module decides who may post, and what the answer is.

mod events;
mod http;
mod payload;

use std::io;

use percent_encoding::percent_decode_str;
use rowfeed_model::job::ListenOptions;
use rowfeed_model::{Error, Result, excerpt};
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::listen::{Connection, Protocol};
use crate::spool::{Appender, WhenFull};
use events::Envelope;
use http::{Exchange, Failure, Request, Response, Status};
use payload::Payload;

pub const DEFAULT_PORT: u16 = 9880;
const DEFAULT_MAX_BODY_BYTES: u64 = 32 << 20;
const DEFAULT_MAX_EXPANDED_BYTES: u64 = 64 << 20;
/// No setting raises a limit past this, so that a request's events fit one frame of the spool.
const CEILING_BYTES: u64 = 1 << 30;
/// What tags and times may add to the largest body.
const MAX_OVERHEAD_BYTES: usize = 32 << 20;
const METHODS: &str = "GET, HEAD, POST, PUT, OPTIONS";

pub fn protocol(options: &ListenOptions) -> Result<impl Protocol + use<>> {
    if options.token.as_deref().is_some_and(|token| token.trim().is_empty()) {
        return Err(Error::usage("listen.token is empty")
            .remedy("give it a value, or leave it out to take requests from anyone"));
    }
    if options.shared_key.is_some() || !options.users.is_empty() {
        return Err(Error::usage("listen.shared_key and listen.users do not guard a webhook")
            .remedy("use listen.token"));
    }
    let limit = |set: Option<u64>, default| set.unwrap_or(default).min(CEILING_BYTES) as usize;
    Ok(Webhook {
        max_body_bytes: limit(options.max_message_bytes, DEFAULT_MAX_BODY_BYTES),
        max_expanded_bytes: limit(options.max_expanded_bytes, DEFAULT_MAX_EXPANDED_BYTES),
        options: options.clone(),
    })
}

struct Webhook {
    options: ListenOptions,
    max_body_bytes: usize,
    max_expanded_bytes: usize,
}

impl Protocol for Webhook {
    fn serve(&self, connection: Connection, spool: &Appender) -> io::Result<()> {
        let mut exchange = Exchange::new(connection);
        loop {
            let (answer, request) = match exchange.request() {
                Ok(Some(request)) => (self.answer(&request, &mut exchange, spool), Some(request)),
                Ok(None) => return Ok(()),
                Err(failure) => (Err(failure), None),
            };
            let mut response = match answer {
                Ok(response) => response,
                Err(Failure::Broken(error)) => return Err(error),
                Err(Failure::Refused(status, cause)) => {
                    // The spool reports its own troubles.
                    if status != Status::UNAVAILABLE {
                        exchange.connection().note(format_args!("answered {}: {cause}", status.0));
                    }
                    refusal(status, &cause)
                }
            };
            let origin = request.as_ref().and_then(|request| request.header("origin"));
            if let Some(origin) = origin.filter(|origin| self.allows(origin)) {
                response.headers.push(("Access-Control-Allow-Origin", origin.to_owned()));
                response.headers.push(("Vary", "Origin".into()));
            }
            if !exchange.respond(request.as_ref(), response)? {
                return Ok(());
            }
        }
    }
}

impl Webhook {
    fn answer(
        &self,
        request: &Request,
        exchange: &mut Exchange,
        spool: &Appender,
    ) -> Result<Response, Failure> {
        // Any page that a user of this machine visits can post to loopback.
        if let Some(origin) = request.header("origin").filter(|origin| !self.allows(origin)) {
            let cause = format!("the origin {:?} is not in listen.origins", excerpt(origin));
            return Err(Status::FORBIDDEN.because(cause));
        }
        let mut response = Response { status: Status::OK, headers: vec![], body: String::new() };
        match &*request.method {
            "GET" | "HEAD" => {}
            "OPTIONS" => {
                let asked = request.header("access-control-request-headers");
                response.headers.push(("Access-Control-Allow-Methods", METHODS.into()));
                response
                    .headers
                    .extend(asked.map(|it| ("Access-Control-Allow-Headers", it.into())));
            }
            "POST" | "PUT" => {
                self.authorize(request)?;
                let (readable, unreadable) = self.ingest(request, exchange, spool)?;
                if !self.options.forms {
                    let counts = json!({ "records": readable, "unreadable": unreadable });
                    response.body = format!("{counts}\n");
                }
            }
            _ => return Err(Status::METHOD_NOT_ALLOWED.because("send records with POST or PUT")),
        }
        Ok(response)
    }

    /// Returns once the records are on disk, with how many can be read and how many cannot.
    fn ingest(
        &self,
        request: &Request,
        exchange: &mut Exchange,
        spool: &Appender,
    ) -> Result<(u64, u64), Failure> {
        let body = exchange.body(request, self.max_body_bytes)?;
        let connection = exchange.connection();
        let body = payload::expand(request, body, self.max_expanded_bytes, connection)?;
        let read = if self.options.forms { Payload::of_form } else { Payload::plain };
        let path = percent_decode_str(request.path.trim_matches('/')).decode_utf8();
        let path = path.map_err(|_| Status::BAD_REQUEST.because("the path is not UTF-8"))?;
        let (tag, peer) = (path.replace('/', "."), connection.peer().ip().to_string());
        let envelope = Envelope {
            tag: &tag,
            address: self.options.address_field.as_deref().map(|name| (name, &*peer)),
            lifts_time: self.options.forms,
            max_bytes: self.max_body_bytes.max(self.max_expanded_bytes) + MAX_OVERHEAD_BYTES,
        };
        let events = envelope.wrap(read(request, body), connection)?;

        let key = request.header("idempotency-key").filter(|key| !key.is_empty());
        let id = key.map(|key| format!("{key}\n{tag}").into_bytes());
        let ticket = spool.append(events.bytes, id.as_deref(), WhenFull::Refuse);
        ticket.and_then(|ticket| spool.wait_durable(ticket)).map_err(|refused| {
            Status::UNAVAILABLE.because(format!("{refused}: send the request again later"))
        })?;
        Ok((events.readable, events.unreadable))
    }

    fn authorize(&self, request: &Request) -> Result<(), Failure> {
        let Some(token) = &self.options.token else { return Ok(()) };
        let header = request.header("authorization").and_then(|it| it.split_once(' '));
        let given = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // Digests are compared, so that timing does not tell the length either.
        let digest = |token: &str| Sha256::digest(token.trim());
        match given {
            Some((_, given)) if digest(given)[..].ct_eq(&digest(token)[..]).into() => Ok(()),
            Some(_) => Err(Status::UNAUTHORIZED.because("the token is wrong")),
            None => {
                Err(Status::UNAUTHORIZED.because("send the header Authorization: Bearer TOKEN"))
            }
        }
    }

    fn allows(&self, origin: &str) -> bool {
        self.options.origins.iter().any(|allowed| match allowed.split_once('*') {
            Some((start, end)) => origin.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
            None => allowed.trim_end_matches('/').eq_ignore_ascii_case(origin),
        })
    }
}

fn refusal(status: Status, cause: &str) -> Response {
    let header = match status {
        Status::UNAUTHORIZED => Some(("WWW-Authenticate", "Bearer")),
        Status::METHOD_NOT_ALLOWED => Some(("Allow", METHODS)),
        Status::UNAVAILABLE => Some(("Retry-After", "1")),
        _ => None,
    };
    let headers = header.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
    Response { status, headers, body: format!("{}\n", json!({ "error": cause })) }
}
