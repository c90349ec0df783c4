//! Messages that are read by those before them.

use std::time::Duration;

use super::{Delivery, DeviceMemory, DryRun, MessageContext};
use crate::base::time;
use crate::decode::tests::outcome;
use crate::server::settings::Settings;

/// Each line of `table` is `arrival [queued|resent] | topic | payload | outcome`, on 26 October 2025 in UTC.
/// Berlin's clocks went back at 01:00 that day. `@` stands for that date.
#[track_caller]
fn check(configuration: &str, table: &str) {
    let decoder = toml::from_str::<Settings>(configuration).unwrap().decoder();
    let memory = DeviceMemory::new(false);
    for line in table.replace('@', "2025-10-26T").lines().filter(|line| !line.trim().is_empty()) {
        let [arrival, topic, payload, expected] =
            line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let (clock, how) = arrival.split_once(' ').unwrap_or((arrival, ""));
        let arrival = time::parse_time(&format!("2025-10-26T{clock}.3Z"), None).unwrap();
        let delivery = match how {
            "queued" => Delivery::Queued,
            "resent" => Delivery::Resent,
            "replayed" => Delivery::Replayed,
            _ => Delivery::Direct,
        };
        let context = MessageContext {
            delivery,
            connection: 1 + how.len() as u64,
            ..MessageContext::new(arrival, Duration::from_secs(600))
        };
        let (dry_run, _) =
            DryRun::of_message(&decoder, &memory, &context, topic, payload.as_bytes());
        assert_eq!(outcome(&dry_run, arrival), expected, "{line}");
    }
}

const BERLIN: &str = "timezone = 'Europe/Berlin'";

#[test]
fn a_delayed_reading_is_placed_by_the_offset_of_the_live_ones() {
    check(
        "",
        r#"
    08:00:01 | tele/a/SENSOR | {"Time":"@10:00:00","v":1} | a @08:00:00Z v=1
    08:42:00 | tele/a/SENSOR | {"Time":"@10:05:00","v":2} | a @08:05:00Z v=2
    08:42:00 | tele/a/SENSOR | {"Time":"@10:10:00","v":3} | a @08:10:00Z v=3
    09:15:00 resent | tele/a/SENSOR | {"Time":"@10:15:00","v":4} | a @08:15:00Z v=4
    09:20:00 queued | tele/a/SENSOR | {"Time":"@10:20:00","v":5} | a @08:20:00Z v=5
    09:25:00 | tele/a/SENSOR | {"Time":"@11:25:00","v":6} | a @09:25:00Z v=6
    09:26:00 | tele/a/SENSOR | {"Time":"2025-10-20T10:00:00","v":7} | !invalid_time
    "#,
    );
}

#[test]
fn a_delayed_reading_of_a_device_that_has_shown_no_offset_is_kept_as_a_reject() {
    check(
        "",
        r#"
    08:00:00 | tele/a/SENSOR | {"Time":"@07:50:00","v":1} | !invalid_time
    08:00:00 | tele/a/SENSOR | {"Time":"@07:55:00","v":2} | !invalid_time
    08:00:00 | tele/a/SENSOR | {"Time":"@08:00:00","v":3} | !invalid_time
    08:00:00 queued | tele/b/SENSOR | {"Time":"@07:00:00","v":1} | !invalid_time
    08:00:00 resent | tele/c/SENSOR | {"Time":"@07:00:00","v":1} | !invalid_time
    08:05:00 | tele/a/SENSOR | {"Time":"@09:05:00","v":4} | a @08:05:00Z v=4
    "#,
    );
}

#[test]
fn a_clock_that_is_changed_or_wrong_is_followed_once_it_keeps_step() {
    check(
        "",
        r#"
    00:55:00 | tele/a/SENSOR | {"Time":"@02:55:00","v":1} | a @00:55:00Z v=1
    01:00:00 | tele/a/SENSOR | {"Time":"@02:00:00","v":2} | !invalid_time
    01:00:00 | tele/a/STATE | {"Time":"@02:00:00","w":2} | !invalid_time
    01:00:00 replayed | tele/a/SENSOR | {"Time":"@02:00:00","v":2} | !invalid_time
    01:05:00 | tele/a/SENSOR | {"Time":"@02:05:00","v":3} | a @01:05:00Z v=3
    01:00:00 replayed | tele/a/SENSOR | {"Time":"@02:00:00","v":2} | a @01:00:00Z v=2
    01:10:00 | tele/a/SENSOR | {"Time":"@03:10:00","v":4} | a @01:10:00Z v=4
    02:00:00 | tele/b/SENSOR | {"Time":"@02:07:00","v":1} | !invalid_time
    02:05:00 | tele/b/SENSOR | {"Time":"@02:12:00","v":2} | b @02:05:01Z v=2
    "#,
    );
    // A device that keeps summer time is an hour ahead of the configured zone.
    check(
        BERLIN,
        r#"
    08:00:00 | tele/a/SENSOR | {"Time":"@10:00:00","v":1} | !time_in_future
    08:05:00 | tele/a/SENSOR | {"Time":"@10:05:00","v":2} | a @08:05:00Z v=2
    08:10:00 | tele/a/SENSOR | {"Time":"@09:10:00","v":3} | a @08:10:00Z v=3
    09:15:00 | tele/a/SENSOR | {"Time":"@09:15:00","v":4} | a @08:15:00Z v=4
    "#,
    );
}

#[test]
fn the_repeated_hour_is_placed_by_arrival_or_by_order() {
    check(
        BERLIN,
        r#"
    00:15:02 | devices/live/telemetry | {"ts":"@02:15:00","v":1} | live @00:15:00Z v=1
    01:15:02 | devices/live/telemetry | {"ts":"@02:15:00","v":2} | live @01:15:00Z v=2
    00:05:00 | devices/queue/telemetry | {"ts":"@02:05:00","v":1} | queue @00:05:00Z v=1
    00:10:00 | devices/queue/telemetry | {"ts":"@02:10:00","v":2} | queue @00:10:00Z v=2
    01:16:00 | devices/queue/telemetry | {"ts":"@02:15:00","v":3} | queue @00:15:00Z v=3
    01:16:00 | devices/queue/telemetry | {"ts":"@02:20:00","v":4} | queue @00:20:00Z v=4
    01:16:00 | devices/queue/telemetry | {"ts":"@02:15:00","v":5} | queue @01:15:00Z v=5
    01:17:00 resent | devices/queue/telemetry | {"ts":"@02:15:00","v":3} | queue @00:15:00Z v=3
    01:17:00 resent | devices/queue/telemetry | {"ts":"@02:12:00","v":6} | !ambiguous_time
    09:00:00 | devices/hourly/telemetry | {"ts":"@01:00:00","v":1} | hourly 2025-10-25T23:00:00Z v=1
    09:00:00 | devices/hourly/telemetry | {"ts":"@02:00:00","v":2} | hourly @00:00:00Z v=2
    09:00:00 | devices/hourly/telemetry | {"ts":"@02:00:00","v":3} | hourly @01:00:00Z v=3
    09:00:00 | devices/lone/telemetry | {"ts":"@02:30:00","v":1} | !ambiguous_time
    09:00:00 | devices/list/telemetry | [{"ts":"@02:15","v":1},{"ts":"@02:45","v":2},{"ts":"@02:15","v":3}] | list @00:15:00Z v=1; list @00:45:00Z v=2; list @01:15:00Z v=3
    09:00:00 | devices/back/telemetry | [{"ts":"@02:45","v":1},{"ts":"@02:15","v":2}] | !ambiguous_time; !ambiguous_time
    09:00:00 | devices/retry/telemetry | {"ts":"@01:45","v":1} | retry 2025-10-25T23:45:00Z v=1
    09:00:01 | devices/retry/telemetry | [{"ts":"@02:00","v":2},{"ts":"@02:15","v":3}] | retry @00:00:00Z v=2; retry @00:15:00Z v=3
    09:00:09 | devices/retry/telemetry | [{"ts":"@02:00","v":2},{"ts":"@02:15","v":3}] | retry @00:00:00Z v=2; retry @00:15:00Z v=3
    09:00:10 | devices/retry/telemetry | {"ts":"@02:30","v":4} | retry @00:30:00Z v=4
    09:00:00 | devices/pause/telemetry | [{"ts":"@01:50","v":1},{"ts":"@01:55","v":1},{"ts":"@02:40","v":1}] | pause 2025-10-25T23:50:00Z v=1; pause 2025-10-25T23:55:00Z v=1; !ambiguous_time
    09:00:00 | devices/down/telemetry | [{"ts":"@03:20","v":1},{"ts":"@02:40","v":2},{"ts":"@02:00","v":3},{"ts":"@02:20","v":4}] | down @02:20:00Z v=1; !ambiguous_time; !ambiguous_time; !ambiguous_time
    01:20:00 | devices/unseen/telemetry | {"ts":"@02:15","v":1} | !ambiguous_time
    01:20:00 | devices/unseen/telemetry | {"ts":"@02:20","v":2} | !ambiguous_time
    09:00:00 | devices/gap/telemetry | {"ts":"2025-03-30T02:30:00","v":1} | !invalid_time
    "#,
    );
}

#[test]
fn events_at_one_time_are_all_kept_and_a_resend_adds_nothing() {
    check(
        "",
        r#"
    08:00:00 | zigbee2mqtt/a | {"last_seen":"@07:00:00Z","on":true,"b":9} | a @07:00:00Z on=true b=9
    08:00:00 | zigbee2mqtt/a | {"last_seen":"@07:00:00Z","on":false,"b":9} | a @07:00:00.000001Z on=false b=9
    08:00:00 | zigbee2mqtt/a | {"last_seen":"@07:00:00Z","on":true,"b":9} | a @07:00:00Z on=true b=9
    08:00:00 | zigbee2mqtt/a | {"last_seen":"@07:00:00Z","on":false,"b":9} | a @07:00:00.000001Z on=false b=9
    08:00:00 | zigbee2mqtt/a | {"last_seen":"@07:00:00Z","other":1} | a @07:00:00Z other=1
    08:00:00 | tele/b/SENSOR | {"Time":"@08:00:00","Switch1":"ON"} | b @08:00:00Z Switch1="ON"
    08:00:00 | tele/b/SENSOR | {"Time":"@08:00:00","Switch1":"OFF"} | b @08:00:00.000001Z Switch1="OFF"
    08:00:00 elsewhere | tele/b/SENSOR | {"Time":"@08:00:00","Switch1":"ON"} | b @08:00:00Z Switch1="ON"
    08:00:00 | tele/b/SENSOR | {"Time":"@08:00:00","Switch1":"ON"} | b @08:00:00.000002Z Switch1="ON"
    08:00:00 | devices/c/telemetry | [{"ts":"@07:00:00Z","v":1},{"ts":"@07:00:00Z","v":2}] | c @07:00:00Z v=1; c @07:00:00Z v=2
    "#,
    );
}

#[test]
fn a_clock_that_has_stopped_loses_no_reading() {
    let line = |v| {
        let time = match v {
            0 => "@07:00:00Z".into(),
            1..1000 => format!("@07:00:00.{}Z", format!("{v:06}").trim_end_matches('0')),
            _ => "now".into(),
        };
        format!(
            r#"08:00:00 | zigbee2mqtt/a | {{"last_seen":"@07:00:00Z","v":{v}}} | a {time} v={v}"#
        )
    };
    check("", &(0..1003).map(line).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_reading_that_comes_on_two_topics_is_stored_once() {
    check(
        "",
        r#"
    08:00:00 | rtl_433/pi/events | {"time":"@08:00:00","model":"M","subtype":3,"id":7,"t":1.333} | M-7 @08:00:00Z subtype=3 t=1.333
    08:00:00 | rtl_433/pi/devices/M/3/7/t | 1.33333 |
    08:00:00 | rtl_433/pi/devices/M/8/t | 1.333 | M-8 now t=1.333
    08:00:30 | rtl_433/pi/devices/M/3/7/t | 1.333 | M-3-7 now t=1.333
    08:01:00 | rtl_433/pi/events | {"time":"@07:40:00","model":"M","id":9,"t":2} | !invalid_time
    08:01:00 | rtl_433/pi/devices/M/9/t | 2 |
    08:01:30 | rtl_433/pi/events | {"model":"R","id":1,"code":"1234"} | R-1 now code="1234"
    08:01:30 | rtl_433/pi/devices/R/1/code | 1234 |
    08:02:00 | stat/a/RESULT | {"POWER":"ON"} | a now POWER="ON"
    08:02:00 | stat/a/POWER | ON |
    08:02:01 | stat/a/POWER | OFF | a now POWER="OFF"
    08:03:00 | s/events/rpc | {"method":"NotifyStatus","params":{"switch:0":{"apower":5}}} | s now switch:0.apower=5
    08:03:00 | s/status/switch:0 | {"id":0,"apower":5,"voltage":230} | s now switch:0.voltage=230
    08:03:01 | s/events/rpc | {"method":"NotifyStatus","params":{"ts":"@07:30:00Z","switch:0":{"voltage":230}}} | s @07:30:00Z switch:0.voltage=230
    "#,
    );
}

#[test]
fn within_a_fleet_s_queue_no_first_message_is_taken_for_live() {
    let late = |n| {
        format!(r#"08:00:00 | tele/d{n}/SENSOR | {{"Time":"@07:50:00","v":1}} | !invalid_time"#)
    };
    let rest = r#"
    08:00:01 | tele/by-chance/SENSOR | {"Time":"@08:00:00","v":1} | !invalid_time
    08:00:30 | tele/afterwards/SENSOR | {"Time":"@09:00:30","v":1} | afterwards @08:00:30Z v=1"#;
    check("", &((0..10).map(late).collect::<Vec<_>>().join("\n") + rest));
}
