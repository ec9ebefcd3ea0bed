//! Inference, widening, and the columns whose type came from them.

use super::*;
use crate::time::{Date, Timestamp};

const INFERRED: [Type; 11] = [
    Type::Bool,
    Type::Int64,
    Type::Float64,
    Type::DECIMAL,
    Type::Date,
    Type::TIMESTAMP,
    Type::INSTANT,
    Type::Uuid,
    Type::Json,
    Type::Bytes,
    Type::TEXT,
];

#[test]
fn cells_are_what_they_spell_unless_in_doubt() {
    let groups: [(Type, Spelling, &[&str]); 10] = [
        (Type::Bool, UNKNOWN, &["true", "FALSE"]),
        (Type::Int64, UNKNOWN, &["0", " -12 ", "1 234", "1,234,567", "123\u{a0}456\u{a0}789"]),
        (Type::DECIMAL, UNKNOWN, &["1.5", "1,5", ".5", "1.5e3", "1E+05", "9223372036854775808"]),
        (Type::Date, UNKNOWN, &["2025-03-04", "4 Mar 2025", "04.03.2025"]),
        (Type::TIMESTAMP, UNKNOWN, &["2025/03/04 1:00 PM"]),
        (Type::INSTANT, UNKNOWN, &["10/Oct/2000:13:55:36 -0700"]),
        (Type::Date, COMMA, &["03/04/2025"]),
        (Type::TEXT, COMMA, &["1.5", "192.168.100.200", "04/13/2025"]),
        (
            Type::TEXT,
            UNKNOWN,
            &["01234", "01.5", "+4912345", "12E45", "555 123 456", "-0", "1.", "1,2,3"],
        ),
        (
            Type::TEXT,
            UNKNOWN,
            &["NaN", "infinity", "yes", "1,234", "13/04/2025", "2025-02-30", "{}", "1e+999999"],
        ),
    ];
    for (ty, spelling, cells) in groups {
        for text in cells {
            assert_eq!(infer(Value::Untyped(text, spelling)).as_ref(), Some(&ty), "{text}");
        }
    }
    assert_eq!(infer(cell(" \t")), None);
}

#[test]
fn strings_are_text_unless_they_are_iso_times() {
    for text in ["12", "true", "", "4 Mar 2025", " 2025-03-04", "2025-3-4", "2025-03-04 10:00 EST"]
    {
        assert_eq!(infer(Value::Text(text)), Some(Type::TEXT), "{text}");
    }
    assert_eq!(infer(Value::Text("2025-03-04")), Some(Type::Date));
    assert_eq!(infer(Value::Text("2025-03-04T10:00:00Z")), Some(Type::INSTANT));
}

#[test]
fn widening_is_a_lattice_that_ignores_sizes() {
    for a in &INFERRED {
        assert_eq!(widen(a, a), *a);
        for b in &INFERRED {
            assert_eq!(widen(a, b), widen(b, a));
            assert_eq!(holds(a, b), widen(a, b) == *a);
            for c in &INFERRED {
                assert_eq!(widen(&widen(a, b), c), widen(a, &widen(b, c)));
            }
        }
    }
    assert_eq!(widen(&Type::Float64, &Type::Int64), Type::DECIMAL);
    assert_eq!(widen(&BINARY, &Type::Int64), Type::DECIMAL);
    assert_eq!(widen(&ty("timestamp(6)"), &Type::Date), Type::TIMESTAMP);
    assert_eq!(widen(&Type::Date, &Type::INSTANT), Type::TEXT);
}

#[test]
fn a_guessed_column_takes_no_lookalikes() {
    check(
        &Conversion { guessed: true, ..Conversion::to(Type::Int64) },
        &[
            (cell("1234"), Ok("1234")),
            (cell("01234"), Err("\"01234\" is text, and the column was inferred as bigint")),
            (Value::Text("12"), Err("is text")),
            (Value::Decimal("12.0"), Err("is decimal")),
            (cell("1,234"), Err("--decimal")),
        ],
    );
}

/// Text that is often a number or a time, and often nearly one.
fn random_text(random: &mut fastrand::Rng) -> String {
    const PIECES: [&str; 36] = [
        "0",
        "1",
        "12",
        "234",
        "567",
        "9223372036854775807",
        "-",
        "+",
        ".",
        ",",
        ".",
        ",",
        " ",
        "'",
        "\u{a0}",
        "\u{2212}",
        "e",
        "E-",
        "é",
        "true",
        "NaN",
        "2024-02-29",
        "2025-03-04 10:00",
        "03/04/2025",
        "13.04.2025",
        "4 Mar 2025",
        "9999-12-31T23:59:59.9999999",
        "T",
        " 1:02",
        ":03",
        "Z",
        "+09:00",
        " PM",
        "\\x",
        "[",
        "]",
    ];
    (0..random.usize(..5)).map(|_| random.choice(PIECES).unwrap()).collect()
}

#[test]
fn a_guessed_column_refuses_exactly_what_would_widen_it() {
    let sized = [ty("timestamp(6)"), ty("timestamptz(6)"), BINARY];
    let columns: Vec<_> = INFERRED.into_iter().chain(sized).map(Conversion::to).collect();
    let mut random = fastrand::Rng::with_seed(4);
    let mut taken = vec![0; columns.len()];
    for _ in 0..8000 {
        let (text, arena) = (random_text(&mut random), Bump::new());
        let time = Timestamp { seconds: random.i32(..).into(), nanos: random.u32(..1_000_000_000) };
        let value = match random.u8(..24) {
            0 => Value::Int(random.i64(..)),
            1 => Value::Float(f64::from_bits(random.u64(..))),
            2 => Value::Bytes(text.as_bytes()),
            3 => Value::Date(Date { days: random.i16(..).into() }),
            4 => random.choice([Value::Timestamp(time), Value::Instant(time)]).unwrap(),
            5 => random
                .choice([Value::Null, Value::Bool(true), Value::Uuid([7; 16]), Value::Json("[]")])
                .unwrap(),
            6..9 => json::parse(&text, &arena).unwrap_or(Value::Decimal("Infinity")),
            9..12 => Value::Text(&text),
            _ => Value::Untyped(&text, random.choice([UNKNOWN, POINT, COMMA]).unwrap()),
        };
        for (declared, taken) in columns.iter().zip(&mut taken) {
            let guessed = Conversion { guessed: true, ..declared.clone() }.apply(value, &arena);
            let declared_result = declared.apply(value, &arena);
            let fits = infer(value).is_none_or(|ty| holds(&declared.ty, &ty));
            let misfit = declared.ty == BINARY && declared_result.is_err();
            assert_eq!(guessed.is_ok(), fits && !misfit, "{value:?} to {:?}", declared.ty);
            if guessed.as_ref().is_ok_and(|value| *value != Value::Null) {
                assert_eq!(format!("{guessed:?}"), format!("{declared_result:?}"), "{value:?}");
                *taken += 1;
            }
        }
    }
    assert!(taken.iter().all(|&count| count > 50), "{taken:?}");
}

fn evidence(cells: &[&str]) -> SpellingEvidence {
    let mut evidence = SpellingEvidence::default();
    cells.iter().for_each(|cell| evidence.observe(cell));
    evidence
}

#[test]
fn evidence_comes_only_from_cells_with_one_reading() {
    assert_eq!(evidence(&["1,234", "12,5"]).decimal(), Some(DecimalMark::Comma));
    assert_eq!(evidence(&["1.234", "1,234,567"]).decimal(), Some(DecimalMark::Point));
    assert_eq!(evidence(&["03/04/2025", "13/04/2025 10:00"]).date_order(), Some(DateOrder::Dmy));
    assert_eq!(evidence(&["04-13-2025"]).date_order(), Some(DateOrder::Mdy));

    for text in [
        "1,234",
        "12",
        "192.168.100.200",
        "10.0.0.1",
        "1.2.3",
        "1,2,3",
        "04.03.2025",
        "2025.03.14",
        "13/13/2025",
    ] {
        let nothing = evidence(&[text]);
        assert_eq!((nothing.decimal(), nothing.date_order()), (None, None), "{text}");
        assert!(!nothing.decimal_conflicts() && !nothing.date_order_conflicts());
    }
    let both = evidence(&["1.5", "1,5", "13/04/2025", "04/13/2025"]);
    assert_eq!((both.decimal(), both.date_order()), (None, None));
    assert!(both.decimal_conflicts() && both.date_order_conflicts());
}

#[test]
fn ambiguity_names_the_flag_that_settles_it() {
    for (text, flag) in
        [("1,234", "--decimal"), ("03/04/2025", "--date-order"), ("13/04/2025", "--date-order")]
    {
        assert!(ambiguity(cell(text)).unwrap().reason().contains(flag));
        assert_eq!(ambiguity(Value::Untyped(text, COMMA)), None);
    }
    assert_eq!(ambiguity(cell("13/13/2025")), None);
}
