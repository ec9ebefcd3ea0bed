//! Following PostgreSQL's changes, as mirrors and as events. psql and sqlite3 say whether a target
//! holds what it should.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `ROWFEED_SEED` | The random choices | 1 |
//! | `ROWFEED_KILLS` | How many `kill -9`s land under pgbench, over both mirrors | 12 |
//! | `ROWFEED_HUGE_ROWS` | The rows of the huge transaction | 200,000 |
//!
//! `--nocapture` shows the figures.

mod access;
mod changes;
mod events;
mod feed;
#[cfg(target_os = "linux")]
mod huge;
mod kills;
mod pgbench;
mod schema;
mod slots;
mod transactions;
mod types;
