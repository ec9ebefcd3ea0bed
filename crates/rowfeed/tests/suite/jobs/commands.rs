//! What all job files share.

use crate::support::Scene;

#[test]
fn a_mistake_in_a_query_or_template_names_its_file() {
    let scene = Scene::sqlite();
    scene.write("a.csv", "id\n1\n");
    scene.write("good.yml", "from: a.csv");
    for mistake in ["sql: SELECT id, FROM input", "table: 'a_{{ id | }}'"] {
        scene.write("bad.yml", format!("from: a.csv\n{mistake}"));
        scene.run("run good.yml bad.yml").exits(2).says("error: bad.yml: expected");
        scene.run("check bad.yml").exits(2).says("problem  bad.yml: expected");
        assert!(scene.tables().is_empty());
    }
}

#[test]
fn a_job_that_fails_stops_those_beside_it() {
    let scene = Scene::sqlite();
    scene.write("a.csv", "id\n1\n");
    scene.write("good.yml", "{from: a.csv, follow: true}");
    scene.write("bad.yml", "{from: a.csv, follow: true, table: missing, create: false}");
    scene.run("run good.yml bad.yml").exits(1).says("there is no table missing");
}

#[test]
fn a_job_file_is_not_loaded_as_data() {
    let scene = Scene::sqlite();
    scene.write("job.yml", "from: a.csv\ntable: a\n");
    scene.run("load job.yml").exits(2).says("`rowfeed run`");
    assert!(scene.tables().is_empty());
}
