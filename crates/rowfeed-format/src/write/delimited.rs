//! CSV and TSV. NULL is an empty cell, and empty text is `""`.
//!
//! Any thread can turn a row into named [`Cells`]. Only the file's writer knows its [`Columns`],
//! which may be those of its first row, and it puts the cells in their order.

use std::collections::HashMap;

use bumpalo::Bump;
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::source::Decoder;
use rowfeed_model::{Field, Flaw, Value, convert, excerpt};

use crate::{Head, detect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Delimiter {
    Comma = b',',
    Tab = b'\t',
}

impl Delimiter {
    /// Appends a row in the form that [`Cells`] reads.
    pub fn cells<'a>(
        self,
        fields: &[Field<'a>],
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        for &Field { name, value } in fields {
            out.extend_from_slice(name.as_bytes());
            out.push(END);
            if value != Value::Null {
                self.cell(convert::text(value, arena).map_err(|flaw| flaw.in_column(name))?, out);
            }
            out.push(END);
        }
        Ok(())
    }

    fn cell(self, text: &str, out: &mut Vec<u8>) {
        let is_special = |byte| matches!(byte, b'"' | b'\n' | b'\r') || byte == self as u8;
        let is_faint = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
        let is_plain = !matches!(text, "" | "\\N")
            && !text.starts_with(is_faint)
            && !text.bytes().any(is_special);
        if is_plain {
            return out.extend_from_slice(text.as_bytes());
        }
        out.push(b'"');
        for byte in text.bytes() {
            out.extend((byte == b'"').then_some(b'"'));
            out.push(byte);
        }
        out.push(b'"');
    }
}

/// Ends each name and cell. UTF-8 never holds it.
const END: u8 = 0xff;

/// A row's names, each with its cell as it will be written.
#[derive(Clone, Copy)]
pub struct Cells<'a>(pub &'a [u8]);

impl<'a> Cells<'a> {
    fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut parts = self.0.split(|byte| *byte == END);
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    delimiter: Delimiter,
    names: Vec<String>,
    places: HashMap<Vec<u8>, usize>,
}

impl Columns {
    pub fn new(delimiter: Delimiter, names: Vec<String>) -> Result<Self, Flaw> {
        if names.is_empty() {
            return Err(Flaw::new("a row without fields cannot give a file its columns"));
        }
        let mut places = HashMap::new();
        for (place, name) in names.iter().enumerate() {
            if name.contains(['\n', '\r']) {
                return Err(Flaw::new("a column's name cannot hold a line end").in_column(name));
            }
            if places.insert(name.clone().into_bytes(), place).is_some() {
                return Err(repeated(name.as_bytes()));
            }
        }
        Ok(Self { delimiter, names, places })
    }

    pub fn of_row(delimiter: Delimiter, row: Cells<'_>) -> Result<Self, Flaw> {
        let names = row.iter().map(|(name, _)| String::from_utf8_lossy(name).into_owned());
        Self::new(delimiter, names.collect())
    }

    /// The columns that a file's first line names.
    pub fn of_header(delimiter: Delimiter, line: &[u8]) -> Result<Self, Flaw> {
        let line = line.strip_prefix(crate::text::BOM).unwrap_or(line);
        let options = FormatOptions {
            format: Some(Format::Csv),
            delimiter: Some(char::from(delimiter as u8).into()),
            quote: Some("\"".into()),
            header: Some(false),
            ..FormatOptions::default()
        };
        let (arena, mut names) = (Bump::new(), Err(Flaw::new("its first line is blank")));
        let layout = detect(line, Head::Whole, "", &options).map_err(|it| Flaw::new(it.message))?;
        if let Some(layout) = &layout {
            layout.decode(line, &arena, &mut |_, cells| {
                let text = |cell: &Field<'_>| convert::text(cell.value, &arena).map(str::to_owned);
                names = cells.and_then(|cells| cells.iter().map(text).collect());
            });
        }
        Self::new(delimiter, names?)
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn write_header(&self, out: &mut Vec<u8>) {
        self.line(&self.names, out, |name, out| self.delimiter.cell(name, out));
    }

    /// Fails if a field has no column, unless such fields are to be left out.
    pub fn check(&self, row: Cells<'_>, leaves_out: bool) -> Result<(), Flaw> {
        if self.is_in_order(row) { Ok(()) } else { self.arrange(row, leaves_out).map(drop) }
    }

    /// Appends a row's line. A field that the row lacks is written as NULL.
    pub fn write(&self, row: Cells<'_>, leaves_out: bool, out: &mut Vec<u8>) -> Result<(), Flaw> {
        if self.is_in_order(row) {
            self.line(row.iter(), out, |(_, cell), out| out.extend_from_slice(cell));
        } else {
            let cells = self.arrange(row, leaves_out)?;
            self.line(cells, out, |cell, out| out.extend_from_slice(cell.unwrap_or_default()));
        }
        Ok(())
    }

    fn is_in_order(&self, row: Cells<'_>) -> bool {
        row.iter().map(|(name, _)| name).eq(self.names.iter().map(String::as_bytes))
    }

    fn arrange<'a>(&self, row: Cells<'a>, leaves_out: bool) -> Result<Vec<Option<&'a [u8]>>, Flaw> {
        let mut cells = vec![None; self.names.len()];
        for (name, cell) in row.iter() {
            match self.places.get(name) {
                Some(&place) if cells[place].is_some() => return Err(repeated(name)),
                Some(&place) => cells[place] = Some(cell),
                None if leaves_out => {}
                None => {
                    let flaw = Flaw::new(format!(
                        "the header, {:?}, has no such column; list the job's columns, \
                         or pass --extra ignore",
                        excerpt(&self.names.join(", "))
                    ));
                    return Err(flaw.in_column(&String::from_utf8_lossy(name)));
                }
            }
        }
        Ok(cells)
    }

    fn line<T>(
        &self,
        cells: impl IntoIterator<Item = T>,
        out: &mut Vec<u8>,
        write: impl Fn(T, &mut Vec<u8>),
    ) {
        for (index, cell) in cells.into_iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter as u8));
            write(cell, out);
        }
        out.push(b'\n');
    }
}

fn repeated(name: &[u8]) -> Flaw {
    Flaw::new("the name comes twice").in_column(&String::from_utf8_lossy(name))
}
