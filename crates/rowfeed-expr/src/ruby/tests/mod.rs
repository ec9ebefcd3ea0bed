//! The compiled subset, judged by the installed Ruby on generated records: the same values, and
//! the same classes of exception. These tests sit inside the crate so that they run the tree
//! alone, with no worker to answer for it.

mod records;

use std::io::Write;
use std::process::{Command, Stdio};

use bumpalo::Bump;
use rowfeed_model::{Field, Value, json};

use super::{Argument, Block};
use crate::functions::ruby::{PATTERN_METHODS, is_beyond, methods};

/// Each is a block's body to a line. `r` is the record, and `a` and `b` are two of its fields.
const ANY_VALUE: &str = include_str!("any_value.txt");
const TEXT: &str = include_str!("text.txt");
const NUMBERS: &str = include_str!("numbers.txt");
const TIMES: &str = include_str!("times.txt");

fn ask_ruby(records: &[String], blocks: &[String]) -> String {
    let mut ruby = Command::new("ruby");
    ruby.args(["-W0", "-Eutf-8", "-e", include_str!("oracle.rb")]);
    let ruby = ruby.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut ruby = ruby.expect("these tests need Ruby: apt-get install ruby");
    let list = |texts: &[String]| {
        let arena = Bump::new();
        let quoted = texts.iter().map(|text| json::to_text(Value::Text(text), &arena).unwrap());
        quoted.collect::<Vec<_>>().join(",")
    };
    write!(ruby.stdin.take().unwrap(), "[[{}],[{}]]", list(records), list(blocks)).unwrap();
    String::from_utf8(ruby.wait_with_output().unwrap().stdout).unwrap()
}

/// What the oracle would print, or `None` if the tree declines.
fn ask_tree(block: &Block, record: &str) -> Option<String> {
    let (arena, mut fields) = (Bump::new(), Vec::new());
    json::members(record, &arena, |name, value| fields.push(Field { name, value })).unwrap();
    let field = |name| fields.iter().rfind(|f| f.name == name).map_or(Value::Null, |f| f.value);
    let args =
        [Argument::Record(&fields), Argument::Value(field("a")), Argument::Value(field("b"))];
    match block.program.as_ref().unwrap().call(&args, &arena) {
        Ok(Value::Text(json)) => Some(json.to_owned()),
        Ok(other) => panic!("{other:?} is not text"),
        Err(flaw) if is_beyond(&flaw) => None,
        Err(flaw) => Some(flaw.reason().split(": ").next().unwrap().to_owned()),
    }
}

/// `least_answered` is the percentage of calls that the tree must not decline.
fn agree(bodies: &str, records: &[String], least_answered: usize) {
    let sources: Vec<_> = bodies.lines().map(|body| format!("{{|r, a, b| {body}}}")).collect();
    let expected = ask_ruby(records, &sources);
    assert_eq!(expected.lines().count(), sources.len() * records.len());
    let (mut expected, mut faults, mut answered) = (expected.lines(), Vec::new(), 0);
    for body in bodies.lines() {
        let block = Block::compile(&format!("{{|r, a, b| [({body})].to_json}}")).unwrap();
        let mut block_faults = Vec::from_iter(block.needs_ruby().map(|it| format!("needs {it}")));
        let mut values = 0;
        for (record, ruby) in records.iter().zip(expected.by_ref()) {
            let Some(ours) = block.program.is_ok().then(|| ask_tree(&block, record)).flatten()
            else {
                continue;
            };
            answered += 1;
            values += usize::from(ours.starts_with('['));
            if ours != ruby {
                block_faults.push(format!("on {record}\n    ours {ours}\n    ruby {ruby}"));
            }
        }
        block_faults.extend((values == 0).then(|| "never gives a value".to_owned()));
        faults.extend(block_faults.iter().take(2).map(|fault| format!("{body}  {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let share = answered * 100 / (sources.len() * records.len());
    assert!(share >= least_answered, "the tree answered only {share}% of the calls");
}

#[test]
fn every_construct_agrees_on_values_of_every_class() {
    agree(ANY_VALUE, &records::any(), 85);
}

#[test]
fn text_agrees() {
    agree(TEXT, &records::text(), 90);
}

#[test]
fn numbers_agree() {
    agree(NUMBERS, &records::numbers(), 85);
}

#[test]
fn times_agree() {
    agree(TIMES, &records::times(), 75);
}

/// A process has one zone and one PATH, so these run the tests again in another.
fn rerun(test: &str, variable: &str, value: &str) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    let output = tests.args([test, "--include-ignored"]).env(variable, value).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "with {variable}={value}: {report}");
}

#[test]
fn local_time_is_the_processes() {
    for zone in ["America/New_York", "JST-9", "Europe/London"] {
        rerun("times_agree", "TZ", zone);
    }
}

#[test]
fn ruby_need_not_be_installed() {
    rerun("with_no_ruby_on_the_path", "PATH", "/nonexistent");
}

#[test]
#[ignore = "run by ruby_need_not_be_installed"]
fn with_no_ruby_on_the_path() {
    let error = Block::compile("{|n| n.succ}").err().unwrap();
    assert!(error.message.contains("`succ` needs Ruby"), "{error}");
    let (block, arena) = (Block::compile("{|n| n + 1}").unwrap(), Bump::new());
    let call = |n| block.call(&[Argument::Value(Value::Int(n))], &arena);
    assert_eq!(call(1), Ok(Value::Int(2)));
    let flaw = call(i64::MAX).unwrap_err();
    assert!(!flaw.is_jobs() && flaw.reason().contains("64 bits, and there is no `ruby`"), "{flaw}");
}

#[test]
fn every_method_is_tested_and_documented() {
    let cases = [ANY_VALUE, TEXT, NUMBERS, TIMES].concat();
    let manual = include_str!("../../../../../docs/ruby.md");
    for name in methods().chain(PATTERN_METHODS).flat_map(|function| function.names) {
        let name = name.trim_start_matches("Regexp#");
        if name.starts_with(char::is_alphabetic) {
            assert!(cases.contains(name), "no case has {name}");
            assert!(manual.contains(&format!("`{name}`")), "docs/ruby.md lacks {name}");
        }
    }
}
