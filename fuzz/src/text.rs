//! The text formats, and their seeds.

use saltline::fuzz as gateway;

use crate::binary::DEFAULTS;

pub fn json(input: &[u8]) {
    gateway::message(&DEFAULTS, "devices/a/telemetry", input);
}

/// A topic, a line break and a payload, for the built-in rules.
pub fn message(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    if let (Some(Ok(topic)), Some(payload)) = (parts.next().map(str::from_utf8), parts.next()) {
        gateway::message(&DEFAULTS, topic, payload);
    }
}

/// A topic, a payload and then the keys of a rule, each on its own line.
pub fn rule(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let [topic, payload, rule] = text.splitn(3, '\n').collect::<Vec<_>>()[..]
        && let Some(settings) = gateway::settings(&format!("[[rule]]\n{rule}"))
    {
        gateway::message(&settings, topic, payload.as_bytes());
    }
}

pub fn seeds(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

pub const JSON: &[&str] = &[
    r#"{"ts":1700000000000.25,"metrics":{"a":21.50,"b":[true,null,{"c":"\u00e9\n"}]}}"#,
    r#"[{"time":"2023-11-14T22:13:20+01:00","a":-1e-7},{"timestamp":1.7e9,"b":nan,"c":-Inf}]"#,
    "\u{feff}{\"values\":{\"a\":18446744073709551615}}",
];

pub const LINES: &[&str] = &[
    "cpu,host=a,core=0 idle=97.5,n=3i,big=18446744073709551615u,on=t 1700000000000000000\n",
    "# note\r\nm\\ x,device=a\\,b,site=n text=\"two\nlines \\\" \",v=-1e3 1700000000\nbad line\n",
];

pub const MESSAGES: &[&str] = &[
    "tele/plug/SENSOR\n{\"Time\":\"2024-02-01T10:00:00\",\"ENERGY\":{\"Power\":[1,2]}}",
    "stat/plug/POWER1\nON",
    "zigbee2mqtt/hall/lamp\n{\"last_seen\":1700000000000,\"state\":\"ON\",\"device\":{}}",
    "s/events/rpc\n{\"method\":\"NotifyStatus\",\"params\":{\"ts\":1700000000.5,\"em:0\":{\"id\":0,\"v\":1}}}",
    "s/events/rpc\n{\"method\":\"NotifyEvent\",\"params\":{\"events\":[{\"component\":\"c\",\"event\":\"e\"}]}}",
    "rtl_433/pi/events\n{\"time\":\"1700000000\",\"model\":\"m\",\"id\":4,\"channel\":1,\"t\":2.5}",
    "application/1/device/d/event/up\n{\"object\":{\"a\":1},\"rxInfo\":[{\"rssi\":-5}],\"deviceInfo\":{\"deviceName\":\"n\"}}",
    "v1/gateway/telemetry\n{\"a\":[{\"ts\":1700000000000,\"values\":{\"t\":1}}]}",
    "node/sensor/temp/state\n21.5",
];

pub const RULES: &[&str] = &[
    "p/n/a/b\n{\"at\":1700000000,\"k\":\"x1\",\"v\":{\"n\":\"1.5\",\"b\":\"on\",\"z\":-99}}\n\
     topic = 'p/{site}/{device...}'\nwhen = { k = 'x*' }\ntime = 'at'\ntime_unit = 's'\nmetrics = 'v'\n\
     numbers = 'n'\nbooleans = 'b'\nmissing = '-99'\nexclude = '*.id'\ntags = { site = '{site}-{$.k}' }",
    "r\n{\"all\":[{\"id\":7,\"r\":[{\"n\":\"t\",\"v\":1}],\"ts\":\"2024-10-27 02:30:00\"}]}\n\
     topic = '(r|s)/#'\npoints = 'all'\ndevice = 'd{$.id}'\ntimezone = 'Europe/Berlin'\n\
     records = { path = 'r', name = 'n', value = 'v' }",
    "s\n[{\"bn\":\"d:\",\"bt\":1.7e9,\"bu\":\"V\",\"bv\":1.5,\"n\":\"u\",\"v\":2},{\"n\":\"w\",\"t\":-5,\"vb\":true},{\"n\":\"x\",\"s\":3,\"bs\":1}]\n\
     topic = 's'\nformat = 'senml'",
    "v/a/t:1\n21.5\ntopic = 'v/{device}/{m}:{n}'\nformat = 'value'\nmetric = '{m}.{n}'",
    "l/a\nm,t=1 v=1 1700000000\ntopic = 'l/{device}'\nformat = 'line'\ntime_unit = 's'",
];

pub const TIMES: &[&str] = &[
    "2023-11-14T22:13:20.123456789+05:30",
    "2024-10-27 02:30:00",
    "1700000000.123456789",
    "1.7e12",
    "1h30m",
    "Europe/Berlin",
];

/// The first byte picks the flags.
pub const FILES: &[&str] = &[
    "0time,v,w\n2024-02-01 10:00,1234.5,'x\n2024-02-14 15:30,-2,\"a\"\"b\"\n",
    "0Title\nsep=;\nDatum;Uhrzeit;v\n;;°C\n01.02.2024;10:00;1.234,5\n14.02.2024;15:30;(2)",
    "0t\tv\r\n1 Feb 2024 3:30 pm\t1\r\nWed, 14 February 2024 21:00:00 +0530\t2\r\n",
    "1{\"device\":\"a\",\"ts\":1700000000,\"m\":{\"v\":[1,null]}}\n{\"device\":\"b\",\"ts\":1700000001,\"v\":\"x\"}\n",
    "1[{\"device_id\":\"a\",\"time\":\"2024-02-01T10:00:00Z\",\"v\":true}]",
    "1cpu,host=a v=1,t=\"x\" 1700000000000000000\n",
    "2date,v\n45323.5,1\n",
    "3date,v\n01/02/2024 10:00,1\n",
];

pub const STATEMENTS: &[&str] = &[
    "SELECT non_negative_derivative(max(\"n\"), 1s) / 100 AS \"x\", mean(*) FROM \"autogen\".\"m\" WHERE (\"device\"::tag =~ /^(a|b\\.c)$/ \
     OR v::field > -5.5) AND time >= 1700000040000ms and time <= now() - 1h30m GROUP BY time(1m, -5s), * fill(linear) \
     ORDER BY time DESC limit 10 offset 1 slimit 5 tz('Europe/Berlin')",
    "SELECT top(x, site, 3), s FROM (SELECT pow(v, 2) % 7 AS x, /^s/ FROM db../m/ WHERE s !~ /(?i)[\\w-]+\\d/), \
     (SELECT count(distinct v) FROM m GROUP BY /e/) WHERE time > '2023-11-14 22:13:20' -- note",
    "SELECT $name, percentile(v, $number) FROM $name WHERE s = $text AND s =~ $regex AND time > now() - $duration",
    "SHOW TAG VALUES ON db FROM m, /n/ WITH KEY IN (a, \"b\") WHERE a != 'it\\'s' LIMIT 1; /* x */ SHOW MEASUREMENTS WITH MEASUREMENT =~ /m/",
    "CREATE DATABASE \"d\" WITH DURATION 30d REPLICATION 1 NAME n; SHOW RETENTION POLICIES; SHOW FIELD KEYS FROM p.m",
];
