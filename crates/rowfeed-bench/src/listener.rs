//! The servers that senders are measured against.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{fs, io, thread};

use rowfeed_testkit::Database;

use crate::Result;
use crate::sender::{HTTP_CONNECTIONS, Request, Sender, read_http};

const PGDIST_CONFIG: &str = r#"
<source>
  type forward
  bind 127.0.0.1
  port LISTEN_PORT
</source>
<match events>
  type pgdist
  host 127.0.0.1
  port DATABASE_PORT
  username postgres
  database DATABASE_NAME
  table_moniker {|record|"events"}
  insert_filter {|r|[r["id"],r["created_at"],r["user_id"],r["host"],r["path"],r["status"],r["bytes"],r["latency"],r["cached"],r["agent"]]}
  columns id,created_at,user_id,host,path,status,bytes,latency,cached,agent
  values $1,$2,$3,$4,$5,$6,$7,$8,$9,$10
</match>
"#;

/// A way to run rowfeed, always with its default settings.
#[derive(Clone, Copy)]
pub enum Listener {
    Forward,
    Pgdist,
    Webhook,
    /// A webhook whose records go nowhere. Its time ends at its last answer.
    Discarding,
}

impl Listener {
    pub fn configure(
        self,
        rowfeed: &mut Command,
        port: u16,
        url: &str,
        database: &Database,
        folder: &Path,
    ) -> Result<()> {
        let from = |scheme| format!("{scheme}://127.0.0.1:{port}");
        let into_events = ["--to", url, "--table", "events"];
        match self {
            Self::Forward => rowfeed.args(["load", &from("forward")]).args(into_events),
            Self::Webhook => rowfeed.args(["load", &from("webhook")]).args(into_events),
            Self::Discarding => rowfeed.args(["load", &from("webhook"), "--to", "null:"]),
            Self::Pgdist => {
                let config = PGDIST_CONFIG
                    .replace("LISTEN_PORT", &port.to_string())
                    .replace("DATABASE_PORT", &database.port().to_string())
                    .replace("DATABASE_NAME", database.name());
                fs::write(folder.join("fluent.conf"), config)?;
                rowfeed.args(["run", "fluent.conf"])
            }
        };
        Ok(())
    }
}

/// Times `requests` against a server with a thread to a connection, which only reads and answers.
pub fn bare_http(requests: &[Request]) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().take(HTTP_CONNECTIONS).flatten() {
            thread::spawn(move || -> io::Result<()> {
                let mut reader = BufReader::with_capacity(256 << 10, &stream);
                loop {
                    read_http(&mut reader)?;
                    (&stream).write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
                }
            });
        }
    });
    let start = Instant::now();
    Sender::Http.send(port, requests)?;
    Ok(start.elapsed().as_secs_f64())
}
