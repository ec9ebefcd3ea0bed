//! Tests of the real binary against real databases. They are one program, since linking is slow.

#![cfg(test)]

mod support;

mod cli;
mod conformance;
mod crash;
mod deletes;
mod detach;
mod fluentd;
mod forward;
mod gpss;
mod greenplum;
mod jobs;
mod kafka;
mod mapping;
mod mirror;
mod outputs;
mod pg_logical;
mod postgres;
mod replication;
mod spool;
mod sqlite;
mod verify;
