//! Times that have several parts, or that say their zone apart from themselves.

use super::{import, points};

/// The time and the metrics of each point.
fn read(file: &str, flags: &str) -> String {
    let found = points(file, &format!("--device|a|{flags}"));
    found.iter().map(|point| &point[2..]).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn stops(file: &str, flags: &str, words: &[&str]) {
    let error = import(file, &format!("--device|a|{flags}")).expect_err(file);
    assert!(words.iter().all(|word| error.contains(word)), "{file}: {error}");
}

#[test]
fn a_fraction_of_a_second_may_have_its_own_column() {
    let expected = "2024-02-14T10:00:00.05Z v=1; 2024-02-14T10:00:00.75Z v=2";
    for file in [
        "time,ms,v\n2024-02-14 10:00:00,50,1\n2024-02-14 10:00:00,750,2\ntime,ms,v",
        "date,time,Microseconds,v\n2024-02-14,10:00:00 AM,50000,1\n2024-02-14,10:00:00 AM,750000,2",
        "ts,nsec,v\n1707904800,50000000,1\n1707904800,750000000,2",
        r#"[{"time":1707904800,"ms":50,"v":1},{"time":1707904800,"ms":750,"v":2}]"#,
    ] {
        assert_eq!(read(file, "--timezone|UTC"), expected, "{file}");
    }
    let file = "time,ms,v\n2024-02-14 10:00:00,50,1";
    stops(file, "--timezone|UTC", &["\"ms\" may be the fraction", "--time-column", "--numbers"]);
    let both = "--timezone|UTC|--time-column|time|--time-column|ms";
    for flags in [both, &format!("{both}|--time-format|%F %T %3f")] {
        assert_eq!(read(file, flags), "2024-02-14T10:00:00.05Z v=1");
    }
    assert_eq!(read(file, "--timezone|UTC|--numbers|ms"), "2024-02-14T10:00:00Z ms=50 v=1");
    assert_eq!(read("time,ms\n1707904800,12.5", ""), "2024-02-14T10:00:00Z ms=12.5");
    for (file, part) in [
        ("year,month,day,hour,minute,sec,v\n2024,2,14,10,0,30,1", "\"sec\" may be the second"),
        ("time,hour,v\n2024-02-14 00:00:00,10,1", "\"hour\" may be the hour"),
        (r#"{"date":"2024-02-14","hour":10,"v":1}"#, "\"hour\" may be the hour"),
    ] {
        stops(file, "--timezone|UTC", &[part]);
    }
}

#[test]
fn a_zone_that_the_file_names_is_used_and_never_overruled() {
    for file in [
        "\"Date Time, GMT-07:00\",v\n2024-07-14 09:00,1",
        "Time (America/Los_Angeles),v\n2024-07-14 09:00,1",
        "date,time [-07:00],v\n2024-07-14,09:00,1",
        "time,v\nGMT-07:00,°C\n2024-07-14 09:00,1",
        "# Time zone: UTC-7\ntime,v\n2024-07-14 09:00,1",
        "latitude,timezone\n37.7,America/Los_Angeles\n\ntime,v\n2024-07-14 09:00,1",
        "time,tz_cd,v\n2024-07-14 09:00,PDT,1",
        "time,zone,v\n2024-07-14 09:00,America/Los_Angeles,1",
        "time,utc_offset,v\n2024-07-14 09:00,-7,1",
        "time,timezone,v\n2024-07-14 09:00,-25200,1",
        r#"{"time":"2024-07-14 09:00","tz":"-0700","v":1}"#,
    ] {
        for flags in ["", "--timezone|America/Los_Angeles", "--timezone|-07:00"] {
            assert_eq!(read(file, flags), "2024-07-14T16:00:00Z v=1", "{file}");
        }
        if file.ends_with("09:00,1") {
            assert_eq!(read(file, "--timezone|UTC"), "2024-07-14T16:00:00Z v=1", "{file}");
        } else {
            stops(file, "--timezone|UTC", &["--timezone contradicts"]);
        }
    }
    assert_eq!(read("timestampUTC,v\n2024-07-14 09:00,1", ""), "2024-07-14T09:00:00Z v=1");
    stops("Time (EST),v\n2024-07-14 09:00,1", "--timezone|UTC", &["contradicts"]);
    stops("time,tz,v\n2024-07-14 09:00,-120,1", "--timezone|UTC", &["\"-120\"", "--text \"tz\""]);
    for title in ["Time (EST)", "Time (GMT+5.5)", "Local time (not UTC)", "Time1"] {
        stops(&format!("{title},v\n2024-07-14 09:00,1"), "", &["has no zone"]);
    }
    let others = "time,zone,offset\n2024-07-14 09:00,hall,-5";
    assert_eq!(read(others, "--timezone|UTC"), "2024-07-14T09:00:00Z zone=\"hall\" offset=-5");
    assert_eq!(read("time,tz\n2024-07-14T09:00Z,CET", ""), "2024-07-14T09:00:00Z tz=\"CET\"");
}

#[test]
fn an_abbreviation_tells_the_rounds_of_the_repeated_hour_apart() {
    let file = "time,v\n2024-10-27 02:30 CET,2\n2024-10-27 02:30 CEST,1";
    for flags in ["", "--timezone|Europe/Berlin", "--timezone|UTC"] {
        assert_eq!(read(file, flags), "2024-10-27T01:30:00Z v=2; 2024-10-27T00:30:00Z v=1");
    }
    stops("time,v\n2024-01-14 09:00 CST,1", "--timezone|UTC", &["UTC-06", "UTC+08", "--timezone"]);
}

#[test]
fn digits_that_are_all_dates_too_are_asked_about() {
    for (times, format, first) in [
        ("1508132300 1508140000", "%y%m%d%H%M", "2015-08-13T23:00"),
        ("508132300 508140000", "%y%m%d%H%M", "2005-08-13T23:00"),
        ("1403250900 1503250900", "%d%m%y%H%M", "2025-03-14T09:00"),
        ("2025031409 2025031410", "%Y%m%d%H", "2025-03-14T09"),
        ("990314090000 990314090059", "%y%m%d%H%M%S", "1999-03-14T09:00:00"),
    ] {
        let rows = |row: fn(&str) -> String| times.split(' ').map(row).collect::<String>();
        let table = format!("time,v\n{}", rows(|time| format!("{time},1\n")));
        for file in [table, rows(|time| format!("{{\"time\":{time},\"v\":1}}\n"))] {
            stops(&file, "", &[first, &format!("--time-format {format}"), "Z with --time-format"]);
            assert!(
                read(&file, &format!("--timezone|UTC|--time-format|{format}")).starts_with(first)
            );
        }
    }
    for (file, flags) in [
        ("time,v\n1508132300,1\n1508132360,1", ""),
        ("unix_time,v\n1508132300,1", ""),
        ("time,v\n1508132300,1", "--time-format|s"),
    ] {
        assert!(read(file, flags).starts_with("2017-10-16T05:38:20Z"));
    }
}

#[test]
fn a_short_year_is_read_where_the_file_shows_its_place() {
    let table = |times: &str| {
        format!("time,v\n{}", times.split('|').map(|it| format!("{it},1\n")).collect::<String>())
    };
    for times in ["07/05/24 09:00|07/20/24 09:00", "5/7/24 9:00|20/7/24 9:00", "05-Jul-24 09:00"] {
        assert!(
            read(&table(times), "--timezone|UTC").starts_with("2024-07-05T09:00:00Z"),
            "{times}"
        );
    }
    stops(&table("13/07/24 09:00"), "--timezone|UTC", &["year first or last", "%y/%m/%d"]);
    stops(&table("5/7/24 09:00"), "--timezone|UTC", &["day or its month first", "%d/%m/%y"]);
    let cut = table("07/20/2024|07/21/2024|07/22/20");
    assert_eq!(import(cut, super::UTC).unwrap().1.rejected_lines, [[4, 4]]);
}

#[test]
fn each_metric_s_rows_place_their_own_repeated_hour() {
    let rows = ["01", "02", "02"]
        .map(|hour| format!("2025-10-26 {hour}:00,a,1\n2025-10-26 {hour}:00,b,2\n"));
    let found = super::points(
        format!("time,metric,value\n{}", rows.concat()),
        "--device d --timezone Europe/Berlin",
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(|point| &point[13..15])),
        ["23", "23", "00", "00", "01", "01"]
    );
}
