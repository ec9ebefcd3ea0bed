//! Random well-typed expressions, in the SQL that rowfeed and PostgreSQL share.
//!
//! A form's `<kind>` stands for an expression of that kind, and `<?>` for one kind throughout the
//! form. Every form reads a column, since the two fold constants at different times.

use fastrand::Rng;

pub struct Kind {
    pub name: &'static str,
    pub sql_type: &'static str,
    /// What its columns may hold, beside NULL.
    pub values: &'static [&'static str],
    forms: &'static [&'static str],
}

pub const COLUMNS_PER_KIND: usize = 3;

#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind {
        name: "int",
        sql_type: "bigint",
        values: &["0", "1", "-1", "2", "3", "7", "-13", "100", "86400", "1700000000", "9223372036854775807", "-9223372036854775808"],
        forms: &[
            "<int> + <int>", "<int> - <int>", "<int> * <int>", "<int> / <int>", "<int> % <int>", "- <int>",
            "<int> + <int> * <small> - <int>", "<int> / <small>", "abs(<int>)", "mod(<int>, <int>)",
            "<num>::bigint", "CAST(<float> AS bigint)", "<int>::integer::bigint", "<int>::smallint::bigint",
            "<bool>::int::bigint", "<int>::text::bigint", "<text>::bigint", "(<date> - <date>)::bigint",
            "length(<text>)::bigint", "char_length(<text>)::bigint", "octet_length(<text>)::bigint",
            "strpos(<text>, <text>)::bigint", "position(<word> IN <text>)::bigint",
            "jsonb_array_length(<json>)::bigint", "length(sha512(decode(md5(<text>), 'hex')))::bigint",
        ],
    },
    Kind {
        name: "num",
        sql_type: "numeric",
        values: &[
            "0", "0.00", "1", "0.5", "-0.5", "2.5", "19.99", "-3.14159", "0.00001234", "10000", "9999.9999", "1e3", "25e-4",
            "123456789012345678.9", "99999999999999999999999999999999999999", "-0.1234567890123456789012345678901234567890123",
        ],
        forms: &[
            "<num> + <num>", "<num> - <num>", "<num> * <num>", "<num> / <num>", "<num> % <num>", "- <num>",
            "<num> * <int>", "<int> / <num>", "<num> + <int>", "<int> * 1.10", "<num> / 3", "<num> - .5",
            "abs(<num>)", "sign(<num>)", "round(<num>)", "round(<num>, <small>)", "trunc(<num>)",
            "trunc(<num>, <small>)", "floor(<num>)", "ceil(<num>)", "ceiling(<num>)", "mod(<num>, <num>)",
            "round(<int>, <small>)", "<int>::numeric", "<num>::numeric(8,2)", "CAST(<int> AS decimal(12,3))",
            "<num>::text::numeric", "extract(<part> FROM <wall>)", "extract(<part> FROM <instant>)",
            "extract(epoch FROM <date>)", "extract(doy FROM <date>)", "extract(epoch FROM <wall> - <instant>)", "extract(epoch FROM <instant> - <instant>)",
            "round(log(2, <small> + length(<text>))::numeric, 6)",
        ],
    },
    Kind {
        name: "float",
        sql_type: "float8",
        values: &["0", "1", "0.1", "-2.5", "3.5", "1e15", "123456.789", "1e-5", "1e300", "-1e-300", "NaN", "Infinity"],
        forms: &[
            "<float> + <float>", "<float> - <float>", "<float> * <float>", "<float> / <float>", "- <float>",
            "<float> * <int>", "<num> + <float>", "abs(<float>)", "sign(<float>)", "round(<float>)",
            "trunc(<float>)", "floor(<float>)", "ceil(<float>)", "power(<float>, <float>)", "pow(<float>, <small>)",
            "- <float> ^ 2", "sqrt(<float>)", "exp(<float>)", "ln(<float>)", "log(<float>)", "log10(<float>)",
            "sqrt(<int>)", "<int>::float8", "<num>::double precision", "<float>::text::float8",
            "date_part('<whole_part>', <wall>)", "date_part('<whole_part>', <instant>)", "date_part('<part>', <date>)",
        ],
    },
    Kind {
        name: "text",
        sql_type: "text COLLATE \"C\"",
        values: &[
            "", "a", "abc", "Hello World", "  padded ", "a,b,,c", "42", "-7", "100%", "a_b", "日本語 text", "two\nlines",
            "back\\slash", "it's", "xxabcxx", "bob@example.com",
        ],
        forms: &[
            "<text> || <text>", "<text> || <word> || <int>", "<num> || <text>", "<text> || <bool>",
            "lower(<text>)", "upper(<text>)", "initcap(<text>)", "reverse(<text>)", "md5(<text>)",
            "trim(<text>)", "btrim(<text>, <word>)", "ltrim(<text>)", "ltrim(<text>, <word>)", "rtrim(<text>, <text>)",
            "trim(BOTH <word> FROM <text>)", "trim(LEADING <word> FROM <text>)", "trim(TRAILING <word> FROM <text>)",
            "substr(<text>, <small>)", "substr(<text>, <small>, <small>)", "substring(<text> FROM <small> FOR <small>)",
            "substring(<text> FOR <small>)", "substring(<text> FROM <regex>)", "left(<text>, <small>)", "right(<text>, <small>)",
            "replace(<text>, <word>, <text>)", "translate(<text>, <text>, <word>)", "split_part(<text>, <word>, <small>)",
            "concat(<text>, <int>, <bool>, <num>)", "concat_ws(<text>, <text>, <date>, <float>)",
            "lpad(<text>, <small>)", "lpad(<text>, 12, <text>)", "rpad(<text>, <small>, <word>)", "repeat(<text>, <small>)",
            "array_to_string(string_to_array(<text>, <word>), '|')", "array_to_string(string_to_array(<text>, <text>, 'b'), '|', '*')",
            "regexp_replace(<text>, <regex>, <replacement>)", "regexp_replace(<text>, <regex>, <replacement>, <replace_flags>)",
            "array_to_string(regexp_match(<text>, <regex>, <flags>), '|', '*')", "regexp_substr(<text>, <regex>)",
            "regexp_substr(<text>, <regex>, <small>, 2)", "regexp_substr(<text>, <regex>, 1, 1, <flags>, <small>)",
            "encode(sha256(decode(md5(<text>), 'hex')), 'hex')", "encode(sha512(decode(md5(<text>), 'hex')), 'base64')",
            "encode(decode(encode(decode(md5(<text>), 'hex'), 'base64'), 'base64'), 'hex')", "encode(decode(<text>, 'hex'), 'hex')",
            "md5(<text>)::uuid::text", "<?>::text", "<text>::varchar(3)::text",
            "to_char(<wall>, <time_pattern>)", "to_char(<instant>, <time_pattern>)", "to_char(<date>, <time_pattern>)",
            "to_char(<instant>, 'HH24 TZ TZH:TZM')",
            "<json> ->> <key>", "json0 ->> <small>", "<json> #>> <path>", "jsonb_extract_path_text(<json>, <key>, <key>)",
            "json_extract_path_text(<json>::json, <key>)", "jsonb_typeof(<json>)", "json_typeof(to_json(<int>))",
            "jsonb_build_object('a', <text>, 'b', <int>) ->> <key>", "json_build_object('a', <num>, 'b', <bool>) ->> <key>",
            "jsonb_build_array(<text>, <date>, <wall>) ->> <small>", "json_build_array(<num>, <bool>) ->> <small>",
            "to_jsonb(<text>)::text", "to_json(<instant>)::text",
        ],
    },
    Kind {
        name: "bool",
        sql_type: "boolean",
        values: &["true", "false"],
        forms: &[
            "<bool> AND <bool>", "<bool> OR <bool>", "NOT <bool>", "<bool> OR <bool> AND NOT <bool>",
            "<?> <comparison> <?>", "<int> <comparison> <num>", "<num> <comparison> <float>", "<date> <comparison> <wall>",
            "<wall> <comparison> <instant>", "<int> <comparison> '3'", "<num> <comparison> '0.5'", "<text> <comparison> <word>",
            "<instant> <comparison> '2024-03-10'", "<wall> <comparison> '2024-02-29 12:00'", "<bool> = 'yes'",
            "<?> IS NULL", "<?> IS NOT NULL", "<bool> IS TRUE", "<bool> IS NOT TRUE", "<bool> IS FALSE", "<bool> IS NOT FALSE",
            "<bool> IS UNKNOWN", "<?> IS DISTINCT FROM <?>", "<?> IS NOT DISTINCT FROM <?>",
            "<?> BETWEEN <?> AND <?>", "<?> NOT BETWEEN <?> AND <?>", "<?> IN (<?>, <?>)", "<?> NOT IN (<?>, <?>)",
            "<int> IN (1, 2, NULL)", "<text> NOT IN ('a', 'abc')", "<text> LIKE <like>", "<text> NOT LIKE <like>",
            "<text> ILIKE <like>", "<text> NOT ILIKE <like>", "<text> LIKE '%!%' ESCAPE '!'", "<text> LIKE <text>",
            "<text> ~ <regex>", "<text> ~* <regex>", "<text> !~ <regex>", "<text> !~* <regex>", "<bool> = <text> ~ <regex>",
            "regexp_like(<text>, <regex>, <flags>)", "starts_with(<text>, <word>)", "<int>::int::boolean", "<text>::boolean",
            "<json> = <json>", "<json> <> '[1.0, \"two\",null, [3]]'",
        ],
    },
    Kind {
        name: "date",
        sql_type: "date",
        values: &["1970-01-01", "1969-12-31", "2000-01-01", "2021-01-03", "2024-01-31", "2024-02-29", "2024-03-10", "2024-12-30"],
        forms: &[
            "<date> + <small>", "<date> - <small>", "<small> + <date>", "<wall>::date", "<instant>::date", "<date>::text::date",
            "make_date(2024, length(<text>), 30)", "to_date(to_char(<date>, 'DD Mon YYYY'), 'DD Mon YYYY')",
            "to_date(to_char(<wall>, 'Month DD, YYYY'), 'Month DD, YYYY')", "greatest(<date>, DATE '2024-02-01')",
        ],
    },
    Kind {
        name: "wall",
        sql_type: "timestamp",
        values: &[
            "1969-12-31 23:59:59.5", "2000-01-01 00:00:00", "2024-01-31 08:05:09.123456", "2024-02-29 12:00:00",
            "2024-03-10 02:30:00", "2024-12-31 23:59:59.999999",
        ],
        forms: &[
            "<wall> + INTERVAL <interval>", "<wall> - INTERVAL <interval>", "<date> + INTERVAL <interval>",
            "INTERVAL <interval> + <wall>", "<wall> + INTERVAL '2' DAY", "<wall> - length(<text>) * INTERVAL <interval>",
            "<date>::timestamp", "<instant>::timestamp", "<wall>::text::timestamp", "<instant> AT TIME ZONE <zone>",
            "<date> AT TIME ZONE <zone>", "date_trunc(<period>, <wall>)", "least(<wall>, TIMESTAMP '2024-02-01 10:00')",
        ],
    },
    Kind {
        name: "instant",
        sql_type: "timestamptz",
        values: &[
            "1970-01-01T00:00:00Z", "2001-09-09T01:46:40Z", "2024-03-09T07:30:00Z", "2024-03-10T07:00:00.25Z",
            "2024-07-04T18:00:00.000001+05:30", "2025-01-01T03:00:00Z",
        ],
        forms: &[
            "<instant> + INTERVAL <interval>", "<instant> - <interval>::interval", "<date>::timestamptz",
            "<wall>::timestamp with time zone", "<instant>::text::timestamptz", "<wall> AT TIME ZONE <zone>",
            "date_trunc(<period>, <instant>)", "date_trunc(<period>, <date>)", "date_trunc(<period>, <instant>, <zone>)",
            "to_timestamp(<int> % 2000000000)", "to_timestamp(round(<num> % 1000000, 3))",
            "to_timestamp(to_char(<wall>, 'YYYY-MM-DD HH24:MI:SS.US'), 'YYYY-MM-DD HH24:MI:SS.US')",
            "to_timestamp(to_char(<wall>, 'DD/MM/YYYY HH12:MI AM'), 'DD/MM/YYYY HH12:MI AM')",
            "to_timestamp(to_char(<instant>, 'YYYYMMDD\"T\"HH24MISS TZH:TZM'), 'YYYYMMDD\"T\"HH24MISS TZH:TZM')",
        ],
    },
    // Last, since `<?>` leaves it out: JSON has no order here. Spelled as `jsonb` prints them.
    Kind {
        name: "json",
        sql_type: "jsonb",
        values: &[
            r#"{"a": 1, "b": {"a": "x\ny", "c": [10, 20.50]}}"#, r#"{"a": null, "b": true, "é": "\"quoted\""}"#, "{}", "[]",
            r#"[1, "two", null, [3]]"#, r#"[{"a": [1, 2]}, {"b": -1.5}]"#,
        ],
        forms: &["<json> -> <key>", "<json> #> <path>", "jsonb_extract_path(<json>, <key>)", "<json>::text::jsonb"],
    },
];

#[rustfmt::skip]
const ANY_KIND_FORMS: &[&str] = &[
    "coalesce(<?>, <?>)", "nullif(<?>, <?>)", "greatest(<?>, <?>, <?>)", "least(<?>, <?>)",
    "CASE WHEN <bool> THEN <?> WHEN <bool> THEN <?> ELSE <?> END", "CASE <int> WHEN <int> THEN <?> WHEN 1 THEN <?> END",
];

#[rustfmt::skip]
const LITERALS: &[(&str, &[&str])] = &[
    ("small", &["(-3)", "(-1)", "0", "1", "2", "3", "5", "9"]),
    ("word", &["''", "'a'", "','", "' '", "'x'", "'bc'", "'本'", r"E'\n'"]),
    ("comparison", &["=", "<>", "!=", "<", "<=", ">", ">="]),
    ("like", &["'a%'", "'%c'", "'%b%'", "'a_c'", "'%'", "''", "'_'", "'%l%o%'", "'a%a'", r"'a\_b'", "'HELLO%'", "'two_lines'", "'%.%'"]),
    ("regex", &["'b'", "'^a'", "'[a-c]+'", r"'(\d+)'", "'(.)@(.*)'", "'x*'", "'s$'", "'^l'", "'o.l'", "'(a)|(b)'", r"'\yW'", r"'\s+'", "'[[:upper:]]'"]),
    ("replacement", &["''", "'-'", r"'[\1]'", r"'\2\&'", r"'\\'", "'$1'"]),
    ("flags", &["'i'", "'c'", "'n'"]),
    ("replace_flags", &["'g'", "'gi'", "'i'"]),
    ("key", &["'a'", "'b'", "'c'", "'é'", "'A'"]),
    ("path", &["'{b,c,1}'", "'{b, a}'", "'{0,a,-1}'", "'{3}'", "'{}'", r#"'{"a"}'"#, "ARRAY['b', 'c']"]),
    ("zone", &["'UTC'", "'Asia/Tokyo'", "'Europe/Paris'", "'Asia/Kolkata'"]),
    ("interval", &["'1 day'", "'1 month'", "'1 year 2 mons'", "'90 minutes'", "'1.5 days'", "'-2 weeks'", "'01:30:15.5'", "'3 days ago'", "'250 ms'", "'1d 12h'"]),
    ("period", &["'microseconds'", "'milliseconds'", "'second'", "'minute'", "'hour'", "'day'", "'week'", "'month'", "'quarter'", "'year'", "'decade'", "'century'"]),
    ("part", &[
        "epoch", "microseconds", "milliseconds", "second", "minute", "hour", "day", "dow", "isodow", "doy", "week", "month",
        "quarter", "year", "isoyear", "decade", "century", "millennium",
    ]),
    ("whole_part", &["microseconds", "minute", "hour", "dow", "week", "year"]),
    ("time_pattern", &[
        "'YYYY-MM-DD HH24:MI:SS'", "'yyyymmdd'", "'Day, DD Month YY'", "'FMDay FMDD FMMonth'", "'DY dy Mon MON mon month'",
        "'HH12:MI AM pm'", "'SS.MS US FF2'", "'IYYY-IW-ID DDD'", r#"'YYYY"y" 100%'"#,
    ]),
];

/// Each form of each kind in turn, with random operands.
pub fn every_form(rng: &mut Rng, depth: usize) -> Vec<String> {
    let own = KINDS.iter().flat_map(|kind| kind.forms).chain(ANY_KIND_FORMS);
    own.map(|form| fill(rng, form, None, depth)).collect()
}

fn expression(rng: &mut Rng, kind: &Kind, depth: usize) -> String {
    match rng.usize(..8) {
        choice if depth == 0 || choice < 3 => {
            format!("{}{}", kind.name, rng.usize(..COLUMNS_PER_KIND))
        }
        3 if kind.name != "json" => {
            let form = rng.choice(ANY_KIND_FORMS).unwrap();
            format!("({})", fill(rng, form, Some(kind), depth - 1))
        }
        _ => {
            let form = rng.choice(kind.forms).unwrap();
            format!("({})", fill(rng, form, None, depth - 1))
        }
    }
}

fn fill(rng: &mut Rng, form: &str, any: Option<&Kind>, depth: usize) -> String {
    let any = any.unwrap_or(&KINDS[rng.usize(..KINDS.len() - 1)]);
    let mut pieces = form.split('<');
    let mut sql = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('>').unwrap();
        let kind = KINDS.iter().find(|kind| kind.name == name).or((name == "?").then_some(any));
        match (kind, LITERALS.iter().find(|(literal, _)| *literal == name)) {
            (Some(kind), _) => sql += &expression(rng, kind, depth),
            (None, Some((_, choices))) => sql += rng.choice(*choices).unwrap(),
            (None, None) => sql += &format!("<{name}>"),
        }
        sql += rest;
    }
    sql
}
