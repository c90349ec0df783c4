//! Steps and plans are tiny in these tests, so that small aggregates are cut in every way that large ones are.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use saltline_sdk::http::{Client, Method, Options, Params};
use serde_json::{Value, json};

use crate::{Server, Settings};

const START: i64 = 1_700_000_000;
const END: i64 = START + 3000;

/// By device, metric and second. Falls of such small numbers are all resets. `None` is a text.
type Model = BTreeMap<String, BTreeMap<String, BTreeMap<i64, Option<i64>>>>;

fn fleet() -> Model {
    let mut random = fastrand::Rng::with_seed(3);
    let mut device = |number: usize| {
        // Long, wide, or neither.
        let (metrics, points) = match number % 40 {
            0..3 if number < 80 => (1, 150),
            3 => (20, 5),
            _ => (1, 2),
        };
        let mut series = || {
            let burst = random.i64(START..END - 200);
            let mut point = || {
                let times = if random.bool() { START..END } else { burst..burst + 200 };
                (random.i64(times), Some(random.i64(0..10)).filter(|_| random.u8(..) > 8))
            };
            (0..points).map(|_| point()).collect()
        };
        (0..metrics).map(|metric| (format!("m{metric}"), series())).collect()
    };
    (0..120).map(|number| (format!("{number:060}"), device(number))).collect()
}

/// `few` has large groups, `many` more groups than a plan has room for, and some devices lack each.
fn tag(device: &str, key: &str) -> Option<String> {
    let number: usize = device.parse().unwrap();
    let value = if key == "few" { number % 3 } else { number % 50 };
    (value != 1).then(|| value.to_string())
}

fn expected(model: &Model, keys: Option<&[&str]>, every: i64, fills: bool) -> Value {
    let (from, to) = (START + 101, END - 101);
    let mut all = BTreeMap::<_, (BTreeSet<_>, i64, i64, BTreeMap<i64, [i64; 3]>)>::new();
    for (device, metrics) in model {
        let subject = keys.map_or(vec![Some(device.clone())], |keys| {
            keys.iter().map(|key| tag(device, key)).collect()
        });
        for (metric, points) in metrics {
            let mut level = None;
            for (&time, &value) in points {
                let before = value.and_then(|value| level.replace(value));
                if !(from..to).contains(&time) {
                    continue;
                }
                let (devices, skipped, resets, buckets) =
                    all.entry((subject.clone(), metric)).or_default();
                devices.insert(device);
                let Some(value) = value else {
                    *skipped += 1;
                    continue;
                };
                let [count, sum, increase] = buckets.entry(time - time % every).or_default();
                (*count, *sum) = (*count + 1, *sum + value);
                *increase += before.map_or(0, |old| if old > value { value } else { value - old });
                *resets += i64::from(before > Some(value));
            }
        }
    }
    let series = all.into_iter().map(|((subject, metric), (devices, skipped, resets, buckets))| {
        let starts = (from - from % every..to).step_by(every as usize);
        let rows = starts.filter(|start| fills || buckets.contains_key(start)).map(|start| {
            let [count, sum, rise] = [0, 1, 2].map(|at| buckets.get(&start).map(|one| one[at]));
            json!({ "ts": start, "count": count, "sum": sum, "increase": rise })
        });
        let rows = rows.collect_vec();
        let mut series =
            json!({ "metric": metric, "skipped": skipped, "resets": resets, "buckets": rows });
        match keys {
            Some(keys) => {
                series["group"] = keys.iter().copied().zip(subject).collect();
                series["devices"] = devices.len().into();
            }
            None => series["device"] = subject[0].clone().into(),
        }
        series
    });
    series.collect()
}

#[test]
fn an_answer_is_the_same_however_it_is_cut() {
    let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (free, data) = (|| "127.0.0.1:0".to_owned(), folder.path().into());
    let settings = Settings { mqtt: Some(free()), http: free(), data, ..Settings::default() };
    let server = runtime.block_on(Server::start(settings)).unwrap();
    let url = Client::parse_url(&format!("http://{}", server.http)).unwrap();
    let (client, model) = (Client::new(url, Options::default()).unwrap(), fleet());
    for (device, metrics) in &model {
        let send = |method, part, body: Value| {
            let request = client.request(method, &["devices", device, part], &Params::default());
            request.body(body.to_string()).call().unwrap();
        };
        let points = metrics.iter().flat_map(|(metric, points)| {
            let value = |value: Option<i64>| value.map_or(json!("text"), Value::from);
            points.iter().map(move |(time, one)| json!({ "ts": time, metric: value(*one) }))
        });
        send(Method::POST, "points", points.collect());
        send(
            Method::PATCH,
            "tags",
            ["few", "many"].map(|key| (key, tag(device, key))).into_iter().collect(),
        );
    }

    let groupings: [Option<&[&str]>; 4] = [None, Some(&[]), Some(&["few"]), Some(&["few", "many"])];
    let layouts = [(1, false, Some(40)), (30, true, None), (5000, false, None)];
    for (keys, (every, fills, limit)) in groupings.into_iter().cartesian_product(layouts) {
        let params = (Params::default().with("from", [START + 101]).with("to", [END - 101]))
            .with("every", [format!("{every}s")])
            .with("fn", ["count,sum,increase"])
            .with("epoch", ["s"])
            .with("fill", fills.then_some("null"))
            .with("limit", limit)
            .with("group_by", keys.map(|keys| keys.join(",")));
        let (mut series, mut cursor) = (Vec::new(), None);
        loop {
            let page = client.get(&["aggregate"], &params.clone().with("cursor", cursor));
            let page: Value = page.json().unwrap();
            series.extend_from_slice(page["series"].as_array().unwrap());
            cursor = page["next"].as_str().map(String::from);
            if cursor.is_none() {
                break;
            }
        }
        let expected = expected(&model, keys, every, fills);
        for pair in series.iter().zip_longest(expected.as_array().unwrap()) {
            let (found, expected) = pair.left_and_right();
            assert!(found == expected, "{keys:?} every {every} s:\n{found:?}\n{expected:?}");
        }
    }

    // Held values in many buckets add up to those of one, which no step cuts.
    for keys in [None, Some("few")] {
        let totals = |every: Option<&str>, functions: &str| {
            let params = (Params::default().with("from", [START + 101]).with("to", [END - 101]))
                .with("fn", ["covered,changes,rises,count,max", functions])
                .with("hold", ["200s"])
                .with("every", every)
                .with("group_by", keys);
            let answer: Value = client.get(&["aggregate"], &params).json().unwrap();
            let total = |series: &Value| {
                let buckets = series["buckets"].as_array().unwrap().iter();
                assert!(every.is_none() || buckets.clone().all(|one| one["p100"] == one["max"]));
                let sums = ["covered", "changes", "rises", "count"]
                    .map(|name| buckets.clone().flat_map(|one| one[name].as_i64()).sum::<i64>());
                (series["metric"].clone(), series["devices"].clone(), sums)
            };
            answer["series"].as_array().unwrap().iter().map(total).collect_vec()
        };
        assert_eq!(totals(Some("90s"), "p100"), totals(None, ""), "{keys:?}");
    }
    runtime.block_on(server.stop()).unwrap();
}
