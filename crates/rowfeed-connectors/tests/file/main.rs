//! The file source, against an engine that keeps its rows and positions in memory.
#![cfg(test)]

mod finding;
mod following;
mod harness;
mod pipes;
mod reading;
mod rerunning;
mod rotating;
