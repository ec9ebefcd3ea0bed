//! The bulk paths: COPY for new rows, and arrays that `unnest` turns into a relation.

use rowfeed_model::Result;
use rowfeed_model::target::row::{self, Cell};
use rowfeed_model::target::{Dialect, EachRow, Reply, STAGE, Stage, Table};

use super::catalog::Storage;
use super::client::{Client, ClientError, Param};
use super::errors::{classify, classify_selecting};
use super::server::Server;

/// Of `text` and `text[]`.
const TEXT_OIDS: (u32, u32) = (25, 1009);
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: &[u8] = b"\xff\xff";

pub struct Writer<'a> {
    pub client: &'a mut Client,
    pub server: &'a Server,
    pub table: &'a Table,
    pub storage: &'a Storage,
}

impl Writer<'_> {
    /// A COPY's answer is left for the caller to wait for.
    pub fn insert(&mut self, columns: &[usize], rows: &[&[u8]]) -> Result<()> {
        let table = self.table;
        let names: Vec<_> =
            columns.iter().map(|&at| self.server.quote(&table.columns[at].name)).collect();
        let destination = format!("{} ({})", self.server.table(&table.name), names.join(", "));
        if !self.storage.copies {
            let cells: Vec<_> = (0..columns.len()).map(|at| format!("c{at}")).collect();
            let (cells, given) = (cells.join(", "), self.server.keep_given_keys());
            let sql = format!("INSERT INTO {destination} {given} SELECT {cells} FROM {STAGE} AS s");
            return self
                .query_staged(Stage { table, columns, rows, masks: &[], by_index: false }, &sql)
                .map(drop);
        }
        let copied = if !table.as_text {
            let data =
                [BINARY_HEADER].into_iter().chain(rows.iter().copied()).chain([BINARY_TRAILER]);
            self.client.start_copy(&format!("COPY {destination} FROM STDIN (FORMAT binary)"), data)
        } else {
            let text = text_lines(rows);
            self.client
                .start_copy(&format!("COPY {destination} FROM STDIN"), [&text[..]].into_iter())
        };
        copied.map_err(classify)
    }

    pub fn query_staged(&mut self, stage: Stage<'_>, sql: &str) -> Result<Reply> {
        let reply = self.staged(stage, sql, Client::query).map_err(classify)?;
        Ok(Reply { affected: reply.affected, rows: reply.rows })
    }

    pub fn select_staged(
        &mut self,
        stage: Stage<'_>,
        sql: &str,
        each: &mut EachRow<'_>,
    ) -> Result<()> {
        self.staged(stage, sql, |client, sql, params| client.query_each(sql, params, each))
            .map_err(classify_selecting)
    }

    fn staged<T>(
        &mut self,
        stage: Stage<'_>,
        sql: &str,
        run: impl FnOnce(&mut Client, &str, &[Param<'_>]) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let wires = stage.columns.iter().map(|&at| self.storage.wires.get(at));
        let mut arrays: Vec<Array> = (wires.enumerate())
            .map(|(at, wire)| {
                let oids = wire.and_then(|it| it.binary_oids).filter(|_| !stage.table.as_text);
                let cast = wire.map_or("text", |it| &it.cast);
                Array::new(format!("c{at}"), cast, oids.unwrap_or(TEXT_OIDS), stage.rows.len())
            })
            .collect();
        for row in stage.rows {
            arrays.iter_mut().zip(row::cells(row)).for_each(|(array, cell)| array.push(cell));
        }
        if !stage.masks.is_empty() {
            let mut masks = Array::new("mask".into(), "text", TEXT_OIDS, stage.masks.len());
            stage.masks.iter().for_each(|mask| masks.push(Some(mask.as_bytes())));
            arrays.push(masks);
        }

        // In the select list the arrays are walked in step, without being stored first.
        let columns: Vec<_> = (arrays.iter().zip(1..))
            .map(|(array, number)| format!(", unnest(${number})::{} AS {}", array.cast, array.name))
            .collect();
        let (columns, count) = (columns.concat(), stage.rows.len());
        let sql =
            sql.replace(STAGE, &format!("(SELECT generate_series(1, {count}) AS n{columns})"));
        let params: Vec<_> = arrays
            .iter()
            .map(|array| Param::Binary { oid: array.oid, bytes: &array.bytes })
            .collect();
        // Greenplum has nested loops off already, and would be left without a way to join.
        let by_index = stage.by_index && !self.server.is_greenplum;
        if by_index {
            self.client.defer(&set_scans("off"));
        }
        let reply = run(self.client, &sql, &params)?;
        if by_index {
            self.client.defer(&set_scans("DEFAULT"));
        }
        Ok(reply)
    }
}

/// Left to itself, the planner scans the whole table for each batch until the table is very large.
fn set_scans(to: &str) -> String {
    ["seqscan", "hashjoin", "mergejoin"]
        .map(|scan| format!("SET LOCAL enable_{scan} TO {to};"))
        .concat()
}

/// One column of the stage, as an array in its binary form.
struct Array<'a> {
    name: String,
    cast: &'a str,
    oid: u32,
    bytes: Vec<u8>,
}

impl<'a> Array<'a> {
    fn new(name: String, cast: &'a str, (element_oid, oid): (u32, u32), length: usize) -> Self {
        let (dimensions, may_hold_nulls, first_index) = (1, 1, 1);
        let header = [dimensions, may_hold_nulls, element_oid, length as u32, first_index];
        Self { name, cast, oid, bytes: header.into_iter().flat_map(u32::to_be_bytes).collect() }
    }

    fn push(&mut self, cell: Cell<'_>) {
        row::push_cell(cell, &mut self.bytes);
    }
}

fn text_lines(rows: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::with_capacity(rows.iter().map(|row| row.len()).sum());
    for row in rows {
        for cell in row::cells(row) {
            let Some(mut rest) = cell else {
                out.extend(b"\\N\t");
                continue;
            };
            while let Some(at) =
                rest.iter().position(|b| matches!(b, b'\\' | b'\t' | b'\n' | b'\r'))
            {
                out.extend_from_slice(&rest[..at]);
                out.extend(match rest[at] {
                    b'\t' => b"\\t",
                    b'\n' => b"\\n",
                    b'\r' => b"\\r",
                    _ => b"\\\\",
                });
                rest = &rest[at + 1..];
            }
            out.extend_from_slice(rest);
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
    out
}
