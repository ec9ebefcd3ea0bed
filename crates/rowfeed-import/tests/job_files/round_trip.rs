use rowfeed_import::to_yaml;
use rowfeed_model::job::{Column, FileOptions, FormatOptions, Job, Output};

use crate::File;

const PIECES: &[&str] = &[
    "a", "é", "0", "1.5", "null", "no", "~", " ", "\t", "\n", "\r", "$", "${", "{", "}", "[", "]",
    ",", ":", "#", "-", "'", "\"", "\\", "*", "&", "!", "|", ">", "%", "@", "?", "/", ".", "<<",
    "\0", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "😀",
];

fn text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(0..6)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

#[test]
fn any_text_survives_being_written() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let outputs = random.usize(1..3);
        let mut text = || text(&mut random);
        let output = |_| Output {
            to: Some(text()),
            sql: Some(format!("a{}\n{}", text(), text())),
            key: vec![text()],
            columns: vec![Column { name: text(), sql_type: Some(text()), ..Column::default() }],
            ..Output::default()
        };
        let job = Job {
            outputs: (0..outputs).map(output).collect(),
            name: Some(text()),
            from: vec![text(), text()],
            files: FileOptions { after: Some(text()), ..FileOptions::default() },
            format: FormatOptions {
                null: Some(text()),
                escape: text().chars().next(),
                ..FormatOptions::default()
            },
            fields: vec![Column { name: text(), ..Column::default() }],
            ..Job::default()
        };
        let yaml = to_yaml(&job).unwrap();
        assert_eq!(File::yaml(&yaml).try_read().map(|read| read.jobs), Ok(vec![job]), "{yaml}");
    }
}

#[test]
fn a_damaged_file_gives_an_error_with_its_place() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let mut damaged = crate::embulk::DOORS.to_owned();
        let at = random.usize(..damaged.len() - 3);
        damaged.replace_range(at..at + random.usize(..3), &text(&mut random));
        if let Err(error) = File::yaml(&damaged).try_read() {
            assert!(error.message.contains("job.yml:"), "{error}\n{damaged}");
        }
    }
}
