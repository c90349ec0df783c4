//! The continuous backup, in a folder and on S3.

mod seaweed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::seaweed::Seaweed;
use crate::harness::{Gateway, saltline, wait_until};

struct Target {
    url: String,
    variables: Vec<(&'static str, String)>,
}

impl Target {
    fn folder() -> (Self, TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (
            Self {
                url: format!("file://{}/backup", folder.path().display()),
                variables: Vec::new(),
            },
            folder,
        )
    }

    fn path(&self) -> &Path {
        self.url.strip_prefix("file://").unwrap().as_ref()
    }

    /// One that is not running yet.
    fn gateway(&self) -> Gateway {
        let mut gateway = Gateway::stopped(&["--backup-to", &self.url]);
        (gateway.engine, gateway.variables) = ("embedded".into(), self.variables.clone());
        gateway
    }

    fn restore_into(&self, gateway: &Gateway, flags: &[&str]) -> Output {
        let mut command = saltline();
        command
            .envs(self.variables.clone())
            .args(["restore", &self.url, "--data"])
            .arg(gateway.data());
        command.args(flags).output().unwrap()
    }

    /// A running gateway on what a restore gives, with no backup of its own.
    fn restored(&self, flags: &[&str]) -> Gateway {
        let mut gateway = self.gateway();
        gateway.arguments.clear();
        let output = self.restore_into(&gateway, flags);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        gateway.run();
        gateway
    }
}

/// By the gateway's own word, which the tests then check.
fn wait_until_sent(gateway: &Gateway) {
    let began = std::time::Instant::now();
    // The metric is itself a moment old.
    let is_sent = || gateway.metric("backup_lag_seconds") + 1.5 < began.elapsed().as_secs_f64();
    wait_until("the backup has caught up", || gateway.log().contains("is current") && is_sent());
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut all = Vec::from_iter(
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }),
    );
    all.sort();
    all
}

fn survives_a_lost_disk_and_undoes_a_delete(target: &Target) {
    let mut gateway = target.gateway();
    gateway.run();
    gateway.write("a", r#"[{"ts":1700000000,"v":1},{"ts":1700000001,"v":2}]"#);
    gateway.stdout(&["tag", "a", "site=north"]);
    gateway.call(Method::POST, "/devices/a/points", "broken");
    let token =
        |gateway: &Gateway| gateway.stdout(&["token", "create", "--read"]).trim().to_owned();
    let (kept, revoked) = (token(&gateway), token(&gateway));
    wait_until_sent(&gateway);
    gateway.write("a", r#"{"ts":1700000002,"v":3}"#);
    let before = now();
    gateway.stdout(&["delete", "a"]);
    gateway.stdout(&["token", "revoke", &revoked]);
    gateway.write("b", r#"{"v":4}"#);
    wait_until_sent(&gateway);
    gateway.kill();

    let mut latest = target.restored(&[]);
    assert_eq!((latest.points("a"), latest.values("b", "v")), (vec![], vec![json!(4)]));
    latest.stop();
    latest.arguments = ["--auth", "required"].map(Into::into).into();
    latest.run();
    for (token, is_good) in [(&kept, true), (&revoked, false)] {
        assert_eq!(latest.command(&["devices", "--token", token]).status.success(), is_good);
    }
    let earlier = target.restored(&["--at", &before]);
    assert_eq!(
        (earlier.values("a", "v"), earlier.points("b")),
        ([1, 2, 3].map(Value::from).into(), vec![])
    );
    assert_eq!(
        (earlier.json("/devices/a/tags"), earlier.rejects().len()),
        (json!({ "site": "north" }), 1)
    );
    let output = target.restore_into(&target.gateway(), &["--at", "2020-01-01T00:00Z"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("goes back only to"));
}

/// Each round is killed while it sends. Whatever has arrived must be the store as it once was.
fn survives_kills(target: &Target) {
    let (mut gateway, mut written, mut known) = (target.gateway(), 0, 0);
    let mut write = |gateway: &Gateway| {
        gateway.write(
            "a",
            &json!({ "ts": 1_700_000_000 + written, "n": written, "text": noise(200_000) })
                .to_string(),
        );
        written += 1;
        written
    };
    let restored_count = || {
        let answer = target.restored(&[]).json("/devices/a/points?from=0&order=asc&metric=n");
        let numbers = Vec::from_iter(
            answer["points"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["metrics"]["n"].as_i64().unwrap()),
        );
        assert!(numbers.iter().copied().eq(0..numbers.len() as i64), "{numbers:?}");
        numbers.len() as i64
    };
    gateway.run();
    write(&gateway);
    wait_until_sent(&gateway);
    for round in 0..6 {
        // So much is sent at once, and what a kill holds back becomes the next start's generation.
        let sent = gateway.metric("backup_sent_bytes_total");
        (0..21 + round).for_each(|_| _ = write(&gateway));
        if round % 3 == 2 {
            wait_until("some is sent", || gateway.metric("backup_sent_bytes_total") > sent + 1e6);
        }
        gateway.kill();
        gateway.run();
        if round % 2 == 0 {
            wait_until("a part is sent", || gateway.metric("backup_sent_bytes_total") > 1e3);
            gateway.kill();
            let count = restored_count();
            assert!(count >= known.max(1));
            known = count;
            gateway.run();
        }
    }
    // Once the generation is whole, the last write can only arrive as a change.
    wait_until_sent(&gateway);
    let all = write(&gateway);
    wait_until_sent(&gateway);
    gateway.kill();
    assert_eq!(restored_count(), all);
}

fn has_one_writer(target: &Target) {
    let mut first = target.gateway();
    first.run();
    first.write("a", r#"{"v":1}"#);
    wait_until_sent(&first);
    assert!(target.gateway().refused_start().contains("the backup of another data folder"));

    let mut second = target.gateway();
    assert!(target.restore_into(&second, &[]).status.success());
    second.run();
    second.write("a", r#"{"v":2}"#);
    wait_until("it says so", || second.log().contains("another gateway is writing"));
    first.write("a", r#"{"v":3}"#);
    wait_until_sent(&first);
    assert_eq!(target.restored(&[]).values("a", "v"), [1, 3]);

    // One that was only paused finds that it has been replaced.
    first.signal(Signal::STOP);
    wait_until_sent(&second);
    first.signal(Signal::CONT);
    first.write("a", r#"{"v":4}"#);
    wait_until("it has noticed", || first.log().contains("another gateway"));
    second.write("a", r#"{"v":5}"#);
    first.kill();
    second.stop();
    assert_eq!(target.restored(&[]).values("a", "v"), [1, 2, 5]);
}

#[test]
fn a_folder_survives_a_lost_disk_and_undoes_a_delete() {
    let (target, _folder) = Target::folder();
    survives_a_lost_disk_and_undoes_a_delete(&target);
}

#[test]
fn a_folder_survives_kills() {
    let (target, _folder) = Target::folder();
    survives_kills(&target);
}

#[test]
fn a_folder_has_one_writer() {
    let (target, _folder) = Target::folder();
    has_one_writer(&target);
}

#[test]
#[ignore = "needs SeaweedFS"]
fn s3_does_the_same_and_an_outage_holds_up_no_write() {
    let server = Seaweed::start();
    let target = |name: &str| Target {
        url: format!("s3://backups/site one/{name}"),
        variables: server.variables(),
    };
    std::thread::scope(|scope| {
        scope.spawn(|| survives_a_lost_disk_and_undoes_a_delete(&target("a")));
        scope.spawn(|| survives_kills(&target("b")));
        scope.spawn(|| has_one_writer(&target("c")));
    });
    let target = target("d");
    let mut gateway = target.gateway();
    gateway.run();
    wait_until_sent(&gateway);
    server.signal(Signal::STOP);
    let mut written = 0;
    wait_until("the lag shows", || {
        gateway.write("a", r#"{"v":1}"#);
        written += 1;
        gateway.metric("backup_lag_seconds") > 6.0
    });
    server.signal(Signal::CONT);
    wait_until_sent(&gateway);
    gateway.kill();
    assert_eq!(target.restored(&[]).points("a").len(), written);

    let mut plain = target.gateway();
    plain.variables.retain(|(name, _)| *name != "AWS_SECRET_ACCESS_KEY");
    assert!(plain.refused_start().contains("AWS_SECRET_ACCESS_KEY"));
}

#[test]
fn a_folder_that_is_away_for_long_is_caught_up_by_a_generation() {
    let (target, folder) = Target::folder();
    let mut gateway = target.gateway();
    gateway.run();
    wait_until_sent(&gateway);
    let aside = folder.path().join("aside");
    fs::rename(target.path(), &aside).unwrap();
    fs::write(target.path(), "").unwrap();
    // More than can wait in memory.
    let mut written = 0;
    while written < 110 {
        gateway.write("a", &json!({ "n": written, "text": noise(1_000_000) }).to_string());
        written += 1;
    }
    wait_until("the lag shows", || {
        gateway.metric("backup_lag_seconds") > 5.0 && gateway.metric("backup_failures_total") > 0.0
    });
    fs::remove_file(target.path()).unwrap();
    fs::rename(&aside, target.path()).unwrap();
    wait_until_sent(&gateway);
    assert_eq!(gateway.log().matches("is current").count(), 2);
    gateway.kill();
    assert_eq!(target.restored(&[]).json("/devices/a/count?from=0")["points"], written);
}

#[test]
#[cfg(target_os = "linux")]
fn the_mount_point_of_a_missing_disk_does_not_pass_for_the_backup() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), tempfile::tempdir_in("/dev/shm").unwrap());
    let mount_point = folder.path().join("usb");
    let mount = || std::os::unix::fs::symlink(disk.path(), &mount_point).unwrap();
    let url = format!("file://{}/backup", mount_point.display());
    let target = Target { url, variables: Vec::new() };
    mount();
    let mut gateway = target.gateway();
    gateway.run();
    wait_until_sent(&gateway);
    gateway.stop();

    fs::remove_file(&mount_point).unwrap();
    gateway.run();
    gateway.write("a", r#"{"v":1}"#);
    wait_until("the log says why", || gateway.log().contains("mount that disk"));
    assert!(!mount_point.exists() && gateway.metric("backup_failures_total") > 0.0);
    mount();
    wait_until_sent(&gateway);
    gateway.stop();
    assert_eq!(target.restored(&[]).values("a", "v"), [1]);
}

#[test]
fn only_what_is_new_is_sent_and_old_generations_expire() {
    let (target, _folder) = Target::folder();
    let mut gateway = target.gateway();
    gateway.run();
    gateway.write("old", &json!({ "text": noise(1_000_000) }).to_string());
    gateway.stop();
    gateway.run();
    gateway.stop();
    gateway.run();
    gateway.write("new", r#"{"v":1}"#);
    wait_until_sent(&gateway);
    assert!(gateway.metric("backup_sent_bytes_total") < 50_000.0);

    let strangers = ["notes.txt", "parts/notes.txt"].map(|name| target.path().join(name));
    strangers.iter().for_each(|path| fs::write(path, "mine").unwrap());
    gateway.stdout(&["delete", "old"]);
    gateway.stop();
    gateway.arguments.extend(["--backup-keep", "2s"].map(Into::into));
    gateway.run();
    let size = || {
        files(target.path())
            .iter()
            .filter_map(|path| Some(fs::metadata(path).ok()?.len()))
            .sum::<u64>()
    };
    wait_until("the deleted text has left the backup", || size() < 100_000);
    gateway.stop();
    assert!(strangers.iter().all(|path| path.exists()));
    assert_eq!(target.restored(&[]).values("new", "v"), [1]);
}

#[test]
fn damage_in_the_backup_is_named_and_leaves_no_folder_that_looks_whole() {
    let (target, _folder) = Target::folder();
    let mut gateway = target.gateway();
    gateway.run();
    for value in 1..=3 {
        wait_until_sent(&gateway);
        gateway.write("a", &json!({ "v": value }).to_string());
    }
    gateway.stop();
    let refusal = || {
        let copy = target.gateway();
        let output = target.restore_into(&copy, &[]);
        assert!(!output.status.success() && files(&copy.data()).is_empty());
        String::from_utf8(output.stderr).unwrap()
    };
    let changes = files(&target.path().join("changes"));
    fs::remove_file(&changes[changes.len() - 2]).unwrap();
    let cause = refusal();
    let whole_until = cause.split_once("--at ").unwrap().1.split_once(": ").unwrap().0;
    assert_eq!(target.restored(&["--at", whole_until]).values("a", "v"), [1]);

    fs::write(&files(&target.path().join("parts"))[0], "other").unwrap();
    assert!(refusal().contains("it is damaged"));
    fs::write(&files(&target.path().join("generations"))[0], [2]).unwrap();
    assert!(refusal().contains("has backup format 2"));
}
