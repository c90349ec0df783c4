//! Where the header is, what parts the columns, and what names each row's device and metric.

use super::{UTC, import, points};

/// Each point without its date and seconds.
fn read(file: &str, flags: &str) -> String {
    let short = |point: &String| point.replace(" 2024-02-14T", " ").replace(":00Z", "");
    points(file, flags).iter().map(short).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn stops(file: &str, flags: &str, words: &[&str]) {
    let error = import(file, flags).expect_err(file);
    assert!(words.iter().all(|word| error.contains(word)), "{file}: {error}");
}

/// The table as it is, and as JSON Lines. `@0` and `@1` are times.
fn both(table: &str) -> [String; 2] {
    let table = table.replace("@0", "2024-02-14T10:00:00Z").replace("@1", "2024-02-14T10:01:00Z");
    let (header, rows) = table.split_once('\n').unwrap();
    let member = |(key, cell): (&str, &str)| match cell.parse::<f64>() {
        Ok(_) => format!("\"{key}\":{cell}"),
        Err(_) => format!("\"{key}\":\"{cell}\""),
    };
    let object = |row: &str| {
        format!(
            "{{{}}}\n",
            header.split(',').zip(row.split(',')).map(member).collect::<Vec<_>>().join(",")
        )
    };
    [rows.lines().map(object).collect(), table.clone()]
}

#[test]
fn one_row_per_metric_gives_each_its_own_name() {
    for (header, flags) in [
        ("time,device,metric,value", ""),
        ("ts,device_id,Parameter Name,Value", ""),
        ("time,device,sensor,reading", ""),
        ("time,device,what,x", "--metric-column what --value-column x"),
        ("time,device,what,x", "--value-column x"),
        ("time,device,what,x", "--metric-column what"),
    ] {
        for file in
            both(&format!("{header}\n@0,a,temp,21.5\n@0,a,mode,eco\n@0,b,temp,3\n@1,a,temp,22"))
        {
            let expected =
                r#"a 10:00 temp=21.5; a 10:00 mode="eco"; b 10:00 temp=3; a 10:01 temp=22"#;
            assert_eq!(read(&file, flags), expected, "{file}");
            let (_, report) = import(&file, flags).unwrap();
            assert_eq!((report.stored, report.overwritten), (4, 0));
        }
    }
    let history =
        "entity_id,state,last_changed\nsensor.t,21,2024-02-14T10:00Z\nlight.x,on,2024-02-14T10:00Z";
    assert_eq!(read(history, UTC), r#"a 10:00 sensor.t=21; a 10:00 light.x="on""#);
    let flux = ",result,table,_time,_value,_field\n,_result,0,2024-02-14T10:00:00Z,21,temp";
    assert_eq!(read(flux, UTC), "a 10:00 temp=21");
}

#[test]
fn each_metric_of_a_long_file_is_judged_by_itself() {
    let [_, file] = both("time,metric,value\n@0,code,0042\n@0,count,7\n@0,temp,-\n@1,temp,1.5");
    assert_eq!(read(&file, UTC), r#"a 10:00 code="0042"; a 10:00 count=7; a 10:01 temp=1.5"#);
    for file in both("time,metric,value\n@0,watts,-3000\n@0,co,2\n@1,co,-999\n@1,fw,1.10") {
        stops(&file, UTC, &["in \"co\"", "--missing -999"]);
        let flags = format!("{UTC} --missing -999 --text fw");
        assert_eq!(read(&file, &flags), r#"a 10:00 watts=-3000; a 10:00 co=2; a 10:01 fw="1.10""#);
    }
    let [_, file] = both("time,metric,value\n@0,,1\n@0,_saltline.x,1\n@0,v,1\n@0,v,2\n@0,w,1");
    let (_, report) = import(file, UTC).unwrap();
    assert_eq!((report.stored, report.overwritten, report.rejected), (2, 1, 2));
}

#[test]
fn the_other_columns_of_a_long_file_are_named_after_its_metric() {
    for file in
        both("time,metric,value,unit,quality\n@0,t,21,°C,good\n@0,p,950,W,bad\n@1,p,1.2,kW,good")
    {
        let expected = r#"a 10:00 t=21 t.quality="good"; a 10:00 p=950 p.unit="W" p.quality="bad"; a 10:01 p=1.2 p.unit="kW" p.quality="good""#;
        assert_eq!(read(&file, UTC), expected);
        assert!(import(&file, UTC).unwrap().1.notes.join("\n").contains("\"t\" is in \"°C\""));
    }
    for file in both("time,metric,min,max\n@0,t,1,2\n@1,p,3,4") {
        stops(&file, UTC, &["--metric-column \"metric\""]);
        let found = read(&file, &format!("{UTC} --metric-column metric"));
        assert_eq!(found, "a 10:00 t.min=1 t.max=2; a 10:01 p.min=3 p.max=4");
    }
}

#[test]
fn rows_of_different_things_never_share_a_metric() {
    let late = format!("time,sensor,value\n{}@1,rh,2", "@0,temp,1\n".repeat(1200));
    for (table, column) in [
        ("time,what,value\n@0,temp,1\n@1,rh,2", "what"),
        ("ts,channel,value\n@0,1,1\n@1,2,2", "channel"),
        ("time,station_id,temp\n@0,7,1\n@1,8,2", "station_id"),
        ("time,room,metric,value\n@0,hall,t,1\n@1,attic,t,2", "room"),
        (&late, "sensor"),
    ] {
        for file in both(table) {
            stops(
                &file,
                UTC,
                &[&format!("--device-column \"{column}\""), "--metric-column", "--text"],
            );
            assert!(import(&file, &format!("{UTC} --text {column}")).is_ok());
            assert!(import(&file, &format!("--device-column {column}")).is_ok());
        }
    }
    for table in [
        "time,status,value\n@0,ok,1\n@1,bad,2",
        "id,time,value\n1,@0,1\n2,@1,2",
        "time,sensor,v\n@0,512,1\n@1,513,2",
    ] {
        both(table).iter().for_each(|file| assert_eq!(points(file, UTC).len(), 2));
    }
    for file in both("time,room,metric,value\n@0,hall,t,1") {
        let flags = format!("{UTC} --metric-column room --metric-column metric");
        assert_eq!(read(&file, &flags), "a 10:00 hall.t=1");
    }
}

#[test]
fn the_device_flag_takes_the_place_of_one_device_only() {
    for name in ["device", "Device ID"] {
        for file in both(&format!("time,{name},v\n@0,x,1\n@1,x,2")) {
            assert_eq!(read(&file, UTC), "a 10:00 v=1; a 10:01 v=2");
        }
        for file in both(&format!("time,{name},v\n@0,x,1\n@1,y,2")) {
            stops(&file, UTC, &["\"x\" and \"y\"", "--device would merge"]);
            assert!(read(&file, &format!("--device|a|--text|{name}")).contains("=\"y\""));
        }
    }
}

#[test]
fn a_row_of_data_is_no_header() {
    let expected = "a 22:00 v=1; a 22:30 v=2";
    for (file, flags) in [
        (
            "\"Title: x\"\n\"#\",\"Date Time, GMT+00:00\",v\n1,02/14/24 10:00:00 PM,1\n2,02/14/24 10:30:00 PM,2",
            "",
        ),
        ("Site,Pond\nwhen,v\n2024-02-14 22:00,1\n2024-02-14 22:30,2", ""),
        ("Time,12:00\ntime,v\n2024-02-14 22:00,1\n2024-02-14 22:30,2", ""),
        (
            "Title\n# when,v\n14II2024 2200,1\n14II2024 2230,2",
            "--time-column|# when|--time-format|%dII%Y %H%M",
        ),
        ("\"open\nDate,Monday\ntime,v\n2024-02-14 22:00,1\n2024-02-14 22:30,2", "--header-line|3"),
    ] {
        let file = file.replace("II", "-02-");
        let flags = format!("--device|a|--timezone|UTC|{}", flags.replace("II", "-%m-"));
        assert_eq!(read(&file, &flags), expected, "{file}");
    }
    stops("20240214T2200,ok,1\n20240214T2230,ok,2", UTC, &["no header"]);
    stops("240214_2200,ok,1\n240214_2230,ok,2", UTC, &["no header"]);
    stops("ts,v\n1707948000,1\nts,v,w\n1707948001,1,2\n1707948002,1,2", UTC, &["lines 1 and 3"]);
    stops("ts,v\n\n1707948000,1", "--device a --header-line 2", &["line 2 is empty"]);
    stops(r#"{"ts":1707948000,"v":1}"#, "--device a --header-line 2", &["does not apply to JSON"]);
}

#[test]
fn spaces_part_columns_too() {
    for file in [
        "year month day hour minute     t  rh\n2024     2  14   10      0  -7.6  52\n2024     2  14   10      1  -7.7  53",
        "time t rh\n2024-02-14 10:00 -7.6 52\n2024-02-14 10:01 -7.7 53",
        "Mast 4, north\ndate time t rh\n14.02.2024 10:00 -7,6 52\n14.02.2024 10:01 -7,7 53",
        "time t rh\n1707904800 -7.6 52\n1707904860 -7.7 53".replace(' ', "\u{a0}").as_str(),
        "date time t rh\n2024-02-14 10:00 -7.6 52\n2024-02-14 10:01 -7.7 53",
        "Data at this time, from the roof\n# time  t  rh\n#  s  C  %\n1707904800\t-7.6 52\n 1707904860  -7.7\t53\n",
        "time                  t      rh\n----                  -      --\n14 Feb 2024 10:00 AM  -7,6   52\n14 Feb 2024 10:01 AM  -7,7   53",
        "\"time\" \"t\" \"rh\"\n\"1\" \"2024-02-14 10:00\" -7.6 52\n\"2\" \"2024-02-14 10:01\" -7.7 53",
    ] {
        assert_eq!(read(file, UTC), "a 10:00 t=-7.6 rh=52; a 10:01 t=-7.7 rh=53", "{file}");
    }
    let aligned = "time              Wind speed  sky         rh\n\
                   2024-02-14 10:00         3.2  light rain    \n\
                   2024-02-14 10:01              clear       53";
    assert_eq!(
        read(aligned, UTC),
        r#"a 10:00 Wind speed=3.2 sky="light rain"; a 10:01 sky="clear" rh=53"#
    );

    let as_many_words =
        "time              device  Wind speed\n2024-02-14 10:00  a              3.2";
    assert_eq!(read(as_many_words, "--timezone UTC"), "a 10:00 Wind speed=3.2");

    let ragged = "time t rh\n2024-02-14 10:00 1 2\n2024-02-14 10:01 10 20\n2024-02-14 10:02 100 200\n\
                  2024-02-14 10:03 3\n2024-02-14 10:04 4 5 6";
    let (found, report) = import(ragged, UTC).unwrap();
    assert_eq!((found.len(), report.rejected_lines), (3, vec![[5, 6]]));
}
