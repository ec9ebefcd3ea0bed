//! What users see. Data goes to standard output, and all else to standard error.
//!
//! Much of it quotes records, so control characters are spelled out before they reach a terminal.

mod progress;
mod record;

use std::borrow::Cow;
use std::io::Write;

use comfy_table::{Table, presets};
use indicatif::HumanCount;
use rowfeed_model::{Error, excerpt};

pub use progress::Progress;
pub use record::{record, unpacked};

/// Prints a line of data, and returns whether anybody is still reading.
pub fn print(text: &str) -> bool {
    writeln!(std::io::stdout(), "{}", harmless(text)).is_ok()
}

pub fn status(text: &str) {
    // There is nowhere left to say that this failed.
    writeln!(std::io::stderr(), "{}", harmless(text)).ok();
}

pub fn note(text: &str) {
    status(&format!("note: {text}"));
}

pub fn error(error: &Error) {
    let message = error.to_string();
    status(&format!("error: {}", message.strip_prefix("error: ").unwrap_or(&message)));
}

pub fn table(header: impl Iterator<Item = String>, rows: impl Iterator<Item = Vec<String>>) {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL_CONDENSED)
        .set_header(header.collect::<Vec<_>>())
        .add_rows(rows);
    print(&table.to_string());
}

/// The start of a value, on one line.
pub fn cell(text: &str) -> String {
    bytes(excerpt(text).as_bytes())
}

/// Bytes on one line: text as it is, and the rest as escapes.
pub fn bytes(bytes: &[u8]) -> String {
    let parts = bytes
        .utf8_chunks()
        .map(|it| format!("{}{}", harmless(it.valid()), it.invalid().escape_ascii()));
    parts.collect::<String>().replace('\n', "\\n").replace('\t', "\\t")
}

/// `1 reject`, `2,000 rejects`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// The escapes are JSON's, so that a line of JSON stays valid.
fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_harmful) {
        return text.into();
    }
    let spell = |c: char| if is_harmful(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}
