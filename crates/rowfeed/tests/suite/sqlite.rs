//! What is particular to SQLite.

use crate::support::Scene;

#[test]
fn a_file_goes_to_the_table_of_its_stem_in_rowfeed_db() {
    let scene = Scene::sqlite();
    scene.write("events.jsonl", "{\"id\":1}\n");
    scene.rowfeed("load events.jsonl").env_remove("ROWFEED_TO").run().loaded(1);
    assert_eq!(scene.sql("SELECT * FROM events"), "1");
}
