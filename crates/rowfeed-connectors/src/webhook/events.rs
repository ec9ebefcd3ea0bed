//! From a payload to the events that the spool keeps, one for each record, good or bad.

use bumpalo::Bump;
use rowfeed_format::{Head, Layout, MAX_RECORD_BYTES, detect, event};
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::source::Decoder;
use rowfeed_model::time::Timestamp;
use rowfeed_model::{Field, Flaw, Value, excerpt};

use super::http::{Failure, STEP_BYTES, Status, make_room};
use super::payload::Payload;
use crate::listen::Connection;

const TIME_FIELD: &str = "time";

/// What the events of one request share.
pub struct Envelope<'a> {
    pub tag: &'a str,
    /// A field to add to each record, and its value.
    pub address: Option<(&'a str, &'a str)>,
    /// Whether a record's `time` field leaves it, and becomes the event's time.
    pub lifts_time: bool,
    /// Each event repeats the tag, so tiny records could grow without this.
    pub max_bytes: usize,
}

#[derive(Default)]
pub struct Events {
    pub bytes: Vec<u8>,
    pub readable: u64,
    pub unreadable: u64,
}

impl Envelope<'_> {
    pub fn wrap(&self, payload: Payload, connection: &mut Connection) -> Result<Events, Failure> {
        let stated = payload.time.as_deref().map(stated_time).transpose()?;
        let time = stated.filter(|it| it.as_nanos() != 0).unwrap_or_else(Timestamp::now);
        let lifts_time = self.lifts_time && stated.is_none();
        let options = FormatOptions { format: Some(payload.format), ..Default::default() };
        let layout = detect(&payload.bytes, Head::Whole, "", &options)
            .map_err(|error| Status::BAD_REQUEST.because(error.message))?;
        let Some(layout) = layout else {
            return match payload.bytes.trim_ascii() {
                [0x90] => Ok(Events::default()),
                [b'[', inside @ .., b']'] if inside.trim_ascii().is_empty() => {
                    Ok(Events::default())
                }
                _ => Err(Status::BAD_REQUEST.because("the body holds no record")),
            };
        };
        let length = payload.bytes.len();
        let (mut events, mut first_flaw, mut overflows) = (Events::default(), None::<Flaw>, false);
        let address = self.address.map(|(name, address)| (name, Some(address)));
        let lifting: Vec<_> = [(TIME_FIELD, None)].into_iter().chain(address).collect();
        let mut held = 0;
        each_record(&layout, payload.bytes, |record, fields| {
            let out = &mut events.bytes;
            overflows |= record.len() > MAX_RECORD_BYTES || out.len() > self.max_bytes;
            if overflows {
                return;
            }
            if out.len() + record.len() > held {
                held = out.len() + record.len() + STEP_BYTES.min(length);
                connection.hold(length + held);
                make_room(out, held - out.len());
            }
            let own = fields.as_ref().ok().filter(|_| lifts_time).and_then(|it| own_time(it));
            let start = out.len();
            event::write_head(self.tag, own.unwrap_or(time), out);
            match payload.format {
                Format::Msgpack if fields.is_ok() || is_one_value(record) => {
                    out.extend_from_slice(record);
                }
                Format::Msgpack => event::write_unreadable_record(record, out),
                _ => event::write_json_record(record, out),
            }
            event::amend(start, if own.is_some() { &lifting } else { address.as_slice() }, out);
            match fields {
                Ok(_) => events.readable += 1,
                Err(flaw) => {
                    events.unreadable += 1;
                    first_flaw.get_or_insert(flaw);
                }
            }
        });
        match first_flaw {
            _ if overflows => Err(Status::TOO_LARGE
                .because("the body has too many records, or too long a one: send less at a time")),
            Some(flaw) if events.readable == 0 => {
                Err(Status::BAD_REQUEST.because(format!("no record can be read: {flaw}")))
            }
            _ => Ok(events),
        }
    }
}

/// Decodes a step at a time and lets go of what is behind it, so that a large body shrinks as its
/// events grow.
fn each_record(
    layout: &Layout,
    mut body: Vec<u8>,
    mut each: impl FnMut(&[u8], Result<&[Field], Flaw>),
) {
    let (mut at, mut window) = (layout.body_start(), STEP_BYTES);
    while let Some(rest @ [_, ..]) = body.get(at..) {
        let length = rest.get(..window).and_then(|start| layout.cut(start).ok());
        let step = &rest[..length.unwrap_or(rest.len())];
        layout.decode(step, &Bump::new(), &mut |span, fields| {
            each(step.get(span).unwrap_or_default(), fields);
        });
        (at, window) = (at + step.len(), if step.is_empty() { window * 2 } else { STEP_BYTES });
        if at > STEP_BYTES.max(body.len() / 8) {
            body.drain(..std::mem::take(&mut at));
            body.shrink_to_fit();
        }
    }
}

fn is_one_value(bytes: &[u8]) -> bool {
    event::value_length(bytes) == Ok(Some(bytes.len()))
}

fn stated_time(parameter: &[u8]) -> Result<Timestamp, Failure> {
    let text = String::from_utf8_lossy(parameter);
    seconds(&text).ok_or_else(|| {
        let cause = format!("the time parameter {:?} is not seconds since 1970", excerpt(&text));
        Status::BAD_REQUEST.because(cause)
    })
}

/// `None` also for a field that is not seconds since 1970, which then stays in the record.
fn own_time(fields: &[Field]) -> Option<Timestamp> {
    match fields.iter().rfind(|field| field.name == TIME_FIELD)?.value {
        Value::Int(seconds) => Some(Timestamp { seconds, nanos: 0 }).filter(|it| it.is_supported()),
        Value::Float(number) => seconds(&number.to_string()),
        Value::Decimal(text) | Value::Text(text) => seconds(text),
        Value::Instant(time) => Some(time),
        _ => None,
    }
}

/// Read from the digits, since a float cannot hold nanoseconds.
fn seconds(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    Some(Timestamp { seconds: whole.parse().ok()?, nanos }).filter(|time| time.is_supported())
}
