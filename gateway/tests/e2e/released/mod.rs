//! What earlier releases kept in the catalog is all there after an upgrade.
//!
//! Each release ran with `--retention 20000d --max-rejects 4KiB`. It got a point, two tags, the token
//! `first` and the rejects `bad 1` to `bad 20`, with a restart among them, and wrote its backup. Its
//! folder is what a kill left after a changed tag, the token `second` and five more rejects.

use std::fs;
use std::ops::RangeInclusive;

use reqwest::Method;
use serde_json::json;

use crate::harness::Gateway;

/// Each release's folder and backup, and its token `first`.
const RELEASES: [(&[u8], &[u8], &str); 3] = [
    (
        include_bytes!("folder-0.1.0.tar"),
        include_bytes!("backup-0.1.0.tar"),
        "slt_5hiwzeflzdp4fr5hiofbypjzho2p",
    ),
    (
        include_bytes!("folder-0.2.0.tar"),
        include_bytes!("backup-0.2.0.tar"),
        "slt_f5snl3niqmxk7hwlgqq5msalxtam",
    ),
    (
        include_bytes!("folder-format-3.tar"),
        include_bytes!("backup-format-3.tar"),
        "slt_ijn2vkjpt5vcoo3t6v5k3nxfkskh",
    ),
];

/// Unpacks `archive`, which may be any tar of a data folder.
fn restored(archive: &[u8]) -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    let path = gateway.folder.path().join("archive.tar");
    fs::write(&path, archive).unwrap();
    let data = gateway.data();
    gateway.stdout(&["restore", path.to_str().unwrap(), "--data", data.to_str().unwrap()]);
    gateway
}

fn assert_holds(mut gateway: Gateway, token: &str, site: &str, rejects: RangeInclusive<u64>) {
    let moves = usize::from(!gateway.data().join("bulk").exists());
    for _ in ["upgraded", "after a kill"] {
        gateway.run();
        assert_eq!(gateway.values("boiler", "temp"), [21.5]);
        let tagged = gateway.json(&format!("/devices?tag=site:{site}"));
        assert_eq!(tagged["devices"][0]["tags"], json!({ "kind": "boiler", "site": site }));

        let payloads = gateway.rejects().into_iter().map(|mut reject| reject["payload"].take());
        let expected = rejects.clone().rev().map(|number| format!("bad {number}"));
        assert_eq!(Vec::from_iter(payloads), Vec::from_iter(expected));
        assert_eq!(gateway.json("/rejects")["evicted"], rejects.start() - 1);

        let tokens = gateway.text("/tokens");
        assert!(tokens.contains("first") && tokens.contains("second") == (site == "south"));
        let write = gateway.request(Method::POST, "/api/v1/devices/boiler/points");
        let sent = write.bearer_auth(token).body(r#"{"ts":1700000000,"temp":21.5}"#).send();
        assert_eq!(sent.unwrap().status(), 204);
        gateway.kill();
    }
    gateway.run();
    let ancient = r#"{"ts":"1970-01-02T00:00:00Z","temp":1}"#;
    let (_, problem) = gateway.call(Method::POST, "/devices/boiler/points?backfill", ancient);
    assert!(problem.contains("expired"), "{problem}");
    assert_eq!(gateway.log().matches("moving the catalog's bulk data").count(), moves);
    assert!(!gateway.data().join("damaged").exists());
    gateway.stdout(&["verify", "--data", gateway.data().to_str().unwrap()]);
}

#[test]
fn a_killed_folder_keeps_its_tags_tokens_rejects_and_retention() {
    for (folder, _, token) in RELEASES {
        assert_holds(restored(folder), token, "south", 12..=25);
    }
}

#[test]
fn so_does_a_backup() {
    for (_, backup, token) in RELEASES {
        assert_holds(restored(backup), token, "north", 6..=20);
    }
}
