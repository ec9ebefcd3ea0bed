//! What is particular to PostgreSQL.

mod relations;
mod roles;
mod round_trip;
mod sessions;
mod types;
