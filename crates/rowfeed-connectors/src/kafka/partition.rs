//! A partition, and the lane that it is.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    pub fn lane(&self, cluster_id: &str) -> String {
        format!("kafka:{cluster_id}/{self}")
    }

    /// The cluster's id and the partition, if the lane is one of Kafka's.
    pub fn of_lane(lane: &str) -> Option<(&str, Self)> {
        let (rest, number) = lane.strip_prefix("kafka:")?.rsplit_once('/')?;
        let (cluster_id, topic) = rest.rsplit_once('/')?;
        Some((cluster_id, Self { topic: topic.to_owned(), number: number.parse().ok()? }))
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::Partition;

    #[test]
    fn a_lane_names_its_cluster_and_partition() {
        let partition = Partition { topic: "a.b".into(), number: 7 };
        assert_eq!(partition.lane("x/y"), "kafka:x/y/a.b/7");
        assert_eq!(Partition::of_lane("kafka:x/y/a.b/7"), Some(("x/y", partition)));
    }
}
