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
            Value::Float(number) => Ok(self.float_text(number)),
            Value::Instant(instant) if instant.is_finite() => self.instant_text(instant),
            _ => convert::text(value, self.arena),
        }
    }

    fn float_text(self, number: f64) -> &'a str {
        if !number.is_finite() || number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
            return decimal::from_float(number, self.arena);
        }
        let scientific = bumpalo::format!(in self.arena, "{:e}", number).into_bump_str();
        let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
        let (sign, exponent) =
            exponent.strip_prefix('-').map_or(('+', exponent), |rest| ('-', rest));
        bumpalo::format!(in self.arena, "{}e{}{:0>2}", digits, sign, exponent).into_bump_str()
    }

    fn instant_text(self, instant: Timestamp) -> Outcome<&'a str> {
        let wall = Time::Instant(instant).wall(self.zone)?;
        let offset = wall.seconds - instant.seconds;
        let (sign, offset) = (if offset < 0 { '-' } else { '+' }, offset.abs());
        let (hours, minutes, seconds) = (offset / 3600, offset / 60 % 60, offset % 60);
        self.build(|out| {
            wall.write(b' ', out);
            match (minutes, seconds) {
                (0, 0) => write!(out, "{sign}{hours:02}"),
                (_, 0) => write!(out, "{sign}{hours:02}:{minutes:02}"),
                _ => write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}"),
            }
            .map_err(|error| Flaw::new(error.to_string()))
        })
    }
}
