//! msgpack's wire format: one item at a time, borrowed from the input.

use rowfeed_model::Flaw;

use crate::MAX_RECORD_BYTES;

/// A scalar, or the header of a container whose contents follow it.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Nil,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
    Str(&'a [u8]),
    Bin(&'a [u8]),
    Ext(i8, &'a [u8]),
    Array(usize),
    Map(usize),
}

impl Item<'_> {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Unsigned(_) | Self::Single(_) | Self::Double(_) => "a number",
            Self::Str(_) => "a string",
            Self::Bin(_) => "binary data",
            Self::Ext(..) => "an extension value",
            Self::Array(_) => "an array",
            Self::Map(_) => "a map",
        }
    }
}

/// Why the end of a value cannot be found.
#[derive(Clone, Copy)]
pub enum Break {
    /// The bytes end inside it.
    Truncated,
    /// The bytes end before a length that it declares.
    Overrun { declared: usize, left: usize },
    /// It declares a length that no record may have.
    Oversized(usize),
    /// It holds the one byte that means nothing.
    Reserved,
}

impl Break {
    /// Whether more bytes would not help.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Oversized(_) | Self::Reserved)
    }
}

impl From<Break> for Flaw {
    #[cold]
    fn from(cause: Break) -> Self {
        Self::new(match cause {
            Break::Truncated => "the msgpack record is cut short: the input ends inside it".into(),
            Break::Overrun { declared, left } => format!(
                "the msgpack record is cut short: a value declares {declared} bytes, and the \
                 input ends after {left}"
            ),
            Break::Oversized(declared) => format!(
                "the msgpack record declares a length of {declared}, past the limit of {} MiB; \
                 the input is damaged, or is not msgpack",
                MAX_RECORD_BYTES >> 20
            ),
            Break::Reserved => {
                "the record holds byte 0xc1, which msgpack never uses; the input is damaged, or \
                 is not msgpack"
                    .into()
            }
        })
    }
}

/// The bytes that are not yet read.
#[derive(Clone, Copy)]
pub struct Items<'a>(pub &'a [u8]);

impl<'a> Items<'a> {
    #[inline(always)]
    pub fn read(&mut self) -> Result<Item<'a>, Break> {
        let [marker] = self.fixed()?;
        Ok(match marker {
            0x00..=0x7f | 0xe0..=0xff => Item::Int(marker.cast_signed().into()),
            0x80..=0x8f => Item::Map((marker & 0x0f).into()),
            0x90..=0x9f => Item::Array((marker & 0x0f).into()),
            0xa0..=0xbf => Item::Str(self.take((marker & 0x1f).into())?),
            0xc0 => Item::Nil,
            0xc1 => return Err(Break::Reserved),
            0xc2 | 0xc3 => Item::Bool(marker == 0xc3),
            0xc4..=0xc6 => Item::Bin(self.sized(marker - 0xc4)?),
            0xc7..=0xc9 => {
                let length = self.length(marker - 0xc7)?;
                self.extension(length)?
            }
            0xca => Item::Single(f32::from_be_bytes(self.fixed()?)),
            0xcb => Item::Double(f64::from_be_bytes(self.fixed()?)),
            0xcc => Item::Int(u8::from_be_bytes(self.fixed()?).into()),
            0xcd => Item::Int(u16::from_be_bytes(self.fixed()?).into()),
            0xce => Item::Int(u32::from_be_bytes(self.fixed()?).into()),
            0xcf => {
                let number = u64::from_be_bytes(self.fixed()?);
                number.try_into().map_or(Item::Unsigned(number), Item::Int)
            }
            0xd0 => Item::Int(i8::from_be_bytes(self.fixed()?).into()),
            0xd1 => Item::Int(i16::from_be_bytes(self.fixed()?).into()),
            0xd2 => Item::Int(i32::from_be_bytes(self.fixed()?).into()),
            0xd3 => Item::Int(i64::from_be_bytes(self.fixed()?)),
            0xd4..=0xd8 => self.extension(1 << (marker - 0xd4))?,
            0xd9..=0xdb => Item::Str(self.sized(marker - 0xd9)?),
            0xdc | 0xdd => Item::Array(self.length(marker - 0xdb)?),
            0xde | 0xdf => Item::Map(self.length(marker - 0xdd)?),
        })
    }

    /// Steps over one value with all that it holds, at any depth, without recursion.
    pub fn skip(&mut self) -> Result<(), Break> {
        let mut pending = 1_u64;
        while pending > 0 {
            pending -= 1;
            match self.read()? {
                Item::Array(count) => pending = pending.saturating_add(count as u64),
                Item::Map(count) => pending = pending.saturating_add(2 * count as u64),
                _ => {}
            }
        }
        Ok(())
    }

    /// Has `read` take one record. A flawed one is stepped over, with all else if it has no end.
    #[inline]
    pub fn read_or_skip(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let start = *self;
        let Err(flaw) = read(self) else { return Ok(()) };
        *self = start;
        self.skip().inspect_err(|_| self.0 = &[])?;
        Err(flaw)
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Break> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Break::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    fn take(&mut self, declared: usize) -> Result<&'a [u8], Break> {
        let left = self.0.len();
        self.0.split_off(..declared).ok_or(Break::Overrun { declared, left })
    }

    /// Reads a length that takes 2 to the power of `size` bytes.
    #[inline]
    fn length(&mut self, size: u8) -> Result<usize, Break> {
        let length = match size {
            0 => u8::from_be_bytes(self.fixed()?).into(),
            1 => u16::from_be_bytes(self.fixed()?).into(),
            _ => u32::from_be_bytes(self.fixed()?) as usize,
        };
        if length > MAX_RECORD_BYTES { Err(Break::Oversized(length)) } else { Ok(length) }
    }

    #[inline]
    fn sized(&mut self, size: u8) -> Result<&'a [u8], Break> {
        let length = self.length(size)?;
        self.take(length)
    }

    #[inline]
    fn extension(&mut self, length: usize) -> Result<Item<'a>, Break> {
        let kind = i8::from_be_bytes(self.fixed()?);
        Ok(Item::Ext(kind, self.take(length)?))
    }
}
