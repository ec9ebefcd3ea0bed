//! How a request fails. What a server's error means for a job is for the caller to decide.

use std::fmt;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;
use rowfeed_model::Error;

#[derive(Clone, Debug)]
pub enum ClientError {
    Server(Box<ServerError>),
    /// `Transient` for a lost connection, `Stopped`, or `Fatal`.
    Other(Error),
}

#[derive(Clone, Debug, Default)]
pub struct ServerError {
    /// The SQLSTATE.
    pub code: String,
    /// `ERROR`, `FATAL` or `PANIC`, whatever the server's language.
    pub severity: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
    /// The error points at a place in some SQL, rather than in a value.
    pub is_in_sql: bool,
    /// The server's function that raised it.
    pub routine: String,
}

impl ServerError {
    pub(super) fn parse(body: &ErrorResponseBody) -> Self {
        let mut error = Self::default();
        let mut fields = body.fields();
        while let Ok(Some(field)) = fields.next() {
            // Errors before log-in come in the server's own encoding.
            let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'S' if error.severity.is_empty() => error.severity = value,
                b'V' => error.severity = value,
                b'C' => error.code = value,
                b'M' => error.message = value,
                b'D' => error.detail = Some(value),
                b'H' => error.hint = Some(value),
                b'W' => error.context = Some(value),
                b'c' => error.column = Some(value),
                b'n' => error.constraint = Some(value),
                b'P' | b'p' => error.is_in_sql = true,
                b'R' => error.routine = value,
                _ => {}
            }
        }
        error
    }

    /// Whether the server hangs up after this error.
    pub fn ends_session(&self) -> bool {
        matches!(self.severity.as_str(), "FATAL" | "PANIC")
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
    }
}

impl From<Error> for ClientError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<ServerError> for ClientError {
    fn from(error: ServerError) -> Self {
        Self::Server(Box::new(error))
    }
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(error) => error.fmt(f),
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for ClientError {}
