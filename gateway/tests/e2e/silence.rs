//! Clients give up on a gateway that is silent, and wait for one that is at work.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use saltline_sdk::{ReadError, Reader, Tls};
use serde_json::json;

use crate::harness::{Gateway, Process, saltline, wait_until};

const SILENT: &str = "did not answer for";

fn client(url: &str, timeout: &str, arguments: &str) -> Command {
    let mut command = saltline();
    command.env("SALTLINE_URL", url).env("SALTLINE_TIMEOUT", timeout).args(arguments.split(' '));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What a command that must fail has said.
fn failure(mut process: Process) -> String {
    process.0.stdout.take().map(|mut out| std::io::copy(&mut out, &mut std::io::sink()));
    assert!(!process.wait().success());
    std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap()
}

#[test]
fn every_command_and_the_reader_give_up_on_a_stopped_gateway() {
    let gateway = Gateway::start();
    std::fs::write(gateway.folder.path().join("a.csv"), "ts,v\n2025-03-01T00:00:00Z,1\n").unwrap();
    std::fs::write(gateway.folder.path().join("a.lp"), "m v=1 1700000000000000000\n").unwrap();
    gateway.signal(Signal::STOP);
    let commands = "write a v=1;query a;query a --follow;query a --chart;latest a;devices;aggregate a;\
                    tag a k=v;export a -o out.csv;import a.csv --device a;import a.lp;delete a;\
                    backup b.tar;rejects;rejects replay;token list;token create --read";
    let start = |arguments| {
        let mut command = client(&gateway.url(), "1s", arguments);
        (arguments, Process(command.current_dir(gateway.folder.path()).spawn().unwrap()))
    };
    for (arguments, process) in commands.split(';').map(start).collect::<Vec<_>>() {
        let said = failure(process);
        assert!(said.contains(SILENT), "{arguments}: {said}");
    }

    let https = format!("https://{}", gateway.http.address());
    let over_tls = Reader::with_tls(https, &Tls::trusting_no_one().unwrap());
    for reader in [Reader::new(gateway.url()), over_tls] {
        let answer = reader.unwrap().with_timeout(Duration::from_secs(1)).latest_blocking("a");
        assert!(
            matches!(&answer, Err(ReadError::Connection(cause)) if cause.contains(SILENT)),
            "{answer:?}"
        );
    }
}

#[test]
fn a_gateway_that_stops_in_the_middle_of_an_answer_is_given_up() {
    let gateway = Gateway::start();
    // Far more than the sockets between hold.
    let point = json!({ "text": "x".repeat(1 << 19) }).to_string();
    (0..48).for_each(|_| gateway.write("long", &point));
    gateway.write("quiet", r#"{"v":1}"#);
    let processes = ["query long --format json", "query quiet --follow"].map(|arguments| {
        let mut process = Process(client(&gateway.url(), "3s", arguments).spawn().unwrap());
        process.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        process
    });
    gateway.signal(Signal::STOP);
    for said in processes.map(failure) {
        assert!(said.contains(SILENT), "{said}");
    }
}

#[test]
fn a_quiet_stream_outlasts_the_timeout_even_while_it_fills_the_gateway() {
    let gateway = Gateway::start_with(&["--max-http-requests", "2"]);
    gateway.write("a", r#"{"v":1}"#);
    let follow = client(&gateway.url(), "3s", "query a --follow --format json").spawn();
    let mut follow = Process(follow.unwrap());
    let mut lines = BufReader::new(follow.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains(r#""v":1"#));

    let mut admitted = None;
    wait_until("a slow write holds the other place", || {
        let (mut writer, mut status) =
            (TcpStream::connect(gateway.http.address()).unwrap(), [0; 12]);
        let headers = "Expect: 100-continue\r\nContent-Length: 7";
        write!(writer, "POST /api/v1/devices/a/points HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        admitted.insert(writer).read_exact(&mut status).unwrap();
        status.ends_with(b"100")
    });
    std::thread::sleep(Duration::from_secs(5));
    admitted.as_ref().unwrap().write_all(br#"{"v":2}"#).unwrap();
    assert!(lines.next().unwrap().contains(r#""v":2"#));
}

/// A load balancer that loses its first request, and passes the others on to `gateway`.
fn losing_the_first_request(listener: &TcpListener, gateway: &str, client: &mut Process) {
    let _lost = listener.accept().unwrap();
    listener.set_nonblocking(true).unwrap();
    wait_until("the client gives up", || {
        if let Ok((mut asker, _)) = listener.accept() {
            asker.set_nonblocking(false).unwrap();
            let (mut behind, mut head) = (TcpStream::connect(gateway).unwrap(), [0; 1024]);
            let length = asker.read(&mut head).unwrap_or_default();
            behind.write_all(&head[..length]).unwrap();
            let _ = std::io::copy(&mut behind, &mut asker);
        }
        client.0.try_wait().unwrap().is_some()
    });
}

#[test]
fn another_gateway_at_the_same_address_does_not_keep_a_client_waiting() {
    let (gateway, balancer) = (Gateway::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = balancer.local_addr().unwrap().to_string();
    let mut process = Process(client(&url, "1s", "devices").spawn().unwrap());
    losing_the_first_request(&balancer, &gateway.http.address(), &mut process);
    assert!(failure(process).contains(SILENT));
}

#[test]
fn a_redirect_does_not_pass_for_a_stored_write() {
    let (gateway, proxy) = (Gateway::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = proxy.local_addr().unwrap().to_string();
    let process = Process(client(&url, "60s", "write a v=1").spawn().unwrap());
    let (mut stream, _) = proxy.accept().unwrap();
    assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
    let location = format!("Location: {}/healthz", gateway.url());
    write!(stream, "HTTP/1.1 301 Moved\r\n{location}\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert!(failure(process).contains("redirects to"));
}
