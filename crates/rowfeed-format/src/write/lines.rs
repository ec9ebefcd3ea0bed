//! The forms in which a row is one line that needs no header.

use bumpalo::Bump;
use rowfeed_model::source::{MetaKey, Metadata};
use rowfeed_model::time::{TimeFormat, Zone};
use rowfeed_model::{Field, Flaw, Result, Value, convert, excerpt};

/// LTSV has no escapes, and writes NULL and empty text alike.
pub fn ltsv_line<'a>(fields: &[Field<'a>], arena: &'a Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    if fields.is_empty() {
        return Err(Flaw::new("LTSV cannot hold a row without fields"));
    }
    tabbed(fields, out, |field, out| {
        label(field.name, out)?;
        let text = convert::text(field.value, arena)?.as_bytes();
        if memchr::memchr3(b'\t', b'\n', b'\r', text).is_some() {
            return Err(Flaw::new("LTSV cannot hold a tab or a line end; write JSON or CSV"));
        }
        out.extend_from_slice(text);
        Ok(())
    })
}

/// LTSV whose values are written as in [`escaped_tsv_line`].
pub fn escaped_ltsv_line<'a>(
    fields: &[Field<'a>],
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    tabbed(fields, out, |field, out| {
        label(field.name, out)?;
        escaped(field.value, arena, out)
    })
}

/// PostgreSQL's text format: `\N` for NULL, and backslashes for what would break the line.
pub fn escaped_tsv_line<'a>(
    fields: &[Field<'a>],
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    tabbed(fields, out, |field, out| escaped(field.value, arena, out))
}

fn tabbed<'a>(
    fields: &[Field<'a>],
    out: &mut Vec<u8>,
    write: impl Fn(&Field<'a>, &mut Vec<u8>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    for (index, field) in fields.iter().enumerate() {
        if index > 0 {
            out.push(b'\t');
        }
        write(field, out).map_err(|flaw| flaw.in_column(field.name))?;
    }
    out.push(b'\n');
    Ok(())
}

fn label(name: &str, out: &mut Vec<u8>) -> Result<(), Flaw> {
    if name.is_empty() || name.contains([':', '\t', '\n', '\r', '\u{feff}']) {
        return Err(Flaw::new("an LTSV label cannot be empty, or hold a colon, tab or line end"));
    }
    out.extend_from_slice(name.as_bytes());
    out.push(b':');
    Ok(())
}

fn escaped<'a>(value: Value<'a>, arena: &'a Bump, out: &mut Vec<u8>) -> Result<(), Flaw> {
    if value == Value::Null {
        out.extend_from_slice(b"\\N");
    }
    for byte in convert::text(value, arena)?.bytes() {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\x08' => out.extend_from_slice(b"\\b"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
    Ok(())
}

/// An event's time, its tag, and its record as JSON.
pub struct EventLine {
    time: TimeFormat,
    zone: Zone,
    after_tag: &'static [u8],
}

impl EventLine {
    /// As Fluentd prints to standard output.
    pub fn log(zone: Zone) -> Result<Self> {
        Ok(Self { time: TimeFormat::compile("%Y-%m-%d %H:%M:%S.%N %z ")?, zone, after_tag: b": " })
    }

    /// As Fluentd writes to files.
    pub fn tagged(zone: Zone) -> Result<Self> {
        Ok(Self { time: TimeFormat::compile("%Y-%m-%dT%H:%M:%S%:z\t")?, zone, after_tag: b"\t" })
    }

    /// Writes what stands before the record.
    pub fn start<'a>(
        &self,
        meta: &dyn Metadata<'a>,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        let Value::Instant(time) = meta.get(MetaKey::Time) else {
            return Err(Flaw::new("the record has no time"));
        };
        let tag = match meta.get(MetaKey::Tag) {
            Value::Null => "-",
            tag => convert::text(tag, arena)?,
        };
        if tag.contains(char::is_control) {
            return Err(Flaw::new(format!("the tag {:?} holds a control character", excerpt(tag))));
        }
        self.time.write(time, &self.zone, out);
        out.extend_from_slice(tag.as_bytes());
        out.extend_from_slice(self.after_tag);
        Ok(())
    }
}
