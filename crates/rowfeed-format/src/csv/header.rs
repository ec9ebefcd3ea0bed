//! Finds the header below any title, and makes column names of it.
//!
//! A row that is wrongly taken for a title or a header is never loaded. So either takes evidence,
//! and without it the user is asked.

use std::collections::{HashMap, HashSet};

use rowfeed_model::{Spelling, excerpt};

use super::Column;
use super::sample::{Line, NEAR_ROWS, Sample, is_data};
use crate::record::positional_name;

/// More lone cells than this are a column of data, unless something else shows them to be a title.
const MAX_CAPTIONS: usize = 3;

/// Why the row at this index cannot be taken for the header.
pub enum Doubt {
    Data(usize),
    Title(usize),
}

/// The index of the header among the sample's rows, of which there is at least one.
pub fn find(sample: &Sample, may_have_title: bool) -> Result<usize, Doubt> {
    let lines = &sample.lines[..];
    let header = if may_have_title { below_title(lines, sample.width())? } else { 0 };
    if is_names(&lines[header..]) { Ok(header) } else { Err(Doubt::Data(header)) }
}

fn below_title(lines: &[Line], width: usize) -> Result<usize, Doubt> {
    let remarks = lines.iter().take_while(|line| line.is_remark()).count();
    // A comment as wide as the table, right above the data, is how NumPy writes a header.
    let is_header = |index: usize| {
        lines[index].cells.len() == width
            && (remarks == lines.len() || !is_names(&lines[remarks..]))
    };
    match remarks.checked_sub(1) {
        Some(last) if remarks == lines.len() || is_header(last) => return Ok(last),
        _ => {}
    }

    // The header is fuller than all rows above it, and comes before the first full row of data.
    let is_full = |line: &Line| line.cells.len() >= width && line.filled() * 2 > width;
    let (first, mut header, mut fullest) = (remarks, remarks, 0);
    for (index, line) in lines.iter().enumerate().skip(first).take(NEAR_ROWS) {
        let is_names = is_names(&lines[index..]);
        if !is_names && is_full(line) {
            break;
        }
        if is_names && (fullest + 1..=width).contains(&line.filled()) {
            header = index;
        }
        fullest = fullest.max(line.filled());
    }
    let (title, line) = (&lines[first..header], &lines[header]);
    let Some(top) = title.first() else { return Ok(header) };

    let contrasts = contrasts(&lines[header..]);
    let is_padded = top.cells.len() >= width;
    let is_caption = |row: &Line| row.filled() == 1 && (!is_padded || row.cells[0].contains(' '));
    // `Name`, then `Smith, John`, is one column rather than a title and two.
    let is_prose = line.padded && !is_padded;
    let heads_table = lines.get(header + 1).is_some_and(|next| next.cells.len() == width);
    let are_captions = title.len() <= MAX_CAPTIONS && title.iter().all(is_caption);
    if line.set_apart && (contrasts || !is_full(top)) {
        Ok(header)
    } else if is_padded && top.cells[0].is_empty() && top.filled() + 1 == width || is_full(top) {
        // It has the look of a header with some names left blank.
        if contrasts && header == first + 1 { Err(Doubt::Title(first)) } else { Ok(first) }
    } else if contrasts || are_captions && heads_table && !is_prose {
        Ok(header)
    } else {
        Err(Doubt::Title(first))
    }
}

/// Whether the first of these rows could name the columns.
fn is_names(lines: &[Line]) -> bool {
    let data = || lines[0].cells.iter().enumerate().filter(|(_, cell)| is_data(cell));
    let is_year = |cell: &str| cell.len() == 4 && matches!(cell.parse(), Ok(1900..=2100));
    let heads_other_figures = |(column, cell): (usize, &&str)| {
        is_year(cell) && !column_below(lines, column).take(3).all(is_year)
    };
    // As in `country,2023,2024`.
    data().next().is_none()
        || data().all(heads_other_figures) && (data().count() > 1 || contrasts(lines))
}

/// Whether the first of these rows has text above a column of numbers or dates.
pub fn contrasts(lines: &[Line]) -> bool {
    lines[0].cells.iter().enumerate().any(|(column, name)| {
        let below = || column_below(lines, column);
        !name.is_empty()
            && !is_data(name)
            && below().filter(|cell| is_data(cell)).count() * 4 > below().count() * 3
    })
}

fn column_below<'a>(lines: &[Line<'a>], column: usize) -> impl Iterator<Item = &'a str> {
    let below = lines.iter().skip(1).take(NEAR_ROWS);
    below.filter_map(move |line| line.cells.get(column).copied()).filter(|cell| !cell.is_empty())
}

/// Gives each column a name of its own, even to a database that ignores case.
pub fn columns(header: &[&str]) -> Vec<Column> {
    let is_named = |name: &&str| !name.is_empty();
    let named = header.iter().position(is_named).zip(header.iter().rposition(is_named));
    let written: HashSet<String> = header.iter().map(|name| name.to_lowercase()).collect();
    let mut uses = HashMap::new();
    let column = |(index, cell): (usize, &&str)| {
        let base = if cell.is_empty() { positional_name(index) } else { (*cell).to_owned() };
        let count = uses.entry(base.to_lowercase()).or_insert(0_usize);
        // A name that is made up must not take one that the file has further on.
        let name = loop {
            *count += 1;
            let name = if *count == 1 { base.clone() } else { format!("{base}_{count}") };
            if name == *cell || !written.contains(&name.to_lowercase()) {
                break name;
            }
        };
        let margin = named.is_some_and(|(first, last)| index < first || index > last);
        Column { name, spelling: Spelling::default(), margin }
    };
    header.iter().enumerate().map(column).collect()
}

/// Rows that load as records, although a reader would take them for something else.
pub fn oddities(body: &[Line], is_whole: bool) -> Vec<String> {
    let is_units = |line: &&Line| !line.cells.iter().any(|cell| is_data(cell)) && contrasts(body);
    let is_total = |line: &&Line| {
        let label = line.cells[0].trim_end_matches(':').to_lowercase();
        is_whole && matches!(&*label, "total" | "totals" | "grand total" | "sum")
    };
    let note = |place, kind, line: &Line| {
        format!(
            "the {place} row, {:?}, looks like {kind}, and loads as a record",
            excerpt(line.text)
        )
    };
    let units = body.first().filter(is_units).map(|line| note("first", "more of the header", line));
    let total = body.last().filter(is_total).map(|line| note("last", "a total", line));
    units.into_iter().chain(total).collect()
}
