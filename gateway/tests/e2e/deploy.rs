//! The annotated configuration in `examples/deploy`.

use std::fs;

use reqwest::Method;
use saltline::Settings;

use crate::harness::Gateway;

const EXAMPLE: &str = include_str!("../../../examples/deploy/saltline.toml");

#[test]
fn the_example_runs_as_it_is() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(EXAMPLE);
    gateway.run();
    assert_eq!(gateway.request(Method::GET, "/api/v1/devices").send().unwrap().status(), 401);
    gateway.write("a", r#"{"v":1}"#);
}

#[test]
fn the_example_has_every_setting_and_each_one_loads() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        let path = folder.path().join("saltline.toml");
        fs::write(&path, text).unwrap();
        Settings::read(&path)
    };
    // A setting is switched off by a # with no space after it.
    let lines: Vec<_> = EXAMPLE
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line))
        .collect();
    read(&lines.join("\n")).unwrap();

    for table in ["", "[[subscribe]]", "[[alert]]", "[line_protocol]"] {
        let fault = read(&format!("{table}\nunknown = 1")).unwrap_err().to_string();
        for key in fault.split_once("expected").unwrap().1.split('`').skip(1).step_by(2) {
            let sets = |line: &&str| {
                line.split(['[', ']', '.', ' ']).any(|word| word == key) && !line.starts_with('#')
            };
            assert!(lines.iter().any(sets), "examples/deploy/saltline.toml lacks {table} {key}");
        }
    }
}
