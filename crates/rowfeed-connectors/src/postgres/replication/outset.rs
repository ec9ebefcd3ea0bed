//! Where a run takes up: its stored positions, set against the slot as the server has it.

use rowfeed_model::source::{Feed, Position};
use rowfeed_model::{Error, Result};

use super::Replication;
use super::bookmark::{Bookmark, RESERVED};
use super::session::Lsn;
use super::slot::{self, PREFIX, Slot, SlotStatus};
use super::stream::Mark;
use super::survey::{Survey, no_free_slot};

/// The most that PostgreSQL keeps of a name.
const NAME_BYTES: usize = 63;

pub struct Outset {
    pub bookmark: Bookmark,
    /// Where the outputs stand, least first. Empty if none has got past naming the slot.
    pub marks: Vec<Mark>,
    /// The position that the slot has confirmed, unless it has to be created.
    pub confirmed: Option<u64>,
    /// A slot of rowfeed's that is of no more use.
    pub to_drop: Option<String>,
}

impl Outset {
    /// Claims the lane. `wal_end` is how far the source has written.
    pub fn find(
        job: &Replication,
        survey: &mut Survey<'_>,
        feed: &mut dyn Feed,
        lane: &str,
        wal_end: u64,
    ) -> Result<Self> {
        let mut stored: Vec<Position> =
            feed.claim(&[lane])?.into_iter().flatten().flatten().collect();
        // Once this run has stored a position, it has started afresh.
        let is_again = job.again && stored.is_empty();
        if is_again {
            stored = feed.superseded(lane);
        } else if stored.is_empty() {
            check_same_server(job, feed)?;
        }
        stored.sort_by_key(|position| position.offset);
        let bookmarks = stored.iter().map(Bookmark::read).collect::<Result<Vec<_>>>()?;
        let marks = stored.iter().zip(&bookmarks).filter(|(it, _)| it.offset > RESERVED);
        let mut marks: Vec<_> =
            marks.map(|(it, at)| Mark { offset: it.offset, last: at.last }).collect();

        let kept = bookmarks.first().map(|bookmark| bookmark.slot.name.clone());
        let name = job.options.slot.clone().or(kept).unwrap_or_else(|| job.new_slot_name());
        if let Some(other) = bookmarks.iter().find(|it| it.slot.name != name) {
            let other = &other.slot.name;
            if !is_again || slot::status(&mut survey.session, other)?.is_some() {
                return Err(Error::fatal(format!(
                    "the stored position is of the slot {other}, not {name}"
                ))
                .remedy(
                    "follow that slot; or drop it with `rowfeed detach`, and run with --again",
                ));
            }
            marks.clear();
        }
        let status = slot::status(&mut survey.session, &name)?;
        let is_stored = bookmarks.first().filter(|bookmark| bookmark.slot.name == name);
        check_usable(job, survey, &name, status.as_ref(), is_stored.is_some())?;
        let is_named = job.options.slot.is_some();
        let slot = Slot {
            publication: survey.plugin.needs_publication().then(|| publication_of(&name)),
            source: job.settings.to_string(),
            is_ours: !is_named || status.is_none() || is_stored.is_some_and(|it| it.slot.is_ours),
            name,
        };

        let is_published = match &slot.publication {
            Some(name) => slot::published(&mut survey.session, name)?.is_some(),
            None => true,
        };
        // A mirror's copy makes up for all that came before it.
        if job.is_mirror() && is_again {
            marks.clear();
        }
        let starts_with_copy = job.is_mirror() && marks.is_empty();
        let first = marks.first().map(|mark| mark.offset);
        let gap = Gap::find(status.as_ref(), first, is_published, wal_end);
        if let Some(gap) = &gap {
            if !is_again && !starts_with_copy {
                return Err(gap.error(&slot, job.is_mirror()));
            }
            marks.clear();
        }
        let is_broken = match gap {
            Some(Gap::Lost | Gap::Rewound) => true,
            Some(Gap::Unpublished) => !starts_with_copy,
            _ => false,
        };
        let is_replaced = status.is_some() && (is_broken || (starts_with_copy && slot.is_ours));
        if is_replaced && !slot.is_ours {
            let name = &slot.name;
            return Err(Error::fatal(format!(
                "the slot {name} cannot be used, and is not rowfeed's"
            ))
            .remedy(format!("run SELECT pg_drop_replication_slot('{name}'); and try again")));
        }
        if status.is_none() {
            check_creatable(job, survey, &slot.name)?;
        }

        let to_drop = is_replaced.then(|| slot.name.clone());
        let mut bookmark =
            bookmarks.into_iter().next().unwrap_or_else(|| Bookmark::new(slot.clone()));
        bookmark.slot = slot;
        let confirmed = status.filter(|_| !is_replaced).map(|status| status.confirmed);
        if marks.is_empty() {
            bookmark.outdate();
        } else if let (Some(offset), true) = (confirmed, marks.len() < stored.len()) {
            // An output that has only the slot's name has had nothing confirmed on its behalf.
            marks.insert(0, Mark { offset, last: 0 });
        }
        Ok(Self { bookmark, marks, confirmed, to_drop })
    }
}

fn publication_of(slot: &str) -> String {
    let mut name =
        if slot.starts_with(PREFIX) { slot.to_owned() } else { format!("{PREFIX}{slot}") };
    name.truncate(NAME_BYTES);
    name
}

/// Why a slot cannot give all the changes after a position.
enum Gap {
    Missing,
    Lost,
    Passed { confirmed: u64, position: u64 },
    Rewound,
    Unpublished,
}

impl Gap {
    fn find(
        status: Option<&SlotStatus>,
        position: Option<u64>,
        is_published: bool,
        wal_end: u64,
    ) -> Option<Self> {
        match (status, position) {
            (None, position) => position.map(|_| Self::Missing),
            (Some(status), _) if status.is_lost => Some(Self::Lost),
            _ if !is_published => Some(Self::Unpublished),
            (_, Some(position)) if position > wal_end => Some(Self::Rewound),
            (Some(&SlotStatus { confirmed, .. }), Some(position)) if confirmed > position => {
                Some(Self::Passed { confirmed, position })
            }
            _ => None,
        }
    }

    fn error(&self, Slot { name, is_ours, .. }: &Slot, is_mirror: bool) -> Error {
        let cause = match *self {
            Self::Unpublished if !is_ours && !is_mirror => {
                return Error::fatal(format!(
                    "rowfeed has no publication as old as the slot {name}"
                ))
                .remedy("name the slot's own in the plugin option publication_names");
            }
            Self::Missing => format!("the slot {name} is gone from the source"),
            Self::Lost => format!("the source has invalidated the slot {name}"),
            Self::Unpublished => format!("the publication of the slot {name} is gone"),
            Self::Rewound => "the source's WAL ends before the stored position".to_owned(),
            Self::Passed { confirmed, position } => format!(
                "the slot {name} is confirmed up to {}, beyond the stored position {}",
                Lsn(confirmed),
                Lsn(position)
            ),
        };
        missing(&cause, is_mirror)
    }
}

fn missing(cause: &str, is_mirror: bool) -> Error {
    let effect = if is_mirror { "copy the tables afresh" } else { "go on without them" };
    Error::fatal(format!("changes are missing: {cause}"))
        .remedy(format!("run the job once with --again, to {effect}"))
}

/// A server that was rebuilt, as by a dump or an upgrade, has a lane of its own and no slots.
fn check_same_server(job: &Replication, feed: &dyn Feed) -> Result<()> {
    let source = job.settings.to_string();
    let mut slots = feed.history().iter().flat_map(|(lane, positions)| {
        positions.iter().flatten().filter_map(|position| Slot::of(lane, position))
    });
    match slots.find(|slot| slot.source == source) {
        Some(_) => Err(missing(&format!("{source} is not the server it was"), job.is_mirror())),
        None => Ok(()),
    }
}

fn check_usable(
    job: &Replication,
    survey: &Survey<'_>,
    name: &str,
    status: Option<&SlotStatus>,
    is_stored: bool,
) -> Result<()> {
    let Some(status) = status else { return Ok(()) };
    let wanted = &survey.plugin.name;
    match (&status.plugin, status.holder) {
        _ if !status.is_in_database => {
            Err(Error::fatal(format!("the slot {name} is not a logical slot of this database"))
                .remedy("name another slot, or the database that it belongs to"))
        }
        (Some(plugin), _) if plugin != wanted => Err(Error::fatal(format!(
            "the slot {name} has the plugin {plugin}, not {wanted}"
        ))
        .remedy(
            "keep to that plugin; or drop the slot with `rowfeed detach`, and run with --again",
        )),
        _ if !is_stored && job.options.reuse_slot == Some(false) => {
            Err(Error::fatal(format!("the slot {name} exists already"))
                .remedy("drop it, or allow it with `if_not_exists true` or `reuse_slot: true`"))
        }
        (_, Some(holder)) => Err(Error::transient(format!(
            "the slot {name} is in use by the source's process {holder}"
        ))
        .remedy("if this lasts, stop whatever else reads that slot")),
        _ => Ok(()),
    }
}

fn check_creatable(job: &Replication, survey: &Survey<'_>, name: &str) -> Result<()> {
    if job.options.create_slot == Some(false) {
        return Err(Error::fatal(format!("the source has no slot {name}"))
            .remedy("create it, or let rowfeed do so with create_slot"));
    }
    if survey.server.free_slots > 0 { Ok(()) } else { Err(no_free_slot()) }
}
