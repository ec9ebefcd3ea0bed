//! A temporary folder and the one server process that runs in it.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};

/// Cleans up when its input closes, which happens even if we are killed. Each line that it reads
/// is the server's process id, or empty while there is none.
const WATCHDOG: &str = r#"
    while read -r line; do server=$line; done
    if [ -n "$server" ] && kill -s "$2" "$server"; then
        for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$server" && sleep 0.2; done
    fi
    rm -rf "$1"
"#;

pub struct Sandbox {
    folder: PathBuf,
    /// Who runs the server when we are root, as which servers refuse to run.
    owner: Option<User>,
    /// What ends the server at once.
    fatal: Signal,
    watchdog: Child,
    server: Mutex<Option<Child>>,
}

impl Sandbox {
    pub fn new() -> Self {
        let nobody = || User::from_name("nobody").unwrap().expect("the user nobody should exist");
        Self::with(Uid::effective().is_root().then(nobody), Signal::SIGQUIT)
    }

    /// For Java, which outlives SIGQUIT, and whose jars may be readable by us alone.
    #[cfg(feature = "kafka")]
    pub fn for_java() -> Self {
        Self::with(None, Signal::SIGKILL)
    }

    fn with(owner: Option<User>, fatal: Signal) -> Self {
        let folder = tempfile::Builder::new().prefix("rowfeed-").tempdir().unwrap().keep();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "rowfeed-watchdog"])
            .arg(&folder)
            .arg(fatal.as_str().trim_start_matches("SIG"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh should start");
        let sandbox = Self { folder, owner, fatal, watchdog, server: Mutex::new(None) };
        sandbox.hand_over(&sandbox.folder, 0o700);
        sandbox
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes a file that only the server may read.
    pub fn write(&self, name: &str, contents: &str) {
        let path = self.folder.join(name);
        fs::write(&path, contents).unwrap();
        self.hand_over(&path, 0o600);
    }

    /// A command that runs in the folder, as its owner, unaffected by our environment.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C").stdin(Stdio::null());
        if let Some(owner) = &self.owner {
            command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
        }
        command
    }

    /// Starts the server and waits until `is_ready` holds for its process id. If it ends instead,
    /// the error is its log.
    pub fn start(
        &self,
        command: &mut Command,
        is_ready: impl Fn(u32) -> bool,
    ) -> Result<(), String> {
        let log = File::options().create(true).append(true).open(self.folder.join("log")).unwrap();
        command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = self.server.lock().unwrap();
        assert!(server.is_none(), "the server is already running");
        let child = server.insert(command.spawn().expect("the server should start"));
        self.tell_watchdog(&child.id().to_string());
        wait_until("the server to start", || {
            is_ready(child.id()) || child.try_wait().unwrap().is_some()
        });
        if child.try_wait().unwrap().is_none() {
            return Ok(());
        }
        *server = None;
        self.tell_watchdog("");
        Err(self.log())
    }

    /// Ends the server, if it is running, and waits for it.
    pub fn stop(&self, signal: Signal) {
        let mut server = self.server.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(mut child) = server.take() {
            kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
            child.wait().unwrap();
            self.tell_watchdog("");
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap()).into_owned()
    }

    fn tell_watchdog(&self, server: &str) {
        writeln!(self.watchdog.stdin.as_ref().unwrap(), "{server}").unwrap();
    }

    fn hand_over(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        if let Some(owner) = &self.owner {
            chown(path, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())).unwrap();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop(self.fatal);
        // Waiting closes its input first.
        self.watchdog.wait().unwrap();
    }
}

/// A loopback port that nothing listens on. It lies below the range that the system hands to
/// outgoing connections, so that a stopped server can have it back.
pub fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).take(1000);
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}

/// Calls `start` with free ports until one is not snatched by another process meanwhile.
pub fn on_free_port(start: impl Fn(u16) -> Result<(), String>) -> u16 {
    let attempt = || {
        let port = free_port();
        start(port).map(|()| port)
    };
    let outcome = attempt().or_else(|_| attempt()).or_else(|_| attempt());
    outcome.unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
}

/// Polls `condition`, and panics if it does not hold within two minutes.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}
