//! Seeded records, as JSON text with the spacing and escapes of foreign senders.

use fastrand::Rng;

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "false", "0", "1", "2", "-1", "-7", "-0", "1.0", "2.50", "-0.0", "1E2", "1e20",
    "1e400", "9223372036854775807", "-9223372036854775808", "18446744073709551616",
    r#""""#, r#""a""#, r#""k""#, r#""12""#, r#""a,b c""#, r#""\u00e9\/日本\b\f\u007f\u0001\"""#,
    r#""[1, {\"k\": 2.0}]""#, r#""2013-04-30T01:23:45Z""#,
    "[]", "[3, 1, 2, 1]", r#"["b", "a", "b"]"#, r#"[null, [1, [], [2.50]], "k"]"#, "[1.5, -2.0]",
    r#"[{"k": 1}, 1.0]"#, "{}", r#"{"k": 1}"#, r#"{ "k" : {"k": [1e2, "\u0041"]}, "a": null }"#,
    r#"{"k": 1, "a": 2, "\u006b": 3}"#, r#"{"a": 2.0, "k": 3}"#,
];

fn pick<'t>(rng: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[rng.usize(..choices.len())]
}

fn pairs(count: usize, mut pair: impl FnMut(&mut Rng) -> [String; 2]) -> Vec<String> {
    let scale = std::env::var("ROWFEED_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let mut rng = Rng::with_seed(7);
    let records = (0..count * scale).map(|_| pair(&mut rng));
    records.map(|[a, b]| format!(r#"{{"b": 0, "a": {a}, "b": {b}}}"#)).collect()
}

/// Each value beside itself, and then beside others.
pub fn any() -> Vec<String> {
    let mut twins = VALUES.iter();
    pairs(250, |rng| match twins.next() {
        Some(value) => [*value; 2].map(str::to_owned),
        None => [(); 2].map(|()| pick(rng, VALUES).to_owned()),
    })
}

pub fn text() -> Vec<String> {
    #[rustfmt::skip]
    let pieces = [
        "a", "a", "b", "ab", "B", "z", "s", "0", "1", "42", " ", " ", ",", ",", ".", "-", "+", "_",
        "e", "d", "x", "/", "^", "é", "É", "ß", "Σ", "日", "٣", "😀", "\u{a0}", "\u{212a}", r"\n",
        r"\r", r"\t", r"\u0000", r"\u000b", r"\\", "&",
    ];
    pairs(150, |rng| {
        [8, 2].map(|most| {
            let text: String = (0..rng.usize(..=most)).map(|_| pick(rng, &pieces)).collect();
            format!("\"{text}\"")
        })
    })
}

pub fn numbers() -> Vec<String> {
    let number = |rng: &mut Rng| match rng.u8(..7) {
        0 | 1 => rng.i64(-9..10).to_string(),
        2 => (rng.i64(..) >> rng.u8(..64)).to_string(),
        3 => format!("{}.{:02}5", rng.i32(-30..300), rng.u8(..100)),
        4 => format!("{}.{}", rng.i32(-3..3), rng.u8(..10)),
        5 => format!("{}e{}", rng.i64(..) >> rng.u8(..64), rng.i32(-25..20)),
        _ => format!("{:e}", (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-6..19))),
    };
    pairs(400, |rng| [number(rng), number(rng)])
}

/// A time as text, often near a change of the clocks, and one as a number.
pub fn times() -> Vec<String> {
    #[rustfmt::skip]
    let (days, zones) = (
        ["2013-04-30", "2024-03-10", "2024-11-03", "2024-10-27", "2024-03-31", "2024-02-29",
         "2021-01-03", "1969-12-31", "2124-12-31", "2024/07/01", "2023-02-29"],
        ["", "", "Z", "Z", "+09:00", "-0400", " +0100", "+00:00", "-05:00", " UTC", "+05:45"],
    );
    pairs(150, |rng| {
        let clock =
            format!("{:02}:{:02}:{:02}", rng.u8(..4) * rng.u8(1..8), rng.u8(..60), rng.u8(..60));
        let fraction = pick(rng, &["", "", ".5", ".012", ".999999999"]);
        let time = format!("{}{clock}{fraction}{}", pick(rng, &["T", "T", " "]), pick(rng, &zones));
        let text = format!("\"{}{}\"", pick(rng, &days), if rng.u8(..10) > 0 { &time } else { "" });
        let seconds = rng.i64(-100_000_000..4_000_000_000);
        [text, format!("{seconds}{}", pick(rng, &["", "", ".25", ".123"]))]
    })
}
