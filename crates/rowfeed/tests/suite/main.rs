//! Tests of the real binary against real databases. They are one program, since linking is slow.

#![cfg(test)]

mod support;

mod cli;
mod conformance;
mod crash;
mod fluentd;
mod forward;
mod jobs;
mod outputs;
mod postgres;
mod sqlite;
