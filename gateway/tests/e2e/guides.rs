//! The guides in `docs/guides` run as they are written, and print what they say. The manual's links lead somewhere.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rustix::process::Signal;

use crate::harness::{Gateway, wait_until};
use crate::influxdb::peers;
use crate::mosquitto::Mosquitto;

const SERVE: &str = "saltline serve --config saltline.toml\n";

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
}

/// Someone at a terminal. The guide's addresses are turned into the test's own, all on loopback.
struct Reader {
    gateway: Gateway,
    is_running: bool,
    broker: Option<Mosquitto>,
    webhook: TcpListener,
}

impl Reader {
    fn follow(guide: &str, broker: Option<Mosquitto>) -> Self {
        let mut gateway = Gateway::stopped(&[]);
        gateway.engine = "embedded".into();
        std::os::unix::fs::symlink("data", gateway.folder.path().join("saltline-data")).unwrap();
        let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut reader = Self { gateway, is_running: false, broker, webhook };
        let text = fs::read_to_string(docs().join("guides").join(guide)).unwrap();
        if !text.contains(SERVE) {
            reader.serve();
        }
        for block in text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("toml", text) => reader.save(text),
                ("sh", SERVE) => reader.serve(),
                ("sh", commands) => drop(reader.run(commands)),
                ("console", steps) => {
                    steps.split("$ ").skip(1).for_each(|step| reader.compare(step))
                }
                (language, _) => panic!("a block of {language:?} would not be run"),
            }
        }
        reader
    }

    fn localised(&self, text: &str) -> String {
        let mqtt =
            self.broker.as_ref().map_or(self.gateway.mqtt.number, |broker| broker.port.number);
        let text = (text
            .replace("https://ntfy.sh", &format!("http://{}", self.webhook.local_addr().unwrap())))
        .replace("-p 1883", &format!("-h 127.0.0.1 -p {mqtt}"))
        .replace("localhost:1883", &format!("127.0.0.1:{mqtt}"))
        .replace("0.0.0.0:1883", &self.gateway.mqtt.address())
        .replace("localhost:8183", &self.gateway.http.address());
        assert_eq!(text.matches("://").count(), text.matches("://127.0.0.1:").count(), "{text}");
        text
    }

    fn save(&mut self, text: &str) {
        let (folder, text) = (self.gateway.folder.path().to_owned(), self.localised(text));
        if text.starts_with("# telegraf.conf") {
            fs::write(folder.join("telegraf.conf"), text).unwrap();
        } else if text.starts_with("# Add to") {
            self.gateway
                .configure(&(fs::read_to_string(folder.join("saltline.toml")).unwrap() + &text));
            self.gateway.signal(Signal::HUP);
            wait_until("it has reloaded", || self.gateway.log().contains("reloaded the rules"));
        } else {
            self.broker.take_if(|_| !text.contains("[[subscribe]]"));
            self.gateway.configure(&text);
        }
    }

    fn serve(&mut self) {
        if std::mem::replace(&mut self.is_running, true) {
            self.gateway.stop();
        }
        self.gateway.run();
    }

    fn run(&self, commands: &str) -> String {
        self.try_run(commands).unwrap_or_else(|output| panic!("{commands}: {output:?}"))
    }

    /// Variables last from one block to the next.
    fn try_run(&self, commands: &str) -> Result<String, Output> {
        let programs = Path::new(env!("CARGO_BIN_EXE_saltline")).parent().unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", programs.display(), peers().display());
        let script = format!(
            "set -a; touch variables; . ./variables\n{}\nexport -p > variables",
            self.localised(commands)
        );
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", path).env("SALTLINE_URL", self.gateway.url());
        let output =
            shell.current_dir(&self.gateway.folder).args(["-ec", &script]).output().unwrap();
        if output.status.success() {
            Ok(String::from_utf8(output.stdout).unwrap())
        } else {
            Err(output)
        }
    }

    /// What a broker passes on, or an alert finds, takes a moment. Until then, the command may fail.
    fn compare(&self, step: &str) {
        let (command, expected) = step.split_once('\n').unwrap();
        let mut last = None;
        wait_until(&format!("`{command}` prints:\n{expected}"), || {
            let printed = self.try_run(command);
            if last.replace(printed.clone()).as_ref() != Some(&printed) {
                println!("$ {command}\n{printed:?}");
            }
            let Ok(printed) = printed else { return false };
            printed.lines().count() == expected.lines().count()
                && printed.lines().zip(expected.lines()).all(|(line, pattern)| fits(line, pattern))
        });
    }
}

/// In a pattern, `…` stands for any text.
fn fits(line: &str, pattern: &str) -> bool {
    let parts = Vec::from_iter(pattern.split('…').map(regex::escape));
    regex::Regex::new(&format!("^{} *$", parts.join(".*"))).unwrap().is_match(line)
}

#[test]
#[ignore = "needs mosquitto-clients"]
fn the_first_hour_ends_with_a_notice() {
    let reader = Reader::follow("first-hour.md", None);
    reader.webhook.set_nonblocking(true).unwrap();
    let mut request = None;
    wait_until("the notice is sent", || {
        request = reader.webhook.accept().ok();
        request.is_some()
    });
    let first = BufReader::new(request.unwrap().0).lines().next().unwrap().unwrap();
    assert_eq!(first, "POST /YOUR-NAME HTTP/1.1");
}

#[test]
#[ignore = "needs mosquitto, mosquitto-clients, curl, and telegraf in target/peers, where .ci/run puts it"]
fn a_stack_is_replaced_piece_by_piece() {
    let reader = Reader::follow("replacing-a-stack.md", Some(Mosquitto::start()));
    assert_eq!(reader.gateway.values("hall", "temperature"), [21.5, 21.7]);
}

#[test]
fn the_reports_are_as_shown() {
    let reader = Reader::follow("reports.md", None);
    assert_eq!(reader.run("cat 2025.csv freezer.csv").lines().count(), 11);
}

#[test]
#[ignore = "needs curl"]
fn the_sums_for_sizing_are_right() {
    Reader::follow("sizing.md", None);
    let guide = fs::read_to_string(docs().join("guides/sizing.md")).unwrap();
    let rows = guide
        .lines()
        .skip_while(|line| !line.starts_with("| Site"))
        .skip(2)
        .take_while(|line| !line.is_empty());
    for cells in rows.map(|row| Vec::from_iter(row.split('|').map(str::trim))) {
        let number =
            |text: &str| text.split(' ').next().unwrap().replace(',', "").parse().unwrap_or(1.0);
        let seconds: f64 = number(cells[4]) * if cells[4].contains("minute") { 60.0 } else { 1.0 };
        let gigabytes =
            number(cells[2]) * number(cells[3]) * 2.0 * 365.0 * 86_400.0 / seconds / 1e9;
        assert!((number(cells[5]) / gigabytes - 1.0).abs() < 0.15, "{cells:?}: {gigabytes}");
    }
}

#[test]
fn every_link_of_the_manual_leads_to_a_file_and_a_heading() {
    let folders = [docs().join(".."), docs(), docs().join("guides")];
    let pages = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path());
    let (links, mut broken) =
        (regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Vec::new());
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for page in pages.filter(|path| path.extension().is_some_and(|ending| ending == "md")) {
        for link in links.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if link[1].is_empty() {
                page.clone()
            } else {
                page.parent().unwrap().join(&link[1])
            };
            let has = |wanted: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !link.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
