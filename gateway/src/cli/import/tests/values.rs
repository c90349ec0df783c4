//! Text that looks like a number, numbers that look like text, and codes for missing values.

use super::{UTC, import, points};

/// A table whose column `name` has these cells, parted by `|`.
fn table(name: &str, cells: &str) -> String {
    let row = |(row, cell)| format!("{},\"{cell}\"\n", 1_706_781_600 + row);
    format!("time,{name}\n{}", cells.split('|').enumerate().map(row).collect::<String>())
}

fn values(file: &str, flags: &str) -> String {
    let found = points(file, &format!("{UTC} {flags}"));
    found.iter().filter_map(|point| Some(point.split_once('=')?.1)).collect::<Vec<_>>().join("|")
}

#[track_caller]
fn stops(file: &str, flags: &str, words: &[&str]) {
    let error = import(file, &format!("{UTC} {flags}")).expect_err(file);
    assert!(words.iter().all(|word| error.contains(word)), "{file}: {error}");
}

fn notes(file: &str, flags: &str) -> String {
    import(file, &format!("{UTC} {flags}")).unwrap().1.notes.join("\n")
}

fn quoted(cells: &str) -> String {
    format!("\"{}\"", cells.replace('|', "\"|\""))
}

#[test]
fn lists_versions_and_codes_stay_text() {
    for (name, cells) in [
        ("rgb", "255,0,0|255,128,100|0,0,0"),
        ("v", "1.2.3|1.10|1.2.4"),
        ("Firmware Version", "2024.9|2024.10"),
        ("status", "1A2F|1234|12E3"),
        ("code", "0042|12e3"),
        ("caller", "+4915112345678|110"),
        ("network", "4G|5G"),
        ("v", "3 errors|2 warnings"),
    ] {
        assert_eq!(values(&table(name, cells), ""), quoted(cells));
    }
    assert_eq!(values(&table("v", "1.10|NA|true"), "--text v"), quoted("1.10|NA|true"));
    assert!(notes(&table("land", "DE|NA"), "").contains("--text \"land\" keeps them"));
    stops(&table("v", "1"), "--text w", &["no column \"w\""]);
}

#[test]
fn groups_of_digits_are_thousands_only_where_the_column_shows_it() {
    for cells in ["255,128,100|200,180,120", "10.128.100|0", "555 123 456", "1.5|2.5|1.2.3"] {
        let file = table("v", cells);
        stops(&file, "", &["on line", "--text \"v\"", "--numbers \"v\""]);
        assert_eq!(values(&file, "--text v"), quoted(cells));
    }
    for (cells, flags, expected) in [
        ("255,128,100", "--numbers v", "255128100"),
        ("1,234,567|1,200,000", "", "1234567|1200000"),
        ("255,128,100|255,128,100.5", "", "255128100|255128100.5"),
        ("999,128,100|1,255,128,100", "", "999128100|1255128100"),
        ("1 013|1 015", "", "1013|1015"),
    ] {
        assert_eq!(values(&table("v", cells), flags), expected);
    }
}

#[test]
fn a_number_with_its_unit_is_a_number() {
    for (cells, expected, unit) in [
        ("21.5 °C|-3 °C|NA", "21.5|-3", "°C"),
        ("950W|0|1,200.5W", "950|0|1200.5", "W"),
        ("45,5%|46%", "45.5|46", "%"),
        ("12\u{a0}µg/m³|offline", "12|\"offline\"", "µg/m³"),
        ("$12.50|$3", "12.5|3", "$"),
        ("3 EUR|1e3 EUR", "3|1000", "EUR"),
    ] {
        let file = table("v", cells);
        assert_eq!(values(&file, ""), expected);
        assert!(notes(&file, "").contains(&format!("\"v\" is in \"{unit}\"")), "{cells}");
    }
    stops(
        &table("v", "950 W|1.2 kW"),
        "--numbers v",
        &["\"950 W\" on line 2", "\"1.2 kW\" on line 3"],
    );
    stops(&table("v", "950|1.2 kW"), "", &["\"950\" on line 2", "--numbers", "--text"]);
    assert_eq!(values(&table("v", "950|1.2 K|'3 W"), ""), "950|\"1.2 K\"|\"3 W\"");
    let json = r#"{"ts":1706781600,"v":"21.5 °C"}"#;
    assert!(notes(json, "").contains("--numbers"));
    assert_eq!(values(json, "--numbers v"), "21.5");
    assert_eq!(values(r#"{"ts":1706781600,"v":2024.10}"#, "--text v"), "\"2024.10\"");
}

#[test]
fn a_code_far_outside_its_column_is_asked_about() {
    for (cells, code, kept) in [
        ("2,6|-200,0|2,2", "-200", "2.6|2.2"),
        ("-200|647|2040", "-200", "647|2040"),
        ("-40|45|-99.9", "-99.9", "-40|45"),
        ("-9999.9|-7.6", "-9999.9", "-7.6"),
        ("0|360|999", "999", "0|360"),
        ("1013.2|9999.0", "9999", "1013.2"),
        ("3.1|99.0|99.0|99.0", "99", "3.1"),
        ("21 °C|-127 °C", "-127", "21"),
        ("-999|-999", "-999", ""),
        ("1|9.96921e36", "9.96921e36", "1"),
    ] {
        let file = table("v", cells);
        stops(
            &file,
            "",
            &["in \"v\"", &format!("--missing {code},"), &format!("--not-missing {code}")],
        );
        assert_eq!(values(&file, &format!("--missing {code}")), kept);
        let all = values(&file, &format!("--not-missing {code}"));
        assert_eq!(all.split('|').count(), cells.split('|').count());
    }
    for cells in [
        "998|999|1001",
        "1005|999",
        "-150|-200|300",
        "1|2|99",
        "9999|9999",
        "999|5|50000",
        "9,999|1,5",
    ] {
        assert_eq!(values(&table("v", cells), "").split('|').count(), cells.split('|').count());
    }
    stops(&table("v", "1|-200|-999"), "--missing -200", &["-999 on line 4"]);
}

#[test]
fn missing_values_are_left_out_where_the_flag_says() {
    let csv = "ts,co,watts\n1706781600,-200,-200\n1706781601,2,-350\n1706781602,ERR,90";
    let json = r#"[{"ts":1706781600,"co":-200,"watts":-200},{"ts":1706781601,"co":2,"watts":-350},
                   {"ts":1706781602,"co":"ERR","watts":90}]"#;
    for file in [csv, json] {
        stops(file, "", &["-200 on line", "in \"co\""]);
        let flags = "--missing co=-200 --missing ERR";
        assert_eq!(values(file, flags), "-200|2 watts=-350|90");
        assert!(notes(file, flags).contains("--missing: 2 of \"co\""));
        assert_eq!(values(file, "--missing -200.0 --missing ERR"), "2 watts=-350|90");
    }
    let own = r#"{"ts":1706781600,"metrics":{"v":-999}}"#;
    assert_eq!(values(own, ""), "-999");
}
