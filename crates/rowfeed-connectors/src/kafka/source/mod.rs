//! `kafka://` as a source: a lane for each partition, shared out through a consumer group.

mod cursor;
mod fetcher;
mod member;
mod plan;
mod probe;
mod reader;
mod session;

use std::sync::Arc;

use rowfeed_format::message::Packer;
use rowfeed_model::job::{FormatOptions, Job};
use rowfeed_model::source::{Extent, Feed, Finding, Report, Reporter, Source};
use rowfeed_model::{Error, ErrorKind, Result, Stop};

use super::bookmark::Point;
use super::cluster::{Cluster, Offsets, PATIENCE};
use super::registry;
use member::Member;
use plan::Plan;
use reader::Reader;
use session::Session;

/// The topics at a URL. Nothing is connected yet.
pub fn open(url: &str, job: &Job) -> Result<Box<dyn Source>> {
    Ok(Box::new(Topics {
        plan: Arc::new(Plan::new(url, job)?),
        packer: Packer::new(&job.format, registry::open(&job.format)?)?,
        format: job.format.clone(),
        run: None,
    }))
}

struct Topics {
    plan: Arc<Plan>,
    packer: Packer,
    format: FormatOptions,
    /// `None` in a preview.
    run: Option<Run>,
}

/// What outlives an attempt.
struct Run {
    cluster: Arc<Cluster>,
    member: Member,
    /// Where each partition ended at the start, if the run ends there.
    ends: Option<Offsets>,
    is_placed: bool,
    report: Reporter,
}

impl Topics {
    /// The cluster, and where the job's partitions end now. At the start, an outage is more likely
    /// a mistake than something to wait out.
    fn survey(&self, stop: &Stop) -> Result<(Cluster, Offsets)> {
        let surveyed = Cluster::reach(&self.plan.settings, stop).and_then(|cluster| {
            let partitions = self.plan.partitions(&cluster, PATIENCE)?;
            let ends = cluster.locate(&partitions, Point::Latest)?;
            Ok((cluster, ends))
        });
        surveyed.map_err(|error| match error.kind {
            ErrorKind::Transient => Error { kind: ErrorKind::Fatal, ..error },
            _ => error,
        })
    }

    fn describe(&self, ends: &Offsets) -> String {
        let Plan { topics, group, .. } = &*self.plan;
        let partitions = match ends.len() {
            0 => return format!("no topic matches {topics} yet"),
            1 => "1 partition".to_owned(),
            count => format!("{count} partitions"),
        };
        match group.is_joined {
            true => format!("{topics}: {partitions}, shared through the group {}", group.id),
            false => format!("{topics}: {partitions}"),
        }
    }
}

impl Source for Topics {
    fn extent(&self) -> Extent {
        if self.plan.once { Extent::Finite } else { Extent::Endless }
    }

    fn shares_lanes(&self) -> bool {
        true
    }

    fn check(&self, stop: &Stop) -> Vec<Finding> {
        let topics = match self.survey(stop) {
            Ok((_, ends)) if ends.is_empty() => Finding::Note(self.describe(&ends)),
            Ok((_, ends)) => Finding::Fine(self.describe(&ends)),
            Err(error) => Finding::Problem(error),
        };
        let overruled = self.plan.settings.overruled().map(Finding::Note);
        [topics].into_iter().chain(overruled).chain(registry::check(&self.format)).collect()
    }

    fn start(&mut self, stop: &Stop, report: Reporter) -> Result<()> {
        let (cluster, ends) = self.survey(stop)?;
        if ends.is_empty() && self.plan.once {
            return Err(Error::fatal(format!("no topic matches {}", self.plan.topics)));
        }
        let notes = [self.describe(&ends)].into_iter().chain(self.plan.settings.overruled());
        notes.for_each(|note| report(Report::Note(note)));
        self.run = Some(Run {
            cluster: Arc::new(cluster),
            member: Member::new(&self.plan)?,
            ends: self.plan.once.then_some(ends),
            is_placed: false,
            report,
        });
        Ok(())
    }

    fn read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let fetcher = fetcher::open(&self.plan)?;
        let Some(Run { cluster, member, ends, is_placed, report }) = &mut self.run else {
            let (cluster, ends) = self.survey(&Stop::default())?;
            let (plan, packer) = (&*self.plan, &mut self.packer);
            let session =
                Session { plan, cluster: &cluster, member: None, ends: Some(&ends), packer };
            return Reader::new(session, &fetcher).run(feed);
        };
        let (plan, ends, packer) = (&*self.plan, ends.as_ref(), &mut self.packer);
        if !*is_placed {
            Session { plan, cluster, member: Some(member), ends, packer }.place(feed)?;
            *is_placed = true;
        }
        // Only now, so that an instance which has never reached its target takes nothing.
        member.join(&self.plan, cluster, report);
        Reader::new(Session { plan, cluster, member: Some(member), ends, packer }, &fetcher)
            .run(feed)
    }
}
