//! Which partitions are this instance's.
//!
//! A client of its own belongs to the group, on a thread of its own, and fetches nothing. So a
//! target that is slow or away costs no membership. The group only shares partitions out: it is
//! the target's epoch that keeps a former owner from writing.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use rowfeed_model::source::{Report, Reporter};
use rowfeed_model::{Error, Result};

use super::plan::Plan;
use crate::kafka::Partition;
use crate::kafka::cluster::{self, Cluster, Offsets, PATIENCE, not_allowed, passing};

/// How long the group waits for a partition's last commit. Without it, the next owner only has a
/// little more to read.
const HANDOVER: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);
const REFRESH_PATIENCE: Duration = Duration::from_secs(3);

pub struct Member {
    client: Arc<BaseConsumer<Shares>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct Shares {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` until the group has said.
    assigned: Option<Arc<BTreeSet<Partition>>>,
    /// Those of which the reader may have something to commit.
    held: BTreeSet<Partition>,
    failure: Option<Error>,
    is_leaving: bool,
}

impl Shares {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Shares {}

impl ConsumerContext for Shares {
    /// The client must be told that the change is made. With an empty list, it fetches nothing.
    fn rebalance(
        &self,
        client: &BaseConsumer<Self>,
        change: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let partition = |it: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
            Partition { topic: it.topic().to_owned(), number: it.partition() }
        };
        let moved: BTreeSet<Partition> = list.elements().iter().map(partition).collect();
        let mut state = self.state();
        let before = state.assigned.take().unwrap_or_default();
        if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            state.assigned = Some(Arc::new(&*before | &moved));
            drop(state);
            client.incremental_assign(&TopicPartitionList::new()).ok();
        } else {
            state.assigned = Some(Arc::new(&*before - &moved));
            let is_held = |state: &mut State| !state.held.is_disjoint(&moved);
            drop(self.changed.wait_timeout_while(state, HANDOVER, is_held));
            client.incremental_unassign(&TopicPartitionList::new()).ok();
        }
    }
}

impl Member {
    /// It is in no group yet.
    pub fn new(plan: &Plan) -> Result<Self> {
        let config = plan.settings.consumer(Some(&plan.group.id));
        let client = Arc::new(plan.settings.create(&config, Shares::default())?);
        Ok(Self { client, thread: None })
    }

    /// Joins the group if the job has one, and from then on watches the topics.
    pub fn join(&mut self, plan: &Arc<Plan>, cluster: &Arc<Cluster>, report: &Reporter) {
        self.thread.get_or_insert_with(|| {
            let watch = Watch {
                client: Arc::clone(&self.client),
                plan: Arc::clone(plan),
                cluster: Arc::clone(cluster),
                report: Arc::clone(report),
                topics: Vec::new(),
                is_troubled: false,
            };
            thread::spawn(move || watch.run())
        });
    }

    pub fn assigned(&self) -> Result<Option<Arc<BTreeSet<Partition>>>> {
        let state = self.client.context().state();
        state.failure.clone().map_or(Ok(state.assigned.clone()), Err)
    }

    /// Says which partitions the group must wait for before it passes them on.
    pub fn hold(&self, partitions: BTreeSet<Partition>) {
        self.client.context().state().held = partitions;
        self.client.context().changed.notify_all();
    }

    pub fn commit(&self, offsets: &Offsets, mode: CommitMode) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let list = cluster::list(offsets.iter().map(|(it, &offset)| (it, cluster::at(offset))))?;
        self.client.commit(&list, mode).map_err(passing)
    }

    pub fn committed(&self, partitions: &[Partition]) -> Result<Offsets> {
        let list = cluster::list(partitions.iter().map(|it| (it, Offset::Invalid)))?;
        cluster::offsets(&self.client.committed_offsets(list, PATIENCE).map_err(passing)?)
    }
}

impl Drop for Member {
    /// Dropping the client leaves the group, so that the others need not wait for a timeout.
    fn drop(&mut self) {
        self.client.context().state().is_leaving = true;
        self.hold(BTreeSet::new());
        self.thread.take().map(JoinHandle::join);
    }
}

struct Watch {
    client: Arc<BaseConsumer<Shares>>,
    plan: Arc<Plan>,
    cluster: Arc<Cluster>,
    report: Reporter,
    /// The subscription. Patterns are matched here, so that they mean the same in every command.
    topics: Vec<String>,
    is_troubled: bool,
}

impl Watch {
    fn run(mut self) {
        let interval = self.plan.settings.refresh_interval();
        let mut refreshed: Option<Instant> = None;
        while !self.client.context().state().is_leaving {
            if refreshed.is_none_or(|at| at.elapsed() >= interval) {
                let refresh = self.refresh();
                self.tell(refresh);
                refreshed = Some(Instant::now());
            }
            if let Some(Err(error)) = self.client.poll(POLL)
                && let Some(failure) = self.failure(&error)
            {
                self.client.context().state().failure = Some(failure);
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        let partitions = self.plan.partitions(&self.cluster, REFRESH_PATIENCE)?;
        if !self.plan.group.is_joined {
            let all = Arc::new(partitions.into_iter().collect());
            self.client.context().state().assigned = Some(all);
            return Ok(());
        }
        let mut topics: Vec<String> = partitions.into_iter().map(|it| it.topic).collect();
        topics.dedup();
        if !topics.is_empty() && topics != self.topics {
            let names: Vec<&str> = topics.iter().map(String::as_str).collect();
            self.client.subscribe(&names).map_err(passing)?;
            self.topics = topics;
        }
        Ok(())
    }

    /// Says when an outage begins, and when it ends.
    fn tell(&mut self, refresh: Result<()>) {
        let note = match (std::mem::replace(&mut self.is_troubled, refresh.is_err()), refresh) {
            (false, Err(error)) => format!("{}; waiting for it", error.message),
            (true, Ok(())) => format!("Kafka at {} is back", self.plan.settings.brokers),
            _ => return,
        };
        (self.report)(Report::Note(note));
    }

    /// The errors that the client's own retries cannot mend.
    fn failure(&self, error: &KafkaError) -> Option<Error> {
        let group = format!("the group {}", self.plan.group.id);
        let refused = |why: &str| Error::fatal(format!("cannot join {group}: {why}"));
        if let Some((_, reason)) = self.client.client().fatal_error() {
            return Some(refused(&reason));
        }
        match error.rdkafka_error_code().filter(|_| self.plan.group.is_joined)? {
            Code::GroupAuthorizationFailed => Some(
                not_allowed(&group)
                    .remedy("grant the user Read on it, or name one that it may use with --group"),
            ),
            Code::InvalidSessionTimeout => {
                Some(refused("the brokers do not allow its session timeout").remedy(
                    "pass -X session.timeout.ms=N, with their group.min.session.timeout.ms",
                ))
            }
            Code::InconsistentGroupProtocol => Some(
                refused("another kind of consumer is in it")
                    .remedy("stop that one first, or choose another --group"),
            ),
            Code::InvalidGroupId | Code::GroupMaxSizeReached => Some(refused(&error.to_string())),
            _ => None,
        }
    }
}
