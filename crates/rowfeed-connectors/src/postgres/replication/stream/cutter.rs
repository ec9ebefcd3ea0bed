//! Cuts a stream of records into pieces that keep the source's transactions whole.

use std::collections::VecDeque;
use std::time::Instant;

use rowfeed_model::source::Stretch;

const PIECE_BYTES: usize = 256 << 10;

/// A chunk, before it has an origin and a bookmark.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub stretch: Stretch,
    /// The positions before and after it.
    pub from: u64,
    pub to: Mark,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    pub offset: u64,
    /// The end of the last transaction that gave records, at or before `offset`.
    pub last: u64,
}

#[derive(Default)]
pub struct Cutter {
    bytes: Vec<u8>,
    /// How many of `bytes` belong to transactions that have ended.
    whole: usize,
    /// The position before `bytes`.
    from: u64,
    /// The position after the whole transactions.
    reached: Mark,
    /// Since when a transaction that gave records has been waiting to be passed on.
    due: Option<Instant>,
    /// The transaction under way has given records.
    has_partial: bool,
    /// The last piece left a transaction open.
    is_midway: bool,
    /// No position before this one counts as the end of a transaction.
    held_until: u64,
    /// Where outputs that are further on stand, in order. No piece may reach across one.
    ahead: VecDeque<Mark>,
    ready: VecDeque<Piece>,
}

impl Cutter {
    pub fn new(start: Mark, ahead: impl IntoIterator<Item = Mark>) -> Self {
        let ahead = ahead.into_iter().filter(|mark| mark.offset > start.offset).collect();
        let mut cutter = Self { from: start.offset, reached: start, ahead, ..Self::default() };
        cutter.catch_up();
        cutter
    }

    /// Where the next record is to be written.
    #[inline]
    pub fn record(&mut self) -> &mut Vec<u8> {
        if self.bytes.len() >= PIECE_BYTES {
            match self.due {
                Some(_) => self.cut(),
                None => self.emit(self.bytes.len(), Stretch::OpenTransaction),
            }
        }
        self.has_partial = true;
        &mut self.bytes
    }

    /// Makes the records so far one transaction with all that ends before `position`.
    pub fn hold_until(&mut self, position: u64) {
        self.emit(self.bytes.len(), Stretch::OpenTransaction);
        (self.held_until, self.has_partial) = (position, false);
    }

    /// The transaction under way has ended, at `end`.
    pub fn commit(&mut self, end: u64) {
        let had_records = std::mem::take(&mut self.has_partial);
        if end < self.held_until {
            return;
        }
        // Only when the job's tables have changed is an output passed without being met.
        while let Some(passed) = self.ahead.pop_front_if(|mark| mark.offset < end) {
            if !self.is_midway || self.due.is_some() {
                self.reached.offset = self.reached.offset.max(passed.offset);
                self.cut();
            }
        }
        self.whole = self.bytes.len();
        self.reached.offset = self.reached.offset.max(end);
        if had_records || self.is_midway {
            self.due.get_or_insert_with(Instant::now);
        }
        if had_records {
            self.reached.last = end;
        }
        self.catch_up();
    }

    /// The server has sent all the transactions that end by `position`, and maybe part of the next.
    pub fn pass(&mut self, position: u64) {
        if !self.has_partial && position > self.reached.offset {
            self.commit(position);
        }
    }

    /// Joins each output that has no more records than have come.
    fn catch_up(&mut self) {
        while let Some(met) = self.ahead.pop_front_if(|mark| mark.last <= self.reached.offset) {
            self.reached.offset = self.reached.offset.max(met.offset);
            self.cut();
        }
    }

    /// Passes on the whole transactions, or just the position if there are none.
    pub fn cut(&mut self) {
        if !self.is_midway || self.due.is_some() {
            self.emit(self.whole, Stretch::Transactions);
        }
    }

    fn emit(&mut self, length: usize, stretch: Stretch) {
        self.is_midway = stretch == Stretch::OpenTransaction;
        let bytes = self.bytes[..length].to_vec();
        self.bytes.drain(..length);
        self.bytes.shrink_to(2 * PIECE_BYTES);
        let to =
            if self.is_midway { Mark { offset: self.from, ..self.reached } } else { self.reached };
        self.ready.push_back(Piece { bytes, stretch, from: self.from, to });
        (self.from, self.whole, self.due) = (to.offset, 0, None);
    }

    #[inline]
    pub fn take(&mut self) -> Option<Piece> {
        self.ready.pop_front()
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn reached(&self) -> u64 {
        self.reached.offset
    }

    /// Whether all up to `position` can be committed.
    pub fn has_reached(&self, position: u64) -> bool {
        self.reached.offset >= position.max(self.held_until)
    }

    /// How far the position has moved since the last piece.
    pub fn lead(&self) -> u64 {
        if self.is_midway { 0 } else { self.reached.offset - self.from }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(offset: u64) -> Mark {
        Mark { offset, last: 0 }
    }

    fn pieces(cutter: &mut Cutter) -> Vec<(usize, u64, u64, bool)> {
        let outline = |it: Piece| {
            (it.bytes.len(), it.from, it.to.offset, it.stretch == Stretch::OpenTransaction)
        };
        std::iter::from_fn(|| cutter.take()).map(outline).collect()
    }

    #[test]
    fn a_large_transaction_moves_the_position_only_at_its_end() {
        let mut cutter = Cutter::new(start(10), []);
        cutter.record().push(0);
        cutter.commit(20);
        for _ in 0..3 {
            cutter.record().extend(vec![0; PIECE_BYTES]);
            cutter.pass(25);
        }
        cutter.cut();
        cutter.commit(30);
        cutter.cut();
        let open = (2 * PIECE_BYTES, 20, 20, true);
        assert_eq!(pieces(&mut cutter), [(1, 10, 20, false), open, (PIECE_BYTES, 20, 30, false)]);
    }

    #[test]
    fn a_copy_stays_open_until_the_stream_reaches_its_snapshot() {
        let mut cutter = Cutter::new(start(10), []);
        cutter.record().push(0);
        cutter.hold_until(50);
        cutter.record().extend([0, 0]);
        cutter.commit(20);
        cutter.cut();
        assert!(!cutter.has_reached(10));
        cutter.pass(50);
        cutter.cut();
        assert_eq!(pieces(&mut cutter), [(1, 10, 10, true), (2, 10, 50, false)]);
    }

    #[test]
    fn no_piece_reaches_across_another_outputs_position() {
        let mut cutter = Cutter::new(start(10), [Mark { offset: 25, last: 20 }]);
        cutter.record().push(0);
        cutter.commit(20);
        cutter.record().extend(vec![0; PIECE_BYTES]);
        cutter.record().push(0);
        assert_eq!(pieces(&mut cutter), [(1, 10, 25, false), (PIECE_BYTES, 25, 25, true)]);
    }
}
