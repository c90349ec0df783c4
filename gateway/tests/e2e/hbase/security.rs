//! Clusters that demand TLS or Kerberos.

use std::thread;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{gateway_on, refusal};
use crate::harness::Gateway;

/// Frames of several megabytes go both ways, which is far more than one TLS record or SASL buffer.
fn stores_and_reads(gateway: &Gateway, device: &str) {
    let texts = Vec::from_iter((0..150).map(|number| format!("{number:05}").repeat(4_000)));
    let points =
        texts.iter().zip(1_700_000_000..).map(|(text, ts)| json!({ "ts": ts, "text": text }));
    gateway.write(device, &Value::from_iter(points).to_string());
    assert!(gateway.values(device, "text") == texts);
}

/// An address, the gateway's environment, and what its error must say.
type Refusal<'a> = (String, &'a [(&'a str, String)], &'a str);

/// Side by side, since a gateway tries for ten seconds.
fn all_refused(cases: &[Refusal]) {
    thread::scope(|scope| {
        for (engine, variables, cause) in cases {
            scope.spawn(move || {
                let error = refusal(engine, variables);
                assert!(error.contains(cause), "{engine}: {error}");
            });
        }
    });
}

#[test]
#[ignore = "needs Java 17, Maven and openssl, to start HBase"]
fn tls_needs_both_certificates_to_be_right() {
    let cluster = Cluster::start(&["--tls"]);
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| cluster.file(name));
    let table = format!("{}/secured?regions=2", cluster.url());
    stores_and_reads(&gateway_on(&format!("{table}&tls={ca}&cert={cert}&key={key}")), "a");
    all_refused(&[
        (table.clone(), &[], "does it want TLS?"),
        (format!("{table}&tls={ca}"), &[], "alert"),
        (format!("{table}&tls={cert}&cert={cert}&key={key}"), &[], "UnknownIssuer"),
        (format!("{table}&tls={ca}x"), &[], "cannot read"),
    ]);
}

#[test]
#[cfg(not(feature = "kerberos"))]
fn a_build_without_kerberos_says_so() {
    let error = refusal("hbase://127.0.0.1:1/t?kerberos=hbase/_HOST", &[]);
    assert!(error.contains("--features kerberos"), "{error}");
}

#[test]
#[cfg(feature = "kerberos")]
#[ignore = "needs Java 17, Maven and MIT Kerberos, to start HBase"]
fn kerberos_works_at_each_level_and_outlasts_its_tickets() {
    let cluster = Cluster::start(&["--kerberos"]);
    // The principal has the servers' name, so the address must too.
    let table = format!("{}/secured?regions=2", cluster.url().replace("127.0.0.1", "localhost"));
    let secured = format!("{table}&kerberos=hbase/_HOST@TEST.LOCAL");
    let login = |name: &str| {
        let (settings, keytab) =
            (cluster.file("krb5.conf"), cluster.file(&format!("{name}.keytab")));
        [
            ("KRB5_CONFIG", settings),
            ("KRB5_CLIENT_KTNAME", keytab),
            ("KRB5CCNAME", "MEMORY:".into()),
        ]
    };
    let start = |name: &str, level: &str| {
        let mut gateway = Gateway::stopped(&[]);
        gateway.engine = format!("{secured}{level}");
        gateway.variables.extend(login(name));
        gateway.run();
        gateway
    };
    let brief = start("brief", "");
    stores_and_reads(&brief, "before");
    for level in ["authentication", "integrity", "privacy"] {
        stores_and_reads(&start("saltline", &format!("&protection={level}")), level);
    }
    all_refused(&[
        (table.clone(), &[], "add kerberos=PRINCIPAL"),
        (secured.clone(), &login("nobody"), "no ticket for hbase/localhost@TEST.LOCAL"),
        (
            format!("{table}&kerberos=other/_HOST"),
            &login("saltline"),
            "not found in Kerberos database",
        ),
    ]);

    // Those took longer than a ticket of `brief` lasts. Its open connections go on, and new ones need a new ticket.
    stores_and_reads(&brief, "during");
    cluster.kill("master");
    cluster.revive();
    stores_and_reads(&brief, "after");
    let requests = std::fs::read_to_string(cluster.file("kdc.log")).unwrap();
    let logins = requests.lines().filter(|line| {
        line.contains("AS_REQ") && line.contains("ISSUE") && line.contains("brief@")
    });
    assert!(logins.count() >= 2, "{requests}");
}
