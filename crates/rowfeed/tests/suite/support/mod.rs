//! Runs the real binary in a scratch folder, and looks at its target through the database's own
//! client.
//!
//! `ROWFEED_TEST_BINARY` names another build to test, such as a release build.

mod outcome;
mod process;
mod scene;
mod target;

pub use outcome::{Counts, Outcome};
pub use process::{Invocation, Running, binary};
pub use scene::Scene;
pub use target::Dialect;

/// Makes a test for each database out of each function, which takes a [`Scene`]. After
/// `direct:`, for cases to which a pooler can make no difference, it makes none for the pooler.
macro_rules! on_every_database {
    (direct: $($case:ident),+ $(,)?) => {
        $crate::support::on_every_database!(@on sqlite: $($case),+);
        $crate::support::on_every_database!(@on postgres: $($case),+);
    };
    ($($case:ident),+ $(,)?) => {
        $crate::support::on_every_database!(direct: $($case),+);
        $crate::support::on_every_database!(@on pgbouncer: $($case),+);
    };
    (@on $database:ident: $($case:ident),+) => {
        mod $database {
            $(#[test]
            fn $case() {
                super::$case(&$crate::support::Scene::$database());
            })+
        }
    };
}
pub(crate) use on_every_database;

/// As [`on_every_database`], and in Greenplum 6's dialect too.
macro_rules! in_every_dialect {
    (direct: $($case:ident),+ $(,)?) => {
        $crate::support::on_every_database!(direct: $($case),+);
        $crate::support::on_every_database!(@on greenplum: $($case),+);
    };
    ($($case:ident),+ $(,)?) => {
        $crate::support::on_every_database!($($case),+);
        $crate::support::on_every_database!(@on greenplum: $($case),+);
    };
}
pub(crate) use in_every_dialect;

/// A line for each item.
pub fn lines<T>(items: impl IntoIterator<Item = T>, line: impl FnMut(T) -> String) -> String {
    items.into_iter().map(line).map(|line| line + "\n").collect()
}
