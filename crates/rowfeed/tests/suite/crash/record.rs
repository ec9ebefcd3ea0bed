//! A test record, and its spelling in each format.

use rmp::encode;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub id: u64,
    /// The id, or in a keyed ledger sometimes an earlier one.
    pub key: u64,
    pub quality: Quality,
    /// `<id:…>`, by which a reject's bytes are recognised in any format.
    pub payload: String,
    /// A field that the first records lack, and that the table starts without.
    pub late: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Good,
    /// Its `qty` is a word, which rowfeed notices.
    Unconvertible,
    /// Its `qty` is negative, which only the table's constraint notices.
    Refused,
}

impl Record {
    pub const CSV_HEADER: &str = "id,k,qty,payload,late\n";

    /// `None` stands for the word "many".
    fn qty(&self) -> Option<i64> {
        match self.quality {
            Quality::Good => Some(self.id.cast_signed() % 100),
            Quality::Unconvertible => None,
            Quality::Refused => Some(-1),
        }
    }

    pub fn json_line(&self) -> String {
        let Self { id, key, payload, .. } = self;
        let qty = self.qty().map_or(r#""many""#.into(), |qty| qty.to_string());
        let late = self.late.map(|late| format!(r#","late":{late}"#)).unwrap_or_default();
        format!("{{\"id\":{id},\"k\":{key},\"qty\":{qty},\"payload\":\"{payload}\"{late}}}\n")
    }

    pub fn csv_line(&self) -> String {
        self.cells(',', "") + "\n"
    }

    pub fn msgpack(&self) -> Vec<u8> {
        let mut out = Vec::new();
        encode::write_map_len(&mut out, 4 + u32::from(self.late.is_some())).unwrap();
        for (name, number) in [("id", Some(self.id)), ("k", Some(self.key)), ("late", self.late)] {
            if let Some(number) = number {
                encode::write_str(&mut out, name).unwrap();
                encode::write_uint(&mut out, number).unwrap();
            }
        }
        for text in ["payload", &self.payload, "qty"] {
            encode::write_str(&mut out, text).unwrap();
        }
        match self.qty() {
            Some(qty) => drop(encode::write_sint(&mut out, qty).unwrap()),
            None => encode::write_str(&mut out, "many").unwrap(),
        }
        out
    }

    /// As the database's client prints it.
    pub fn row(&self) -> String {
        self.cells('|', "NULL")
    }

    fn cells(&self, gap: char, null: &str) -> String {
        let Self { id, key, payload, .. } = self;
        let qty = self.qty().map_or("many".into(), |qty| qty.to_string());
        let late = self.late.map_or(null.into(), |late| late.to_string());
        format!("{id}{gap}{key}{gap}{qty}{gap}{payload}{gap}{late}")
    }
}

pub fn json_lines(records: &[Record]) -> String {
    records.iter().map(Record::json_line).collect()
}
