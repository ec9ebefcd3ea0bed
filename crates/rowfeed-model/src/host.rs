//! The machine that rowfeed runs on.

use std::process::Command;

pub fn name() -> Option<String> {
    let from_uname =
        || String::from_utf8(Command::new("uname").arg("-n").output().ok()?.stdout).ok();
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(from_uname);
    name.map(|name| name.trim().to_owned())
}
