//! Metrics that come and go.

use std::collections::HashSet;

use itertools::Itertools;

use super::{ARRIVAL, context, spelled};
use crate::decode::line::{self, LineSettings, Options};
use crate::decode::{Decoder, PointSink};
use crate::ingest::{DeviceMemory, DryRun};

fn run(decode: impl Fn(&mut dyn PointSink)) -> DryRun {
    DryRun::run(&DeviceMemory::new(false), &context(ARRIVAL), |sink| decode(sink))
}

fn lines(text: &str) -> DryRun {
    run(|sink| line::decode(text.as_bytes(), &LineSettings::default(), Options::default(), sink))
}

fn json(text: &str) -> DryRun {
    run(|sink| Decoder::default().json("d", text.as_bytes(), sink))
}

/// Each point has about half of `names` names, in any order. Some differ only after their sixteenth byte.
fn points(names: usize) -> Vec<Vec<(String, &'static str)>> {
    let mut random = fastrand::Rng::with_seed(names as u64);
    let values = ["0", "-7", "21.5", "1012.25", "0.30000000000000004", "true", "\"on\""];
    let name = |number: usize| format!("{}{number}", "long_".repeat(number % 5));
    let point = |_| {
        let mut chosen = Vec::from_iter((0..names).filter(|&it| it == 0 || random.bool()));
        random.shuffle(&mut chosen);
        chosen.into_iter().map(|it| (name(it), values[random.usize(..values.len())])).collect()
    };
    (0..300).map(point).collect()
}

#[test]
fn points_keep_their_own_names_and_share_a_few_shapes() {
    for (names, shapes_max) in [(3, 12), (20, 20), (200, 30), (600, 300)] {
        let points = points(names);
        let fields = |point: &[_], spell: fn(&(String, &str)) -> String, between| {
            point.iter().map(spell).join(between)
        };
        let line =
            |point| format!("m,device=d {}", fields(point, |(k, v)| format!("{k}={v}"), ","));
        let object =
            |point| format!("{{{}}}", fields(point, |(k, v)| format!("\"m.{k}\":{v}"), ","));
        let as_lines = lines(&points.iter().map(|point| line(point)).join("\n"));
        let as_json = json(&format!("[{}]", points.iter().map(|point| object(point)).join(",")));
        for read in [as_lines, as_json] {
            let expected = points.iter().map(|it| fields(it, |(k, v)| format!(" m.{k}={v}"), ""));
            itertools::assert_equal(read.points.iter().map(|(_, row)| spelled(row)), expected);
            let shapes = HashSet::<_>::from_iter(read.points.iter().map(|(_, row)| row.shape));
            assert!(shapes.len() <= shapes_max, "{} shapes for {names} names", shapes.len());
        }
    }
}

#[test]
fn a_repeated_name_is_refused_though_it_is_known() {
    let as_lines = lines("m a=1\nm a=1,b=1,c=1\nm c=1,a=1\nm b=1,c=1,b=2");
    let as_json = json(r#"[{"a":1},{"a":1,"b":1,"c":1},{"c":1,"a":1},{"b":1,"c":1,"b":2}]"#);
    for read in [as_lines, as_json] {
        assert!(read.points.iter().last().is_some_and(|(_, row)| row.places().is_some()));
        assert_eq!(read.outcome.admitted, 3);
        assert!(read.outcome.summary().contains("appears twice"), "{:?}", read.outcome);
    }
}

#[test]
fn a_line_reads_the_same_after_one_that_differs_only_in_its_device() {
    let series = ["m,device=@", "m,a=1,device=@,z=2", "m,device_id=@", "m,device=@,device_id=x"];
    let long = "d".repeat(256);
    let ids = ["a", "m", "a=b", r"a\ b", r"a\,b", r"a\", "", "..", "温", "a\tb", "a,k=v", &long];
    let read = |text: &str| {
        let read = lines(text);
        let points = read.points.iter().map(|(device, row)| format!("{device}{}", spelled(row)));
        let failures = read.outcome.failures.iter().map(|it| it.cause.reason.clone());
        points.chain(failures).sorted().collect_vec()
    };
    for (series, first, second) in itertools::iproduct!(series, ids, ids) {
        let [first, second] =
            [first, second].map(|id| series.replace('@', id) + " v=1,other_field=2");
        let apart = [read(&first), read(&second)].concat().into_iter().sorted().collect_vec();
        assert_eq!(read(&format!("{first}\n{second}")), apart);
    }
}
