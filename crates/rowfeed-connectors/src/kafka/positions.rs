//! What `positions` asks of Kafka: how far behind a stored position is, and where to move it.

use std::collections::BTreeMap;

use rowfeed_model::source::Position;
use rowfeed_model::{Error, Result, Stop};

use super::Partition;
use super::address;
use super::bookmark::{Bookmark, Point};
use super::cluster::Cluster;
use super::settings::Settings;

/// By lane, the position of a point. Lanes that are not Kafka's are left out. `url` goes over the
/// brokers that are stored.
pub fn locate<'a>(
    stored: impl Iterator<Item = (&'a str, &'a Position)>,
    point: &str,
    url: Option<&str>,
    properties: &BTreeMap<String, String>,
    stop: &Stop,
) -> Result<BTreeMap<String, Position>> {
    let point = Point::parse(point)?;
    let mut by_cluster: BTreeMap<&str, (String, Vec<Partition>)> = BTreeMap::new();
    for (lane, position) in stored {
        if let Some((id, partition)) = Partition::of_lane(lane) {
            let first = || (Bookmark::of(position).brokers, Vec::new());
            by_cluster.entry(id).or_insert_with(first).1.push(partition);
        }
    }
    let mut located = BTreeMap::new();
    for (id, (brokers, mut partitions)) in by_cluster {
        let brokers = url.map_or(Ok(brokers), address::brokers)?;
        let settings = Settings::new(&brokers, properties.clone())?;
        let cluster = Cluster::reach(&settings, stop)?;
        if cluster.id != id {
            return Err(Error::fatal(format!("the cluster at {brokers} is no longer {id}"))
                .remedy("name its brokers with --from kafka://HOST:PORT"));
        }
        partitions.sort();
        partitions.dedup();
        for (partition, offset) in cluster.locate(&partitions, point)? {
            located.insert(partition.lane(id), Bookmark::position(&brokers, offset, None));
        }
    }
    Ok(located)
}
