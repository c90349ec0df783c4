//! Line protocol.

use std::collections::BTreeSet;

use super::{context, spelled};
use crate::decode::line::{LineSettings, Options, decode_each};
use crate::ingest::{DeviceMemory, DryRun};

const ARRIVAL: i64 = 1_800_000_000_000_000_000;

/// Each point as `device time name=value …`, then each bad line as `number: reason`.
fn read_with(text: &[u8], options: Options<'_>) -> Vec<String> {
    let (device_from, device_tags) = (vec!["node".into()], vec!["site".into()]);
    let (settings, mut bad) =
        (LineSettings { device_from, device_tags, ..Default::default() }, Vec::new());
    let dry_run = DryRun::run(&DeviceMemory::new(false), &context(ARRIVAL), |sink| {
        bad.clear();
        decode_each(text, &settings, options.clone(), sink, |_, line| {
            bad.push(format!("{}: {}", line.number, line.cause.reason));
        });
    });
    let points = dry_run.points.iter().map(|(device, row)| {
        let time = if row.time >= ARRIVAL { "now".into() } else { row.time.to_string() };
        format!("{device} {time}{}", spelled(row))
    });
    points.chain(bad).collect()
}

fn read(text: &str) -> Vec<String> {
    read_with(text.as_bytes(), Options::default())
}

#[test]
fn series_become_devices_and_metrics() {
    for (line, point) in [
        ("cpu,device=a v=1", "a now cpu.v=1"),
        ("cpu,device_id=a v=1", "a now cpu.v=1"),
        ("cpu,device_id=7,device=a v=1", "a now cpu.v{device_id=7}=1"),
        ("cpu,rack=2,device=a,core=0 v=1", "a now cpu.v{core=0,rack=2}=1"),
        ("cpu,site=north,device=a v=1", "a now cpu.v=1"),
        ("cpu,site=north,host=h v=1", "host=h,site=north now cpu.v=1"),
        ("disk,device=sda1,node=n v=1", "n now disk.v{device=sda1}=1"),
        ("cpu v=1", "cpu now cpu.v=1"),
        (r"air,place=San\ Jose v=1", "place=San Jose now air.v=1"),
        (r"m,a=1\,b\=2 v=1", r"a=1\,b\=2 now m.v=1"),
        (r#"a\ b\,c,device=x\,\=\y "k\ \="=1"#, r#"x,=\y now a b,c."k ="=1"#),
    ] {
        assert_eq!(read(line), [point]);
    }
    let options = Options { device: Some("a"), prefix: "p/", ..Options::default() };
    assert_eq!(
        read_with(b"m,device=a v=1\nm,device=b v=2\nm,k=1 v=3", options),
        ["p/a now m.v=1", "p/a now m.v{device=b}=2", "p/a now m.v{k=1}=3"]
    );
}

#[test]
fn values_keep_their_type_and_digits() {
    for (sent, stored) in [
        ("1.", "1"),
        ("-.5", "-0.5"),
        ("1e3", "1000"),
        ("10.357019999999999", "10.357019999999999"),
        ("100000000000000000000000", "1e23"),
        ("-9223372036854775808i", "-9223372036854775808"),
        ("18446744073709551615u", "18446744073709551615"),
        ("T", "true"),
        ("False", "false"),
        (r#""0042""#, r#""0042""#),
        (r#""a, b=\"c\" \\ \d""#, r#""a, b=\"c\" \\ \\d""#),
        (r#""""#, r#""""#),
    ] {
        assert_eq!(read(&format!("m v={sent}")), [format!("m now m.v={stored}")]);
    }
    assert_eq!(read("m a=NaN,b=1,c=-inf\nm a=nan"), ["m now m.b=1"]);
}

#[test]
fn the_unit_is_given_or_follows_from_the_size() {
    let point = ["m 1699999200000000000 m.v=1"];
    for zeros in ["", "000", "000000", "000000000"] {
        assert_eq!(read(&format!("m v=1 1699999200{zeros}")), point);
    }
    for (name, time) in [("h", "472222"), ("m", "28333320"), ("u", "1699999200000000")] {
        let options = Options { precision: name.parse().ok(), ..Options::default() };
        assert_eq!(read_with(format!("m v=1 {time}").as_bytes(), options), point);
    }
}

#[test]
fn bad_lines_say_why() {
    for (line, reason) in [
        ("m", "ends where field=value"),
        ("m v=1,", "ends where field=value"),
        ("m,a=1 1700000000", r#"expected field=value, not "1700000000""#),
        (",a=1 v=1", "no measurement"),
        ("m,a= v=1", r#"tag "a" has no value"#),
        ("m,a=1,a=2 v=1", r#"tag "a" appears twice"#),
        ("m v=1,v=2", "appears twice"),
        ("m v=on", r#"the value "on" of "v" is not a number"#),
        ("m v=1.5i", "is not a number"),
        ("m v=-1u", "is not a number"),
        ("m v=", "is not a number"),
        ("m v=18446744073709551616u", "beyond 64 bits"),
        ("m v=\"open", "does not end with a quote"),
        ("m v=1 noon", "whole number as the time"),
        ("m v=1 1700000000 x", "follows the time"),
        ("m v=1 -5", "not between 1970 and 2262"),
        ("m v=1 99999999999999999999", "not between 1970 and 2262"),
        ("m v=1 12345", "before 2000"),
        ("m,device=.. v=1", "device id"),
        ("_saltline v=1", "reserved"),
    ] {
        let found = read(line);
        assert!(found.len() == 1 && found[0].starts_with("1: "), "{line}: {found:?}");
        assert!(found[0].contains(reason), "{line}: {found:?}");
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    let text = "\u{feff}# note\r\n\r\n  m   v=\"a\nb\"   \r\nm v=\"open\nm v=\"shut\"\nm v=\"c\nd\" 1\nm v=2";
    let found = read(text);
    assert_eq!(found[..3], [r#"m now m.v="a\nb""#, r#"m now m.v="shut""#, "m now m.v=2"]);
    assert!(found.len() == 5 && found[3].starts_with("5: ") && found[4].starts_with("7: "));
}

#[test]
fn a_line_reads_the_same_whatever_came_before() {
    let mut random = fastrand::Rng::with_seed(4);
    let starts = ["m ", "n ", "m,device=a ", "m,device=a,k=1 ", "m,k=1 ", "m,device=b,k=2 ", "m,k"];
    let fields = ["a=1", "ab=2", "b=3i", "a=nan", "c=x", "b=\"t\"", r"a\==1", "", "\u{0}"];
    let mut line = || {
        let count = random.usize(1..4);
        let fields: Vec<_> = (0..count).map(|_| fields[random.usize(..fields.len())]).collect();
        format!("{}{}", starts[random.usize(..starts.len())], fields.join(","))
    };
    let lines: Vec<_> = (0..3000).map(|_| line()).collect();
    let is_point = |found: &String| found.contains(" now ");
    let alone: Vec<_> = lines.iter().flat_map(|line| read(line)).filter(is_point).collect();
    assert!(alone.len() > 300);
    assert_eq!(read(&lines.join("\n")).into_iter().filter(is_point).collect::<Vec<_>>(), alone);
}

#[test]
fn series_that_spell_one_name_stay_apart() {
    assert_eq!(
        read("a.b,device=x c=1\na,device=x b.c=2,d=3\na,device=y b.c=4\na.b,device=x c=5"),
        ["x now a.b.c=1", "x now a.b.c{_measurement=a}=2 a.d=3", "y now a.b.c=4", "x now a.b.c=5"]
    );
    let mut random = fastrand::Rng::with_seed(9);
    let pieces = ["a", "b", ".", "{", "}", "{k\\=v}", &"l".repeat(90)];
    let mut word = || {
        (0..random.usize(1..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
    };
    let mut lines = BTreeSet::new();
    while lines.len() < 4000 {
        let labels = ["".into(), ",k=v".into(), format!(",k={}", word())][lines.len() % 3].clone();
        lines.insert(format!("m{},device=x{labels} {}=1", word().replace("\\=", "="), word()));
    }
    let points: Vec<_> = read(&Vec::from_iter(lines).join("\n"))
        .into_iter()
        .filter(|point| point.starts_with("x now"))
        .collect();
    assert!(points.len() > 3500, "{}", points.len());
    assert_eq!(BTreeSet::from_iter(&points).len(), points.len());
}

#[test]
fn a_tag_set_of_any_length_is_stored() {
    let tags = |last: u8| format!("image={},z={last}", "é".repeat(200));
    for start in ["docker,", "docker,node=n,"] {
        let points = read(&[1, 2, 1].map(|last| format!("{start}{} v=1", tags(last))).join("\n"));
        assert!(
            points.iter().all(|point| point.contains(" now docker.v") && point.contains("é~")),
            "{points:?}"
        );
        assert!(points[0] != points[1] && points[0] == points[2], "{points:?}");
    }
    assert!(read(&format!("m,k={} v=1", "x".repeat(70_000)))[0].contains("over 65536 bytes"));
}
