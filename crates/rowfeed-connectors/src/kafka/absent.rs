//! Stands in for the connector in a build without Kafka.

mod partition;
pub mod registry;

use std::collections::BTreeMap;

use rowfeed_model::job::{Job, Output};
use rowfeed_model::source::{Position, Source};
use rowfeed_model::target::Stream;
use rowfeed_model::{Error, Result, Stop};

pub use partition::Partition;

fn absent<T>() -> Result<T> {
    Err(Error::usage("this rowfeed was built without Kafka")
        .remedy("build it with the cargo feature `kafka`, which is on by default"))
}

pub fn source(_url: &str, _: &Job) -> Result<Box<dyn Source>> {
    absent()
}

pub fn target(_url: &str, _: &Output, _: &Job) -> Result<Box<dyn Stream>> {
    absent()
}

pub fn locate<'a>(
    _stored: impl Iterator<Item = (&'a str, &'a Position)>,
    _point: &str,
    _url: Option<&str>,
    _properties: &BTreeMap<String, String>,
    _: &Stop,
) -> Result<BTreeMap<String, Position>> {
    absent()
}
