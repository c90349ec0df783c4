//! The SDK through a proxy that throttles and cuts its connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use saltline_sdk::Client;

use crate::harness::{Gateway, TIMEOUT};
use crate::sdk::{assert_noise, write_noise};

/// What 20 kbit/s carries in the minute before it drops. Here that minute takes about a second.
const BYTES_PER_CONNECTION: usize = 150_000;
const BYTES_PER_STEP: usize = 1500;
const STEP: Duration = Duration::from_millis(10);

/// Relays until either side closes, or the connection has had its bytes.
fn relay(device: &TcpStream, gateway: &TcpStream) {
    thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut &*gateway, &mut &*device));
        let (mut uplink, mut buffer) =
            (device.take(BYTES_PER_CONNECTION as u64), [0; BYTES_PER_STEP]);
        while let Ok(length @ 1..) = uplink.read(&mut buffer) {
            thread::sleep(STEP);
            if (&*gateway).write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = (device.shutdown(Shutdown::Both), gateway.shutdown(Shutdown::Both));
    });
}

#[test]
fn a_backlog_drains_over_a_slow_link_that_keeps_dropping() {
    const POINTS: i64 = 60_000;
    let gateway = Gateway::start();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    let builder = Client::builder(format!("mqtt://{address}")).send_interval(TIMEOUT);
    let client = builder.open(gateway.folder.path().join("spool")).unwrap();
    write_noise(&client, "a", 0..POINTS);

    let (is_done, connections) = (AtomicBool::new(false), AtomicUsize::new(0));
    let flushed = thread::scope(|scope| {
        scope.spawn(|| {
            for device in proxy.incoming().take_while(|_| !is_done.load(Ordering::SeqCst)) {
                connections.fetch_add(1, Ordering::SeqCst);
                relay(&device.unwrap(), &TcpStream::connect(gateway.mqtt.address()).unwrap());
            }
        });
        let flushed = client.flush_blocking(TIMEOUT).map(|()| client.stats());
        is_done.store(true, Ordering::SeqCst);
        drop((client, TcpStream::connect(address)));
        flushed
    });
    assert!(flushed.unwrap().retried > 0 && connections.into_inner() >= 4);
    assert_noise(&gateway, "a", 0..POINTS);
}
