//! Files that could be misread without a word.

use super::{UTC, import, points};

/// What follows the device in each point.
fn read(file: &str, flags: &str) -> String {
    let flags = format!("--device|a|--timezone|UTC|{flags}");
    points(file, &flags).iter().map(|point| &point[2..]).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn stops(file: &str, words: &[&str]) {
    let error = import(file, UTC).expect_err(file);
    assert!(words.iter().all(|word| error.contains(word)), "{file}: {error}");
}

#[test]
fn another_column_never_makes_thousands_of_a_number() {
    for (file, cell) in [
        ("ts,v,w\n1706781600,3.301,\"1,2\"", "3.301"),
        ("ts,v,w\n1706781600,\"1,234\",21.5", "1,234"),
        ("ts,v,w\n1706781600,\"1,234\",\"1,2\"", "1,234"),
        ("ts,v\n1706781600,3.301\n1706781601,\"1,2\"", "3.301"),
        ("ts;w;v\n1706781600;21.5;1,234", "1,234"),
        ("ts;w;v\n1706781600;1,2;3.301", "3.301"),
    ] {
        stops(file, &[cell, "in \"v\"", "--decimal"]);
    }
    for (file, flags, values) in [
        ("ts,v,w\n1706781600,3.301,\"1,2\"", "--decimal|point", "v=3.301 w=\"1,2\""),
        ("ts,v,w\n1706781600,3.301,\"1,234.5\"", "", "v=3.301 w=1234.5"),
        ("ts;v;w\n1706781600;3,301;21,5", "", "v=3.301 w=21.5"),
        ("ts;v;w\n1706781600;3.301;21.5", "", "v=3.301 w=21.5"),
    ] {
        assert_eq!(read(file, flags), format!("2024-02-01T10:00:00Z {values}"));
    }
}

#[test]
fn an_interval_is_no_offset() {
    for interval in
        ["10:00-11:00", "10:00 - 10:15", "10:00:00–10:59:59", "10-11", "1000-1100", "10 AM-11 AM"]
    {
        for file in [
            format!("time,v\n2024-01-13 {interval},1"),
            format!("Date,Time,v\n2024-01-13,{interval},1"),
        ] {
            stops(&file, &["--time-"]);
            let columns =
                if file.starts_with("Date") { "--time-column|Date|--time-column|Time" } else { "" };
            let flags = format!("--time-format|interval|{columns}");
            assert_eq!(read(&file, &flags), "2024-01-13T10:00:00Z v=1");
        }
    }
    stops("Date,Time,v\n2024-01-13,00:15-00:30,1", &["line 2", "--time-format interval"]);
    for (clock, flags) in [
        ("T10:00-05:00", ""),
        (" 10:00:00-05:00", ""),
        (" 10:00 -05:00", ""),
        (" 10:00-0500", ""),
        (" 10:00-05:00", "--time-format|%Y-%m-%d %H:%M%:z"),
    ] {
        assert_eq!(
            read(&format!("time,v\n2024-01-13{clock},1"), flags),
            "2024-01-13T15:00:00Z v=1"
        );
    }
}

#[test]
fn a_date_with_a_short_year_is_no_time_of_day() {
    let (file, format) =
        ("time,updated\n13/01/24 10:00,2020-01-01 09:00", "--time-format|%d/%m/%y %H:%M");
    assert_eq!(read(file, format), "2024-01-13T10:00:00Z updated=\"2020-01-01 09:00\"");
    stops(file, &["--time-format"]);
    assert_eq!(read(r#"{"time":"13/01/24 10:00","v":1}"#, format), "2024-01-13T10:00:00Z v=1");
}

#[test]
fn the_time_of_day_is_read_or_asked_for() {
    for file in [
        "date,time,v\n2024-01-13,1 PM,1",
        "date,time,v\n2024-01-13,1:00 p.m.,1",
        "ts,time,v\n2024-01-13,13:00,1",
        "Date,Time,AM/PM,v\n2024-01-13,01:00,PM,1",
        "time,,v\n2024-01-13 01:00,pm,1",
        "year,month,day,hour,ampm,v\n2024,1,13,1,PM,1",
    ] {
        assert_eq!(read(file, ""), "2024-01-13T13:00:00Z v=1", "{file}");
    }
    for (file, column) in [
        ("date,time,v\n2024-01-13,0930,1", "time"),
        ("date,time,v\n2024-01-13,10.15.00,1", "time"),
        ("date,time,v\n2024-01-13,0.25,1", "time"),
        ("date,time,v\n2024-01-13 00:00:00,09:30,1", "time"),
        ("obs_date,obs_time,v\n2024-01-13,10,1", "obs_time"),
        ("year,month,day,Hr,v\n2024,1,13,10,1", "Hr"),
        ("date,hour,min,v\n2024-01-13,10,15,1", "min"),
        ("date,time,shift\n2024-01-13,01:00,PM", "shift"),
    ] {
        stops(file, &[&format!("\"{column}\" may belong"), "--time-column"]);
    }
    let flags = "--time-column|date|--time-column|time|--time-format|%Y-%m-%d %H%M";
    assert_eq!(read("date,time,v\n2024-01-13,0930,1", flags), "2024-01-13T09:30:00Z v=1");
    assert_eq!(read("date,hour,min,max\n2024-01-13,9,1,2", ""), "2024-01-13T09:00:00Z min=1 max=2");
    assert_eq!(read("date,uptime\n2024-01-13,9", ""), "2024-01-13T00:00:00Z uptime=9");
}

#[test]
fn leading_zeros_among_quantities_are_numbers() {
    let table = |cells: &str| {
        let rows =
            cells.split(' ').enumerate().map(|(row, cell)| format!("170678160{row},{cell}\n"));
        format!("ts,v\n{}", rows.collect::<String>())
    };
    for (cells, flags, expected) in [
        ("09 10 10.5 09.5", "", "9 10 10.5 9.5"),
        ("05 -03", "", "5 -3"),
        ("270 090", "", r#""270" "090""#),
        ("270 090", "--numbers v", "270 90"),
    ] {
        let found = points(table(cells), &format!("{UTC} {flags}"));
        let values: Vec<_> = found.iter().filter_map(|point| point.split("v=").nth(1)).collect();
        assert_eq!(values.join(" "), expected);
    }
    let notes = import(table("270 090"), UTC).unwrap().1.notes;
    assert!(notes.iter().any(|note| note.contains("--numbers \"v\"")), "{notes:?}");
    assert!(import(table("1"), "--device a --numbers w").unwrap_err().contains("no column \"w\""));
    let json = r#"{"ts":1706781600,"v":"090","w":"1"}"#;
    assert_eq!(read(json, "--numbers|v"), "2024-02-01T10:00:00Z v=90 w=\"1\"");
}

#[test]
fn a_row_that_starts_with_a_hash_is_stored_rejected_or_counted() {
    let file = "device,time,v\n#1,2024-01-01T00:00:00Z,1\n#2,2024-13-01T00:00:00Z,2\n\
                #3,2024-01-01T00:00:00Z,3,4\n#4,,5\n#note\n# one, two, three";
    let (_, report) = import(file, "").unwrap();
    assert_eq!((report.stored, report.rejected_lines), (1, vec![[3, 5]]));
    assert!(report.notes.iter().any(|note| note.ends_with("comments: 2, first line 6")));
    let (_, report) = import("ts,v\n1706781600,1\n#1706781601,2", UTC).unwrap();
    assert_eq!((report.stored, report.rejected), (1, 0));
    assert!(report.notes.iter().any(|note| note.ends_with("comments: 1, first line 3")));
}

#[test]
fn a_duplicate_in_the_repeated_hour_moves_no_row() {
    for (local, utc) in [
        ("01:30 02:00 02:00 02:15 03:00", "23:30 00:00 00:00 00:15 02:00"),
        ("02:00 02:00 02:15 03:00", "01:00 01:00 01:15 02:00"),
        ("02:30 02:00 01:30", "00:30 00:00 23:30"),
        ("01:45 02:00 02:00", "23:45 00:00 00:00"),
        ("02:00 02:00 02:30 02:30 02:00 02:00 02:30", "00:00 00:00 00:30 00:30 01:00 01:00 01:30"),
        ("03:00 02:30 02:30 02:00 02:30 01:30", "02:00 01:30 01:30 01:00 00:30 23:30"),
        ("00:45 01:00 02:00 02:00 03:00", "22:45 23:00 00:00 01:00 02:00"),
    ] {
        let rows: String =
            local.split(' ').map(|clock| format!("2024-10-27 {clock},1\n")).collect();
        let found = points(format!("time,v\n{rows}"), "--device a --timezone Europe/Berlin");
        assert_eq!(found.iter().map(|point| &point[13..18]).collect::<Vec<_>>().join(" "), utc);
    }
}

#[test]
fn rows_that_all_lie_in_one_round_of_the_repeated_hour_are_rejected() {
    let file = "time,v\n2024-10-27 02:00,1\n2024-10-27 02:30,2";
    let (_, report) = import(file, "--device a --timezone Europe/Berlin").unwrap();
    assert_eq!((report.stored, report.rejected), (0, 2));
}

#[test]
fn dotted_dates_have_the_day_first_unless_the_file_shows_otherwise() {
    assert_eq!(read("time,v\n01.02.2024,1", ""), "2024-02-01T00:00:00Z v=1");
    assert_eq!(
        read("time,v\n01.02.2024,1\n01.13.2024,2", ""),
        "2024-01-02T00:00:00Z v=1; 2024-01-13T00:00:00Z v=2"
    );
    stops("time,v\n13.01.2024,1\n01.14.2024,2", &["on line 3", "--time-format"]);
}
