//! How a run ended, and assertions about it that show all its output when they fail.

use std::fmt;

pub struct Outcome {
    pub(super) arguments: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// One output's closing summary.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub loaded: u64,
    pub filtered: u64,
    pub duplicates: u64,
    pub rejected: u64,
}

impl Outcome {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Standard output or standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.mentions(text), "{text:?} is missing from {self}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.mentions(text), "{text:?} is in {self}");
        self
    }

    fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// It finished with this one summary, and the exit code that goes with it.
    #[track_caller]
    pub fn counted(&self, counts: Counts) -> &Self {
        assert_eq!(self.summaries(), [counts], "{self}");
        self.exits(if counts.rejected > 0 { 3 } else { 0 })
    }

    /// It loaded all that it read.
    #[track_caller]
    pub fn loaded(&self, loaded: u64) -> &Self {
        self.loaded_and_rejected(loaded, 0)
    }

    #[track_caller]
    pub fn loaded_and_rejected(&self, loaded: u64, rejected: u64) -> &Self {
        self.counted(Counts { loaded, rejected, ..Counts::default() })
    }

    /// Each output's summary, having checked that it adds up.
    #[track_caller]
    pub fn summaries(&self) -> Vec<Counts> {
        let parse = |line: &str| {
            let (before, after) = line.split_once(" = loaded ")?;
            let read: u64 = before.rsplit_once("read ")?.1.parse().ok()?;
            let mut numbers = after.split(' ').filter_map(|word| word.parse::<u64>().ok());
            let [loaded, filtered, duplicates, rejected] =
                [(); 4].map(|()| numbers.next().unwrap());
            assert_eq!(read, loaded + filtered + duplicates + rejected, "{self}");
            Some(Counts { loaded, filtered, duplicates, rejected })
        };
        self.stderr.lines().filter_map(parse).collect()
    }

    /// Standard output, as JSON lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        let parsed = self.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        parsed.unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arguments, code, stdout, stderr } = self;
        write!(out, "{arguments}, which ended with {code:?}:\n{stdout:.4000}\n{stderr:.4000}")
    }
}
