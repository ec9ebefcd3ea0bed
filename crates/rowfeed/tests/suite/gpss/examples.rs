//! The jobs in `examples/gpss`.

use std::path::Path;

use rowfeed_testkit::kafka::{Kafka, Message};

use crate::support::Scene;

fn load(job: &str, messages: &[&str]) -> Scene {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/gpss");
    let (scene, topic) = (Scene::postgres(), Kafka::shared().topic(1));
    scene.sql(&std::fs::read_to_string(folder.join("schema.sql")).unwrap());
    topic.send(messages.iter().copied().map(Message::new));
    let run = format!("run --once --from {} --to {}", topic.url(), scene.url());
    scene.rowfeed(&run).args([folder.join(job)]).run().exits(0);
    scene
}

#[test]
fn version_2_loads_the_items_of_paid_orders() {
    let open = r#"{"id": 1, "status": "open", "items": [{"sku": "A"}]}"#;
    let paid = r#"{"id": 2, "status": "paid", "items": [{"sku": "A"}, {"sku": "B"}]}"#;
    let scene = load("orders.yml", &[open, paid]);
    assert_eq!(scene.sql("TABLE order_items ORDER BY sku"), "2|A|0|1\n2|B|0|1");
}

#[test]
fn version_3_keeps_the_newest_count() {
    let scene = load("stock.yml", &["1,5,1", "1,7,3", "1,6,2", "2,5,1", "2,0,2"]);
    assert_eq!(scene.sql("TABLE stock"), "1|7|3");
}
