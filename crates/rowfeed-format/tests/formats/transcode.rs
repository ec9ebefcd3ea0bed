use std::io::{self, Read};
use std::sync::mpsc::{Receiver, channel};

use rowfeed_format::transcode;
use rowfeed_model::job::FormatOptions;

/// Gives the bytes that have been sent, and then 0, as a growing file does.
struct Growing(Receiver<u8>);

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(buffer.iter_mut().zip(self.0.try_iter()).map(|(place, byte)| *place = byte).count())
    }
}

/// What `input` turns into, which must be the same however it trickles in.
fn read(name: &str, encoding: Option<&str>, input: &[u8]) -> Vec<u8> {
    let options = FormatOptions { encoding: encoding.map(String::from), ..Default::default() };
    let [whole, others @ ..] = [input.len(), 1, 2, 3].map(|step| {
        let (sender, receiver) = channel();
        let mut reader = transcode(Box::new(Growing(receiver)), name, &options).unwrap();
        let mut output = Vec::new();
        for piece in input.chunks(step) {
            piece.iter().for_each(|byte| sender.send(*byte).unwrap());
            reader.read_to_end(&mut output).unwrap();
        }
        output
    });
    assert!(others.iter().all(|other| *other == whole), "{whole:?} and {others:?}");
    whole
}

#[test]
fn a_mark_or_the_option_names_the_encoding() {
    let text = "é,😀\n".repeat(1000);
    let marked = format!("\u{feff}{text}");
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for input in [text.as_bytes(), marked.as_bytes(), &little, &big] {
        assert_eq!(read("x", None, input), text.as_bytes());
    }
    assert_eq!(read("x", Some("latin1"), marked.as_bytes()), text.as_bytes());
    assert_eq!(read("x", Some("utf-16le"), &little[2..]), text.as_bytes());
    assert_eq!(read("x", Some("latin1"), b"\xefa\x80"), "ïa€".as_bytes());
    assert_eq!(read("x", Some("shift_jis"), b"a\x83\x5c"), "aソ".as_bytes());
    assert_eq!(read("x", None, b"1"), b"1");
    assert_eq!(read("x.msgpack", Some("latin1"), b"\xff\xfe\x81"), b"\xff\xfe\x81");
}

#[test]
fn bad_bytes_are_kept_and_never_become_text() {
    assert_eq!(read("x", None, b"a\xe9\nb"), b"a\xe9\nb");
    assert_eq!(read("x", Some("shift_jis"), b"a\x83\nb"), b"a\x83\nb");
    // Unassigned in EUC-KR, and by chance a letter in UTF-8.
    assert_eq!(read("x", Some("euc-kr"), b"a\xc9\xa1\nb"), b"a\xff\xc9\xa1\nb");
    // A lone surrogate, one of whose bytes is a line feed.
    assert_eq!(read("x", None, b"\xff\xfea\0\x0a\xd8b\0"), b"a\xed\xa0\x8ab");
}
