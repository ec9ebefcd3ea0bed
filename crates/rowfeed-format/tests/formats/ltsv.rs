use rowfeed_format::Tail;

use crate::{expect, tail};

#[test]
fn labels_name_the_fields() {
    let input = "time:12:30\tua:\t\r\n\nnot labelled\nhost:a\tsize:1.5";
    let expected = ["time=12:30|ua=NULL", "!not of the form label:value", "host=a|size=1.5"];
    expect("x.ltsv", input, &expected);
    expect("access.log", input, &expected);
    assert_eq!(tail("x.ltsv", input), Tail::Open);
}
