//! One connection to a receiver, on which every wait can be ended by a request to stop.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowfeed_model::Stop;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::address::{Address, Tls};
use crate::forward::frames::{Frames, invalid};
use crate::forward::handshake::{self, denied};
use crate::forward::wire;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a receiver may be silent in the handshake, and over an ack.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
const ACK_TIMEOUT: Duration = Duration::from_secs(190);
const WAKE: Duration = Duration::from_millis(200);

pub struct Link {
    transport: Transport,
    frames: Frames,
}

enum Transport {
    Plain(Socket),
    Tls(Box<StreamOwned<ClientConnection, Socket>>),
}

impl Link {
    pub fn open(address: &Address, stop: &Stop) -> io::Result<Self> {
        let session = address.tls.as_ref().map(|tls| session(tls, &address.host)).transpose()?;
        let socket = Socket::connect(address, stop)?;
        let mut transport = match session {
            Some(session) => Transport::Tls(Box::new(StreamOwned::new(session, socket))),
            None => Transport::Plain(socket),
        };
        // This runs TLS's handshake, so that a bad certificate is found before there are rows.
        transport.flush()?;
        let mut frames = Frames::new(handshake::MAX_BYTES);
        if let Some(secrets) = &address.secrets {
            secrets.log_in(&mut transport, &mut frames).map_err(|error| match error.kind() {
                ErrorKind::TimedOut => {
                    io::Error::other("it sent no greeting, so it may want no shared_key")
                }
                _ => error,
            })?;
        }
        match &mut transport {
            Transport::Plain(socket) => socket.timeout = ACK_TIMEOUT,
            Transport::Tls(stream) => stream.sock.timeout = ACK_TIMEOUT,
        }
        Ok(Self { transport, frames })
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let sent = self.transport.write_all(message).and_then(|()| self.transport.flush());
        // A receiver that hangs up may have said why.
        sent.map_err(|error| match handshake::has_left(&error).then(|| self.ack()) {
            Some(Err(said)) if said.kind() == ErrorKind::PermissionDenied => said,
            _ => error,
        })
    }

    /// Waits for the next ack, and gives its chunk id.
    pub fn ack(&mut self) -> io::Result<Vec<u8>> {
        let answer = self.frames.expect(&mut self.transport)?;
        if handshake::greeting(&answer).is_some() {
            return Err(denied("it wants a shared_key".to_owned()));
        }
        let id = wire::member(&answer, "ack").and_then(wire::bytes);
        id.map(<[u8]>::to_vec).ok_or_else(|| invalid("its answer is not an ack"))
    }
}

/// The files are read each time, so that renewed certificates take effect.
fn session(tls: &Tls, host: &str) -> io::Result<ClientConnection> {
    let certificates = |path: &str| {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| invalid(format!("cannot read {path}: {error}")))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let refused = |error: rustls::Error| invalid(error.to_string());
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(refused)?
        .with_root_certificates(roots);
    let config = match &tls.identity {
        None => config.with_no_client_auth(),
        Some((certificate, key)) => {
            // The parser's own errors may quote the file.
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| invalid(format!("cannot read a private key from {key}")))?;
            config.with_client_auth_cert(certificates(certificate)?, key).map_err(refused)?
        }
    };
    let name = ServerName::try_from(host.to_owned()).map_err(|error| invalid(error.to_string()))?;
    ClientConnection::new(Arc::new(config), name).map_err(refused)
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.flush(),
            Self::Tls(stream) => stream.flush(),
        }
    }
}

struct Socket {
    stream: TcpStream,
    stop: Stop,
    timeout: Duration,
}

impl Socket {
    fn connect(address: &Address, stop: &Stop) -> io::Result<Self> {
        let mut stream = Err(io::Error::other("its name has no address"));
        for place in (address.host.as_str(), address.port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(WAKE))?;
        stream.set_write_timeout(Some(WAKE))?;
        Ok(Self { stream, stop: stop.clone(), timeout: HANDSHAKE_TIMEOUT })
    }

    fn wait(&self, mut step: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let start = Instant::now();
        while start.elapsed() < self.timeout && !self.stop.is_overdue() {
            match step(&self.stream) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                done => return done,
            }
        }
        let silence = format!("it did not answer for {} s", start.elapsed().as_secs());
        Err(io::Error::new(ErrorKind::TimedOut, silence))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(|mut stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
