//! Which series there are, and who sees them.

use reqwest::Method;
use serde_json::json;

use super::{ask, error, listed, rows, write};
use crate::harness::{Gateway, wait_until};

#[test]
fn lines_come_back_under_their_own_names_also_after_a_restart() {
    let mut gateway = Gateway::start();
    let long = "x".repeat(300);
    let keys = [
        r"a,device=x".into(),
        r"a.b,device=x".into(),
        r"bare".into(),
        r"boiler,device=boiler".into(),
        format!("long,device=y,note={long}"),
        format!("long,note={long}"),
        r"m\ 1,device=a\=b".into(),
        r"m\ 1,device_id=d,k\,1=v\=\ 1".into(),
        r"m\ 1,floor=2,site=San\ Jose".into(),
    ];
    let line =
        |(number, key)| format!("{key} c={number},b.c={number},v{{k\\=1}}={number} 1700000000\n");
    write(&gateway, "", String::from_iter(keys.iter().enumerate().map(line)));
    for _ in 0..2 {
        assert_eq!(listed(&gateway, "", "SHOW SERIES FROM /^[^t]/"), keys.join(" "));
        let values =
            |measurement| rows(&gateway, "", &format!(r#"SELECT *::field FROM "{measurement}""#));
        assert_eq!(values("a"), json!([[1_700_000_000, 0, 0, 0]]));
        assert_eq!(values("a.b"), json!([[1_700_000_000, 1, 1, 1]]));
        let by_tags =
            r#"SELECT "v{k=1}" FROM /./ WHERE "k,1" = 'v= 1' OR device = 'boiler' OR note =~ /xx/"#;
        assert_eq!(listed(&gateway, "", by_tags), "3 5 4 7");
        gateway.stop();
        gateway.run();
    }
}

#[test]
fn lines_as_release_0_2_0_stored_them_are_found() {
    let mut gateway = Gateway::start();
    // It kept a line's device and metric names, and nothing else of it.
    gateway.write("pi-7", r#"{"ts":1700000000,"cpu.usage{core=0}":1,"sensor.temp.value":2}"#);
    gateway.write("floor=2,site=San%20Jose", r#"{"ts":1700000000,"weather.temp":3}"#);
    gateway.write("power", r#"{"ts":1700000000,"power.watts":4}"#);
    gateway.kill();
    gateway.run();
    let series = r"cpu,core=0,device=pi-7 power sensor,device=pi-7 sensor.temp,device=pi-7 weather,floor=2,site=San\ Jose";
    assert_eq!(listed(&gateway, "", "SHOW SERIES FROM /^[^t]/"), series);
    // Writing the series again settles where its measurement ends.
    write(&gateway, "", "sensor.temp,device=pi-7 value=5 1700000001");
    assert_eq!(listed(&gateway, "", r#"SELECT value FROM "sensor.temp""#), "2 5");
    assert_eq!(
        listed(&gateway, "", "SHOW MEASUREMENTS WITH MEASUREMENT =~ /sensor/"),
        "sensor.temp"
    );
}

#[test]
fn many_devices_keep_their_own_tags_through_changes() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[line_protocol]\ndevice_tags = ['firmware']");
    gateway.run();
    // Often enough for the index to drop the values that are gone.
    for round in 0..5 {
        let line = |device| {
            format!(
                "m,device=d{device:03},firmware={round}.{device},site=s{} v={device} 1700000000\n",
                device % 3
            )
        };
        write(&gateway, "", String::from_iter((0..600).map(line)));
        let chosen = format!(
            "SELECT v FROM m WHERE firmware = '{round}.599' AND site = 's2' AND device = 'd599'"
        );
        assert_eq!(listed(&gateway, "", &chosen), "599");
    }
    assert_eq!(
        listed(&gateway, "", "SHOW TAG VALUES FROM m WITH KEY = firmware LIMIT 3 OFFSET 1"),
        "4.1 4.10 4.100"
    );
    assert_eq!(
        listed(&gateway, "", "SHOW SERIES FROM m WHERE site = 's1' LIMIT 1 OFFSET 2"),
        "m,device=d007,firmware=4.7,site=s1"
    );
    assert_eq!(listed(&gateway, "", "SELECT count(v) FROM m GROUP BY site"), "200 200 200");
}

#[test]
fn telemetry_has_every_metric_and_follows_writes_tags_and_deletes() {
    let gateway = Gateway::start();
    let fields = || rows(&gateway, "", "SHOW FIELD KEYS FROM telemetry");
    let at_site =
        |site| listed(&gateway, "", &format!("SELECT temp FROM telemetry WHERE site = '{site}'"));
    assert_eq!(fields(), json!([]));
    gateway.write("a", r#"{"ts":1700000000,"temp":1}"#);
    gateway.write("b", r#"{"ts":1700000001,"temp":2,"on":true}"#);
    write(
        &gateway,
        "",
        "cpu,device=a,core=0 idle=3 1700000002\ncpu,device=c,core=1 idle=4 1700000002",
    );
    let all = json!([
        ["cpu.idle{core=0}", "float"],
        ["cpu.idle{core=1}", "float"],
        ["on", "boolean"],
        ["temp", "float"]
    ]);
    assert_eq!(fields(), all);
    assert_eq!(
        rows(&gateway, "", r#"SELECT "cpu.idle{core=1}", device FROM telemetry"#),
        json!([[1_700_000_002, 4, "c"]])
    );

    for site in ["north", "south"] {
        gateway.call(Method::PUT, "/devices/a/tags", &json!({ "site": site }).to_string());
        assert_eq!([at_site(site), at_site("")], ["1", "2"]);
        assert_eq!(listed(&gateway, "", "SHOW TAG VALUES FROM cpu WITH KEY = site"), site);
    }
    assert_eq!(at_site("north"), "");

    gateway.stdout(&["delete", "b", "--yes"]);
    assert_eq!(listed(&gateway, "", "SHOW TAG VALUES FROM telemetry WITH KEY = device"), "a c");
    gateway.call(Method::DELETE, "/devices/a/points?from=1700000000&to=1700000001", "");
    assert_eq!(fields(), json!([all[0], all[1]]));
    // The same names as before are news again.
    gateway.write("a", r#"{"ts":1700000000,"temp":5}"#);
    gateway.write("b", r#"{"ts":1700000001,"temp":6,"on":true}"#);
    assert_eq!([at_site("south"), at_site("")], ["5", "6"]);
}

#[test]
fn a_query_sees_each_device_that_was_acknowledged_before_it() {
    let gateway = Gateway::start();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let gateway = &gateway;
            scope.spawn(move || {
                for round in 1..=10 {
                    let lines =
                        (0..30).map(|device| format!("m{writer},device=d{round}-{device} v=1\n"));
                    write(gateway, "", String::from_iter(lines));
                    assert_eq!(
                        listed(gateway, "", &format!("SELECT count(v) FROM m{writer}")),
                        (30 * round).to_string()
                    );
                }
            });
        }
    });
}

#[test]
fn each_database_has_its_own_devices() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(
        "[line_protocol.databases]\nstaging = 'staging/'\n'staging/week' = 'staging/week/'",
    );
    gateway.run();
    let devices =
        |parameters| listed(&gateway, parameters, "SELECT v, device FROM m GROUP BY device");
    write(&gateway, "", "m,device=a v=1");
    assert_eq!(
        [devices("db=any"), listed(&gateway, "", "SHOW DATABASES")],
        ["a", "saltline staging"]
    );
    assert_eq!(
        ask(&gateway, "", "CREATE DATABASE other"),
        (200, "{\"results\":[{\"statement_id\":0}]}\n".into())
    );

    for (parameters, device) in
        [("db=plant", "b"), ("db=staging", "a"), ("db=staging&rp=week", "c")]
    {
        write(&gateway, parameters, format!("m,device={device} v=1"));
    }
    assert_eq!(listed(&gateway, "", "SHOW DATABASES"), "plant staging");
    assert_eq!(["db=plant", "db=staging", "db=staging&rp=week"].map(devices), ["a b", "a", "c"]);
    assert_eq!(listed(&gateway, "db=staging", "SHOW TAG VALUES WITH KEY = device"), "a a");
    assert_eq!(devices(""), "a b staging/a staging/week/c");
    assert_eq!(listed(&gateway, "db=plant", "SELECT v, device FROM staging.week.m"), "c");
    assert_eq!(rows(&gateway, "", "SHOW RETENTION POLICIES ON staging")[1][0], "week");
    assert_eq!(error(&gateway, "db=other", "SELECT v FROM m"), "database not found: other");
    assert_eq!(
        error(&gateway, "db=plant", "SELECT v FROM week.m"),
        "retention policy not found: week"
    );
}

#[test]
fn a_token_learns_nothing_beyond_its_prefix() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let lines = "m,device=north-1,site=n v=1\nm,device=south-1,site=s v=20\nm,device=south-2,key=k v=300,w=1\nsecret,device=south-1 v=1";
    write(&gateway, "", lines);
    let token = format!(
        "p={}",
        gateway.stdout(&["token", "create", "--read", "--prefix", "north-"]).trim()
    );
    for (statement, expected) in [
        ("SELECT sum(v) FROM /./", "1"),
        ("SELECT sum(x) FROM (SELECT last(v) AS x FROM m GROUP BY device)", "1"),
        ("SELECT v FROM m WHERE device = 'south-1'", ""),
        ("SHOW MEASUREMENTS", "m telemetry"),
        ("SHOW TAG VALUES FROM m WITH KEY =~ /./", "north-1 n"),
        ("SHOW SERIES", "m,device=north-1,site=n telemetry,device=north-1"),
    ] {
        assert_eq!(listed(&gateway, &token, statement), expected, "{statement}");
    }
    let (_, all) = ask(
        &gateway,
        &token,
        "SELECT * FROM /./; SELECT count(*) FROM /./ GROUP BY *; SHOW FIELD KEYS; SHOW TAG KEYS",
    );
    assert!(all.contains("m.v{site=n}") && !all.contains("error"), "{all}");
    assert!(
        ["south", "site=s", "key", "secret", "w\""].iter().all(|hidden| !all.contains(hidden)),
        "{all}"
    );
}

#[test]
fn expired_points_are_not_read_and_a_metric_that_comes_back_is() {
    let gateway = Gateway::start_with(&["--retention", "3s"]);
    assert_eq!(rows(&gateway, "", "SHOW RETENTION POLICIES")[0][1], "0h0m3s");
    let all = || {
        ["v", "count(v)", "last(v)", "median(v)"]
            .map(|column| listed(&gateway, "", &format!("SELECT {column} FROM m")))
    };
    for _ in 0..2 {
        // A busy machine may take longer to ask than a point lives.
        wait_until("a fresh point is read", || {
            gateway.request(Method::POST, "/write").body("m,device=a v=1").send().unwrap();
            all().iter().all(|found| !found.is_empty())
        });
        wait_until("it has expired", || all() == [""; 4]);
        // The index reads the device again, and finds no `v`.
        write(&gateway, "", "m,device=a other=1");
        assert!(!rows(&gateway, "", "SHOW FIELD KEYS").to_string().contains("\"v\""));
    }
}

#[test]
#[ignore = "needs HBase"]
fn hbase_shows_the_series_that_another_gateway_has_written() {
    let (reader, mut writer) = (Gateway::start(), Gateway::stopped(&[]));
    assert_ne!(reader.engine, "embedded", "SALTLINE_TEST_HBASE is not set");
    writer.engine.clone_from(&reader.engine);
    writer.run();
    assert_eq!(listed(&reader, "", "SHOW MEASUREMENTS"), "");
    for round in 1..=5 {
        let lines = (0..100).map(|device| format!("m,device=d{round}-{device} v=1\n"));
        write(&writer, "", String::from_iter(lines));
        assert_eq!(listed(&reader, "", "SELECT count(v) FROM m"), (100 * round).to_string());
    }
    let alarm = || listed(&reader, "", "SELECT v FROM alarm");
    write(&writer, "", "alarm,device=a v=1");
    writer.call(Method::PUT, "/devices/a/tags", r#"{"site":"north"}"#);
    assert_eq!(listed(&reader, "", "SELECT v FROM alarm WHERE site = 'north'"), "1");
    // The names come back at once, also through a gateway that has not heard of the delete.
    for (deleter, value) in [(&writer, "2"), (&reader, "3")] {
        deleter.stdout(&["delete", "a", "--yes"]);
        assert_eq!(listed(&reader, "", "SHOW MEASUREMENTS"), "m telemetry");
        write(&writer, "", format!("alarm,device=a v={value}"));
        assert_eq!(alarm(), value);
    }
    write(&writer, "", "alarm,device=b v=4");
    writer.kill();
    assert_eq!(alarm(), "3 4");
}

#[test]
fn a_device_has_only_the_names_that_it_sent_of_those_that_come_and_go() {
    let mut gateway = Gateway::start_with(&["--max-metrics", "4"]);
    // The points of `b` then share a shape with all four names of `a`.
    let of_a = "m,device=a v0=1 1700000000\nm,device=a v0=1,v1=1,v2=1,v3=1 1700000001";
    let send = |fields: &str| write(&gateway, "", format!("{of_a}\nm,device=b {fields}"));
    let names =
        |gateway: &Gateway| listed(gateway, "", "SELECT count(*) FROM m WHERE device = 'b'");
    gateway.write("b", r#"{"ts":1700000000,"own":1}"#);
    send("v2=2,v1=1 1700000002");
    assert_eq!(listed(&gateway, "", "SELECT v2 FROM m WHERE device = 'b'"), "2");
    send("v3=3 1700000003");
    assert_eq!(listed(&gateway, "", "SELECT v3 FROM m WHERE device = 'b'"), "3");

    let one_more = format!("{of_a}\nm,device=b v1=4,v0=4 1700000004");
    let refusal = gateway.request(Method::POST, "/write").body(one_more).send().unwrap();
    assert!(refusal.text().unwrap().contains("would have 5 metrics"));
    let before = names(&gateway);
    gateway.kill();
    gateway.run();
    assert_eq!(names(&gateway), before);
    assert_eq!(gateway.values("b", "m.v1"), [json!(null), json!(1), json!(null)]);
}
