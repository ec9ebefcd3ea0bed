//! The file source, against an engine that keeps its rows and positions in memory.
#![cfg(test)]

mod finding;
mod following;
mod harness;
#[path = "../memory/mod.rs"]
mod memory;
mod pipes;
mod reading;
mod rerunning;
mod rotating;
