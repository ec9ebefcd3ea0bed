//! Works out from its first rows whatever the options do not say about a CSV file.

use bumpalo::Bump;
use rowfeed_model::convert::SpellingEvidence;
use rowfeed_model::job::{Format, FormatOptions};
use rowfeed_model::{DecimalMark, Error, Result, Spelling, excerpt};

use super::header::{self, Doubt};
use super::sample::{Line, NEAR_ROWS, Sample};
use super::split::{Damage, Delimiter, Dialect, Quoting};
use super::{CellStyle, Column, Csv, backslashed};
use crate::detect::unknown_format;
use crate::layout::Kind;
use crate::text::{count_line_ends, line_end, past_line_end};
use crate::{Head, Layout, MAX_FIELDS};

/// Of those that fit equally well, the last wins.
const DELIMITERS: [&str; 4] = ["|", ",", ";", "\t"];

/// How many rows each delimiter is tried on.
const TRIAL_ROWS: usize = 200;

const POSTGRES_NULL: &str = "\\N";

pub fn check(options: &FormatOptions) -> Result<()> {
    dialect(options, options.delimiter.as_deref().unwrap_or(","))?;
    if !options.names.is_empty() && (options.header == Some(true) || options.width.is_some()) {
        return Err(Error::usage("`names` cannot stand beside `header` or `width`")
            .remedy("to replace a header, pass over it with `skip_lines: 1`"));
    }
    match options.width.or(Some(options.names.len()).filter(|count| *count > 0)) {
        Some(width) if !(1..=MAX_FIELDS).contains(&width) => {
            Err(Error::usage(format!("a CSV row has 1 to {MAX_FIELDS} fields, not {width}")))
        }
        _ => Ok(()),
    }
}

fn dialect(options: &FormatOptions, delimiter: &str) -> Result<Dialect> {
    let mark = |what: &str, text: &str| match *text.as_bytes() {
        [] => Ok(None),
        [byte] if byte.is_ascii_graphic() => Ok(Some(byte)),
        _ => Err(Error::usage(format!("the {what} must be one ASCII character, not {text:?}"))),
    };
    let quote = mark("quote", options.quote.as_deref().unwrap_or("\""))?;
    let escape = mark("escape", &options.escape.map(String::from).unwrap_or_default())?;
    let text = if matches!(delimiter, "\\t" | "tab") { "\t" } else { delimiter };
    let delimiter = match quote {
        Some(quote) if text.as_bytes().contains(&quote) => Err("it holds the quote character"),
        _ => Delimiter::try_from(text.to_owned()),
    };
    let delimiter = delimiter.map_err(|why| {
        Error::usage(format!("{text:?} cannot be the delimiter: {why}"))
            .remedy("give --delimiter what stands between fields, such as ';' or tab")
    })?;
    let comment = options.comment.clone().filter(|marker| !marker.is_empty());
    Ok(Dialect { delimiter, quote, escape, comment })
}

/// `head` ends with a line, or with the input. With no `format`, the rows must prove to be a table.
pub fn detect(
    head: &[u8],
    extent: Head,
    format: Option<Format>,
    options: &FormatOptions,
) -> Result<Option<Layout>> {
    let mut start = 0;
    for _ in 0..options.skip_lines.unwrap_or(0) {
        if start == head.len() {
            break;
        }
        start = past_line_end(head, line_end(head, start));
    }
    let announced = announced_delimiter(&head[start..line_end(head, start)]);
    if announced.is_some() {
        start = past_line_end(head, line_end(head, start));
    }
    let is_tsv = options.format == Some(Format::Tsv)
        || format == Some(Format::Tsv) && head[start..].contains(&b'\t');
    let mut dialect = match options.delimiter.as_deref().or(announced).or(is_tsv.then_some("\t")) {
        Some(delimiter) => dialect(options, delimiter)?,
        None => best_dialect(head, start, options)?,
    };
    let mut notes = Vec::new();
    let mut cells = cell_style(&head[start..], &mut dialect, options, &mut notes);

    let arena = Bump::new();
    let sample = Sample::read(head, start, &dialect, usize::MAX, &arena);
    let lines = &sample.lines[..];
    let has_header = options.header.unwrap_or(options.names.is_empty());
    if lines.is_empty() || extent == Head::Partial && is_too_early(&sample, has_header) {
        return Ok(None);
    }
    if format.is_none() && !is_table(&sample) {
        return Err(unknown_format(
            "cannot tell the format: the input is text, but not a table or JSON",
        ));
    }

    let (mut columns, header, body) = if has_header {
        let index = find_header(head, &sample, options)?;
        if index > 0 {
            let (title, line) = (excerpt(lines[0].text), line_number(head, &lines[index]));
            notes.push(format!(
                "took line {line} for the header and skipped {title:?} above it; \
                 --skip-lines sets where the header is"
            ));
        }
        (header::columns(&lines[index].cells), Some(&lines[index]), &lines[index + 1..])
    } else if !options.names.is_empty() {
        (header::columns(&Vec::from_iter(options.names.iter().map(String::as_str))), None, lines)
    } else {
        let width = options.width.unwrap_or_else(|| headless_width(&sample));
        (header::columns(&vec![""; width.min(MAX_FIELDS)]), None, lines)
    };
    settle_spellings(&mut columns, body, &dialect, options);
    if let Some(header) = header {
        cells.padded = header.padded && header.filled() > 1;
        notes.extend(header::oddities(body, extent == Head::Whole));
    }

    let found = FormatOptions {
        format: Some(if dialect.delimiter.is("\t") { Format::Tsv } else { Format::Csv }),
        delimiter: Some(dialect.delimiter.clone().into()),
        header: Some(has_header),
        skip_lines: header
            .and_then(|header| u32::try_from(line_number(head, header) - 1).ok())
            .filter(|count| *count > 0)
            .or(options.skip_lines),
        null: cells.null.clone(),
        width: (header.is_none() && options.names.is_empty()).then_some(columns.len()),
        ..options.clone()
    };
    let last_named = columns.iter().rposition(|column| !column.margin).unwrap_or(0);
    let csv = Csv {
        required: if options.allow_short_rows { 0 } else { last_named + 1 },
        allow_long_rows: options.allow_long_rows,
        // In a single column, a value may well equal the name.
        header: header.filter(|header| header.filled() > 1).map(|header| header.text.to_owned()),
        dialect,
        cells,
        columns,
    };
    let body_start = header.map_or(start, |header| past_line_end(head, header.span.end));
    Ok(Some(Layout { notes, ..Layout::new(Kind::Csv(csv), &head[..body_start], found) }))
}

/// The layout of rows that come a few at a time, where nothing can be told from a sample.
pub fn headless(options: &FormatOptions) -> Result<Layout> {
    check(options)?;
    if options.header == Some(true) || options.skip_lines.is_some_and(|count| count > 0) {
        return Err(Error::usage("a message has no header row, nor lines to skip")
            .remedy("name its columns with --names"));
    }
    let usual = if options.format == Some(Format::Tsv) { "\t" } else { "," };
    let dialect = dialect(options, options.delimiter.as_deref().unwrap_or(usual))?;
    let width = options.width.or(Some(options.names.len()).filter(|count| *count > 0));
    let mut names = Vec::from_iter(options.names.iter().map(String::as_str));
    names.resize(width.unwrap_or(MAX_FIELDS), "");
    let spelling = Spelling { decimal: Some(DecimalMark::Point), date_order: None };
    let column = |column| Column { spelling, margin: false, ..column };
    let mut csv = Csv {
        required: width.filter(|_| !options.allow_short_rows).unwrap_or(0),
        allow_long_rows: options.allow_long_rows,
        header: None,
        columns: header::columns(&names).into_iter().map(column).collect(),
        cells: CellStyle {
            null: options.null.clone(),
            trim: options.trim,
            as_text: options.as_text,
            verbatim: true,
            ..CellStyle::default()
        },
        dialect,
    };
    csv.respell(options);
    Ok(Layout::new(Kind::Csv(csv), &[], options.clone()))
}

/// Whether the header and a row like it have yet to come, or a quote among them has yet to close.
fn is_too_early(sample: &Sample, has_header: bool) -> bool {
    let (lines, width) = (&sample.lines, sample.width());
    let settled = lines.iter().take_while(|line| line.damage != Some(Damage::Pending));
    let wide = settled.clone().filter(|line| line.cells.len() == width).count();
    wide <= usize::from(has_header) && settled.count() < NEAR_ROWS
}

fn line_number(head: &[u8], line: &Line) -> u64 {
    count_line_ends(&head[..line.span.start]) + 1
}

/// The delimiter in Excel's `sep=;` line.
fn announced_delimiter(line: &[u8]) -> Option<&str> {
    let line = str::from_utf8(line).ok()?.trim_matches('"');
    let delimiter = line.strip_prefix("sep=").or_else(|| line.strip_prefix("SEP="))?;
    (delimiter.chars().count() == 1).then_some(delimiter)
}

fn best_dialect(head: &[u8], start: usize, options: &FormatOptions) -> Result<Dialect> {
    let arena = Bump::new();
    let dialects = DELIMITERS.iter().filter_map(|delimiter| dialect(options, delimiter).ok());
    let trials =
        dialects.map(|dialect| (Sample::read(head, start, &dialect, TRIAL_ROWS, &arena), dialect));
    let trials: Vec<_> = trials.collect();
    let fits = trials.iter().filter_map(|(sample, dialect)| Some((sample.fit(dialect)?, dialect)));
    if let Some((_, best)) = fits.max_by(|(one, _), (other, _)| one.cmp(other)) {
        return Ok(best.clone());
    }
    // There is one column, so take a delimiter that leaves its values whole.
    let is_unused = |text: &&str| {
        trials.iter().any(|(sample, dialect)| dialect.delimiter.is(text) && sample.width() == 1)
    };
    dialect(options, [",", ";", "\t", "|"].into_iter().find(is_unused).unwrap_or(","))
}

/// Tabs and `\N` are PostgreSQL's text format, if every backslash agrees. That format has no quotes.
fn cell_style(
    rows: &[u8],
    dialect: &mut Dialect,
    options: &FormatOptions,
    notes: &mut Vec<String>,
) -> CellStyle {
    let mut style = CellStyle {
        null: options.null.clone(),
        trim: options.trim,
        as_text: options.as_text,
        ..CellStyle::default()
    };
    if !dialect.delimiter.is("\t") || options.quote.is_some() || options.escape.is_some() {
        return style;
    }
    let cells = || rows.split(|byte| matches!(byte, b'\t' | b'\r' | b'\n'));
    let is_null = |cell: &[u8]| cell == POSTGRES_NULL.as_bytes();
    if style.null.is_none() && cells().any(is_null) && has_bare_null(rows, dialect) {
        style.null = Some(POSTGRES_NULL.to_owned());
        notes.push("read \\N as NULL, as databases write it; --null sets another text".to_owned());
    }
    let is_well_escaped = |cell: &[u8]| {
        let mut bytes = cell.iter();
        while bytes.any(|byte| *byte == b'\\') {
            if bytes.next().and_then(|letter| backslashed((*letter).into())).is_none() {
                return false;
            }
        }
        true
    };
    if style.null.as_deref() == Some(POSTGRES_NULL)
        && cells().all(|cell| is_null(cell) || is_well_escaped(cell))
    {
        (style.backslashes, dialect.quote) = (true, None);
    }
    style
}

/// Whether a `\N` stands outside all quotes.
fn has_bare_null(rows: &[u8], dialect: &Dialect) -> bool {
    let (mut at, mut cells) = (0, Vec::new());
    while at < rows.len() {
        let row = dialect.split(rows, at, &mut cells);
        at = past_line_end(rows, row.span.end);
        let text = &rows[row.span];
        let mut bare = cells.iter().filter(|cell| cell.quoting == Quoting::Bare);
        let is_null = |cell: &[u8]| cell == POSTGRES_NULL.as_bytes();
        // Quotes that make no sense are text, as they are in PostgreSQL's format.
        let found = match row.damage {
            Some(_) => text.split(|byte| *byte == b'\t').any(is_null),
            None => bare.any(|cell| text.get(cell.span.clone()).is_some_and(is_null)),
        };
        if found {
            return true;
        }
    }
    false
}

/// Whether text of no stated format is a table, and not a log or prose that has some commas.
fn is_table(sample: &Sample) -> bool {
    let width = sample.width();
    let Some(top) = sample.lines.iter().position(|line| line.cells.len() == width) else {
        return false;
    };
    let (lines, first) = (&sample.lines[top..], &sample.lines[top]);
    let is_clock = |three: &[u8]| matches!(three, [b'0'..=b'9', b':', b'0'..=b'9']);
    let has_clock = first.text.as_bytes().windows(3).any(is_clock);
    let is_message = |cell: &&str| cell.len() > 100 || has_clock && cell.matches(' ').count() > 1;
    let agreeing = lines.iter().filter(|line| line.cells.len() == width).count();
    let is_regular = width > 1 && top <= agreeing && agreeing * 4 >= lines.len() * 3;
    !first.cells.iter().any(is_message) && (is_regular || header::contrasts(lines))
}

fn headless_width(sample: &Sample) -> usize {
    let single = sample.lines.iter().filter(|line| line.cells.len() == 1).count();
    if single * 2 > sample.lines.len() { 1 } else { sample.width() }
}

fn find_header(head: &[u8], sample: &Sample, options: &FormatOptions) -> Result<usize> {
    let place = |index: usize| {
        let line = &sample.lines[index];
        (line_number(head, line), excerpt(line.text))
    };
    let found = match options.header {
        Some(_) => Ok(0),
        None => header::find(sample, options.skip_lines.is_none()),
    };
    let index = found.map_err(|doubt| match doubt {
        Doubt::Data(index) => {
            let (line, text) = place(index);
            Error::fatal(format!("line {line} looks like data rather than column names: {text:?}"))
                .remedy(
                    "pass --no-header if the file has no header, --header if this is it, or \
                 --skip-lines N if the header is further down",
                )
        }
        Doubt::Title(index) => {
            let (line, text) = place(index);
            Error::fatal(format!(
                "cannot tell whether line {line} is a title or the header: {text:?}"
            ))
            .remedy(format!(
                "pass --skip-lines {line} if it is a title, or --skip-lines {} if it is the header \
                 (with --delimiter tab, if the file has one column)",
                line - 1
            ))
        }
    })?;
    let (header, (line, text)) = (&sample.lines[index], place(index));
    let problem = |problem: &str| Error::fatal(format!("the header on line {line} {problem}"));
    if str::from_utf8(&head[header.span.clone()]).is_err() || header.text.contains('\0') {
        Err(problem("is not valid text")
            .remedy("name the file's encoding with --encoding, such as --encoding windows-1252"))
    } else if header.damage.is_some() {
        Err(problem(&format!("has a misplaced quote: {text:?}"))
            .remedy("mend it, or check --delimiter and --skip-lines"))
    } else if header.cells.len() > MAX_FIELDS {
        Err(problem(&format!("has more than {MAX_FIELDS} columns")))
    } else {
        Ok(index)
    }
}

/// A column's own cells say how it writes numbers and dates. Failing that, the other columns do,
/// if they agree.
fn settle_spellings(
    columns: &mut [Column],
    body: &[Line],
    dialect: &Dialect,
    options: &FormatOptions,
) {
    let mut evidence: Vec<_> = columns.iter().map(|_| SpellingEvidence::default()).collect();
    let is_aligned = |line: &&Line| {
        line.damage.is_none() && line.cells.iter().skip(columns.len()).all(|cell| cell.is_empty())
    };
    for line in body.iter().filter(is_aligned) {
        evidence.iter_mut().zip(&line.cells).for_each(|(column, cell)| column.observe(cell));
    }
    // Where the comma is the decimal mark, spreadsheets delimit with semicolons.
    let usual = (!dialect.delimiter.is(";")).then_some(DecimalMark::Point);
    let decimal = unanimous(evidence.iter().filter_map(SpellingEvidence::decimal)).or(usual);
    let date_order = unanimous(evidence.iter().filter_map(SpellingEvidence::date_order));
    for (column, own) in columns.iter_mut().zip(&evidence) {
        column.spelling = Spelling {
            decimal: options.decimal.or(own.decimal()).or(decimal),
            date_order: options.date_order.or(own.date_order()).or(date_order),
        };
    }
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    votes.next().filter(|first| votes.all(|vote| vote == *first))
}
