//! A Kafka broker for trying things by hand, until this is stopped. Each argument is a topic to
//! make, as `NAME:PARTITIONS`.
#![allow(clippy::expect_used)]

use std::{env, thread};

use rowfeed_testkit::kafka::Kafka;

fn main() {
    let kafka = Kafka::start();
    println!("listening on {}", kafka.address());
    for argument in env::args().skip(1) {
        let (name, partitions) = argument.split_once(':').expect("NAME:PARTITIONS");
        let partitions = partitions.parse().expect("a number of partitions");
        println!("{}", kafka.topic_named(name, partitions, &[]).url());
    }
    loop {
        thread::park();
    }
}
