use tempfile::TempDir;

use super::*;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn append(&self, text: &str) {
        open_to_append(&self.path("out")).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn lock(&self) -> Result<Journal<u32>> {
        Journal::lock(self.0.path(), "out", &Stop::default())
    }

    fn commit(&self, text: &str, state: u32) {
        let mut batch = Batch::default();
        batch.to("out").extend(text.bytes());
        self.lock().unwrap().commit(&batch, state, |_, _| Ok(Vec::new())).unwrap();
    }

    /// Leaves things as a crash does, after `written` bytes of a commit's `text`.
    fn crash(&self, text: &str, written: usize) {
        let (journal, file) = (self.lock().unwrap(), open_to_append(&self.path("out")).unwrap());
        let note = Note::new("out", &file, text.as_bytes(), text.len() as u64).unwrap();
        journal.save(&journal.state, &[note]).unwrap();
        self.append(&text[..written]);
    }
}

#[test]
fn a_crash_at_any_byte_of_the_first_commit_leaves_what_was_there() {
    for written in 0..=4 {
        let folder = Folder::new();
        folder.append("theirs\n");
        folder.crash("one\n", written);
        assert_eq!(folder.lock().unwrap().state(), &0);
        assert_eq!(folder.read("out"), "theirs\n");
    }
}

#[test]
fn what_others_append_between_commits_is_kept() {
    let folder = Folder::new();
    folder.commit("one\n", 1);
    folder.append("theirs\n");
    folder.commit("two\n", 2);
    folder.crash("three\n", 0);
    folder.append("more\n");
    assert_eq!(folder.lock().unwrap().state(), &2);
    assert_eq!(folder.read("out"), "one\ntheirs\ntwo\nmore\n");
}

#[test]
fn what_others_append_after_a_crash_is_not_cut() {
    let folder = Folder::new();
    folder.crash("one\n", 4);
    folder.append("theirs\n");
    assert!(folder.lock().err().unwrap().message.contains("from byte 0 up to at most 4"));
    assert_eq!(folder.read("out"), "one\ntheirs\n");
    fs::write(folder.path("out"), "theirs\n").unwrap();
    folder.commit("one\n", 1);
    assert_eq!(folder.read("out"), "theirs\none\n");
}

#[test]
fn a_file_that_was_rotated_after_a_crash_is_still_cut() {
    let folder = Folder::new();
    folder.commit("one\n", 1);
    folder.crash("two\n", 4);
    fs::rename(folder.path("out"), folder.path("out.1")).unwrap();
    folder.append("a new file of theirs\n");
    folder.commit("two\n", 2);
    assert_eq!(folder.read("out.1"), "one\n");
    assert_eq!(folder.read("out"), "a new file of theirs\ntwo\n");
}

#[test]
fn a_file_that_was_emptied_or_deleted_after_a_crash_is_not_padded() {
    for remove in [|path| fs::write(path, ""), |path: PathBuf| fs::remove_file(path)] {
        let folder = Folder::new();
        folder.commit("one\n", 1);
        folder.crash("two\n", 4);
        remove(folder.path("out")).unwrap();
        folder.commit("two\n", 2);
        assert_eq!(folder.read("out"), "two\n");
    }
}

#[test]
fn a_batch_larger_than_memory_keeps_each_file_in_order() {
    let (folder, mut batch) = (Folder::new(), Batch::default());
    let mut expected = String::from("header\n");
    for letter in ["a", "b", "c", "d", "e"] {
        let text = letter.repeat(5 << 20);
        for name in ["out", "deep/er"] {
            batch.to(name).extend_from_slice(text.as_bytes());
        }
        batch.relieve(folder.0.path()).unwrap();
        expected += &text;
    }
    assert_eq!(batch.to("out").len(), 5 << 20);
    folder.lock().unwrap().commit(&batch, 1, |_, _| Ok(b"header\n".into())).unwrap();
    assert!(folder.read("out") == expected && folder.read("deep/er") == expected);
}

#[test]
fn a_sidecar_that_is_damaged_or_newer_is_refused() {
    let folder = Folder::new();
    for (sidecar, cause) in [("{", "cannot be read"), (r#"{"version":2}"#, "a later rowfeed")] {
        fs::write(folder.path(".out.rowfeed"), sidecar).unwrap();
        assert!(folder.lock().err().unwrap().message.contains(cause));
    }
}

#[test]
fn a_full_disk_is_waited_out() {
    let full = Path::new("/dev/full");
    let error = fs::write(full, "x").map_err(failure(full)).unwrap_err();
    assert_eq!(error.kind, rowfeed_model::ErrorKind::Transient);
}
