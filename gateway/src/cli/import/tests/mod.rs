mod doubts;
mod influx;
mod layouts;
mod times;
mod values;

use clap::Parser;

use super::*;
use crate::base::time;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

/// `flags` are parted by `|` or spaces.
fn options(flags: &str) -> Options {
    let flags =
        flags.split(if flags.contains('|') { '|' } else { ' ' }).filter(|flag| !flag.is_empty());
    Flags::parse_from(["import"].into_iter().chain(flags)).options
}

fn saved(file: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    saved
}

/// A dry run: each point as `device time name=value …`, and the report.
fn import(file: impl AsRef<[u8]>, flags: &str) -> Result<(Vec<String>, Report), String> {
    let (options, saved) = (options(flags), saved(file));
    let mut points = Vec::new();
    let report = run(saved.path(), &options, None, &|_| Default::default(), &mut |device, row| {
        let mut out = format!("{device} {}", time::rfc3339(row.time)).into_bytes();
        for (name, cell) in row.metrics() {
            out.extend(format!(" {name}=").bytes());
            cell.write_json(&mut out);
        }
        points.push(String::from_utf8(out).unwrap());
    });
    report.map(|report| (points, report)).map_err(|error| format!("{error:#}"))
}

fn points(file: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    let shown = String::from_utf8_lossy(file.as_ref()).into_owned();
    let (points, report) = import(file, flags).unwrap_or_else(|error| panic!("{shown}: {error}"));
    assert_eq!(report.rejected, 0, "{shown}: {report:?}");
    points
}

const UTC: &str = "--device a --timezone UTC";
const TWO_POINTS: [&str; 2] = ["a 2024-02-01T10:00:00Z v=1234.5", "a 2024-02-14T15:30:00Z v=-2"];

#[test]
fn tables_as_people_save_them_read_alike() {
    let clean = "time,v\n2024-02-01 10:00,1234.5\n2024-02-14 15:30,-2\n";
    let utf16: Vec<_> =
        "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(points(utf16, UTC), TWO_POINTS);
    for file in [
        clean,
        &format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        &clean.replace('\n', "\r"),
        &clean.replace(',', "\t"),
        &clean.replace(',', " | "),
        &clean.replace('\n', ",\n,,\n \n# a note, 5\" long\n"),
        &format!("Boiler, north wing\nDate,2024-03-01\n\n{clean}"),
        &format!("# time, in UTC\n{clean}time,v\n"),
        &format!("# {clean}"),
        "sep=;\nZeit;v\n;°C\n01.02.2024 10:00;1.234,5\n14.02.2024 15:30;-2,0",
        "v;Datum;Uhrzeit\n1\u{a0}234,5;1.2.2024;10:00\n−2;14.2.2024;15:30",
        "when,v\n\"2/1/2024 10:00 AM\",\"1,234.5\"\n2/14/2024 3:30:00 pm,(2)",
        "Date/Time (UTC), v\n01/02/2024 10:00, \"1.2345e3\"\n14/02/2024 15:30, -2",
        "t,v\n1 Feb 2024 10:00,1234.5\n\"Wed, 14 February 2024 21:00:00 +0530\",-2",
        "year,month,day,hour,minute,v\n2024,2,1,10,0,1234.5\n2024,2,14,15,30,-2",
        "\"date\",\"v\"\n\"1\",\"2024/02/01 10:00\",1234.5\n\"2\",\"2024/02/14 15:30\",-2",
        ",ts,v\n0,1706781600,1234.5\n1,1707924600000,-2",
        ",v\n2024-02-01T11:00:00+01:00,1234.5\n2024-02-14 15:30:00 UTC,-2",
        "{\"time\":\"2024-02-01 10:00\",\"v\":1234.5}\n\n{\"Timestamp\":1707924600,\"v\":-2,\"w\":null}",
        "[\n {\"ts\": 1706781600,\n \"values\": {\"v\": 1234.5}},\n {\"ts\": 1707924600, \"v\": -2, \"w\": NaN}\n]",
    ] {
        assert_eq!(points(file, UTC), TWO_POINTS, "{file}");
    }
}

#[test]
fn a_time_format_reads_what_has_no_known_spelling() {
    for (format, first, second) in [
        ("%y%m%d %H%M", "240201 1000", "240214 1530"),
        ("%Y%m%d%H%M", "202402011000", "202402141530"),
        ("excel", "45323.4166666667", "45336.6458333333"),
        ("ms", "1706781600000", "1707924600000"),
    ] {
        let flags = format!("--device|a|--timezone|UTC|--time-format|{format}");
        assert_eq!(points(format!("time,v\n{first},1234.5\n{second},-2"), &flags), TWO_POINTS);
    }
    let (_, report) = import("time,v\n45323.4,1\n202402011000,2\n1 Feb,3", UTC).unwrap();
    assert_eq!(report.reasons.iter().filter(|row| row.reason.contains("--time-format")).count(), 3);
}

#[test]
fn what_is_ambiguous_stops_with_the_flag_that_settles_it() {
    let two_devices = "time,room,v\n1706781600,hall,1\n1706781600,attic,2";
    let one_second =
        format!("ts,v\n{}", (0..30).map(|v| format!("1706781600,{v}\n")).collect::<String>());
    for (file, flags, words, fix) in [
        ("time,v\n2024-02-01 10:00,1", "--device a", "line 2", "--timezone UTC"),
        ("time,v\n01/02/2024,1", UTC, "\"01/02/2024\" on line 2", "--time-format %d/%m/%Y"),
        ("time,v\n13/02/2024,1\n02/13/2024,1", UTC, "on line 3", "--time-format %d/%m/%Y"),
        ("ts;v\n1706781600;1.234", UTC, "\"1.234\" on line 2", "--decimal point"),
        ("ts,v\n1706781600,\"1,234\"", UTC, "\"1,234\" on line 2", "--decimal comma"),
        ("ts;v;w\n1706781600;1,5;1.5", UTC, "decimal comma", "--decimal comma"),
        ("start,end,v\n2024-02-01,2024-02-02,1", UTC, "\"start\", \"end\"", "--time-column end"),
        ("date,sunrise\n2024-02-01,07:41", UTC, "\"sunrise\"", "--time-column date"),
        ("t,v\n1706781600,1", UTC, "no column clearly", "--time-column t"),
        (two_devices, "", "perhaps \"room\"", "--device-column room"),
        (two_devices, UTC, "--device-column \"room\"", "--keep-last"),
        (&one_second, UTC, "lines 2 and 3", "--keep-last"),
    ] {
        let error = import(file, flags).expect_err(file);
        assert!(error.contains(words) && error.contains(fix.split(' ').next().unwrap()), "{error}");
        assert!(!import(file, &format!("{flags} {fix}")).unwrap().0.is_empty(), "{file}");
    }
}

#[test]
fn a_late_row_settles_the_early_ones() {
    let early = "01/02/2024 10:00;1.234\n".repeat(2000);
    let found = points(format!("time;v\n{early}01/13/2024 10:00;0,5"), UTC);
    assert_eq!(found[0], "a 2024-01-02T10:00:00Z v=1234");
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let latin = b"ts,v\n1706781600,caf\xe9";
    for (file, words) in [
        (&b" \n"[..], "empty"),
        (latin, "line 2 is not UTF-8"),
        (b"PK\x03\x04", "not text"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"just some words", "neither JSON"),
        (b"1706781600,1\n1706781601,2", "no header"),
        (b"ts,v,v\n1706781600,1,2", "appears twice"),
        (b"ts,v\n1706781600,\"open\n1706781601,2\n", "line 2: a quote is not closed"),
        (b"ts,v,w\n1706781600,1,2\nts,w,v\n1706781601,1,2", "line 3: another header"),
        (b"[{\"ts\":1706781600,\"v\":1},{\"ts\"", "cut short"),
    ] {
        let error = import(file, UTC).expect_err(words);
        assert!(error.contains(words), "{error}");
    }
    assert!(points(latin, "--device a --encoding latin1")[0].ends_with("v=\"café\""));
}

#[test]
fn cells_keep_their_meaning() {
    let file = "device_id,ts,code,v,state,ip\n\
                007,1706781600,12,None,none,10.100.200.100\n\
                #8,1706781601,0042,#DIV/0!,'s-Hertogenbosch,NA\n\
                '9,1706781602,,1.50,TRUE,'NA\n\
                9,1706781603,NA,,,";
    let (found, report) = import(file, "").unwrap();
    let expected = [
        r#"007 2024-02-01T10:00:00Z code="12" state="none" ip="10.100.200.100""#,
        r#"#8 2024-02-01T10:00:01Z code="0042" state="'s-Hertogenbosch""#,
        r#"9 2024-02-01T10:00:02Z v=1.5 state=true ip="NA""#,
    ];
    assert_eq!((found, report.empty), (expected.map(String::from).to_vec(), 1));
}

#[test]
fn text_that_may_have_been_meant_as_a_number_gets_a_note() {
    for (file, cell) in [
        ("ts,v\n1706781600,1\n1706781601,about 2", "\"about 2\" on line 3"),
        ("ts,v\n1706781600,045", "\"045\" on line 2"),
        (r#"{"ts":1706781600,"v":"21.5"}"#, "\"21.5\" on line 1"),
    ] {
        let (_, Report { notes, .. }) = import(file, UTC).unwrap();
        assert!(
            notes.iter().any(|note| note.contains("as text") && note.contains(cell)),
            "{notes:?}"
        );
    }
}

#[test]
fn a_text_that_starts_like_a_comment_keeps_its_row() {
    let found = points("colour,ts\n# red,1706781599\n#ff0000,1706781600\n#note", UTC);
    assert_eq!(found, [r##"a 2024-02-01T10:00:00Z colour="#ff0000""##]);
}

#[test]
fn bad_rows_are_named_by_their_lines() {
    let table =
        "ts,v\r\n\r\n1706781600,\"a\r\nb\"\r\nnoon,1\r\n1706781601,1,5\r\n1706781600,2\r\nTotal,3";
    let json =
        "{\"ts\":1706781600,\"v\":1}\n\n\n\n{\"ts\":\n{\"v\":1}\n{\"ts\":1706781600,\"v\":2}\n[]";
    let lines = "m v=\"a\nb\" 1706781600\n\n#\nm v=1\nm v= 1\nm v=2 1706781600\nm";
    for file in [table, json, lines] {
        let (_, report) = import(file, &format!("{UTC} --keep-last")).unwrap();
        assert_eq!((report.stored, report.overwritten, report.rejected), (1, 1, 3), "{file}");
        assert_eq!(report.rejected_lines, [[5, 6], [8, 8]], "{file}");
    }
}

#[test]
fn lines_with_other_fields_do_not_overwrite_each_other() {
    let lines = "m a=1 1706781600\nm a=1,b=2,c=3 1706781601\nm b=1 1706781602\nm c=1 1706781602";
    let (_, report) = import(lines, UTC).unwrap();
    assert_eq!((report.stored, report.overwritten), (4, 0));
}

#[test]
fn only_a_row_that_loses_a_value_counts_as_overwritten() {
    for (rows, overwritten) in
        [("1,, ,2, ,,3", 0), ("1,2, ,2,3", 1), ("1,, ,2, 1,2,", 2), ("1,2, 1,, ,2,", 1)]
    {
        let file: String = rows.split(' ').map(|row| format!("1706781600,{row}\n")).collect();
        let (found, report) = import(format!("ts,a,b,c\n{file}"), UTC).unwrap();
        assert_eq!(
            (report.stored + overwritten, report.overwritten),
            (found.len() as u64, overwritten)
        );
    }
}

#[test]
fn the_repeated_hour_follows_the_order_of_each_device_s_rows() {
    let berlin = "--timezone Europe/Berlin";
    for (local, utc) in [
        ("01:00 02:00 02:00 03:00", "23:00 00:00 01:00 02:00"),
        ("02:00 02:30 02:00 02:30 03:00", "00:00 00:30 01:00 01:30 02:00"),
        ("03:00 02:30 02:00 02:30 02:00 01:30", "02:00 01:30 01:00 00:30 00:00 23:30"),
    ] {
        let rows = local
            .split(' ')
            .map(|clock| format!("a,2024-10-27 {clock},1\nb,2024-10-27 {clock},1\n"));
        let found = points(format!("device,time,v\n{}", rows.collect::<String>()), berlin);
        let clocks: Vec<_> = found.iter().map(|point| &point[13..18]).collect();
        assert_eq!(clocks, utc.split(' ').flat_map(|clock| [clock; 2]).collect::<Vec<_>>());
    }
    let (_, report) = import("device,time,v\na,2024-03-31 02:30,1", berlin).unwrap();
    assert!(report.reasons[0].reason.contains("clocks went forward"));
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let files = [
        "Title\ndevice;time;v;w\n007;1 Feb 2024 10:00 PM +01:00;1.234,5;\"é\"\nb;2/14/2024;−2;'x",
        r#"{"device":"é","points":[{"ts":1706781600,"metrics":{"v":[1,"\""]}}],"next":null}"#,
        "m,device=é v=\"a\\\"\",w=1i 1706781600\nm v=t 1706781601",
        "time              é  sky        v\n2024-02-14 10:00  1  \"a b\"  2 W\n2024-02-14 10:01     x  -999 W",
        "\"t, GMT-07:00\",device,ms,tz,metric,value,unit\n7/20/24 9:00 CEST,é,5,+01,é,1,é\n7/20/24 9:00,é,6,CET,b,2,W",
        "#datatype,long,dateTime,string,string,double\n,table,_time,_measurement,_field,_value\n,0,2024-02-14T10:00Z,é,v,1",
    ];
    let read = (0..1800).filter(|round| {
        let mut file: Vec<_> = files[round % files.len()].chars().collect();
        let (from, to) = (random.usize(..file.len()), random.usize(..file.len()));
        file[to] = file[from];
        file.remove(random.usize(..file.len()));
        import(String::from_iter(file), "--timezone UTC").is_ok()
    });
    assert!(read.count() > 100);
}
