//! PgBouncer in transaction mode.

use crate::sandbox::{Sandbox, on_free_port};
use crate::{Database, program};

/// A pool of two server connections, handed out in turn so that state left on one is missed.
pub struct PgBouncer {
    _sandbox: Sandbox,
    pooled: Database,
}

impl PgBouncer {
    pub fn start(database: &Database) -> Self {
        let pgbouncer = program("pgbouncer", "pgbouncer");
        let sandbox = Sandbox::new();
        sandbox.write("users", "\"postgres\" \"\"\n");
        let (name, server_port) = (database.name(), database.port());
        let port = on_free_port(|port| {
            let configuration = [
                "[databases]",
                &format!("{name} = host=127.0.0.1 port={server_port}"),
                "[pgbouncer]",
                "listen_addr = 127.0.0.1",
                &format!("listen_port = {port}"),
                "unix_socket_dir =",
                "auth_type = trust",
                "auth_file = users",
                "pool_mode = transaction",
                "default_pool_size = 2",
                "server_round_robin = 1\n",
            ];
            sandbox.write("pgbouncer.ini", &configuration.join("\n"));
            let ready = format!("listening on 127.0.0.1:{port}");
            let mut command = sandbox.command(&pgbouncer);
            sandbox.start(command.arg("pgbouncer.ini"), |_| sandbox.log().contains(&ready))
        });
        Self { _sandbox: sandbox, pooled: database.through(port) }
    }

    pub fn url(&self) -> String {
        self.pooled.url()
    }
}
