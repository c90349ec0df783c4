//! TLS on every way in and out, with certificates that are made for each test.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use saltline_sdk::{Client, Error, ReadError, Reader, Timestamp, Tls};
use serde_json::json;
use tempfile::TempDir;

use super::{create, device_ids, refused};
use crate::harness::{Gateway, Port, TIMEOUT, http_client_trusting, saltline, wait_until};
use crate::mosquitto::Mosquitto;
use crate::websocket;

/// Its folder has `ca.pem`, and `NAME.pem` and `NAME.key` for the server, the devices `a` and `b`,
/// one that has `expired`, and one whose common name `..` is no device id.
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ca.pem"), issuer.pem()).unwrap();
        for (serial, name) in (1_u64..).zip(["server", "a", "b", "expired", ".."]) {
            let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
            params.distinguished_name.push(DnType::OrganizationName, "plant");
            params.distinguished_name.push(DnType::CommonName, name);
            params.serial_number = Some(serial.into());
            if name == "expired" {
                params.not_after = date_time_ymd(2020, 1, 1);
            }
            let key = KeyPair::generate().unwrap();
            let certificate = params.signed_by(&key, &*issuer).unwrap();
            fs::write(folder.path().join(format!("{name}.pem")), certificate.pem()).unwrap();
            fs::write(folder.path().join(format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        let authority = Self { issuer, folder };
        authority.revoke(&[]);
        authority
    }

    fn revoke(&self, serials: &[u64]) {
        let revoked = |&serial: &u64| RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: (serials.len() as u64 + 1).into(),
            issuing_distribution_point: None,
            revoked_certs: serials.iter().map(revoked).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        fs::write(self.path("crl.pem"), list.signed_by(&*self.issuer).unwrap().pem().unwrap())
            .unwrap();
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn trust(&self) -> Tls {
        Tls::with_ca(self.issuer.pem()).unwrap()
    }

    fn identify(&self, tls: Tls, name: &str) -> Tls {
        let read = |kind| fs::read(self.path(&format!("{name}.{kind}"))).unwrap();
        tls.identity(read("pem"), read("key")).unwrap()
    }
}

struct Secured {
    gateway: Gateway,
    authority: Authority,
    ports: [Port; 2],
}

impl Secured {
    fn start() -> Self {
        let (authority, ports) = (Authority::new(), [Port::reserve(), Port::reserve()]);
        let gateway = Gateway::start_with(&[
            &format!("--mqtts={}", ports[0].address()),
            &format!("--https={}", ports[1].address()),
            &format!("--tls-cert={}", authority.path("server.pem")),
            &format!("--tls-key={}", authority.path("server.key")),
            &format!("--tls-client-ca={}", authority.path("ca.pem")),
            &format!("--tls-client-crl={}", authority.path("crl.pem")),
        ]);
        Self { gateway, authority, ports }
    }

    fn mqtts(&self) -> String {
        format!("mqtts://{}", self.ports[0].address())
    }

    fn https(&self) -> String {
        format!("https://{}", self.ports[1].address())
    }
}

fn send(client: &Client, device: &str, timeout: Duration) -> Result<(), Error> {
    client.write_point(device, Timestamp::now(), [("v", 1)]).unwrap();
    client.flush_blocking(timeout)
}

#[test]
fn the_sdk_its_reader_and_the_commands_speak_tls_and_check_the_gateway() {
    let secured = Secured::start();
    let Secured { gateway, authority, ports } = &secured;
    let _silent = ports.each_ref().map(|port| TcpStream::connect(port.address()).unwrap());
    let token = create(gateway, "--admin");
    let open =
        |tls| Client::builder(secured.mqtts()).token(&token).tls(tls).open_in_memory().unwrap();
    let client = open(authority.trust());
    for step in 0..5000 {
        client
            .write_point(
                "a",
                Timestamp::now() - Duration::from_millis(step),
                [("v", fastrand::f64())],
            )
            .unwrap();
    }
    client.flush_blocking(TIMEOUT).unwrap();
    let reader = |tls| Reader::with_tls(secured.https(), &tls).unwrap().with_token(&token);
    assert_eq!(
        reader(authority.trust()).last_hour_blocking("a").unwrap().len(),
        gateway.points("a").len()
    );
    let devices = ["devices", "--url", &secured.https(), "--token", &token, "--ca"];
    assert!(
        gateway.stdout(&[&devices[..], &[&authority.path("ca.pem")]].concat()).contains("\na ")
    );

    let stranger = Authority::new();
    assert!(
        !gateway.command(&[&devices[..], &[&stranger.path("ca.pem")]].concat()).status.success()
    );
    let answer = reader(stranger.trust()).latest_blocking("a");
    assert!(matches!(answer, Err(ReadError::Connection(cause)) if cause.contains("certificate")));
    let client = open(stranger.trust());
    wait_until("the SDK names the cause", || {
        send(&client, "b", Duration::from_millis(200))
            .unwrap_err()
            .to_string()
            .contains("certificate")
    });
}

#[test]
fn a_certificate_writes_its_own_device_until_it_is_revoked() {
    let secured = Secured::start();
    let Secured { gateway, authority, .. } = &secured;
    let own = authority.identify(authority.trust(), "a");
    let client = Client::builder(secured.mqtts()).tls(own.clone()).open_in_memory().unwrap();
    send(&client, "a", TIMEOUT).unwrap();
    let post = |tls: &Tls, device: &str, origin: Option<&str>| {
        let url = format!("{}/api/v1/devices/{device}/points", secured.https());
        let request = http_client_trusting(tls).post(url).body(r#"{"v":1}"#);
        let request = origin.iter().fold(request, |request, page| request.header("origin", *page));
        request.send().ok().map(|response| response.status().as_u16())
    };
    assert_eq!([post(&own, "a", None), post(&own, "b", None)], [Some(204), Some(403)]);
    assert_eq!(post(&own, "a", Some("https://page.example")), Some(401));
    assert_eq!(post(&authority.trust(), "a", None), Some(401));
    assert_eq!(post(&Authority::new().identify(authority.trust(), "b"), "b", None), None);
    assert_eq!(device_ids(&gateway.json("/devices")), json!(["a"]));

    assert_eq!(gateway.json("/status")["mqtt_connections"], 1);
    authority.revoke(&[2]);
    wait_until("its connection ends", || gateway.json("/status")["mqtt_connections"] == 0);
    assert_eq!(post(&own, "a", None), None);
    let (ca, cert, key) =
        (authority.path("ca.pem"), authority.path("b.pem"), authority.path("b.key"));
    gateway.stdout(&[
        "write",
        "b",
        "v=1",
        "--url",
        &secured.https(),
        "--ca",
        &ca,
        "--cert",
        &cert,
        "--key",
        &key,
    ]);
}

#[test]
fn a_failed_handshake_is_counted_and_logged_with_its_cause() {
    let (secured, stranger) = (Secured::start(), Authority::new());
    let Secured { gateway, authority, ports } = &secured;
    authority.revoke(&[2]);
    wait_until("the list is read", || gateway.log().contains("reloaded"));
    ports.iter().for_each(|port| drop(TcpStream::connect(port.address()).unwrap()));
    let is_logged = |words: &str| {
        gateway.log().lines().any(|line| line.contains(words) && line.contains("peer=127.0.0.1:"))
    };
    for (tls, words) in [
        (authority.identify(authority.trust(), "a"), "has been revoked"),
        (authority.identify(authority.trust(), "expired"), "has expired"),
        (authority.identify(authority.trust(), ".."), "common name"),
        (stranger.identify(authority.trust(), "b"), "not from an authority"),
        (stranger.trust(), "does not trust the gateway's certificate"),
    ] {
        let answer = http_client_trusting(&tls).post(secured.https() + "/write").send();
        assert!(!answer.is_ok_and(|answer| answer.status().is_success()));
        wait_until(words, || is_logged(words));
    }
    for (port, bytes, words) in [
        (&ports[0], &b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0"[..], "does not speak TLS"),
        (&gateway.mqtt, b"\x16\x03\x01\x02\0\x01", "uses TLS on a port without"),
    ] {
        TcpStream::connect(port.address()).unwrap().write_all(bytes).unwrap();
        wait_until(words, || is_logged(words));
    }
    let counts = |protocol| {
        ["certificate", "tls", "protocol"].map(|cause| refused(gateway, protocol, cause))
    };
    assert_eq!(["http", "mqtt"].map(counts), [[4, 1, 0], [0, 1, 1]]);
}

#[test]
fn a_new_certificate_is_taken_without_a_restart_and_half_of_one_is_not() {
    let (secured, new) = (Secured::start(), Authority::new());
    let Secured { gateway, authority: old, .. } = &secured;
    let answers = |authority: &Authority| {
        http_client_trusting(&authority.trust()).get(secured.https() + "/healthz").send().is_ok()
    };
    let builder = Client::builder(secured.mqtts()).tls(old.identify(old.trust(), "a"));
    let connected = builder.open_in_memory().unwrap();
    send(&connected, "a", TIMEOUT).unwrap();

    fs::copy(new.path("server.pem"), old.path("server.pem")).unwrap();
    wait_until("the mismatch is reported", || gateway.log().contains("keeping the TLS files"));
    assert!(answers(old) && !answers(&new));
    fs::copy(new.path("server.key"), old.path("server.key")).unwrap();
    wait_until("the new certificate is shown", || answers(&new));
    assert!(!answers(old));
    send(&connected, "a", TIMEOUT).unwrap();
}

#[test]
fn tls_settings_that_cannot_work_stop_the_start() {
    let authority = Authority::new();
    for (flags, fault) in [
        ("--https 127.0.0.1:0", "needs --tls-cert"),
        ("--tls-cert server.pem --tls-key server.key", "no TLS listener"),
        ("--https 127.0.0.1:0 --tls-cert server.pem --tls-key a.key", "cannot be used together"),
        ("--https 127.0.0.1:0 --tls-cert a.key --tls-key a.key", "tls_cert is not a PEM"),
    ] {
        let mut command = saltline();
        command.args(["serve", "--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
        let output =
            command.args(flags.split(' ')).current_dir(&authority.folder).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(fault), "{output:?}");
    }
}

#[test]
#[ignore = "needs mosquitto_pub"]
fn mosquitto_pub_logs_in_over_tls() {
    let secured = Secured::start();
    let token = create(&secured.gateway, "--device b");
    let publish = |flags: &str| {
        let port = secured.ports[0].number;
        let flags = format!(
            "-h 127.0.0.1 -p {port} --cafile ca.pem -q 1 -t v1/devices/me/telemetry -m {{\"v\":1}} {flags}"
        );
        let mut command = Command::new("mosquitto_pub");
        command
            .args(flags.split(' '))
            .current_dir(&secured.authority.folder)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(publish(&format!("-V 31 -u {token}")), Some(0));
    assert_eq!(publish(&format!("-V 311 -u b -P {token}")), Some(0));
    assert_eq!(publish("-V 5 --cert a.pem --key a.key -u anyone"), Some(0));
    assert_eq!([publish("-V 311 -u b -P wrong"), publish("-V 311")], [Some(4), Some(5)]);
    assert_eq!(["a", "b"].map(|device| secured.gateway.points(device).len()), [1, 2]);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_gateway_and_the_sdk_meet_at_a_broker_over_tls() {
    let (authority, mut broker) = (Authority::new(), Mosquitto::stopped());
    let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map(|name| authority.path(name));
    broker.run(&format!("allow_anonymous true\ncafile {ca}\ncertfile {cert}\nkeyfile {key}"));
    let url = format!("mqtts://{}", broker.port.address());
    let gateway = Gateway::start_with(&["--subscribe", &url, "--subscribe-ca", &ca]);
    let client = Client::builder(&url).tls(authority.trust()).open_in_memory().unwrap();
    send(&client, "a", TIMEOUT).unwrap();
    assert_eq!(gateway.points("a").len(), 1);

    let stranger = Authority::new();
    let mut wary =
        Gateway::stopped(&["--subscribe", &url, "--subscribe-ca", &stranger.path("ca.pem")]);
    wary.run_until("/healthz");
    wait_until("it refuses the broker", || wary.log().contains("certificate"));
}

#[test]
#[ignore = "needs python3 with paho-mqtt"]
fn paho_speaks_mqtt_over_a_secure_websocket() {
    let Secured { gateway, authority, ports } = &Secured::start();
    let token = create(gateway, "--prefix MQTT");
    websocket::run_paho(
        gateway,
        &[&ports[1].number.to_string(), &token, &authority.path("ca.pem")],
    );
}

#[test]
fn a_certificate_lets_in_no_websocket_of_another_sites_page() {
    let secured = Secured::start();
    let config = secured.authority.identify(secured.authority.trust(), "a").config();
    for (origin, code) in [(secured.https(), 0), ("https://elsewhere.example".into(), 5)] {
        let tls = rustls::ClientConnection::new(config.clone(), "127.0.0.1".try_into().unwrap());
        let address = secured.ports[1].address();
        let mut stream =
            rustls::StreamOwned::new(tls.unwrap(), TcpStream::connect(&address).unwrap());
        let headers = format!("sec-websocket-protocol: mqtt\r\norigin: {origin}\r\n");
        websocket::upgrade(&mut stream, &address, &headers);
        assert_eq!(websocket::log_in(&mut stream), code);
    }
}
