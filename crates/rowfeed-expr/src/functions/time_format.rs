//! Times to and from text, by `strftime` directives or by PostgreSQL's patterns, which are
//! translated to those directives.

use rowfeed_model::time::{TimeFormat, Timestamp, Zone};
use rowfeed_model::{Flaw, Value};

use super::{Args, DATE, Function, INSTANT, Prepared, TEXT, VARIES, as_flaw, prepared};
use crate::Outcome;
use crate::ops::coerce::Time;

pub static FUNCTIONS: &[Function] = &[
    Function::staged(&["strftime"], 2..=3, TEXT, &[1, 2], strftime),
    Function::staged(&["strptime"], 2..=3, VARIES, &[1, 2], strptime),
    Function::staged(&["to_char"], 2..=2, TEXT, &[1], to_char),
    Function::staged(&["to_timestamp"], 2..=2, INSTANT, &[1], |args| {
        let format = reading_format(args.text(1)?)?;
        prepared(move |args| parse(args, &format)?.instant(args.context.zone).map(Value::Instant))
    }),
    Function::staged(&["to_date"], 2..=2, DATE, &[1], |args| {
        let format = reading_format(args.text(1)?)?;
        prepared(move |args| Ok(Value::Date(parse(args, &format)?.wall(args.context.zone)?.date())))
    }),
];

fn compile(format: &str) -> Outcome<TimeFormat> {
    TimeFormat::compile(format).map_err(as_flaw)
}

fn parse(args: &Args, format: &TimeFormat) -> Outcome<Time> {
    args.context.time(format.parse(args.text(0)?)?)
}

/// The first argument as a moment, and the zone that shows it as it stands.
#[inline]
fn moment<'a>(args: &Args<'_, 'a>) -> Outcome<(Timestamp, &'a Zone)> {
    let (time, zone) = (args.time(0)?, args.context.zone);
    let instant = time.instant(zone)?;
    match time {
        _ if !instant.is_finite() => Err(Flaw::new("an infinite time cannot be formatted")),
        // The session's clocks skip this time.
        Time::Wall(wall) if zone.to_wall(instant) != Some(wall) => Ok((wall, const { &Zone::UTC })),
        _ => Ok((instant, zone)),
    }
}

fn strftime(args: &Args) -> Outcome<Prepared> {
    let (format, shown_in) = (compile(args.text(1)?)?, args.optional(2, Args::zone)?);
    prepared(move |args| {
        let (instant, own_zone) = moment(args)?;
        args.build(|out| {
            match &shown_in {
                Some(zone) => format.write(args.time(0)?.instant(args.context.zone)?, zone, out),
                None => format.write(instant, own_zone, out),
            }
            Ok(())
        })
    })
}

fn strptime(args: &Args) -> Outcome<Prepared> {
    let (format, zone) = (compile(args.text(1)?)?, args.optional(2, Args::zone)?);
    prepared(move |args| match &zone {
        Some(zone) => parse(args, &format)?.instant(zone).map(Value::Instant),
        None => format.parse(args.text(0)?),
    })
}

fn to_char(args: &Args) -> Outcome<Prepared> {
    let pieces = translate(args.text(1)?)?;
    let pieces = pieces.into_iter().map(|piece| Ok((compile(&piece.directives)?, piece)));
    let pieces = pieces.collect::<Outcome<Vec<_>>>()?;
    prepared(move |args| {
        let (instant, zone) = moment(args)?;
        args.build(|out| {
            for (format, piece) in &pieces {
                let start = out.len();
                format.write(instant, zone, out);
                if piece.lower_case {
                    out[start..].make_ascii_lowercase();
                }
                out.resize(out.len().max(start + piece.width), b' ');
            }
            Ok(())
        })
    })
}

fn reading_format(pattern: &str) -> Outcome<TimeFormat> {
    let mut directives = String::new();
    for piece in translate(pattern)? {
        directives += &piece.directives;
        directives += if piece.width > 0 { " " } else { "" };
    }
    compile(&directives)
}

struct Piece {
    directives: String,
    lower_case: bool,
    /// Blanks fill it to this length.
    width: usize,
}

/// Patterns for numbers, which may be in either case. A longer one comes before its own prefix.
/// Those without a directive are refused, so that they are not taken for literal text.
#[rustfmt::skip]
const NUMBERS: &[(&str, &str)] = &[
    ("YYYY", "Y"), ("YYY", ""), ("YY", "y"), ("IYYY", "G"), ("IW", "V"), ("IDDD", ""), ("ID", "u"),
    ("MM", "m"), ("DDD", "j"), ("DD", "d"), ("HH24", "H"), ("HH12", "I"), ("HH", "I"), ("MI", "M"),
    ("SSSS", ""), ("SS", "S"), ("MS", "3N"), ("US", "6N"), ("FF1", "1N"), ("FF2", "2N"),
    ("FF3", "3N"), ("FF4", "4N"), ("FF5", "5N"), ("FF6", "6N"), ("TZH:TZM", ":z"), ("TZHTZM", "z"),
    ("TZH", ""), ("TZM", ""), ("OF", ""), ("CC", ""), ("WW", ""), ("RM", ""), ("AD", ""), ("BC", ""),
    ("A.M.", ""), ("P.M.", ""), ("TH", ""), ("TM", ""), ("FX", ""),
];

/// Patterns for names, whose case follows the pattern's, and their width.
#[rustfmt::skip]
const NAMES: &[(&str, &str, usize)] = &[
    ("MONTH", "^B", 9), ("Month", "B", 9), ("month", "B", 9), ("MON", "^b", 0), ("Mon", "b", 0),
    ("mon", "b", 0), ("DAY", "^A", 9), ("Day", "A", 9), ("day", "A", 9), ("DY", "^a", 0),
    ("Dy", "a", 0), ("dy", "a", 0), ("AM", "p", 0), ("PM", "p", 0), ("am", "p", 0), ("pm", "p", 0),
    ("TZ", "Z", 0), ("tz", "Z", 0),
];

fn translate(mut pattern: &str) -> Outcome<Vec<Piece>> {
    let plain = |directives| Piece { directives, lower_case: false, width: 0 };
    let literal = |text: &str| plain(text.replace('%', "%%"));
    let unsupported = |word: &str| {
        Flaw::new(format!("the pattern {word} is not supported; see strftime and strptime"))
    };
    let mut pieces = Vec::new();
    loop {
        let unfilled = pattern.strip_prefix("FM").or_else(|| pattern.strip_prefix("fm"));
        let rest = unfilled.unwrap_or(pattern);
        let Some(first) = rest.chars().next() else { return Ok(pieces) };
        let opens =
            |word: &str| rest.starts_with(word) || rest.starts_with(&word.to_ascii_lowercase());

        let (piece, length) =
            if let Some(&(word, directive)) = NUMBERS.iter().find(|(word, _)| opens(word)) {
                if directive.is_empty() {
                    return Err(unsupported(word));
                }
                let flag =
                    if unfilled.is_some() && !directive.ends_with(['N', 'z']) { "-" } else { "" };
                (plain(format!("%{flag}{directive}")), word.len())
            } else if let Some(&(word, directive, width)) =
                NAMES.iter().find(|(word, ..)| rest.starts_with(word))
            {
                let width = if unfilled.is_some() { 0 } else { width };
                (
                    Piece {
                        directives: format!("%{directive}"),
                        lower_case: first.is_lowercase(),
                        width,
                    },
                    word.len(),
                )
            } else if let Some(quoted) = rest.strip_prefix('"') {
                let text = quoted.split('"').next().unwrap_or(quoted);
                (literal(text), rest.len().min(text.len() + 2))
            } else if "DIJQWY".contains(first.to_ascii_uppercase()) {
                return Err(unsupported(&first.to_string()));
            } else {
                (literal(first.encode_utf8(&mut [0; 4])), first.len_utf8())
            };
        pieces.push(piece);
        pattern = &rest[length..];
    }
}
