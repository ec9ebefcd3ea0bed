//! Both sides of the handshake, in which each proves that it knows the shared key.
//!
//! The receiver opens with HELO, the sender answers PING, and the receiver closes with PONG.

use std::io::{self, Read, Write};

use rowfeed_format::Item;
use rowfeed_model::job::ListenUser;
use sha2::{Digest, Sha512};
use subtle::{Choice, ConstantTimeEq};

use super::frames::{Frames, invalid};
use super::wire::{self, Pack};

/// The most that a stranger may make us hold.
pub const MAX_BYTES: usize = 16 << 10;

/// A Fluentd sender refuses a receiver with its own name, which the machine's name could be.
pub const HOSTNAME: &str = "rowfeed";

#[derive(Clone)]
pub struct Secrets {
    pub hostname: String,
    pub shared_key: String,
    /// Those whom a receiver admits, or the one as whom a sender logs in.
    pub users: Vec<ListenUser>,
}

impl Secrets {
    /// The receiver's side. False if the sender left without a word, as a health check does.
    pub fn admit(&self, peer: &mut (impl Read + Write), frames: &mut Frames) -> io::Result<bool> {
        let (nonce, login_salt) = (random()?, random()?);
        let login_salt = if self.users.is_empty() { &[] } else { &login_salt[..] };
        let ping = send(peer, |helo| {
            let helo = helo.array(2).str("HELO").map(3).str("nonce").bin(&nonce);
            helo.str("auth").bin(login_salt).str("keepalive").bool(true)
        });
        let ping = match ping.and_then(|()| frames.expect(peer)) {
            Err(error) if has_left(&error) && frames.unfinished() == 0 => return Ok(false),
            ping => ping?,
        };
        match self.judge(&ping, &nonce, login_salt) {
            Ok(salt) => {
                let proof = self.proof(salt, self.hostname.as_bytes(), &nonce);
                send(peer, |pong| {
                    pong.array(5).str("PONG").bool(true).str("").str(&self.hostname).str(proof)
                })?;
                Ok(true)
            }
            Err(reason) => {
                _ = send(peer, |pong| {
                    pong.array(5).str("PONG").bool(false).str(reason).str("").str("")
                });
                Err(denied(format!("its handshake was refused: {reason}")))
            }
        }
    }

    /// Gives the sender's salt, or the reason for a refusal in the words that senders know.
    fn judge<'a>(&self, ping: &'a [u8], nonce: &[u8], login_salt: &[u8]) -> Result<&'a [u8], &str> {
        let ping = wire::array(ping).map(|ping| ping.map(|it| wire::bytes(it).unwrap_or_default()));
        let Some([b"PING", hostname, salt, proof, name, password]) = ping else {
            return Err("invalid ping message");
        };
        if !bool::from(self.proof(salt, hostname, nonce).as_bytes().ct_eq(proof)) {
            return Err("shared_key mismatch");
        }
        // Every user is tried in full, so that the time taken does not tell which names exist.
        let is_user = self.users.iter().fold(Choice::from(0), |found, user| {
            let expected = login_proof(login_salt, user);
            found | (user.name.as_bytes().ct_eq(name) & expected.as_bytes().ct_eq(password))
        });
        if !self.users.is_empty() && !bool::from(is_user) {
            return Err("username/password mismatch");
        }
        Ok(salt)
    }

    /// The sender's side.
    pub fn log_in(&self, peer: &mut (impl Read + Write), frames: &mut Frames) -> io::Result<()> {
        let helo = frames.expect(peer)?;
        let options = greeting(&helo).ok_or_else(|| invalid("its greeting is not a HELO"))?;
        let option = |name| wire::member(options, name).and_then(wire::bytes).unwrap_or_default();
        let (nonce, login_salt, salt) = (option("nonce"), option("auth"), random()?);
        let user = self.users.first().filter(|_| !login_salt.is_empty());
        send(peer, |ping| {
            let ping = ping.array(6).str("PING").str(&self.hostname).bin(&salt);
            let ping = ping.str(self.proof(&salt, self.hostname.as_bytes(), nonce));
            match user {
                Some(user) => ping.str(&user.name).str(login_proof(login_salt, user)),
                None => ping.str("").str(""),
            }
        })?;

        let pong = frames.expect(peer)?;
        let pong = wire::array::<5>(&pong).ok_or_else(|| invalid("its answer is not a PONG"))?;
        let [_, _, reason, hostname, proof] = pong.map(|it| wire::bytes(it).unwrap_or_default());
        if !matches!(wire::peek(pong[1]), Some(Item::Bool(true))) {
            return Err(denied(format!("it refused the handshake: {}", super::quoted(reason))));
        }
        match self.proof(&salt, hostname, nonce).as_bytes().ct_eq(proof).into() {
            true => Ok(()),
            false => Err(denied("it does not know the shared key".to_owned())),
        }
    }

    fn proof(&self, salt: &[u8], hostname: &[u8], nonce: &[u8]) -> String {
        digest(&[salt, hostname, nonce, self.shared_key.as_bytes()])
    }
}

/// The options of a HELO, if `value` is one.
pub fn greeting(value: &[u8]) -> Option<&[u8]> {
    let [name, options] = wire::array(value)?;
    (wire::bytes(name)? == b"HELO").then_some(options)
}

pub fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// Whether the error says only that the other side has hung up.
pub fn has_left(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

pub fn denied(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}

fn login_proof(salt: &[u8], user: &ListenUser) -> String {
    digest(&[salt, user.name.as_bytes(), user.password.as_bytes()])
}

fn digest(parts: &[&[u8]]) -> String {
    hex::encode(parts.iter().fold(Sha512::new(), Sha512::chain_update).finalize())
}

fn send(peer: &mut impl Write, spell: impl FnOnce(Pack) -> Pack) -> io::Result<()> {
    let mut message = Vec::new();
    spell(Pack(&mut message));
    peer.write_all(&message)?;
    peer.flush()
}
