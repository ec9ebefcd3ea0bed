//! The spool, listeners and webhooks, against an engine that keeps its rows in memory.
#![cfg(test)]

mod connections;
mod harness;
#[path = "../memory/mod.rs"]
mod memory;
mod positions;
mod spool;
mod webhook;
