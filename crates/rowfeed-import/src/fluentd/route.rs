//! Follows a source's events through filters, matches and labels to the outputs.

use rowfeed_model::Result;
use rowfeed_model::job::Output;

use super::filter;
use super::input::Input;
use super::output::{self, Sink, Store};
use super::pattern::{Pattern, Tags};
use super::plugin::Plugin;
use super::step::{self, Step};
use super::syntax::ARGUMENT;
use crate::document::{Node, quoted};

const ROOT: &str = "@ROOT";
/// Labels can multiply the ways through a config.
const MAX_WAYS: usize = 1000;
const MAX_RULES: usize = 1000;
const MAX_RELABELS: usize = 32;

pub struct Routes<'a> {
    labels: Vec<(&'a str, Vec<Rule<'a>>)>,
}

struct Rule<'a> {
    node: &'a Node,
    pattern: Pattern,
    action: Action<'a>,
}

enum Action<'a> {
    Filter(Vec<Step>),
    Match(Vec<Store<'a>>),
}

/// How some events get somewhere.
#[derive(Clone)]
struct Way<'r> {
    tags: Tags<'r>,
    filters: Vec<(&'r Pattern, &'r [Step])>,
    /// Each `<match>` that it passed, and which of its stores it took.
    turns: Vec<(&'r Node, usize)>,
}

/// The outputs that have been reached, each with ways that share no event.
#[derive(Default)]
struct Reached<'r> {
    sinks: Vec<(&'r Sink, Vec<Way<'r>>)>,
    ways: usize,
}

impl<'a> Routes<'a> {
    /// Checks every rule, whether or not an event can reach it.
    pub fn read(top: &mut Plugin<'a>, notes: &mut Vec<String>) -> Result<Self> {
        let mut labels = vec![(ROOT, rules(top, notes)?)];
        for node in top.take_all(&["<label>"]) {
            let mut label = Plugin::of(node)?;
            let name = label.argument().ok_or_else(|| node.needs("a name"))?.text()?;
            let remark = match name {
                "@ERROR" => Some("@ERROR gets nothing: a record that fails is kept as a reject"),
                "@FLUENT_LOG" => Some("@FLUENT_LOG gets nothing: rowfeed logs to standard error"),
                _ => None,
            };
            if let Some(remark) = remark {
                notes.push(node.note(remark));
                continue;
            }
            if labels.iter().any(|(known, _)| *known == name) {
                return Err(node.error(format!("there is a label {} already", quoted(name))));
            }
            labels.push((name, rules(&mut label, notes)?));
            label.finish()?;
        }
        let is_match = |rule: &Rule| matches!(rule.action, Action::Match(_));
        if !labels.iter().flat_map(|(_, rules)| rules).any(is_match) {
            for (_, rules) in &mut labels {
                let action = Action::Match(vec![Store::Sink(Box::new(Sink::stdout()))]);
                rules.push(Rule { node: top.node, pattern: Pattern::read(None)?, action });
            }
        }
        Ok(Self { labels })
    }

    /// `to` is the database that takes the place of those that the config names.
    pub fn outputs(&self, input: &Input, to: Option<&str>) -> Result<Vec<Output>> {
        let tags = Tags::of_source(input.tag.as_deref());
        let mut reached = Reached::default();
        self.walk(input.label, Way { tags, filters: Vec::new(), turns: Vec::new() }, &mut reached)?;
        let output = |sink: &Sink, on_the_way: Vec<Step>| {
            let steps = [input.steps.clone(), on_the_way, sink.steps.clone()].concat();
            let unwrap = input.unwrap.clone();
            Output { steps: step::queries(steps), unwrap, ..sink.output.clone() }
        };
        if reached.sinks.is_empty() {
            return Ok(vec![output(&Sink::null(), vec![Step::Keep("false".to_owned())])]);
        }
        let mut outputs: Vec<Output> = Vec::new();
        for (sink, ways) in &reached.sinks {
            let is_twin = outputs.iter().any(|it| place(it, to) == place(&sink.output, to));
            let stream = input.stream.clone().filter(|_| sink.output.table_block.is_some());
            let way = ways.first().filter(|_| is_twin).map(Way::name);
            let twin =
                stream.into_iter().chain(way).reduce(|stream, way| format!("{stream} > {way}"));
            outputs.push(Output { twin, ..output(sink, steps(ways)) });
        }
        Ok(outputs)
    }

    fn walk<'r>(
        &'r self,
        label: Option<&Node>,
        mut way: Way<'r>,
        reached: &mut Reached<'r>,
    ) -> Result<()> {
        for rule in self.rules_of(label)? {
            let verdict = way.tags.verdict(&rule.pattern);
            match &rule.action {
                _ if verdict == Some(false) => {}
                Action::Filter(steps) => way.filters.push((&rule.pattern, steps)),
                Action::Match(stores) => {
                    for (index, store) in stores.iter().enumerate() {
                        let mut onward =
                            Way { tags: way.tags.within(&rule.pattern), ..way.clone() };
                        onward.turn(rule.node, index, reached)?;
                        match store {
                            Store::Sink(sink) => reached.add(sink, onward),
                            Store::Relabel(label) => self.walk(Some(label), onward, reached)?,
                        }
                    }
                    if verdict == Some(true) {
                        break;
                    }
                    way.tags.remove(&rule.pattern);
                }
            }
        }
        Ok(())
    }

    fn rules_of(&self, label: Option<&Node>) -> Result<&[Rule<'a>]> {
        let name = label.map_or(Ok(ROOT), Node::text)?;
        match (self.labels.iter().find(|(known, _)| *known == name), label) {
            (None, Some(label)) => Err(label.error(format!("there is no label {}", quoted(name)))),
            (found, _) => Ok(found.map_or(&[], |(_, rules)| rules)),
        }
    }
}

fn rules<'a>(parent: &mut Plugin<'a>, notes: &mut Vec<String>) -> Result<Vec<Rule<'a>>> {
    let nodes = parent.take_all(&["<filter>", "<match>"]);
    if let Some(excess) = nodes.get(MAX_RULES) {
        return Err(excess.error(format!("a label can have at most {MAX_RULES} rules")));
    }
    let rule = |node: &'a Node| {
        let mut plugin = Plugin::of(node)?;
        let pattern = Pattern::read(plugin.argument())?;
        let action = match node.key.as_str() {
            "<filter>" => Action::Filter(filter::lower(plugin, notes)?),
            _ => Action::Match(output::lower(plugin, notes)?),
        };
        Ok(Rule { node, pattern, action })
    };
    nodes.into_iter().map(rule).collect()
}

impl<'r> Way<'r> {
    fn turn(&mut self, rule: &'r Node, store: usize, reached: &mut Reached) -> Result<()> {
        if self.turns.iter().any(|(passed, _)| std::ptr::eq(*passed, rule)) {
            return Err(rule.error("events that this sends to a label would come back to it"));
        }
        reached.ways += 1;
        if reached.ways > MAX_WAYS || self.turns.len() > MAX_RELABELS {
            let limit = format!("{MAX_WAYS} ways, through {MAX_RELABELS} labels each");
            return Err(rule.error(format!("a source's events can take at most {limit}")));
        }
        self.turns.push((rule, store));
        Ok(())
    }

    /// Made of its matches' patterns, so that it outlasts changes elsewhere in the config.
    fn name(&self) -> String {
        let turn = |(rule, store): &(&Node, usize)| {
            let pattern = rule.child(ARGUMENT).and_then(|it| it.text().ok()).unwrap_or("**");
            if *store == 0 { pattern.to_owned() } else { format!("{pattern} store {}", store + 1) }
        };
        self.turns.iter().map(turn).collect::<Vec<_>>().join(" > ")
    }

    /// Two ways that part at different matches share no event. Two stores of a copy share all.
    fn is_apart_from(&self, other: &Self) -> bool {
        let mut turns = self.turns.iter().zip(&other.turns);
        let parting = turns.find(|(a, b)| !std::ptr::eq(a.0, b.0) || a.1 != b.1);
        parting.is_some_and(|(a, b)| !std::ptr::eq(a.0, b.0))
    }
}

impl<'r> Reached<'r> {
    fn add(&mut self, sink: &'r Sink, way: Way<'r>) {
        let joined = self.sinks.iter_mut().find(|(known, ways)| {
            std::ptr::eq(*known, sink) && ways.iter().all(|other| other.is_apart_from(&way))
        });
        match joined {
            Some((_, ways)) => ways.push(way),
            None => self.sinks.push((sink, vec![way])),
        }
    }
}

/// Where an output keeps its positions. A database goes by its name, since a host can have several.
fn place<'a>(output: &'a Output, database: Option<&'a str>) -> Option<&'a str> {
    let url = output.to.as_deref()?;
    match output.table_block {
        Some(_) => database.or(url.rsplit('/').next()),
        None => url.rsplit('@').next(),
    }
}

/// No filter changes a tag, so the tag is tested first, and filters see only what they must.
fn steps(ways: &[Way]) -> Vec<Step> {
    let tests = match ways {
        [only] => only.tags.tests(),
        _ => vec![step::any(ways.iter().map(|way| step::all(way.tags.tests())).collect())],
    };
    let mut steps: Vec<_> = tests.into_iter().map(Step::Keep).collect();
    for way in ways {
        for (pattern, filter) in &way.filters {
            let mut guards = if ways.len() > 1 { way.tags.tests() } else { Vec::new() };
            match way.tags.verdict(pattern) {
                Some(false) => continue,
                Some(true) => {}
                None => guards.push(pattern.sql()),
            }
            steps.extend(filter.iter().cloned().map(|step| match guards.is_empty() {
                true => step,
                false => step.guarded(&guards.join(" AND ")),
            }));
        }
    }
    steps
}
