use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Output, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Gateway, Port, Process, http_client, saltline, wait_until};
use crate::mqtt_client::MqttClient;

fn assert_one_line_failure(output: &Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && stderr.lines().count() == 1 && stderr.contains(cause),
        "{stderr}"
    );
}

#[test]
fn write_then_read_in_every_format() {
    let gateway = Gateway::start();
    let values = ["temp=21.5", "on=true", "serial=0042", "pin=\"1234\"", "big=9007199254740993"];
    gateway.stdout(&[&["write", "a/b", "--ts", "1700000000"], &values[..]].concat());
    let table = "ts                    big               on    pin   serial  temp\n\
                 2023-11-14T22:13:20Z  9007199254740993  true  1234  0042    21.5\n";
    assert_eq!(gateway.stdout(&["query", "a/b", "--from", "0"]), table);
    let csv = gateway.stdout(&[
        "query", "a/b", "--from", "0", "--metric", "pin", "--epoch", "s", "--format", "csv",
    ]);
    assert_eq!(csv, "ts,pin\n1700000000,'1234\n");

    let json = |arguments: &[&str]| -> Value {
        serde_json::from_str(&gateway.stdout(&[arguments, &["--format", "json"]].concat())).unwrap()
    };
    assert_eq!(json(&["query", "a/b", "--last", "1h"])["points"], json!([]));
    assert_eq!(json(&["latest", "a/b"])["metrics"]["serial"]["value"], "0042");
    assert_eq!(json(&["devices"])["devices"][0]["id"], "a/b");
    assert_eq!(json(&["rejects"])["rejects"], json!([]));
    assert!(
        gateway
            .stdout(&["latest", "a/b", "--format", "csv"])
            .contains("\nserial,'0042,2023-11-14T22:13:20Z\n")
    );
}

#[test]
fn write_takes_numbers_as_shell_tools_print_them() {
    let gateway = Gateway::start();
    let values = "a=.5 b=-.25 c=+21.5 d=nan e=+4930123 f=1.2.3 g=. h=01.5 i=+-1.5";
    gateway.stdout(&["write", "a"].into_iter().chain(values.split(' ')).collect::<Vec<_>>());
    let metrics = json!({
        "a": 0.5, "b": -0.25, "c": 21.5, "e": "+4930123", "f": "1.2.3", "g": ".", "h": "01.5", "i": "+-1.5"
    });
    assert_eq!(gateway.points("a")[0]["metrics"], metrics);
}

#[test]
fn senders_text_cannot_drive_the_terminal() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"note":"\u001b[2J\u009b"}"#);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "\x1b[2J");
    client.publish(1, "\x1b[2J", "\x1b[2J");
    client.ack();
    for command in [&["query", "a"][..], &["latest", "a"], &["rejects"]] {
        let table = gateway.stdout(command);
        assert!(table.contains("\\u{1b}[2J") && !table.contains(['\x1b', '\u{9b}']), "{table}");
    }
}

#[test]
fn client_commands_fail_with_the_cause() {
    let mut gateway = Gateway::start();
    assert_one_line_failure(&gateway.command(&["query", "nobody"]), "no device \"nobody\"");
    assert_one_line_failure(&gateway.command(&["write", "a", "--ts", "12", "n=1"]), "before 2000");
    gateway.stop();
    assert_one_line_failure(&gateway.command(&["devices"]), "cannot reach a gateway");
}

#[test]
fn serve_says_in_one_line_why_it_cannot_start() {
    let folder = tempfile::tempdir().unwrap();
    let serve = |arguments: &[&str]| {
        let mut command = saltline();
        command
            .current_dir(&folder)
            .envs([("SALTLINE_MQTT", "127.0.0.1:0"), ("SALTLINE_HTTP", "127.0.0.1:0")]);
        command.arg("serve").args(arguments).output().unwrap()
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_one_line_failure(
        &serve(&["--http", &taken.local_addr().unwrap().to_string()]),
        "Address already in use",
    );
    let _lock = saltline_log::FolderLock::acquire(&folder.path().join("locked")).unwrap();
    assert_one_line_failure(&serve(&["--data", "locked"]), "locked is in use by another process");
    fs::write(folder.path().join("typo.toml"), "data = \"d\"\ntimezon = \"UTC\"\n").unwrap();
    assert_one_line_failure(&serve(&["--config", "typo.toml"]), "line 2: unknown field `timezon`");
}

#[test]
fn a_flag_beats_the_file_and_the_file_beats_the_default() {
    let mut gateway = Gateway::stopped(&["--max-future", "2h", "--config"]);
    let file = gateway.folder.path().join("saltline.toml");
    fs::write(&file, "timezone = \"Europe/Berlin\"\nmax_future = \"1s\"\n").unwrap();
    gateway.arguments.push(file.display().to_string());
    gateway.run();
    let in_an_hour = saltline_sdk::Timestamp::now().as_nanos() + 3_600_000_000_000;
    gateway.write(
        "a",
        &format!(r#"[{{"ts":"2023-11-14 23:13:20","n":1}},{{"ts":{in_an_hour},"n":2}}]"#),
    );
    assert_eq!(gateway.points("a")[0]["ts"], 1_700_000_000_000_000_000_i64);
}

#[test]
fn a_variable_beats_the_file_and_a_flag_beats_both() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // No start gets past these two, and its error names the first that is still 0.
    fs::write(&file, "max_devices = 0\nmax_metrics = 0").unwrap();
    for (variable, flag, fault) in [
        (None, None, "max_devices"),
        (Some("1"), None, "max_metrics"),
        (Some("1"), Some("--max-devices=0"), "max_devices"),
        (Some("0"), Some("--max-devices=1"), "max_metrics"),
    ] {
        let mut serve = saltline();
        serve.args(["serve", "--mqtt=127.0.0.1:0", "--http=127.0.0.1:0", "--data=/dev/null"]);
        serve.arg("--config").arg(file.path()).args(flag);
        serve.envs(variable.map(|count| ("SALTLINE_MAX_DEVICES", count)));
        assert_one_line_failure(&serve.output().unwrap(), &format!("{fault} must be at least 1"));
    }
}

#[test]
fn the_demo_fills_an_hour_keeps_writing_and_has_a_board_and_an_alert_that_fires() {
    let (mqtt, http, folder) = (Port::reserve(), Port::reserve(), tempfile::tempdir().unwrap());
    let mut command = saltline();
    command
        .args(["demo", "--mqtt", &mqtt.address(), "--http", &http.address()])
        .env("TMPDIR", folder.path());
    let mut demo = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("ts ") && line.contains("temp")));
    assert!(lines.any(|line| line.ends_with(&format!("console: http://{}/", http.address()))));
    assert!(lines.any(|line| line.starts_with("Ctrl-C")));
    let tagged = ["devices", "--tag", "site:north", "--tag", "kind:pump", "--url", &http.address()];
    assert!(
        String::from_utf8(saltline().args(tagged).output().unwrap().stdout)
            .unwrap()
            .contains("pump-1")
    );

    let token = saltline().args(["token", "create", "--read", "--url", &http.address()]).output();
    assert!(token.unwrap().stdout.starts_with(b"slt_"));

    let rows = || {
        let query = ["query", "pump-1", "--from", "0", "--format", "csv", "--url", &http.address()];
        saltline().args(query).output().unwrap().stdout.lines().count() - 1
    };
    let at_first = rows();
    assert!(at_first >= 3600);
    wait_until("the fleet has written more", || rows() > at_first);
    let get = |path: &str| {
        let request = http_client().get(format!("http://{}/api/v1/{path}", http.address()));
        request.send().unwrap().text().unwrap()
    };
    assert!(get("boards/demo").contains(r#""threshold":-15"#));
    wait_until("the alert fires", || get("incidents?state=firing").contains("freezer-3"));
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let output = saltline().args(["completions", shell]).output().unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(script.contains("export") && script.contains("log-format"), "{shell}");
    }
}
