//! `[[line_protocol.rule]]`.

use super::{ARRIVAL, context, outcome};
use crate::decode::line::{LineSettings, Options, decode};
use crate::ingest::{DeviceMemory, DryRun};

const RULES: &str = r#"
    device_tags = ["site"]
    [[rule]]
    measurement = "mqtt*"
    when = { topic = ["tele/{device...}/(SENSOR|STATE)", "{device}/tele/SENSOR"] }
    drop_tags = ["host", "k8s_*"]
    metric = "{field}"
    rename = { "{a}_{b}" = "{a}.{b}", "{a}_{b}_{c}" = "{a}.{b}.{c}", "Keep_it" = "kept" }
    [[rule]]
    when = { topic = "home/{device}/{metric...}" }
    [[rule]]
    when = { topic = ["any/{device}/+", "site/{site}/{device}"] }
    [[rule]]
    when = { entity_id = "{name}", domain = "sensor" }
    device = "ha/{name}"
    metric = "{measurement}"
    [[rule]]
    measurement = "cpu"
    drop_tags = "pod"
    rename = { usage_idle = "idle, in %" }
"#;

fn read(lines: &str, options: &Options<'_>) -> String {
    let settings: LineSettings = toml::from_str(RULES).unwrap();
    // As an import gets them from the gateway.
    let settings = serde_json::from_str(&serde_json::to_string(&settings).unwrap()).unwrap();
    let dry_run = DryRun::run(&DeviceMemory::new(false), &context(ARRIVAL), |sink| {
        decode(lines.as_bytes(), &settings, options.clone(), sink);
    });
    outcome(&dry_run, ARRIVAL).replace(" now", "")
}

#[test]
fn a_rule_names_the_device_and_the_metrics() {
    let cases = [
        ("mqtt_consumer,host=t1,topic=tele/plug-1/SENSOR ENERGY_Total=1", "plug-1 ENERGY.Total=1"),
        (
            "mqtt,k8s_pod=x,site=n,topic=tele/a/b/STATE A_B_0=1,Keep_it=2,v=3",
            "a/b A.B.0=1 kept=2 v=3",
        ),
        (r"mqtt,topic=my\ plug/tele/SENSOR,phase=2 a\ b_c=1", "my plug a b.c{phase=2}=1"),
        ("mqtt,host=t1,topic=tele/plug-1/LWT v=1", "host=t1,topic=tele/plug-1/LWT mqtt.v=1"),
        ("other,topic=tele/plug-1/SENSOR A_B=1", "topic=tele/plug-1/SENSOR other.A_B=1"),
        // One shape of line, whose tag changes the name.
        ("m,topic=home/hall/air/temp value=1", "hall air.temp=1"),
        ("m,topic=home/hall/air/hum value=1", "hall air.hum=1"),
        // What the names do not say of a tag still keeps series apart.
        ("m,topic=any/hall/temp v=1", "hall m.v{topic=any/hall/temp}=1"),
        ("m,topic=site/north/hall v=1", "hall m.v{topic=site/north/hall}=1"),
        ("m/s,domain=sensor,entity_id=wind value=1", "ha/wind m/s{domain=sensor}=1"),
        (
            "cpu,device=a,pod=7,core=0 usage_idle=1,up=2",
            "a cpu.idle, in %{core=0}=1 cpu.up{core=0}=2",
        ),
        ("cpu,pod=7,host=h usage_idle=1", "host=h cpu.idle, in %=1"),
    ];
    for (line, point) in cases {
        assert_eq!(read(line, &Options::default()), point);
    }
    let all = cases.map(|(line, _)| line).join("\n");
    assert_eq!(read(&all, &Options::default()), cases.map(|(_, point)| point).join("; "));
}

#[test]
fn readings_that_differ_do_not_come_to_share_a_name() {
    let plain = Options::default();
    assert!(read("m,topic=home/hall/temp min=1,max=2", &plain).starts_with('!'));
    let given = Options { device: Some("a"), prefix: "p/", ..Options::default() };
    assert_eq!(
        read("mqtt,topic=tele/a/STATE v=1\nmqtt,topic=tele/b/STATE v=2", &given),
        "p/a v=1; p/a v{topic=tele/b/STATE}=2"
    );
    let long =
        |end| read(&format!("mqtt,topic=tele/a/STATE,k={}{end} v=1", "x".repeat(300)), &plain);
    assert!(long(1).starts_with("a v{k=xx") && long(1) != long(2));
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    for (rule, fault) in [
        (r#"device = "{id}""#, "no pattern captures {id}"),
        (r#"device = "{field}""#, "cannot use {field}"),
        (r#"metric = "{$.a}""#, "no JSON paths"),
        (r#"when = { a = "{x}", b = "{x}" }"#, "belongs to one tag"),
        (r#"when = { a = "{field}" }"#, "belongs to one tag"),
        (r#"when = { a = ["x/{device}", "y"] }"#, "each pattern of a tag"),
        (r#"rename = { "{a}" = "{b}" }"#, "no pattern captures {b}"),
        ("metric = 'm'\nrename = { a = 'b' }", "metric does not use"),
        (r#"drop = "host""#, "drop_tags"),
    ] {
        let error = toml::from_str::<LineSettings>(&format!("[[rule]]\n{rule}")).unwrap_err();
        assert!(error.to_string().contains(fault), "{rule}: {error}");
    }
}
