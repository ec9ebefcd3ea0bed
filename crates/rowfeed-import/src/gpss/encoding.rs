//! The database's names for character sets.

use rowfeed_model::Result;

use crate::document::{Node, quoted};

#[rustfmt::skip]
const LABELS: &[(&str, &str)] = &[
    ("latin1", "iso-8859-1"), ("latin2", "iso-8859-2"), ("latin3", "iso-8859-3"),
    ("latin4", "iso-8859-4"), ("latin5", "iso-8859-9"), ("latin6", "iso-8859-10"),
    ("latin7", "iso-8859-13"), ("latin8", "iso-8859-14"), ("latin9", "iso-8859-15"),
    ("latin10", "iso-8859-16"), ("win866", "ibm866"), ("koi8", "koi8-r"), ("koi8r", "koi8-r"),
    ("koi8u", "koi8-u"), ("sjis", "shift_jis"), ("shiftjis", "shift_jis"), ("eucjp", "euc-jp"),
    ("euckr", "euc-kr"), ("uhc", "euc-kr"), ("euccn", "gbk"), ("gbk", "gbk"),
    ("gb18030", "gb18030"), ("big5", "big5"),
];

/// The WHATWG label, or none for UTF-8. Like the database, this ignores case and punctuation.
pub fn label(node: &Node) -> Result<Option<String>> {
    let written = node.text()?;
    let name = written.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    if matches!(name.as_str(), "" | "utf8" | "unicode" | "sqlascii") {
        return Ok(None);
    }
    let number = |prefix| name.strip_prefix(prefix).and_then(|rest| rest.parse::<u16>().ok());
    let listed = LABELS.iter().find(|(known, _)| *known == name);
    match (listed, number("win").or(number("windows")), number("iso8859")) {
        (Some((_, label)), ..) => Ok(Some((*label).to_owned())),
        (_, Some(page @ (874 | 1250..=1258)), _) => Ok(Some(format!("windows-{page}"))),
        (.., Some(part @ (1..=10 | 13..=16))) => Ok(Some(format!("iso-8859-{part}"))),
        _ => Err(node
            .error(format!("the encoding {} is not supported", quoted(written)))
            .remedy("use a name such as UTF8, LATIN1, WIN1252, SJIS or GBK")),
    }
}
