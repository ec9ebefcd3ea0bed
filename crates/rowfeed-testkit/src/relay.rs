//! What stands between rowfeed and a PostgreSQL server, and sees their messages.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use crate::Database;

/// One connection's messages, in each direction. When either ends, both sides are hung up on.
pub trait Passage: Sync {
    fn requests(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()>;
    fn replies(&self, server: &TcpStream, client: &TcpStream) -> io::Result<()>;
}

pub struct Relay {
    pub front: Database,
    closing: Arc<AtomicBool>,
}

impl Relay {
    pub fn start<P: Passage + Send + 'static>(
        database: &Database,
        passage: impl Fn() -> P + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = database.through(listener.local_addr().unwrap().port());
        let closing = Arc::new(AtomicBool::new(false));
        let (closed, port) = (closing.clone(), database.port());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !closed.load(SeqCst)) {
                let passage = passage();
                thread::spawn(move || join(&client, port, &passage));
            }
        });
        Self { front, closing }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.closing.store(true, SeqCst);
        // Wakes the listener, so that it notices.
        TcpStream::connect(("127.0.0.1", self.front.port())).ok();
    }
}

fn join(client: &TcpStream, port: u16, passage: &impl Passage) -> io::Result<()> {
    let server = &TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let hang_up = |_: io::Result<()>| [client, server].map(|end| end.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        scope.spawn(|| hang_up(passage.requests(client, server)));
        scope.spawn(|| hang_up(passage.replies(server, client)));
    });
    Ok(())
}

/// Only the messages before a session has started have no tag.
pub fn read_message(mut from: impl Read, tag_length: usize) -> io::Result<Vec<u8>> {
    let mut message = vec![0; tag_length + 4];
    from.read_exact(&mut message)?;
    let length = u32::from_be_bytes(message[tag_length..].try_into().unwrap());
    message.resize(tag_length + length as usize, 0);
    from.read_exact(&mut message[tag_length + 4..])?;
    Ok(message)
}
