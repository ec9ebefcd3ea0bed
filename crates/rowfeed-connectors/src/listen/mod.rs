//! Sources that senders connect to: a [`Protocol`] on a port, in front of a spool.
//!
//! The listener runs from [`Source::start`] until the job stops, on threads of its own, so it takes
//! and acknowledges events whatever the state of the targets.

mod address;
mod budget;
mod connection;
mod server;
pub(crate) mod tls;

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rowfeed_model::job::{Job, ListenOptions, Mode};
use rowfeed_model::source::{Extent, Feed, Report, Reporter, Source};
use rowfeed_model::{Error, Result, Stop};
use rustls::ServerConfig;

use crate::spool::{self, Appender, Folder, Spool};
use address::Address;
pub use connection::{Connection, FREE_BYTES};
use server::Server;

pub trait Protocol: Send + Sync {
    /// Runs on the connection's own thread. An error ends that connection alone, and is reported
    /// unless it says only that the sender left or that the spool closed.
    fn serve(&self, connection: Connection, spool: &Appender) -> io::Result<()>;

    /// The answer to any UDP datagram on the same port, for a protocol that gives one.
    fn heartbeat(&self) -> Option<&'static [u8]> {
        None
    }
}

/// Checks the job's one address and its settings. Nothing is bound or created yet.
pub fn open(
    job: &Job,
    default_port: u16,
    protocol: impl Protocol + 'static,
) -> Result<Box<dyn Source>> {
    let [url] = job.from.as_slice() else {
        return Err(Error::usage("a job that listens can have no other source")
            .remedy("run a job for each source; they may write the same table"));
    };
    if job.outputs.iter().any(|output| output.mode == Mode::Replace) {
        return Err(Error::usage(
            "a replace must read all of its input, and a spool keeps only the new",
        )
        .remedy("use --mode upsert"));
    }
    let address = Address::parse(url, default_port)?;
    let name = job.name.clone().unwrap_or_else(|| format!("{}-{}", address.scheme, address.port));
    Ok(Box::new(Listener {
        folder: Folder::new(job.state_dir.as_deref(), &name)?,
        tls: job.listen.tls.as_ref().map(tls::config).transpose()?,
        protocol: Arc::new(protocol),
        options: job.listen.clone(),
        address,
        once: job.once,
        ending: Stop::default(),
        spool: None,
        server: None,
    }))
}

struct Listener {
    address: Address,
    protocol: Arc<dyn Protocol>,
    tls: Option<Arc<ServerConfig>>,
    folder: Folder,
    options: ListenOptions,
    once: bool,
    /// Ends the server when the job ends unasked.
    ending: Stop,
    /// These two are there once a run has started.
    spool: Option<Spool>,
    server: Option<JoinHandle<()>>,
}

impl Listener {
    fn listen(&mut self, spool: Appender, stop: Stop, report: Reporter) -> Result<()> {
        let (listener, bound) = self.address.bind()?;
        self.address.port = bound.port();
        let heartbeats = self.protocol.heartbeat().and_then(|_| {
            let socket =
                UdpSocket::bind(bound).and_then(|it| it.set_nonblocking(true).map(|()| it));
            let unanswered =
                |error| format!("UDP heartbeats to {bound} will go unanswered: {error}");
            socket.map_err(|error| report(Report::Note(unanswered(error)))).ok()
        });
        let server =
            Server::new(Arc::clone(&self.protocol), spool, self.tls.clone(), report.clone());
        let stops = [stop, self.ending.clone()];
        let thread = thread::Builder::new().name("listener".into());
        let thread = thread.spawn(move || server.run(listener, heartbeats, &stops));
        self.server = Some(thread.map_err(|it| Error::fatal(format!("cannot listen: {it}")))?);
        report(Report::Note(format!("listening on {}://{bound}", self.address.scheme)));
        Ok(())
    }
}

impl Source for Listener {
    fn extent(&self) -> Extent {
        if self.once { Extent::Finite } else { Extent::Endless }
    }

    fn start(&mut self, stop: &Stop, report: Reporter) -> Result<()> {
        let spool = Spool::open(self.folder.clone(), &self.options, Arc::clone(&report))?;
        if !self.once {
            self.listen(spool.appender(), stop.clone(), report)?;
        }
        self.spool = Some(spool);
        Ok(())
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        match &mut self.spool {
            Some(spool) => spool.deliver(feed, &self.address.url(), !self.once),
            None => spool::peek(&self.folder, feed, &self.address.url()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.ending.request();
        self.server.take().map(JoinHandle::join);
    }
}
