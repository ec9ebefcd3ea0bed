//! Values as text, spelled as PostgreSQL spells them, and the building of new text.

use std::cell::Cell;
use std::io::Write;

use rowfeed_model::time::Timestamp;
use rowfeed_model::{Flaw, Value, convert};

use super::coerce::Time;
use super::{Context, decimal};
use crate::Outcome;

/// The longest text that an expression may build.
const MAX_TEXT_BYTES: usize = 64 << 20;
const KEPT_SCRATCH_BYTES: usize = 1 << 20;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub fn check_length(bytes: usize) -> Outcome<()> {
    match bytes {
        ..=MAX_TEXT_BYTES => Ok(()),
        _ => Err(Flaw::new(format!("the text would be longer than {} MiB", MAX_TEXT_BYTES >> 20))),
    }
}

#[inline]
pub fn append(out: &mut Vec<u8>, text: &str) -> Outcome<()> {
    check_length(out.len() + text.len())?;
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

impl<'a> Context<'a> {
    /// Moves what `write` writes into the arena. The buffer is the thread's, so it is reused.
    #[inline]
    pub fn build(self, write: impl FnOnce(&mut Vec<u8>) -> Outcome<()>) -> Outcome<&'a str> {
        let mut buffer = SCRATCH.take();
        let built = write(&mut buffer).and_then(|()| {
            check_length(buffer.len())?;
            let text = str::from_utf8(&buffer)
                .map_err(|_| Flaw::new("the text would not be valid UTF-8"))?;
            Ok(&*self.arena.alloc_str(text))
        });
        if buffer.capacity() <= KEPT_SCRATCH_BYTES {
            buffer.clear();
            SCRATCH.set(buffer);
        }
        built
    }

    #[inline]
    pub fn text(self, value: Value<'a>) -> Outcome<&'a str> {
        match value {
            Value::Text(text) | Value::Untyped(text, _) => Ok(text),
            _ => self.spell(value),
        }
    }

    fn spell(self, value: Value<'a>) -> Outcome<&'a str> {
        match value {
            Value::Decimal(digits) => decimal::plain(digits, self.arena),
            Value::Float(number) => self.float_text(number),
            Value::Instant(instant) => self.instant_text(instant, b' '),
            _ => convert::text(value, self.arena),
        }
    }

    fn float_text(self, number: f64) -> Outcome<&'a str> {
        let plain = decimal::from_float(number, self.arena)?;
        if !number.is_finite() || number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
            return Ok(plain);
        }
        let (sign, magnitude) = plain.split_at(usize::from(number < 0.0));
        let (digits, exponent) = match magnitude.strip_prefix("0.") {
            Some(fraction) => {
                let digits = fraction.trim_start_matches('0');
                (digits, digits.len() as i64 - fraction.len() as i64 - 1)
            }
            None => (magnitude, magnitude.find('.').unwrap_or(magnitude.len()) as i64 - 1),
        };
        self.build(|out| {
            append(out, sign)?;
            for (index, digit) in
                digits.trim_end_matches('0').bytes().filter(u8::is_ascii_digit).enumerate()
            {
                out.extend((index == 1).then_some(b'.').into_iter().chain([digit]));
            }
            write!(out, "e{exponent:+03}").map_err(|error| Flaw::new(error.to_string()))
        })
    }

    /// The value as it goes into JSON: a number has no exponent, and a time is in ISO 8601.
    pub fn for_json(self, value: Value<'a>) -> Outcome<Value<'a>> {
        match value {
            Value::Decimal(digits) => decimal::plain(digits, self.arena).map(Value::Decimal),
            Value::Timestamp(wall) => self.time_text(wall, None, b'T').map(Value::Text),
            Value::Instant(instant) => self.instant_text(instant, b'T').map(Value::Text),
            _ => Ok(value),
        }
    }

    fn instant_text(self, instant: Timestamp, separator: u8) -> Outcome<&'a str> {
        let offset = instant.is_finite().then(|| self.zone.offset(instant));
        self.time_text(Time::Instant(instant).wall(self.zone)?, offset, separator)
    }

    fn time_text(self, wall: Timestamp, offset: Option<i32>, separator: u8) -> Outcome<&'a str> {
        self.build(|out| {
            wall.write(separator, out);
            let Some(offset) = offset else { return Ok(()) };
            let (sign, offset) = (if offset < 0 { '-' } else { '+' }, offset.abs());
            let (hours, minutes, seconds) = (offset / 3600, offset / 60 % 60, offset % 60);
            match (minutes, seconds) {
                (0, 0) if separator == b' ' => write!(out, "{sign}{hours:02}"),
                (_, 0) => write!(out, "{sign}{hours:02}:{minutes:02}"),
                _ => write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}"),
            }
            .map_err(|error| Flaw::new(error.to_string()))
        })
    }
}
