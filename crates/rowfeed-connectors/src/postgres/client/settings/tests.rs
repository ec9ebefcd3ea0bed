use std::fs;
use std::os::unix::fs::PermissionsExt;

use rowfeed_model::ErrorKind;

use super::*;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Settings> {
    let defaults = [("HOME", "/nonexistent"), ("PGUSER", "me"), ("PGSYSCONFDIR", "/nonexistent")];
    Settings::parse_with(url, |name| {
        let found = variables.iter().chain(&defaults).find(|(known, _)| *known == name);
        found.map(|(_, value)| value.to_string())
    })
}

#[test]
fn urls_are_read_as_libpq_reads_them() {
    for (url, expected) in [
        ("postgres://", "postgres://me@:5432/me"),
        ("postgresql://db", "postgres://me@db:5432/me"),
        ("postgres://app:secret@db:6432/shop", "postgres://app@db:6432/shop"),
        ("postgres://a%40b@db/caf%C3%A9%20x", "postgres://a%40b@db:5432/caf%C3%A9%20x"),
        ("postgres://[::1]:1,[::2],c:3/d", "postgres://me@[::1]:1,[::2]:5432,c:3/d"),
        ("postgres:///d?host=a,b&port=7&user=u@x", "postgres://u%40x@a:7,b:7/d"),
        ("postgres:///d?host=/run/pg", "postgres://me@%2Frun%2Fpg:5432/d"),
        ("postgres://%2Frun%2Fpg:7/d", "postgres://me@%2Frun%2Fpg:7/d"),
        ("postgres://a/b?dbname=c&host=d", "postgres://me@d:5432/c"),
        ("postgres://?hostaddr=127.0.0.1", "postgres://me@127.0.0.1:5432/me"),
    ] {
        assert_eq!(parse(url, &[]).unwrap().to_string(), expected);
        assert_eq!(parse(expected, &[]).unwrap().to_string(), expected);
    }
    let settings = parse("postgres://u:a%2Fb:c@d+e#@db?ssl=true", &[]).unwrap();
    assert_eq!(settings.password.as_deref(), Some("a/b:c@d+e#"));
    assert_eq!(settings.tls.mode, SslMode::Require);
}

#[test]
fn the_url_beats_the_service_file_which_beats_the_environment() {
    let home = tempfile::tempdir().unwrap();
    let services = "[other]\nuser=x\n[shop]\n# live\nhost=filed\nport=2\n\n[last]\ndbname=x\n";
    fs::write(home.path().join(".pg_service.conf"), services).unwrap();
    let variables = [
        ("HOME", home.path().to_str().unwrap()),
        ("PGSERVICE", "shop"),
        ("PGHOST", "variable"),
        ("PGPORT", "3"),
        ("PGDATABASE", "d"),
    ];
    assert_eq!(parse("postgres://url", &variables).unwrap().to_string(), "postgres://me@url:2/d");
    let error = parse("postgres://?service=gone", &variables).unwrap_err();
    assert!(error.message.contains("\"gone\" is not defined"), "{error}");
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (query, expected) in [
        ("sslmod=require", "did you mean sslmode?"),
        ("sslcrl=a.crl", "\"sslcrl\" is not supported"),
        ("sslmode=always", "verify-full"),
        ("sslrootcert=system&sslmode=require", "verify-full"),
        ("gssencmode=require", "gssencmode"),
        ("client_encoding=LATIN1", "client_encoding"),
        ("connect_timeout=soon", "connect_timeout"),
        ("require_auth=md5,!password", "require_auth"),
        ("host=a,b,c&port=1,2", "differ in length"),
        ("port=0", "port"),
    ] {
        let error = parse(&format!("postgres://db?{query}"), &[]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Usage);
        assert!(error.to_string().contains(expected), "{query}: {error}");
    }
    let error = parse("postgres://db", &[("PGSSLCRL", "a.crl")]).unwrap_err();
    assert!(error.message.contains("PGSSLCRL"));
}

#[test]
fn no_part_of_a_password_is_ever_shown() {
    let pieces = ["XY", "77", "/", "?", "@", ":", "&", "=", "%", "#", ",", "[", "]", "%00"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let password: String =
            (0..random.usize(1..7)).map(|_| random.choice(pieces).unwrap()).collect();
        for url in [
            format!("postgres://app:{password}@db/shop"),
            format!("postgres://app:{password}@db"),
            format!("postgres://db/shop?password={password}"),
            format!("postgre://app:{password}@db"),
        ] {
            let shown = format!("{:?}", parse(&url, &[]));
            assert!(!shown.contains("XY") && !shown.contains("77"), "{url} gave {shown}");
        }
    }
}

#[test]
fn the_password_file_has_wildcards_and_escapes_and_must_be_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("passwords");
    let lines = [
        "#a:*:*:*:comment",
        "a:1:*:me:first",
        r"\:\:1:*:*:*:colon\:and\\slash:ignored",
        r"\*:*:*:*:star",
        "localhost:*:*:*:socket\r",
        "a:*:shop:*:second",
    ];
    fs::write(&path, lines.join("\n")).unwrap();
    let password = |url| {
        let settings = parse(url, &[("PGPASSFILE", path.to_str().unwrap())]).unwrap();
        settings.password(&settings.hosts[0]).unwrap_or_else(|error| error.to_string())
    };

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    assert!(password("postgres://a:1").contains("chmod 600"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(password("postgres://a:1/shop"), "first");
    assert_eq!(password("postgres://a:2/shop"), "second");
    assert_eq!(password("postgres://[::1]"), r"colon:and\slash");
    assert_eq!(password("postgres://"), "socket");
    assert_eq!(password("postgres://me:given@a:1"), "given");
    assert!(password("postgres://b").contains("wants a password"));
}
