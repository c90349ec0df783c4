//! Answers that are too large to compute in one piece, and those that are too large altogether.

use serde_json::{Value, json};

use super::{ask, error, listed, rows, write};
use crate::harness::Gateway;

const START: i64 = 1_699_999_200;

#[test]
fn long_series_are_read_in_pieces_and_none_is_lost_between_them() {
    let mut gateway = Gateway::start();
    // One device is as fast as the 400 others together. A point's value is its second.
    let seconds = 60_000;
    let line = |second: i64| {
        let device = if second % 2 == 0 { 0 } else { 1 + second / 2 % 400 };
        format!("m,device=d{device} v={second},pad=\"{:30}\" {}\n", "", START + second)
    };
    write(&gateway, "", String::from_iter((0..seconds).map(line)));
    // From here on it reads blocks, which have summaries.
    gateway.stop();
    gateway.run();

    let (_, chunks) =
        ask(&gateway, "epoch=s&chunked=true", "SELECT v, pad FROM m ORDER BY time DESC");
    let chunks = chunks
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["results"][0].take());
    let chunks = Vec::from_iter(chunks);
    assert!(
        chunks
            .iter()
            .map(|chunk| chunk["partial"] == true)
            .eq([true, true, true, true, true, false])
    );
    let values = chunks.iter().flat_map(|chunk| chunk["series"][0]["values"].as_array().unwrap());
    assert!(values.map(|row| row[1].as_i64().unwrap()).eq((0..seconds).rev()));

    let range = format!("WHERE time >= {START}s AND time < {}s", START + seconds);
    let steps = "SELECT count(d), min(d), max(d) FROM (SELECT difference(v) AS d FROM m)";
    assert_eq!(rows(&gateway, "", steps), json!([[0, seconds - 1, 1, 1]]));
    assert_eq!(
        listed(&gateway, "", "SELECT v FROM m WHERE v > 50000 LIMIT 2 OFFSET 1"),
        "50002 50003"
    );
    let hourly = |function| {
        listed(&gateway, "", &format!("SELECT {function}(v) FROM m {range} GROUP BY time(1h)"))
    };
    assert!(hourly("mean").starts_with("1799.5 5399.5 ") && hourly("mean") == hourly("median"));
    // More buckets than the engine is asked for at once, of the fleet and of one device.
    let each = format!(
        "SELECT count(s), sum(s) FROM (SELECT sum(v) AS s FROM m {range} GROUP BY time(1s))"
    );
    assert_eq!(rows(&gateway, "", &each), json!([[0, seconds, seconds * (seconds - 1) / 2]]));
    let earlier = format!(
        "SELECT last(v) FROM m WHERE time < {}s AND device =~ /^d[0-2]$/ GROUP BY device",
        START + 804
    );
    assert_eq!(listed(&gateway, "", &earlier), "802 801 803");
}

#[test]
fn a_statement_past_its_memory_fails_and_leaves_the_memory_free() {
    let gateway = Gateway::start();
    write(&gateway, "", format!("m a=1,b=1,c=1 {START}"));
    let filled = format!(
        "SELECT mean(*) FROM m WHERE time >= {START}s AND time < {}s GROUP BY time(1s)",
        START + 999_999
    );
    // More often than the memory for queries has room for, if any were kept.
    for _ in 0..3 {
        assert!(error(&gateway, "", &filled).contains("needs more than 112 MiB"));
    }
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope
                .spawn(|| assert_eq!(listed(&gateway, "", &format!("{filled} LIMIT 2")), "1 null"));
        }
    });
}
