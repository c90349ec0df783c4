//! The measurement that all devices share, whatever each of them sends.

use reqwest::Method;
use serde_json::json;

use super::{error, listed, rows, write};
use crate::harness::Gateway;

#[test]
fn no_device_hides_the_others() {
    let gateway = Gateway::start();
    gateway.write("freezer", r#"{"ts":1700000000,"temp":-20}"#);
    gateway.call(Method::PUT, "/devices/freezer/tags", r#"{"site":"north"}"#);
    gateway.write("door", r#"{"ts":1700000000,"device":"esp32","site":"lab","open":true}"#);
    gateway.call(Method::PUT, "/devices/door/tags", r#"{"temp":"cold"}"#);
    write(&gateway, "", "telemetry,device=z,room=1 lux=3 1700000000\nm,device=y v=1 1700000000");
    for (statement, expected) in [
        (
            "SELECT temp FROM telemetry WHERE device = 'freezer' AND site =~ /^n/ AND temp < 0",
            "-20",
        ),
        ("SELECT temp, site FROM telemetry", "north"),
        ("SELECT top(temp, device, 1) FROM telemetry", "freezer"),
        ("SELECT device::field FROM telemetry WHERE site::field = 'lab'", "esp32"),
        ("SELECT mean(temp) FROM telemetry GROUP BY device SLIMIT 1", "-20"),
        ("SELECT count(*) FROM /.*/", "1"),
    ] {
        assert_eq!(listed(&gateway, "", statement), expected, "{statement}");
    }
    let fields = |device| {
        rows(&gateway, "", &format!("SELECT *::field FROM telemetry WHERE device = '{device}'"))
    };
    assert_eq!(
        [fields("freezer"), fields("z")],
        [json!([[1_700_000_000, -20]]), json!([[1_700_000_000, 3]])]
    );
    assert!(error(&gateway, "", "SHOW SERIES WHERE _name = 'm'").contains("_name and _tagKey"));

    let hosts = Vec::from_iter(
        (0..1000).map(|host: u32| format!(r"{:08x}\.example\.com", host.wrapping_mul(0x9e37_79b1))),
    );
    let all =
        format!("SELECT temp FROM telemetry WHERE device =~ /({}|freezer)$/", hosts.join("|"));
    assert_eq!(listed(&gateway, "", &all), "-20");
}

#[test]
fn a_line_of_that_name_is_listed_once() {
    let gateway = Gateway::start();
    let lines = "telemetry,device=a v=1\ntelemetry,device=b,room=1 v=1,w=2\ntelemetry,site=n v=1\ntelemetry,device=c,room=2 v=1";
    write(&gateway, "", lines);
    // Its other metric has no room, so that is a series of its own.
    gateway.write("c", r#"{"temp":1}"#);
    assert_eq!(
        listed(&gateway, "", "SHOW SERIES"),
        "telemetry,device=a telemetry,device=b,room=1 telemetry,device=c telemetry,device=c,room=2 telemetry,site=n"
    );
}

#[test]
fn a_sensor_that_is_unavailable_keeps_its_numbers() {
    let gateway = Gateway::start();
    let points = r#"[{"ts":1700000000,"v":1,"w":2,"mode":"eco"},{"ts":1700000500,"v":"unavailable","w":"E17","mode":"unknown"}]"#;
    gateway.write("a", points);
    let types = json!([["mode", "string"], ["v", "float"], ["w", "string"]]);
    assert_eq!(rows(&gateway, "", "SHOW FIELD KEYS FROM telemetry"), types);
    let range = "FROM telemetry WHERE time >= 1700000000s AND time < 1700000100s";
    assert_eq!(rows(&gateway, "", &format!("SELECT mean(*) {range}")), json!([[1_700_000_000, 1]]));
    assert_eq!(
        listed(&gateway, "", &format!("SELECT last(w) {range} GROUP BY time(1m) fill(0)")),
        "2 0"
    );
}

#[test]
fn a_tenant_keeps_its_database_when_an_admin_names_another() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let [writer, reader] = [&["--prefix", "acme-"][..], &["--read", "--prefix", "acme-"]]
        .map(|flags| gateway.stdout(&[&["token", "create"], flags].concat()).trim().to_owned());
    let request = gateway.request(Method::POST, "/write?db=acme").bearer_auth(writer);
    assert_eq!(request.body("m,device=acme-1 v=1").send().unwrap().status(), 204);
    let parameters = format!("db=acme&p={reader}");
    assert_eq!(listed(&gateway, &parameters, "SHOW DATABASES"), "acme");
    write(&gateway, "db=plant", "m,device=other v=2");
    assert_eq!(listed(&gateway, &parameters, "SELECT v FROM m"), "1");
}
