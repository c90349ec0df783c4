//! Two gateways on one HBase table serve the same retained messages and sessions.

use super::*;
use crate::harness::{fresh_hbase_table, wait_until};

#[test]
#[ignore = "needs hbase"]
fn on_hbase_a_session_moves_between_gateways_and_both_queue_for_it() {
    let table = fresh_hbase_table().expect("SALTLINE_TEST_HBASE is set");
    let [mut one, two] = [(); 2].map(|()| {
        let mut gateway = Gateway::stopped(&[]);
        gateway.engine.clone_from(&table);
        gateway.run();
        gateway
    });
    subscribe_and_leave(&one, "reader", "devices/#");
    let mut sender = connect(&two);
    wait_until("the other gateway knows the subscription", || {
        sender.publish(1, "devices", "probe");
        sender.ack().reason == PubAckReason::Success
    });
    send_numbers(&mut sender, 0..50, 0);
    retain(&mut sender, "set/a", "kept");

    let (mut first, was_present) = resume(&one, "reader");
    assert!(was_present && take(&mut first) == "probe");
    expect_numbers(&mut first, 0..50);
    first.subscribe("set/+");
    assert_eq!(take(&mut first), "kept");
    send_numbers(&mut sender, 50..60, 0);
    expect_numbers(&mut first, 50..60);
    send_numbers(&mut connect(&one), 60..61, 0);
    first.message();

    let (mut second, was_present) = resume(&two, "reader");
    assert!(was_present && first.disconnect_code() == 0x8e);
    expect_numbers(&mut second, 60..61);
    second.leave();
    send_numbers(&mut connect(&one), 61..70, 0);
    one.kill();
    expect_numbers(&mut resume(&two, "reader").0, 61..70);
}
