//! What happens to an event on its way, and the queries that do it.

use crate::sql;

pub const TAG: &str = "meta('tag')";
pub const TIME: &str = "meta('time')";

#[derive(Clone)]
pub enum Step {
    /// Drops the events that fail this test.
    Keep(String),
    Change(Change),
}

/// Every value is worked out from the record as it came.
#[derive(Clone, Default)]
pub struct Change {
    /// Starts from these fields alone.
    pub only: Option<Vec<String>>,
    /// Names and values. A field that is there keeps its place.
    pub set: Vec<(String, String)>,
    pub remove: Vec<String>,
    pub tag: Option<String>,
    pub time: Option<String>,
    /// Events that fail this test go on as they are.
    pub guard: Option<String>,
}

impl Step {
    /// The step for only those events that pass a test.
    pub fn guarded(self, guard: &str) -> Self {
        match self {
            Self::Keep(test) => Self::Keep(format!("(NOT ({guard}) OR {test})")),
            Self::Change(change) => {
                Self::Change(Change { guard: Some(guard.to_owned()), ..change })
            }
        }
    }
}

impl Change {
    /// `None` if it changes nothing.
    fn select_list(&self) -> Option<String> {
        let output = |name: &str, value: &str| format!("{value} AS {}", sql::name(name));
        let is_kept = |name: &&String| !self.remove.contains(name);
        let set = self.set.iter().filter(|(name, _)| is_kept(&name));
        let set: Vec<_> = set.map(|(name, value)| output(name, value)).collect();
        let mut items = Vec::new();
        if let Some(only) = &self.only {
            let is_set = |name: &&String| self.set.iter().any(|(other, _)| other == *name);
            let kept = only.iter().filter(is_kept).filter(|name| !is_set(name));
            items.extend(kept.map(|name| sql::name(name)).chain(set));
        } else {
            let removed = self.remove.iter().map(|name| sql::name(name)).collect();
            items.push(format!("*{}{}", clause("EXCEPT", removed), clause("REPLACE", set)));
        }
        items.extend(self.tag.iter().map(|tag| output("@tag", tag)));
        items.extend(self.time.iter().map(|time| output("@time", time)));
        if items.is_empty() {
            // A query needs an output, and this one leaves the row.
            items.push(output("@tag", TAG));
        }
        Some(items.join(", ")).filter(|list| list != "*")
    }
}

/// Tests ride in the `WHERE` of the change that follows them.
pub fn queries(steps: impl IntoIterator<Item = Step>) -> Vec<String> {
    let query = |list: &str, tests: Vec<String>| match tests.is_empty() {
        true => format!("SELECT {list} FROM input"),
        false => format!("SELECT {list} FROM input WHERE {}", tests.join(" AND ")),
    };
    let (mut queries, mut tests) = (Vec::new(), Vec::new());
    let take = |tests: &mut Vec<String>| std::mem::take(tests);
    for step in steps {
        match step {
            Step::Keep(test) => tests.push(test),
            Step::Change(change) => match (change.select_list(), change.guard) {
                (None, _) => {}
                (Some(list), None) => queries.push(query(&list, take(&mut tests))),
                (Some(list), Some(guard)) => {
                    queries.extend((!tests.is_empty()).then(|| query("*", take(&mut tests))));
                    queries.push(query(&list, vec![guard]) + " ELSE *");
                }
            },
        }
    }
    queries.extend((!tests.is_empty()).then(|| query("*", tests)));
    queries
}

pub fn any(tests: Vec<String>) -> String {
    joined(tests, " OR ", "false")
}

pub fn all(tests: Vec<String>) -> String {
    joined(tests, " AND ", "true")
}

fn joined(tests: Vec<String>, operator: &str, of_none: &str) -> String {
    match &tests[..] {
        [] => of_none.to_owned(),
        [only] => only.clone(),
        _ => format!("({})", tests.join(operator)),
    }
}

fn clause(keyword: &str, items: Vec<String>) -> String {
    if items.is_empty() { String::new() } else { format!(" {keyword} ({})", items.join(", ")) }
}
