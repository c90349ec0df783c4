//! What a gateway without tokens still guards.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use reqwest::Method;

use super::{call, create, guarded, refused};
use crate::harness::{Gateway, Process, saltline};

const PROXY_HEADERS: [&str; 12] = [
    "Forwarded",
    "X-Forwarded-For",
    "X-Forwarded-Proto",
    "X-Forwarded-Host",
    "X-Original-Forwarded-For",
    "X-Real-IP",
    "Via",
    "CF-Connecting-IP",
    "True-Client-IP",
    "Fly-Client-IP",
    "X-Envoy-External-Address",
    "Tailscale-User-Login",
];

#[test]
fn a_proxy_reaches_an_open_gateway_only_with_auth_open() {
    let write = |gateway: &Gateway, header: &str| {
        let request = gateway.request(Method::POST, "/write").header(header, "192.0.2.1");
        let request = request.bearer_auth(gateway.admin_token().unwrap_or_default());
        let response = request.body("m v=1").send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    };
    let unaware = Gateway::start();
    for header in PROXY_HEADERS {
        let (status, problem) = write(&unaware, header);
        let words = [&header.to_lowercase(), "--auth required", "--auth open"];
        assert!(status == 403 && words.iter().all(|word| problem.contains(word)), "{problem}");
    }
    assert!(unaware.points("m").is_empty());
    assert_eq!(refused(&unaware, "http", "proxy"), 12);
    assert_eq!(write(&unaware, "X-Request-Id").0, 204);

    for gateway in [Gateway::start_with(&["--auth", "open"]), guarded()] {
        assert_eq!(PROXY_HEADERS.map(|header| write(&gateway, header).0), [204; 12]);
    }
}

#[test]
fn making_a_token_takes_the_admin_token_on_an_open_gateway_too() {
    for flags in [&[][..], &["--auth", "open"]] {
        let gateway = Gateway::start_with(flags);
        let (admin, reader) = (gateway.admin_token().unwrap(), create(&gateway, "--read"));
        let make =
            |token: &str| call(&gateway, token, "POST /api/v1/tokens", r#"{"kind":"admin"}"#);
        assert_eq!(["", "wrong", &reader, &admin].map(|token| make(token).0), [401, 401, 403, 201]);
        assert!(make("").1.contains("admin-token"));
        let by_name = format!("localhost:{}", gateway.http.number);
        gateway.stdout(&["token", "create", "--read", "--url", &by_name]);
        assert_eq!(gateway.stdout(&["token", "list"]).lines().count(), 5);

        let (status, answer) = call(&gateway, "", "GET /api/v1/admin-file", "");
        assert!(status == 200 && !answer.contains(&admin[4..]), "{answer}");
        let proxied = gateway.request(Method::GET, "/api/v1/admin-file").header("Via", "1.1 p");
        assert!(!proxied.send().unwrap().text().unwrap().contains("folder"));
    }
}

#[test]
fn the_admin_token_is_not_sent_to_a_tunnel_that_passes_on_the_proof() {
    let gateway = guarded();
    let data = gateway.data().display().to_string();
    for flags in [&[][..], &["--data", &data]] {
        let tunnel = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = saltline();
        command.args(["token", "list", "--url", &tunnel.local_addr().unwrap().to_string()]);
        let mut client = Process(command.args(flags).stderr(Stdio::piped()).spawn().unwrap());
        for _ in 0..2 {
            let (mut stream, mut head) = (tunnel.accept().unwrap().0, [0; 2048]);
            let length = stream.read(&mut head).unwrap();
            let head = str::from_utf8(&head[..length]).unwrap();
            assert!(!head.contains("slt_"), "{head}");
            let (status, body) = call(&gateway, "", head.split_once(" HTTP/").unwrap().0, "");
            write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
        assert!(!client.wait().success());
        let said = std::io::read_to_string(client.0.stderr.take().unwrap()).unwrap();
        assert!(
            said.contains("SALTLINE_TOKEN") && said.contains("not itself the gateway"),
            "{said}"
        );
    }
}
