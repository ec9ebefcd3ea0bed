//! Which of the server's errors mean "this row", "try again" and "stop".

use rowfeed_model::{Error, ErrorKind};

use super::client::{ClientError, ServerError};

pub fn classify(error: ClientError) -> Error {
    let error = match error {
        ClientError::Server(error) => error,
        ClientError::Other(error) => return error,
    };
    let mut message = format!("{} ({})", error.message, error.code);
    if let Some(detail) = &error.detail {
        message = format!("{message}. {detail}");
    }
    let remedy = match error.code.as_str() {
        "42501" => Some("grant the role that right, or connect as another".to_owned()),
        _ => error.hint.clone(),
    };
    Error { kind: kind(&error), message, remedy }
}

/// A view, index, constraint or policy that cannot take a column's new type is the record's bad luck.
pub fn classify_widening(error: ClientError) -> Error {
    let is_prevented = matches!(&error, ClientError::Server(it)
        if it.code != "42501" && ["0A", "2B", "42"].iter().any(|class| it.code.starts_with(class)));
    let kind = is_prevented.then_some(ErrorKind::Row { index: None, column: None });
    let error = classify(error);
    Error { kind: kind.unwrap_or(error.kind), ..error }
}

/// A job's own query has been tried without rows, so what only a function or a subquery can raise
/// is some row's doing: too many results or none, a value it does not support, a library's error.
pub fn classify_selecting(error: ClientError) -> Error {
    let is_raised = matches!(&error, ClientError::Server(it)
        if ["0A", "20", "21", "2F", "38", "39", "P0", "XX000"].iter().any(|code| it.code.starts_with(code)));
    let error = classify(error);
    let kind = match error.kind {
        ErrorKind::Fatal if is_raised => ErrorKind::Row { index: None, column: None },
        kind => kind,
    };
    Error { kind, ..error }
}

/// A table that was dropped since it was described is looked up again on the next attempt.
pub fn classify_hold(error: ClientError) -> Error {
    match error {
        ClientError::Server(error) if error.code == "42P01" => Error::transient(error.message),
        _ => classify(error),
    }
}

fn kind(error: &ServerError) -> ErrorKind {
    let (line, copied_column) = error.context.as_deref().and_then(copy_place).unzip();
    let copied_column = copied_column.flatten();
    let is_row = match (error.code.get(..2).unwrap_or_default(), error.code.as_str()) {
        // An exhausted sequence and a malformed COPY stream are nobody's record's fault.
        (_, "2200H" | "22P03" | "22P04") => false,
        // Bad data, a constraint, a view's check, a value past a limit, a trigger's RAISE.
        ("22" | "23" | "44" | "54", _) | (_, "P0001") => true,
        // Greenplum 6 cannot move a row to another partition.
        (_, "0A000") if error.routine == "checkPartitionUpdate" => true,
        // Greenplum has lost a segment, or the link to one.
        (_, "58M01" | "25M01") => return ErrorKind::Transient,
        // Connection, rollback, resources, operator; a standby, a lock or idle timeout, a disk.
        ("08" | "40" | "53" | "57", _) | (_, "25006" | "55P03" | "25P03" | "58030") => {
            return ErrorKind::Transient;
        }
        (_, "42501") => false,
        // The parsers of types such as tsvector and regclass borrow the codes of SQL's own.
        ("42", _) if copied_column.is_some() => true,
        (_, "42601") => {
            !error.is_in_sql && error.context.is_none() && !error.routine.starts_with("transform")
        }
        // A trigger may refuse a row with a code of its own.
        _ => error.routine == "exec_stmt_raise",
    };
    if !is_row {
        return ErrorKind::Fatal;
    }
    let index = line.and_then(|line| line.checked_sub(1));
    ErrorKind::Row { index, column: error.column.clone().or(copied_column) }
}

/// Reads `COPY events, line 7, column qty: "many"`. In another language it gives no hint.
fn copy_place(context: &str) -> Option<(usize, Option<String>)> {
    let place = context.lines().find(|line| line.starts_with("COPY "))?.split_once(", line ")?.1;
    let (line, rest) = place.split_at(place.bytes().take_while(u8::is_ascii_digit).count());
    let column = rest.strip_prefix(", column ").and_then(|rest| rest.split(": ").next());
    Some((line.parse().ok()?, column.map(str::to_owned)))
}
