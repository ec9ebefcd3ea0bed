//! The two ways in which things go wrong: an [`Error`] concerns the job, a [`Flaw`] one record.

use std::borrow::Cow;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What happened and where, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub remedy: Option<String>,
}

/// What the caller should do next.
#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    /// The command or job file is wrong.
    Usage,
    /// The job cannot go on until somebody acts.
    Fatal,
    /// The same work may succeed later.
    Transient,
    /// The database refused one of the rows it was given. `index` is its hint at which.
    Row { index: Option<usize>, column: Option<String> },
    /// The job was asked to stop.
    Stopped,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), remedy: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "stopped on request")
    }

    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Hints at the row that the database refused, if it refused one.
    #[must_use]
    pub fn at_row(mut self, row: impl Into<Option<usize>>) -> Self {
        if let ErrorKind::Row { index, .. } = &mut self.kind {
            *index = row.into();
        }
        self
    }

    /// For a statement that wrote no record's row, whatever code the database gave its failure.
    #[must_use]
    pub fn not_a_rows(self) -> Self {
        match self.kind {
            ErrorKind::Row { .. } => Self { kind: ErrorKind::Fatal, ..self },
            _ => self,
        }
    }

    /// Puts the place or the attempted step in front of the message.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "\n  help: {remedy}"))
    }
}

impl std::error::Error for Error {}

/// Why one record cannot load. Boxed, so that results stay small where records are many.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw(Box<Cause>);

#[derive(Clone, Debug, PartialEq)]
struct Cause {
    reason: String,
    column: Option<String>,
    is_jobs: bool,
}

impl Flaw {
    #[cold]
    pub fn new(reason: impl Into<String>) -> Self {
        Self(Box::new(Cause { reason: reason.into(), column: None, is_jobs: false }))
    }

    /// A failure that came up at a record but is not its fault. It stops the job.
    #[cold]
    pub fn of_job(reason: impl Into<String>) -> Self {
        Self(Box::new(Cause { reason: reason.into(), column: None, is_jobs: true }))
    }

    pub fn is_jobs(&self) -> bool {
        self.0.is_jobs
    }

    /// Puts the step that failed in front of the reason.
    #[must_use]
    #[cold]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.reason = format!("{context}: {}", self.0.reason);
        self
    }

    /// Names the column at fault, unless one is named already.
    #[must_use]
    #[cold]
    pub fn in_column(mut self, column: &str) -> Self {
        self.0.column.get_or_insert_with(|| column.to_owned());
        self
    }

    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.column() {
            Some(column) => write!(f, "column {column:?}: {}", self.reason()),
            None => f.write_str(self.reason()),
        }
    }
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The known word that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro(&typed, &word.to_lowercase()), word));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}
