use super::parse;

#[test]
fn a_refusal_names_its_cause_and_place() {
    let refuses = |text: &str, cause: &str| {
        let error = parse(text, Some(r#"{"list":[1]}"#)).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:.80}: {error}");
    };
    refuses("SELECT v\nFROM m WHERE", "found EOF, expected identifier at line 2, char 13");
    refuses("SELECT v FROM m LIMIT 1 WHERE v > 1", "found WHERE, expected ;");
    refuses("drop measurement m", "DROP MEASUREMENT is not supported");
    refuses("SELECT v INTO n FROM m", "SELECT INTO is not supported");
    refuses("SHOW USERS", "found USERS, expected DATABASES");
    refuses("SHOW SERIES CARDINALITY", "SHOW SERIES CARDINALITY is not supported");
    refuses("SELECT v FROM m WHERE a = 'b", "this ' is not closed");
    refuses("SELECT v FROM m WHERE a =~ /(/", "unclosed group");
    refuses("SELECT v FROM m WHERE time > 300y", "invalid duration");
    refuses("SELECT v FROM m WHERE v > $low", "missing parameter: low");
    refuses("SELECT v FROM m WHERE v > $list", "unable to bind parameter: list");
    refuses("SELECT v FROM m tz('Mars')", "unable to find time zone Mars");
    for nested in ["(", "-(", "abs(", "v+", "distinct ", "v FROM (SELECT "] {
        refuses(&format!("SELECT {}v FROM m", nested.repeat(10_000)), "nests more than");
    }
    refuses(&format!("SELECT v FROM {}m", "/a/,".repeat(1000)), "regular expressions");
    refuses(&"SHOW DATABASES;".repeat(2000), "statements");
    refuses(&" ".repeat(1 << 20), "over the limit");
}

#[test]
fn long_chains_of_conditions_are_not_deep() {
    let chain = "device =~ /^a$/ AND v > 1 OR ".repeat(5000);
    let text = format!(
        "/* a */ SELECT v -- b\n FROM m WHERE {chain} v = 1;; CREATE DATABASE d WITH DURATION 1d"
    );
    assert_eq!(parse(&text, None).unwrap().len(), 2);
}
