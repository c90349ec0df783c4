//! InfluxDB's files give what the same data gives as line protocol.

use std::collections::BTreeSet;

use super::{import, points};

const LINES: &str = r#"climate,device=ahu\ 2,zone=a\,b temp=21.5,fan=1180i,on=true,mode="e\"c\\o, x" 1735689600000000001
climate,device=ahu\ 2,zone=a\,b temp=-2,fan=0i,on=false,mode="0042" 1735689660000000000
my\ cpu,core=0,host=h1 use=3 1735689600000000000
my\ cpu,core=1,host=h1 use=4 1735689600000000000
"#;
const T0: &str = "2025-01-01T00:00:00.000000001Z";
const T1: &str = "2025-01-01T00:01:00Z";

/// Each value apart, since one format has a row for each and another for several.
fn values(file: &str, flags: &str) -> BTreeSet<String> {
    let options = super::options(flags);
    let (saved, mut found) = (super::saved(file), BTreeSet::new());
    let report =
        super::run(saved.path(), &options, None, &|_| Default::default(), &mut |device, row| {
            let spell = |(name, cell): (_, saltline_engine::Cell<&str>)| {
                format!("{device} {} {name} {:?}", row.time, cell.to_value())
            };
            found.extend(row.metrics().map(spell));
        });
    let report = report.unwrap_or_else(|error| panic!("{file}: {error:#}"));
    assert_eq!((report.rejected, report.overwritten), (0, 0), "{file}: {report:?}");
    found
}

fn unpivoted() -> String {
    let table = |number, kind, field, [first, second]: [&str; 2]| {
        format!(
            "#group,false,false,true,true,false,false,true,true,true,true\n\
             #datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,{kind},string,string,string,string\n\
             #default,_result,,,,,,,climate,,\n\
             ,result,table,_start,_stop,_time,_value,_field,_measurement,device,zone\n\
             ,,{number},{T0},{T1},{T0},{first},{field},climate,ahu 2,\"a,b\"\n\
             ,,{number},{T0},{T1},{T1},{second},{field},climate,ahu 2,\"a,b\"\n\n"
        )
    };
    let cpu = "#datatype,string,long,dateTime:RFC3339,double,string,string,string,string,string\n\
               ,result,table,_time,_value,_field,_measurement,core,host,rack\n\
               ,,4,2025-01-01T00:00:00Z,3,use,my cpu,0,h1,\n\
               ,,5,2025-01-01T00:00:00Z,4,use,my cpu,1,h1,\n";
    table(0, "double", "temp", ["21.5", "-2"])
        + &table(1, "long", "fan", ["1180", "0"])
        + &table(2, "boolean", "on", ["true", "false"])
        + &table(3, "string", "mode", [r#""e""c\o, x""#, "0042"])
        + cpu
}

fn pivoted() -> String {
    format!(
        "#group,false,false,false,true,true,true,false,false,false,false\n\
         #datatype,string,long,dateTime:RFC3339,string,string,string,long,string,boolean,double\n\
         ,result,table,_time,_measurement,device,zone,fan,mode,on,temp\n\
         ,,0,{T0},climate,ahu 2,\"a,b\",1180,\"e\"\"c\\o, x\",true,21.5\n\
         ,,0,{T1},climate,ahu 2,\"a,b\",0,0042,false,-2\n\n\
         #group,false,false,true,false,true,true,true,false\n\
         #datatype,string,long,string,dateTime:RFC3339,string,string,string,double\n\
         ,result,table,_start,_time,_measurement,host,core,use\n\
         ,,1,x,2025-01-01T00:00:00Z,my cpu,h1,0,3\n\
         ,,2,x,2025-01-01T00:00:00Z,my cpu,h1,1,4\n"
    )
}

fn without_annotations(file: &str) -> String {
    file.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\r\n"]).collect()
}

#[test]
fn flux_tables_give_the_same_points_as_their_lines() {
    let expected = values(LINES, "");
    assert_eq!(expected.len(), 10);
    let defaulted = unpivoted().replace(",climate,ahu", ",,ahu");
    for file in [unpivoted(), defaulted, without_annotations(&unpivoted()), pivoted()] {
        assert_eq!(values(&file, ""), expected, "{file}");
    }
    assert_eq!(values(&without_annotations(&pivoted()), "--tag-column core"), expected);
    assert_eq!(values(&unpivoted(), "--device d"), values(LINES, "--device d"));
}

#[test]
fn csv_for_influx_write_is_read_by_its_types() {
    let file = "#constant measurement,cpu\n#datatype tag,double,string,ignored,dateTime:number\n\
                host,use,state,note,time\nh1,3,7,x,1735689600";
    assert_eq!(values(file, ""), values("cpu,host=h1 use=3,state=\"7\" 1735689600", ""));
}

#[test]
fn a_field_without_annotations_has_one_type() {
    let file = format!("_time,_measurement,_field,_value\n{T0},m,fw,2024.10\n{T1},m,fw,2024.11b");
    assert!(points(&file, "")[0].ends_with(r#"m.fw="2024.10""#));
    assert_eq!(points(file.replace("2024.11b", "n/a"), ""), [format!("m {T0} m.fw=2024.1")]);
    let respelled = file.replace("2024.11b", "\"1,234.5\"");
    assert!(import(&respelled, "").unwrap_err().contains("--text \"fw\""));
    assert_eq!(points(respelled, "--text fw").len(), 2);
}

#[test]
fn flux_tables_that_leave_a_question_stop() {
    let ungrouped = pivoted().replace("true", "false");
    let two_results = format!(
        ",result,table,_time,_value,_field,_measurement\n,mean,0,{T0},1,v,m\n,max,0,{T0},2,v,m"
    );
    for (file, words) in [
        (&*without_annotations(&pivoted()), "must be a tag; name it with --tag-column"),
        (&ungrouped, "--tag-column \"zone\" or --text \"zone\""),
        (&two_results, "\"mean\" and \"max\""),
        (&format!("_time,_measurement,core,host,use\n{T0},m,0,h1,3"), "\"core\" and \"host\""),
        (&format!("{}\n,error,reference\n,out of memory,897", pivoted()), "\"out of memory\""),
        (&format!("{}\n,result,table,_value\n,,3,1", pivoted()), "no _time column"),
        ("#datatype measurement,\"double:.,\",dateTime\nm,v,t", "not supported"),
    ] {
        let error = import(file, "").expect_err(file);
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_flux_row_cannot_spell_another_line() {
    let file = format!(
        "#datatype,dateTime:RFC3339,string,string,double,string\n,_time,_measurement,_field,_value,host\n\
         ,{T0},m,v,\"1,w=2\",a\n,{T0},m,v,1,\"a\nb\"\n,{T0},m,v,1,a\\\n,{T0},#m,v,1,a\n,{T0},m,v,,a\n\
         ,{T0},m,v=1 w,1,\"a b=\"\n,{T0},m,v"
    );
    let (found, report) = import(file, "").unwrap();
    assert_eq!(found, [format!("host=a b\\= {T0} m.v=1 w=1")]);
    assert_eq!((report.rejected_lines, report.empty), (vec![[3, 4], [6, 7], [10, 10]], 1));
}

#[test]
fn an_export_is_read_database_by_database() {
    let section = |database, policy, lines| {
        format!(
            "# CONTEXT-DATABASE:{database}\n# CONTEXT-RETENTION-POLICY:{policy}\n# writing tsm data\n{lines}\n"
        )
    };
    let start = "# INFLUXDB EXPORT: 1677-09-21T00:12:43Z - 2262-04-11T23:47:16Z\n# DDL\n\
                 CREATE DATABASE plant WITH NAME autogen\n# DML\n";
    let one = start.to_owned()
        + &section("_internal", "monitor", "runtime Alloc=1i 5000000000")
        + &section("plant", "autogen", "m,k=\"a s=\"x\n# CONTEXT-DATABASE:no\n\" 5000000000");
    let first = r#"k="a 1970-01-01T00:00:05Z m.s="x\n# CONTEXT-DATABASE:no\n""#;
    assert_eq!(points(&one, ""), [first]);
    assert_eq!(points(&one, "--database renamed"), [first]);

    let two = one + &section("plant", "short", "m,k=\"a s=\"y\" 5000000000");
    let (_, report) = import(&two, "").unwrap();
    assert_eq!((report.stored, report.overwritten, report.rejected), (1, 0, 1));
    assert_eq!(points(&two, "--database plant"), [first]);
    assert!(points(&two, "--database plant/short")[0].ends_with("m.s=\"y\""));
    assert!(import(&two, "--database other").unwrap_err().contains("would merge"));
    let three = two + &section("farm", "long", "m s=\"z\" 5000000000");
    assert!(points(&three, "--database farm")[0].ends_with("m.s=\"z\""));
}
