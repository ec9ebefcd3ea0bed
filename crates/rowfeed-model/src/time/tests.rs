use super::spelled::{Unread, read, read_either_order};
use super::*;
use crate::{DateOrder, ErrorKind, Value};

fn show(value: Value) -> String {
    match value {
        Value::Date(date) => date.to_string(),
        Value::Timestamp(wall) => wall.to_string(),
        Value::Instant(instant) => format!("{instant}Z"),
        other => panic!("{other:?} is no time"),
    }
}

fn time(text: &str) -> Timestamp {
    match read(text, None) {
        Ok(Value::Timestamp(time)) => time,
        other => panic!("{text}: {other:?}"),
    }
}

fn parse(format: &str, text: &str) -> Result<String, String> {
    TimeFormat::compile(format).unwrap().parse(text).map(show).map_err(|flaw| flaw.to_string())
}

fn write(format: &str, instant: Timestamp, zone: &str) -> String {
    let mut out = Vec::new();
    TimeFormat::compile(format).unwrap().write(instant, &Zone::parse(zone).unwrap(), &mut out);
    String::from_utf8(out).unwrap()
}

fn random_time(random: &mut fastrand::Rng) -> Timestamp {
    Timestamp {
        seconds: random.i64(-62_135_000_000..253_402_000_000),
        nanos: random.u32(..1_000_000_000),
    }
}

#[test]
fn the_calendar_and_its_directives_agree_with_jiff() {
    const FORMAT: &str =
        "%Y %C %m %d %e %j %H %k %I %l %M %S %p %P %a %A %b %B %G %V %U %W %u %w %s";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let time = random_time(&mut random);
        let theirs =
            jiff::Timestamp::from_second(time.seconds).unwrap().strftime(FORMAT).to_string();
        let numbers = |text: &str| -> Vec<String> {
            text.split_whitespace().map(|word| word.trim_start_matches('0').to_owned()).collect()
        };
        assert_eq!(numbers(&write(FORMAT, time, "UTC")), numbers(&theirs));
        assert_eq!(Timestamp::from_civil(time.civil()), Some(time));
        assert_eq!(read(&time.to_string(), None), Ok(Value::Timestamp(time)));
    }
}

#[test]
fn extreme_times_print() {
    assert_eq!(Timestamp::INFINITY.to_string(), "infinity");
    assert_eq!(Date::NEG_INFINITY.to_string(), "-infinity");
    assert_eq!(Timestamp::INFINITY.date(), Date::INFINITY);
    assert_eq!(write("%F", Timestamp::NEG_INFINITY, "Asia/Tokyo"), "-infinity");
    for days in [i32::MIN + 1, i32::MAX - 1] {
        let time = Timestamp { nanos: 1, ..Date { days }.midnight() };
        assert!(time.to_string().ends_with(" 00:00:00.000000001"));
        assert!(write("%Q %V %G %+ %T", time, "UTC").ends_with("00:00:00"));
    }
}

#[test]
fn rounding_carries_but_never_leaves_9999() {
    for (text, precision, rounded) in [
        ("2024-12-31 23:59:59.9999995", 6, "2025-01-01 00:00:00"),
        ("2024-12-31 23:59:59.9999994", 6, "2024-12-31 23:59:59.999999"),
        ("1969-12-31 23:59:58.5", 0, "1969-12-31 23:59:59"),
        ("2024-01-01 00:00:00.123456789", 9, "2024-01-01 00:00:00.123456789"),
        ("9999-12-31 23:59:59.9999999", 6, "9999-12-31 23:59:59.999999"),
    ] {
        assert_eq!(time(text).round(precision).to_string(), rounded);
    }
}

#[test]
fn reads_the_spellings_that_people_save() {
    let day = [
        "2025-03-04",
        "2025/03/04",
        "2025.03.04",
        "2025-3-4",
        "4 Mar 2025",
        "04-Mar-2025",
        "04-MAR-2025",
        "March 4, 2025",
        "Mar. 4th 2025",
        "Tuesday, March 4, 2025",
        "04.03.2025",
        "4. 3. 2025",
        "2025-Mar-04",
    ];
    for text in day {
        assert_eq!(read(text, None).map(show).as_deref(), Ok("2025-03-04"), "{text}");
    }
    for (text, meaning) in [
        ("2024-03-10T02:30:00.123456+05:30", "2024-03-09 21:00:00.123456Z"),
        ("2024-03-10 02:30", "2024-03-10 02:30:00"),
        ("2024-03-10t02:30:00,5z", "2024-03-10 02:30:00.5Z"),
        ("2024-03-10 09:00:00+09", "2024-03-10 00:00:00Z"),
        ("2024-03-10 09:00:00 +0900", "2024-03-10 00:00:00Z"),
        ("2024-03-10 09:00:00 UTC", "2024-03-10 09:00:00Z"),
        ("2024-07-10 09:00:00 PDT", "2024-07-10 16:00:00Z"),
        ("2024-03-10 09:00:00 +0900 JST", "2024-03-10 00:00:00Z"),
        ("1880-01-01 09:18:59+09:18:59", "1880-01-01 00:00:00Z"),
        ("2016-12-31 23:59:60Z", "2017-01-01 00:00:00Z"),
        ("2024-02-29 24:00:00", "2024-03-01 00:00:00"),
        ("Tue, 04 Mar 2025 10:00:00 -0500 (EST)", "2025-03-04 15:00:00Z"),
        ("Tue Mar 04 2025 10:00:00 GMT+0100 (Central European Time)", "2025-03-04 09:00:00Z"),
        ("10/Oct/2000:13:55:36 -0700", "2000-10-10 20:55:36Z"),
        ("Sept 4, 2025 at 12:05\u{202f}AM", "2025-09-04 00:05:00"),
        ("2025/03/04 12:05:06 pm", "2025-03-04 12:05:06"),
        ("4 March 2025, 3pm", "2025-03-04 15:00:00"),
        ("0001-01-01 00:00:00", "0001-01-01 00:00:00"),
    ] {
        assert_eq!(read(text, None).map(show).as_deref(), Ok(meaning), "{text}");
    }
}

#[test]
fn refuses_what_is_no_time_or_is_in_doubt() {
    for text in
        ["2025-02-30", "1900-02-29", "0000-01-01", "2025-01-01 25:00", "9999-12-31 23:00-05:00"]
    {
        assert_eq!(read(text, None), Err(Unread::Invalid), "{text}");
    }
    for text in [
        "",
        "03/04/25",
        "4 Mar 25",
        "2025-03",
        "2025-03/04",
        "20250304",
        "2025-03-04x",
        "1.2.3",
        "2025-03-04 10",
        "2025-03-04 13:00 PM",
        "2025-03-04 10:00 IST",
        "2025-03-04 10:00 CST",
        "2025-03-04 10:00+25:00",
        "2025-03-04 10:00:00+00 BC",
        "March 2025",
        "4 3 2025",
    ] {
        assert_eq!(read(text, Some(DateOrder::Dmy)), Err(Unread::Unknown), "{text}");
    }
}

#[test]
fn day_and_month_follow_the_known_order() {
    let (dmy, mdy) = (Some(DateOrder::Dmy), Some(DateOrder::Mdy));
    for (text, order, meaning) in [
        ("03/04/2025", dmy, Ok("2025-04-03")),
        ("03-04-2025", mdy, Ok("2025-03-04")),
        ("03.04.2025", mdy, Ok("2025-03-04")),
        ("13/04/2025", mdy, Err(&Unread::Invalid)),
        ("13/04/2025", None, Ok("2025-04-13")),
        ("4/13/2025 1:00 PM", None, Ok("2025-04-13 13:00:00")),
        ("04/04/2025", None, Ok("2025-04-04")),
        ("03/04/2025", None, Err(&Unread::NeedsOrder)),
        ("13/13/2025", None, Err(&Unread::Invalid)),
    ] {
        assert_eq!(read_either_order(text, order).map(show).as_deref(), meaning, "{text}");
    }
}

#[test]
fn zones_resolve_gaps_forward_and_folds_early() {
    for (zone, wall, instant) in [
        ("America/New_York", "2024-03-10 02:30", "2024-03-10 07:30:00"),
        ("America/New_York", "2024-11-03 01:30", "2024-11-03 05:30:00"),
        ("Asia/Tokyo", "9999-12-31 23:59:59", "9999-12-31 14:59:59"),
        ("CET", "2024-07-01 12:00", "2024-07-01 10:00:00"),
        ("PDT", "2024-01-01 00:00", "2024-01-01 07:00:00"),
        ("-03:30", "2024-01-01 00:00", "2024-01-01 03:30:00"),
    ] {
        assert_eq!(Zone::parse(zone).unwrap().to_instant(time(wall)).unwrap().to_string(), instant);
    }
    let tokyo = Zone::parse("Asia/Tokyo").unwrap();
    assert_eq!(tokyo.to_wall(time("2024-01-01 20:00")), Some(time("2024-01-02 05:00")));
    assert_eq!(tokyo.to_wall(time("9999-12-31 20:00")), None);
    assert!(Zone::parse("Europe/Pariss").unwrap_err().to_string().contains("Europe/Paris\"?"));
    assert!(Zone::parse("").is_err());
}

#[test]
fn formats_parse() {
    for (format, text, meaning) in [
        (
            "%Y-%m-%d %H:%M:%S.%N %z",
            "2015-01-27 19:23:49.123456789 +09:00",
            "2015-01-27 10:23:49.123456789Z",
        ),
        ("%FT%T.%L%z", "2015-01-27T19:23:49.5Z", "2015-01-27 19:23:49.5Z"),
        ("%Y%m%d", "20150127", "2015-01-27"),
        ("%H%M%S%3N%Y", "1923491232015", "2015-01-01 19:23:49.123"),
        ("%-d/%-m/%y %l:%M %p", "3/4/69  1:05 pm", "1969-04-03 13:05:00"),
        ("%D %r", "04/03/68 12:00:01 AM", "2068-04-03 00:00:01"),
        ("%c", "Tue Mar  4 10:00:00 2025", "2025-03-04 10:00:00"),
        ("%+", "Tue Mar  4 10:00:00 CST 2025", "2025-03-04 16:00:00Z"),
        ("%F %R %Z", "2024-07-01 12:00 Europe/Paris", "2024-07-01 10:00:00Z"),
        ("%Y年%j日 week %V", "2024年366日 week 01", "2024-12-31"),
        ("%s.%N", "1700000000.25", "2023-11-14 22:13:20.25Z"),
        ("%s.%N", "-0.25", "1969-12-31 23:59:59.75Z"),
        ("%Q", "1700000000123", "2023-11-14 22:13:20.123Z"),
    ] {
        assert_eq!(parse(format, text).as_deref(), Ok(meaning), "{format}");
    }
}

#[test]
fn formats_refuse_what_ruby_would_change() {
    for (format, text, why) in [
        ("%F", "2025-03-04 10:00", "left over"),
        ("%F", "2025-02-31", "is no time"),
        ("%Y %j", "2025 366", "is no time"),
        ("%H %p", "13 AM", "is no time"),
        ("%s", "1700000000123", "is no time"),
        ("%d/%m/%Y", "03/04/25", "does not match"),
        ("%F", "", "does not match"),
    ] {
        assert!(parse(format, text).unwrap_err().contains(why), "{format} on {text}");
    }
    for format in ["%Y-%q", "%", "%:d", "%999N", "%é"] {
        assert_eq!(TimeFormat::compile(format).unwrap_err().kind, ErrorKind::Usage, "{format}");
    }
}

#[test]
fn formats_write() {
    let instant = time("2025-03-04 00:05:06.012345678");
    for (format, zone, text) in [
        ("%F %T.%6N %z", "Asia/Tokyo", "2025-03-04 09:05:06.012345 +0900"),
        ("%v %r %Z", "America/New_York", " 3-MAR-2025 07:05:06 PM EST"),
        ("%-d/%-m/%y %:z %::z %Z", "-03:30", "3/3/25 -03:30 -03:30:00 -03:30"),
        ("%L %12N %Q 100%% %_m %5d", "UTC", "012 012345678000 1741046706012 100%  3 00004"),
    ] {
        assert_eq!(write(format, instant, zone), text);
    }
}

#[test]
fn what_a_format_writes_it_reads() {
    let mut random = fastrand::Rng::with_seed(2);
    for format in ["%Y%m%d%H%M%S%N%::z", "%A %e %B %C%y, %l:%M:%S.%N %P %::z", "%Y %j %T.%9N %::z"]
    {
        let compiled = TimeFormat::compile(format).unwrap();
        for _ in 0..300 {
            let time = random_time(&mut random);
            let text = write(format, time, "Australia/Lord_Howe");
            assert_eq!(compiled.parse(&text), Ok(Value::Instant(time)), "{text}");
        }
    }
}
