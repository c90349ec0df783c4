//! Eclipse Tahu's client for Node.js, and pysparkplug. They disagree on how to send integers, data and deaths.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::json;

use super::{ONLINE, codes, replay, stored};
use crate::harness::{Gateway, Process, test_file, wait_until};
use crate::mosquitto::Mosquitto;

fn start(program: &str, script: &str, port: u16, password: &str) -> Process {
    let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/sparkplug-clients");
    assert!(clients.exists(), "run gateway/tests/e2e/sparkplug/install-clients.sh");
    let mut command = Command::new(program);
    command
        .env("NODE_PATH", clients.join("node_modules"))
        .env("PYTHONPATH", clients.join("python"));
    command.arg(test_file("sparkplug").join(script)).args([&port.to_string(), password]);
    Process(command.stdin(Stdio::piped()).spawn().unwrap())
}

/// `password` gives that of a node.
fn both_clients(gateway: &Gateway, port: u16, password: impl Fn(&str) -> String) {
    let mut tahu = start("node", "tahu_node.js", port, &password("plant/tahu"));
    let mut python = start("python3", "python_node.py", port, &password("plant/py"));
    let send = |client: &mut Process, temp: f64| {
        writeln!(client.0.stdin.as_mut().unwrap(), "{temp}").unwrap();
    };
    for (client, node) in [(&mut tahu, "plant/tahu"), (&mut python, "plant/py")] {
        let temps = || stored(gateway, &format!("{node}/pump"), "temp");
        wait_until("the births are stored", || temps() == [21.7]);
        send(client, 21.8);
        wait_until("the data is stored", || temps() == [21.7, 21.8]);
        let integers = ["i8", "i16", "u32"].map(|name| stored(gateway, node, name));
        assert_eq!(integers, [[-23], [-2], [4_000_000_000_i64]]);
    }
    assert_eq!(
        ["m1/rpm", "log.0.n"].map(|name| stored(gateway, "plant/tahu", name)),
        [[-900], [-1]]
    );
    let elements = ["bits.1", "floats.0"].map(|name| stored(gateway, "plant/py", name));
    assert_eq!(elements, [[json!(true)], [json!(0.1)]]);
    assert!(codes(gateway).is_empty());

    // A delete takes the birth with it, so the next data has it asked for.
    assert_eq!(
        gateway.call(Method::DELETE, "/devices/plant%2Ftahu%2Fpump/points?from=0", "").0,
        204
    );
    send(&mut tahu, 21.9);
    wait_until("it is born again", || stored(gateway, "plant/tahu/pump", "temp") == [21.9]);
    send(&mut tahu, 22.1);
    wait_until("its data is read", || stored(gateway, "plant/tahu/pump", "temp") == [21.9, 22.1]);
    replay(gateway);
    assert_eq!(codes(gateway), ["no_birth"]);

    let burst = Vec::from_iter((0..200).map(|count| f64::from(count) + 0.5));
    burst.iter().for_each(|&temp| send(&mut tahu, temp));
    wait_until("a burst is stored", || {
        stored(gateway, "plant/tahu/pump", "temp")[2..] == burst[..]
    });

    // One dies by its will, and the other says goodbye with the number of its next connection.
    drop((tahu, python.0.stdin.take()));
    for device in ["plant/tahu", "plant/tahu/pump", "plant/py", "plant/py/pump"] {
        wait_until("it is offline", || {
            stored(gateway, device, ONLINE).last() == Some(&json!(false))
        });
    }
}

#[test]
#[ignore = "needs the Sparkplug clients"]
fn real_clients_on_the_listener_with_their_own_tokens() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    both_clients(&gateway, gateway.mqtt.number, |node| {
        gateway.stdout(&["token", "create", "--device", node]).trim().into()
    });
}

#[test]
#[ignore = "needs the Sparkplug clients and mosquitto"]
fn real_clients_through_a_broker() {
    let broker = Mosquitto::start();
    let gateway = Gateway::start_with(&["--subscribe", &broker.url()]);
    both_clients(&gateway, broker.port.number, |_| "none".into());
}
