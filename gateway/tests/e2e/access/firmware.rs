//! A device's token covers all that its firmware does, and nothing of another device's.

use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::PubAckReason::{NotAuthorized, Success};
use serde_json::json;

use super::{call, connect, create, device_ids, guarded, publish, revoke};
use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

struct Firmware {
    /// Of two devices. `{}` stands for the first in the other fields.
    ids: [&'static str; 2],
    /// Each filter that it subscribes to, and a topic that it is commanded on through that.
    hears: &'static [(&'static str, &'static str)],
    says: &'static [(&'static str, &'static str)],
}

const FIRMWARE: &[Firmware] = &[
    Firmware {
        ids: ["tasmota_B20E55", "tasmota_B20E56"],
        hears: &[
            ("cmnd/{}/#", "cmnd/{}/POWER"),
            ("cmnd/tasmotas/#", "cmnd/tasmotas/POWER"),
            ("cmnd/DVES_B20E55_fb/#", "cmnd/DVES_B20E55_fb/Topic"),
        ],
        says: &[
            ("tele/{}/LWT", "Online"),
            ("cmnd/{}/POWER", ""),
            ("tele/{}/INFO1", r#"{"Info1":{"Module":"Sonoff Basic"}}"#),
            ("stat/{}/RESULT", r#"{"POWER":"ON"}"#),
            ("tasmota/discovery/020000B20E55/config", r#"{"t":"{}"}"#),
            ("tasmota/discovery/020000B20E55/sensors", r#"{"sn":{},"ver":1}"#),
        ],
    },
    Firmware {
        ids: ["tasmota/hall/lamp", "tasmota/hall"],
        hears: &[
            ("{}/cmnd/#", "{}/cmnd/POWER"),
            ("tasmota/tasmotas/cmnd/#", "tasmota/tasmotas/cmnd/POWER"),
            ("cmnd/home/tasmotas/#", "cmnd/home/tasmotas/POWER"),
            ("cmnd/DVES_00AA01_fb/#", "cmnd/DVES_00AA01_fb/Topic"),
        ],
        says: &[
            ("{}/tele/LWT", "Online"),
            ("tasmota/discovery/02000000AA01/config", r#"{"t":"lamp"}"#),
        ],
    },
    Firmware {
        ids: ["greenhouse-1", "greenhouse-10"],
        hears: &[
            ("{}/switch/pump/command", "{}/switch/pump/command"),
            ("{}/climate/air/mode/command", "{}/climate/air/mode/command"),
            ("esphome/ping/{}", "esphome/ping/{}"),
            ("esphome/discover", "esphome/discover"),
            ("homeassistant/status", "homeassistant/status"),
        ],
        says: &[
            ("{}/status", "online"),
            ("{}/debug", "[D][sensor:094]: 14.6"),
            ("{}/binary_sensor/status/state", "ON"),
            ("esphome/discover/{}", r#"{"name":"{}"}"#),
            ("homeassistant/sensor/{}/soil/config", r#"{"name":"Soil"}"#),
        ],
    },
    Firmware {
        ids: ["shellyplug-s-4F21AB", "shellyplug-s-4F21AC"],
        hears: &[
            ("shellies/{}/relay/+/command", "shellies/{}/relay/0/command"),
            ("shellies/{}/command", "shellies/{}/command"),
            ("shellies/command", "shellies/command"),
        ],
        says: &[
            ("shellies/{}/online", "true"),
            ("shellies/{}/announce", r#"{"id":"{}"}"#),
            ("shellies/announce", r#"{"id":"{}"}"#),
        ],
    },
    Firmware {
        ids: ["shellyplus1pm-020000c1d2e3", "shellyplus1pm-020000c1d2e4"],
        hears: &[
            ("{}/rpc", "{}/rpc"),
            ("{}/command", "{}/command"),
            ("{}/command/switch:0", "{}/command/switch:0"),
        ],
        says: &[
            ("{}/online", "true"),
            ("{}/announce", r#"{"id":"{}"}"#),
            ("{}/status/mqtt", r#"{"connected":true}"#),
            ("{}/debug/log", "shelly_notification:163 Status change"),
            ("dashboard/rpc", r#"{"id":1,"src":"{}","dst":"dashboard","result":{}}"#),
        ],
    },
    Firmware {
        ids: ["shellies/cellar", "shellies/attic"],
        hears: &[("{}/rpc", "{}/rpc"), ("{}/command/switch:0", "{}/command/switch:0")],
        says: &[("{}/online", "true"), ("{}/status/switch:0", r#"{"id":0,"output":true}"#)],
    },
];

fn is_for_all(topic: &str) -> bool {
    !topic.contains("{}") && !topic.contains("DVES")
}

fn client(gateway: &Gateway, flags: &str) -> MqttClient {
    connect(gateway, "c", &create(gateway, flags))
}

#[test]
fn firmware_works_with_its_own_token_and_with_no_other() {
    let gateway = guarded();
    let mut admin = client(&gateway, "--admin");
    for Firmware { ids, hears, says } in FIRMWARE {
        let [mut own, mut other] = ids.map(|id| client(&gateway, &format!("--device {id}")));
        let mut observer = client(&gateway, "--read");
        observer.subscribe("#");
        for (topic, payload) in *says {
            let topic = topic.replace("{}", ids[0]);
            let payload = payload.replace(r#""{}""#, &format!("{:?}", ids[0]));
            assert_eq!(publish(&mut own, &topic, &payload), Success, "{topic}");
            assert_eq!(observer.message().0, topic);
            assert_ne!(publish(&mut other, &topic, &payload), Success, "{topic}");
        }
        for (filter, pattern) in *hears {
            let [filter, topic] = [filter, pattern].map(|text| text.replace("{}", ids[0]));
            own.subscribe(&filter);
            other.try_subscribe(&filter);
            let request = r#"{"id":1,"src":"x","method":"Switch.Toggle"}"#;
            publish(&mut other, &topic, request);
            if is_for_all(pattern) {
                publish(&mut own, &topic, request);
            }
            publish(&mut admin, &topic, "ON");
            let command = (topic, b"ON".into());
            assert_eq!([own.message(), observer.message()], [command.clone(), command.clone()]);
            assert!(!is_for_all(pattern) || other.message() == command);
            other.ping();
        }
    }
}

#[test]
fn no_name_and_no_answer_makes_a_device_the_master_of_others() {
    let gateway = guarded();
    let (mut victim, mut observer) = (client(&gateway, "--device b"), client(&gateway, "--read"));
    ["b/rpc", "cmnd/b/#", "cmnd/tasmotas/#"].iter().for_each(|filter| victim.subscribe(filter));
    observer.subscribe("#");
    for (flags, topic, payload) in [
        ("--prefix tasmota", "cmnd/tasmotas/POWER", "ON"),
        ("--prefix home", "homeassistant/status", "offline"),
        ("--prefix c", "cmnd/b/status", "0"),
        ("--prefix z", "zigbee2mqtt/b/set/online", "1"),
        ("--device a", "b/rpc", r#"{"id":1,"src":"a","method":"Switch.Toggle","result":1}"#),
        ("--device a", "dashboard/rpc", r#"{"id":1,"src":"a","src":"b","result":1}"#),
        ("--device a", "tasmota/discovery/02000000000A/config", r#"{"t":"b"}"#),
    ] {
        assert_eq!(publish(&mut client(&gateway, flags), topic, payload), NotAuthorized, "{topic}");
    }
    // These are their senders' own, and so are not for the device whose filter they match.
    for (flags, topic) in [("--device a", "b/rpc"), ("--device b/x", "cmnd/b/x/POWER")] {
        publish(&mut client(&gateway, flags), topic, r#"{"id":1,"src":"a","result":1}"#);
        assert_eq!(observer.message().0, topic);
    }
    victim.ping();
}

#[test]
fn a_hardware_address_is_its_first_users_until_that_token_goes() {
    let mut gateway = guarded();
    let [a, b] = ["--device a", "--device b"].map(|flags| create(&gateway, flags));
    let announce = |gateway: &Gateway, token: &str, address: u8| {
        let topic = format!("tasmota/discovery/0200000000{address:02X}/sensors");
        publish(&mut connect(gateway, "c", token), &topic, "{}") != NotAuthorized
    };
    assert!(announce(&gateway, &a, 1));
    gateway.kill();
    gateway.run();
    assert!(!announce(&gateway, &b, 1));
    // New hardware frees the old address.
    assert!(announce(&gateway, &a, 2) && announce(&gateway, &b, 1) && !announce(&gateway, &b, 2));
    revoke(&gateway, &a);
    assert!(announce(&gateway, &b, 2));
}

#[test]
fn thingsboards_topics_never_cross_between_tokens() {
    let gateway = guarded();
    let token = create(&gateway, "--device a");
    let [mut device, mut tool] = ["device", "tool"].map(|id| connect(&gateway, id, &token));
    let mut others =
        ["--device b", "--admin", "--publish # --subscribe #"].map(|flags| client(&gateway, flags));
    let topics = [
        ("v1/devices/me/rpc/request/+", "v1/devices/me/rpc/request/1"),
        ("v1/devices/me/attributes", "v1/devices/me/attributes"),
        ("v1/devices/me/attributes/response/+", "v1/devices/me/attributes/response/1"),
        ("v2/r/req/+", "v2/r/req/1"),
    ];
    for (filter, topic) in topics {
        device.subscribe(filter);
        others.iter_mut().for_each(|other| other.subscribe(filter));
        assert_eq!(publish(&mut tool, topic, r#"{"own":1}"#), Success);
        assert_eq!(device.message().0, topic);
        // It would take its own message for the server's.
        assert_eq!(publish(&mut device, topic, r#"{"own":2}"#), Success);
        device.ping();
        others.iter_mut().for_each(MqttClient::ping);
    }
    for flags in ["--device b", "--admin", "--publish #"] {
        let mut other = client(&gateway, flags);
        topics.iter().for_each(|(_, topic)| _ = publish(&mut other, topic, r#"{"other":1}"#));
    }
    device.ping();
}

#[test]
fn zigbee2mqtt_and_home_assistant_need_no_admin_token() {
    let mut gateway = guarded();
    let token = create(
        &gateway,
        "--publish zigbee2mqtt/# --publish homeassistant/# --publish later/+ \
         --subscribe zigbee2mqtt/# --subscribe homeassistant/status",
    );
    let mut bridge = connect(&gateway, "c", &token);
    let mut home = client(&gateway, "--subscribe # --publish zigbee2mqtt/+/set --publish cmnd/#");
    let mut plug = client(&gateway, "--device plug --subscribe cmnd/lights/#");
    ["homeassistant/+/+/+/config", "zigbee2mqtt/lamp"].iter().for_each(|one| home.subscribe(one));
    ["cmnd/plug/#", "cmnd/lights/#"].iter().for_each(|filter| plug.subscribe(filter));
    bridge.subscribe("zigbee2mqtt/+/set");
    for topic in ["homeassistant/light/0x00158d0001a2b3c4/light/config", "zigbee2mqtt/lamp"] {
        assert_eq!(publish(&mut bridge, topic, r#"{"state":"ON"}"#), Success);
        assert_eq!(home.message().0, topic);
    }
    for topic in ["zigbee2mqtt/lamp/set", "cmnd/plug/POWER", "cmnd/lights/POWER"] {
        assert_eq!(publish(&mut home, topic, "OFF"), Success);
        assert_eq!(if topic.ends_with("set") { &mut bridge } else { &mut plug }.message().0, topic);
    }

    assert!(!bridge.try_subscribe("cmnd/#"));
    for topic in ["devices/plug/telemetry", "cmnd/plug/POWER"] {
        assert_eq!(publish(&mut bridge, topic, r#"{"v":1}"#), NotAuthorized);
    }
    assert_eq!(publish(&mut home, "zigbee2mqtt/forged", r#"{"v":1}"#), NotAuthorized);
    for request in ["GET /api/v1/devices", "POST /api/v1/devices/lamp/points"] {
        assert_eq!(call(&gateway, &token, request, r#"{"v":1}"#).0, 403);
    }
    // A replay goes by the same filters.
    publish(&mut bridge, "later/valve", r#"{"v":1}"#);
    publish(&mut home, "later/forged", r#"{"v":1}"#);
    gateway.stop();
    gateway.configure("[[rule]]\ntopic = 'later/{device}'");
    gateway.run();
    gateway.call(Method::POST, "/rejects/replay", "");
    assert_eq!(device_ids(&gateway.json("/devices")), json!(["lamp", "valve"]));

    assert!(gateway.stdout(&["token", "list"]).contains("homeassistant/status"));
    for (body, fault) in [
        (json!({"kind": "topics", "publish": ["a/#/b"]}), "is not a topic filter"),
        (json!({"kind": "topics", "subscribe": ["$share/g/a"]}), "is not a topic filter"),
        (json!({"kind": "topics"}), "needs filters"),
        (json!({"kind": "read", "expires": "2020-01-01T00:00Z"}), "not in the future"),
        (json!({"kind": "read", "expires": "soon"}), "neither a duration"),
    ] {
        let (status, answer) = gateway.call(Method::POST, "/tokens", &body.to_string());
        assert!(status == 400 && answer.contains(fault), "{answer}");
    }
}
