//! Proves who we are, by whichever method the server asks for and the settings allow.

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;
use rowfeed_model::Error;

use super::settings::{Binding, Host, Method, Settings};
use super::wire::Wire;
use super::{ClientError, tls};

type Result<T> = std::result::Result<T, ClientError>;

pub fn log_in(wire: &mut Wire, settings: &Settings, host: &Host) -> Result<()> {
    match receive(wire)? {
        Message::AuthenticationOk => return permit(Method::None, settings),
        Message::AuthenticationCleartextPassword => {
            permit(Method::Password, settings)?;
            let password = settings.password(host)?;
            wire.send(|out| frontend::password_message(password.as_bytes(), out))?;
        }
        Message::AuthenticationMd5Password(challenge) => {
            permit(Method::Md5, settings)?;
            let password = settings.password(host)?;
            let hash = md5_hash(settings.user.as_bytes(), password.as_bytes(), challenge.salt());
            wire.send(|out| frontend::password_message(hash.as_bytes(), out))?;
        }
        Message::AuthenticationSasl(offer) => {
            permit(Method::Scram, settings)?;
            scram(wire, &offer, settings, host)?;
        }
        _ => return Err(unsupported()),
    }
    match receive(wire)? {
        Message::AuthenticationOk => Ok(()),
        _ => Err(out_of_turn()),
    }
}

fn scram(
    wire: &mut Wire,
    offer: &AuthenticationSaslBody,
    settings: &Settings,
    host: &Host,
) -> Result<()> {
    let offers = |name| offer.mechanisms().any(|offered| Ok(offered == name)).unwrap_or(false);
    let may_bind = settings.channel_binding != Binding::Disable;
    let certificate = wire.server_certificate().filter(|_| may_bind);
    let (mechanism, binding) = match certificate.and_then(tls::end_point_hash) {
        Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
        }
        _ if settings.channel_binding == Binding::Require => return Err(unbound()),
        _ if !offers(SCRAM_SHA_256) => return Err(unsupported()),
        // Saying that we could have bound lets the server notice that its offer was tampered with.
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let impostor = |error| {
        Error::fatal(format!("the server failed to prove that it knows the password: {error}"))
            .remedy("check that the host is the server you mean, and use sslmode=verify-full")
    };

    let mut exchange = ScramSha256::new(settings.password(host)?.as_bytes(), binding);
    wire.send(|out| frontend::sasl_initial_response(mechanism, exchange.message(), out))?;
    let Message::AuthenticationSaslContinue(challenge) = receive(wire)? else {
        return Err(out_of_turn());
    };
    exchange.update(challenge.data()).map_err(impostor)?;
    wire.send(|out| frontend::sasl_response(exchange.message(), out))?;
    let Message::AuthenticationSaslFinal(proof) = receive(wire)? else {
        return Err(out_of_turn());
    };
    Ok(exchange.finish(proof.data()).map_err(impostor)?)
}

/// Checked before the password leaves, as a weaker method is what an impostor would ask for.
fn permit(method: Method, settings: &Settings) -> Result<()> {
    if settings.channel_binding == Binding::Require && method != Method::Scram {
        return Err(unbound());
    }
    if settings.methods.contains(&method) {
        return Ok(());
    }
    let message = format!("require_auth forbids the server's method, \"{}\"", method.name());
    Err(Error::fatal(message).remedy("change require_auth, or the method in pg_hba.conf").into())
}

fn receive(wire: &mut Wire) -> Result<Message> {
    match wire.receive()? {
        Message::ErrorResponse(body) => Err(wire.recover(&body)),
        message => Ok(message),
    }
}

fn unbound() -> ClientError {
    Error::fatal("channel_binding is required, but the server does not offer it")
        .remedy("connect over TLS to a server that uses scram-sha-256 and an RSA or ECDSA key")
        .into()
}

fn unsupported() -> ClientError {
    Error::fatal("the server asks for a way to log in that rowfeed lacks, such as GSSAPI or OAuth")
        .remedy("use scram-sha-256, md5, password, ldap, cert or peer in pg_hba.conf")
        .into()
}

fn out_of_turn() -> ClientError {
    Error::fatal("the server broke off logging in").remedy("see the server's log").into()
}
