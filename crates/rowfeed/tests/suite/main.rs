//! Tests of the real binary against real databases. They are one program, since linking is slow.

#![cfg(test)]

mod support;

mod crash;
mod jobs;
mod sqlite;
