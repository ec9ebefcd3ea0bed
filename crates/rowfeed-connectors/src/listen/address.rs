//! The URL that a job listens on, and its sockets.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use rowfeed_model::{Error, Result};
use socket2::{Domain, Socket, Type};

const LOOPBACK: &str = "127.0.0.1";
const BACKLOG: i32 = 1024;

pub struct Address {
    pub scheme: String,
    host: String,
    pub port: u16,
}

impl Address {
    /// Takes `scheme://`, then a host, a port, both or neither.
    pub fn parse(url: &str, default_port: u16) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or((url, ""));
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, port.parse().ok()),
            _ if rest.parse::<u64>().is_ok() => ("", rest.parse().ok()),
            _ => (rest, Some(default_port)),
        };
        let is_bracketed = host.starts_with('[') && host.ends_with(']');
        let is_host = !host.contains(['@', '/', '?']) && (is_bracketed || !host.contains(':'));
        // The URL is not shown: it may hold a secret.
        let port = port.filter(|_| is_host).ok_or_else(|| {
            Error::usage(format!("a {scheme}:// source takes only a host and a port")).remedy(format!(
                "write {scheme}://{LOOPBACK}:{default_port}; settings go under `listen` in a job file"
            ))
        })?;
        let host = if matches!(host, "" | "localhost") { LOOPBACK } else { host };
        Ok(Self { scheme: scheme.to_owned(), host: host.to_owned(), port })
    }

    pub fn url(&self) -> String {
        format!("{}://{}:{}", self.scheme, self.host, self.port)
    }

    /// The listener does not block.
    pub fn bind(&self) -> Result<(TcpListener, SocketAddr)> {
        self.try_bind().map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => "stop what is listening there, or choose another port",
                ErrorKind::PermissionDenied => "choose a port above 1023",
                _ => "name an address of this machine",
            };
            Error::fatal(format!("cannot listen on {}: {error}", self.url())).remedy(remedy)
        })
    }

    fn try_bind(&self) -> io::Result<(TcpListener, SocketAddr)> {
        let mut found = (self.host.trim_matches(['[', ']']), self.port).to_socket_addrs()?;
        let address = found.next().ok_or(ErrorKind::AddrNotAvailable)?;
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        let listener = TcpListener::from(socket);
        listener.local_addr().map(|bound| (listener, bound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_out_is_loopback_and_the_default_port() {
        let url = |rest: &str| Address::parse(&format!("x://{rest}"), 7).map(|it| it.url());
        for (rest, full) in [
            ("", "127.0.0.1:7"),
            (":80", "127.0.0.1:80"),
            ("80/", "127.0.0.1:80"),
            ("localhost", "127.0.0.1:7"),
            ("0.0.0.0:0", "0.0.0.0:0"),
            ("[::1]", "[::1]:7"),
            ("[::1]:80", "[::1]:80"),
        ] {
            assert_eq!(url(rest), Ok(format!("x://{full}")));
        }
        for rest in [":99999", "99999", "::1", "host:80/path", "me:secret@host:80", "host?a=b"] {
            assert!(!url(rest).unwrap_err().to_string().contains("secret"));
        }
    }
}
