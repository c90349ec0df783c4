//! Two gateways on one table.

use serde_json::json;

use super::receiver::Receiver;
use super::{incidents, metric, save, tag, wait_for_count};
use crate::harness::{Gateway, wait_until};

#[test]
#[ignore = "needs SALTLINE_TEST_HBASE"]
fn on_hbase_two_gateways_give_one_incident_and_losing_one_loses_no_alert() {
    let (first, mut second, receiver) =
        (Gateway::start(), Gateway::stopped(&[]), Receiver::start());
    second.engine.clone_from(&first.engine);
    second.run();
    let webhook = receiver.url("/");
    tag(&second, "a", r#"{"kind":"freezer"}"#);
    save(
        &first,
        "warm",
        &json!({ "tag": "kind:freezer", "when": "temp>0", "for": "1s", "webhook": webhook }),
    );
    let mut both = [first, second];
    for (round, (warming, cooling)) in [(0, 1), (1, 0)].into_iter().enumerate() {
        both[warming].write("a", r#"{"temp":1}"#);
        both[cooling].write("a", r#"{"temp":2}"#);
        receiver.wait_for("/", 2 * round + 1);
        both[cooling].write("a", r#"{"temp":0}"#);
        receiver.wait_for("/", 2 * round + 2);
    }
    let states = Vec::from_iter(receiver.taken("/").into_iter().map(|mut it| it["state"].take()));
    assert_eq!(states, ["firing", "resolved", "firing", "resolved"]);
    assert_eq!(incidents(&both[0], ""), incidents(&both[1], ""));

    // The one that judges is lost with a notice unsent, a point unjudged and a silence ahead.
    both.sort_by_key(|gateway| metric(gateway, "incidents_total"));
    let [survivor, mut leader] = both;
    receiver.answer(503);
    save(
        &leader,
        "quiet",
        &json!({ "prefix": "c", "silent": "2s", "webhook": receiver.url("/quiet") }),
    );
    leader.write("a", r#"{"temp":1}"#);
    wait_for_count(&leader, "alert=warm&state=firing", 1);
    tag(&leader, "b", r#"{"kind":"freezer"}"#);
    leader.write("c", r#"{"temp":1}"#);
    leader.write("b", r#"{"temp":1}"#);
    leader.kill();
    receiver.answer(200);
    assert_eq!(receiver.wait_for("/quiet", 1)[0]["device"], "c");
    for incident in wait_for_count(&survivor, "alert=warm&state=firing", 2) {
        wait_until("it is announced", || {
            receiver.taken("/").iter().any(|it| it["id"] == incident["id"])
        });
    }
    survivor.write("a", r#"{"temp":0}"#);
    wait_for_count(&survivor, "alert=warm&state=resolved", 3);
    assert_eq!(incidents(&survivor, "alert=warm").len(), 4);
}
