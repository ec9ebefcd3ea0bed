//! Sockets that never block for long: every wait wakes often to see whether it should end.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::ToSocketAddrs;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use rowfeed_model::{Error, Result, Stop};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::settings::{Host, Place, SOCKET_FOLDERS, Settings};

const WAKE_MILLIS: u16 = 200;
/// How long a cancel request may hold up a stop.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// When to give up waiting.
#[derive(Clone)]
pub enum Patience {
    /// Nothing is at stake yet, so a request to stop is obeyed at once.
    Connecting { stop: Stop, deadline: Option<Instant> },
    /// Work under way gets its grace period.
    Working(Stop),
}

impl Patience {
    pub fn connecting(settings: &Settings, stop: &Stop) -> Self {
        let deadline = settings.connect_timeout.and_then(|time| Instant::now().checked_add(time));
        Self::Connecting { stop: stop.clone(), deadline }
    }

    pub fn check(&self) -> Result<()> {
        match self {
            Self::Connecting { stop, .. } if stop.is_requested() => Err(Error::stopped()),
            Self::Connecting { deadline: Some(deadline), .. } if Instant::now() > *deadline => {
                Err(Error::transient("no answer in time").remedy(
                    "check the host, the port and any firewall between, or raise connect_timeout",
                ))
            }
            Self::Working(stop) if stop.is_overdue() => Err(Error::stopped()),
            _ => Ok(()),
        }
    }

    /// Waits for one of `events`, or for the socket to fail.
    pub fn wait(&self, socket: &Socket, events: PollFlags) -> Result<()> {
        while !self.wait_for(socket, events, Duration::MAX)? {}
        Ok(())
    }

    /// The same for at most `timeout`, or until it is time to wake. Says whether one came.
    pub fn wait_for(&self, socket: &Socket, events: PollFlags, timeout: Duration) -> Result<bool> {
        self.check()?;
        let millis = timeout.as_millis().min(WAKE_MILLIS.into()) as u16;
        match poll(&mut [PollFd::new(socket.as_fd(), events)], millis) {
            Ok(0) | Err(Errno::EINTR) => Ok(false),
            Ok(_) => Ok(true),
            Err(error) => Err(Error::transient(error.to_string())),
        }
    }
}

/// Where `host` is now. Nothing is cached, since a failover may move a name.
pub fn addresses(host: &Host, patience: &Patience) -> Result<Vec<SockAddr>> {
    let file = format!(".s.PGSQL.{}", host.port);
    let path = match &host.place {
        Place::Network { address: Some(ip), .. } => {
            return Ok(vec![std::net::SocketAddr::new(*ip, host.port).into()]);
        }
        Place::Network { name, address: None } => return resolve(name, host.port, patience),
        Place::Folder(folder) => folder.join(file),
        Place::Default => {
            let paths = SOCKET_FOLDERS.map(|folder| Path::new(folder).join(&file));
            paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
        }
    };
    let address = SockAddr::unix(path).map_err(|error| Error::fatal(error.to_string()))?;
    Ok(vec![address])
}

fn resolve(name: &str, port: u16, patience: &Patience) -> Result<Vec<SockAddr>> {
    static RESOLVED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    // The system's resolver cannot be interrupted, so it gets a thread that can be left behind.
    let (sender, receiver) = mpsc::channel();
    let question = (name.to_owned(), port);
    thread::Builder::new()
        .spawn(move || sender.send(question.to_socket_addrs()))
        .map_err(|error| Error::transient(error.to_string()))?;
    let answer = loop {
        match receiver.recv_timeout(Duration::from_millis(WAKE_MILLIS.into())) {
            Ok(answer) => break answer,
            Err(_) => patience.check()?,
        }
    };
    let mut resolved = RESOLVED.lock().unwrap_or_else(PoisonError::into_inner);
    let found = answer.map_err(|error| lookup_failure(&error, resolved.contains(name)))?;
    resolved.insert(name.to_owned());
    Ok(found.map(SockAddr::from).collect())
}

/// A name that never resolved is probably misspelt; one that did is probably being moved.
fn lookup_failure(error: &io::Error, resolved_before: bool) -> Error {
    // The standard library keeps only the text of the resolver's verdict.
    let text = error.to_string().to_lowercase();
    let passing = error.raw_os_error().is_some()
        || ["temporar", "try again"].iter().any(|words| text.contains(words));
    if passing || resolved_before {
        Error::transient(error.to_string()).remedy("check the host's name and this machine's DNS")
    } else {
        Error::fatal("there is no host of that name").remedy("check the host's spelling")
    }
}

/// Connects a non-blocking socket.
pub fn open(address: &SockAddr, settings: &Settings, patience: &Patience) -> Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None).map_err(unreachable)?;
    socket.set_nonblocking(true).map_err(unreachable)?;
    if !address.is_unix() {
        tune(&socket, settings).map_err(|error| {
            Error::fatal(format!("cannot set the connection's TCP options: {error}"))
                .remedy("check the keepalives_* and tcp_user_timeout parameters")
        })?;
    }
    match socket.connect(address) {
        Err(error) if error.raw_os_error() == Some(Errno::EINPROGRESS as i32) => {
            patience.wait(&socket, PollFlags::POLLOUT)?;
            socket.take_error().and_then(|error| error.map_or(Ok(()), Err))
        }
        outcome => outcome,
    }
    .map_err(unreachable)?;
    Ok(socket)
}

fn tune(socket: &Socket, settings: &Settings) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if let Some(keepalive) = &settings.keepalive {
        let probes = TcpKeepalive::new()
            .with_time(keepalive.idle)
            .with_interval(keepalive.interval)
            .with_retries(keepalive.count);
        socket.set_tcp_keepalive(&probes)?;
    }
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(settings.tcp_user_timeout)?;
    Ok(())
}

fn unreachable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::PermissionDenied {
        return Error::fatal(error.to_string()).remedy("let this user reach the server's socket");
    }
    Error::transient(error.to_string()).remedy("check that the server is running and listens there")
}

/// Delivers a cancel request on a connection of its own.
pub fn cancel(address: &SockAddr, request: &[u8]) -> io::Result<()> {
    let mut socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(address, CANCEL_TIMEOUT)?;
    socket.set_read_timeout(Some(CANCEL_TIMEOUT))?;
    socket.write_all(request)?;
    // A pooler forgets a request whose sender hangs up first.
    socket.read(&mut [0]).map(drop)
}

#[cfg(test)]
mod tests {
    use rowfeed_model::ErrorKind;

    use super::*;

    #[test]
    fn only_a_name_that_never_resolved_is_fatal() {
        let kind = |text: &str, before| lookup_failure(&io::Error::other(text), before).kind;
        assert_eq!(kind("Name or service not known", false), ErrorKind::Fatal);
        assert_eq!(kind("Name or service not known", true), ErrorKind::Transient);
        assert_eq!(kind("Temporary failure in name resolution", false), ErrorKind::Transient);
    }
}
