//! A stand-in for a schema registry, which answers `GET /schemas/ids/N` alone.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

#[derive(Default)]
struct State {
    schemas: Vec<String>,
    authorization: Option<String>,
    is_down: bool,
    requests: usize,
}

pub struct Registry {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::downgrade(&registry.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { return };
                // A client that hangs up has only itself to blame.
                thread::spawn(move || answer(&stream, &state).ok());
            }
        });
        registry
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Adds a schema, and gives the five bytes that its messages begin with.
    pub fn register(&self, schema: &str) -> Vec<u8> {
        let schemas = &mut self.state.lock().unwrap().schemas;
        schemas.push(schema.to_owned());
        [&[0][..], &(schemas.len() as u32).to_be_bytes()].concat()
    }

    /// Refuses requests whose `Authorization` header is not this.
    pub fn demand(&self, authorization: &str) {
        self.state.lock().unwrap().authorization = Some(authorization.to_owned());
    }

    /// While it is down it answers 503.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // The listener's thread wakes, finds the state gone and ends.
        self.state = Arc::default();
        TcpStream::connect(self.address).ok();
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut headers = head.iter().filter_map(|line| line.split_once(": "));
    let authorization = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let index = head.first().and_then(|line| {
        let id = line.strip_prefix("GET /schemas/ids/")?.split([' ', '?']).next()?;
        id.parse::<usize>().ok()?.checked_sub(1)
    });

    let mut state = state.lock().unwrap();
    state.requests += 1;
    let is_let_in = (state.authorization.as_deref())
        .is_none_or(|demanded| authorization.is_some_and(|(_, given)| given == demanded));
    let failure = |code: u32, message: &str| json!({ "error_code": code, "message": message });
    let (status, body) = match index.and_then(|index| state.schemas.get(index)) {
        _ if state.is_down => ("503 Service Unavailable", failure(503, "Unavailable")),
        _ if !is_let_in => ("401 Unauthorized", failure(401, "Unauthorized")),
        Some(schema) => ("200 OK", json!({ "schema": schema })),
        None => ("404 Not Found", failure(40403, "Schema not found")),
    };
    let body = body.to_string();
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}
