//! What a client does while no gateway answers. The gateway's own tests cover the rest.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use saltline_log::Syncer;

use super::*;
use crate::{Error, InvalidName, InvalidPoint, Recovery, Timestamp, Value, metrics};

/// A port that accepts connections and never answers.
fn silent() -> (TcpListener, ClientBuilder) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = Client::builder(format!("mqtt://{}", listener.local_addr().unwrap()));
    (listener, builder)
}

fn write(client: &Client, number: i64) -> Result<(), Error> {
    let noise = fastrand::Rng::with_seed(number as u64).i64(..);
    client.write_point("a", Timestamp::from_secs(1_700_000_000 + number), [("n", noise)])
}

pub(super) fn wait_until(condition: impl Fn() -> bool) {
    let holds = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        condition()
    });
    assert!(holds);
}

#[test]
fn invalid_points_are_errors_at_once_and_queue_nothing() {
    let (_port, builder) = silent();
    let client = builder.clone().open_in_memory().unwrap();
    let now = Timestamp::now();
    let fault = |device: &str, time, metrics: &[(&str, Value)]| match client
        .write_point(device, time, metrics)
    {
        Err(Error::InvalidPoint(fault)) => fault,
        other => panic!("{other:?}"),
    };
    let (one, text) = (metrics! { "a" => 1 }, "x".repeat(1 << 20));
    assert_eq!(fault("..", now, &one), InvalidPoint::DeviceId(InvalidName::Dots));
    assert_eq!(fault("a", Timestamp::EPOCH, &one), InvalidPoint::UnsetClock(Timestamp::EPOCH));
    assert_eq!(fault("a", Timestamp::from_secs(-1), &one), InvalidPoint::TimeOutOfRange);
    assert_eq!(fault("a", now, &[]), InvalidPoint::NoMetrics);
    assert_eq!(
        fault("a", now, &metrics! { "" => 1 }),
        InvalidPoint::MetricName("".into(), InvalidName::Empty)
    );
    assert_eq!(
        fault("a", now, &metrics! { "b" => 1, "a" => 2, "b" => 3 }),
        InvalidPoint::RepeatedMetric("b".into())
    );
    assert_eq!(fault("a", now, &vec![one[0].clone(); 10_001]), InvalidPoint::TooManyMetrics);
    assert_eq!(
        fault("a", now, &metrics! { "a" => text.clone() + "x" }),
        InvalidPoint::TextTooLong("a".into())
    );
    assert_eq!(
        fault("a", now, &["a", "b", "c", "d"].map(|name| (name, Value::from(&text)))),
        InvalidPoint::TooLarge
    );
    client.write_point("a", now, metrics! { "a" => f64::NAN, "b" => None::<bool> }).unwrap();
    assert_eq!(client.stats().queued, 0);
    client.flush_blocking(Duration::ZERO).unwrap();
    builder
        .backfill(true)
        .open_in_memory()
        .unwrap()
        .write_point("a", Timestamp::EPOCH, one)
        .unwrap();
}

#[test]
fn bad_settings_name_themselves() {
    let (_port, builder) = silent();
    let fault = |builder: ClientBuilder| builder.open_in_memory().unwrap_err().to_string();
    assert!(fault(builder.clone().client_id("a/b")).starts_with("client_id"));
    assert!(fault(builder.clone().batch_points(0)).starts_with("batch_points"));
    assert!(fault(builder.clone().batch_bytes(1 << 20)).starts_with("batch_bytes"));
    assert!(fault(builder.spool_bytes_max(1)).starts_with("spool_bytes_max"));
}

#[test]
fn dropping_spools_what_is_pending_for_the_next_client() {
    let ((_port, builder), folder) = (silent(), tempfile::tempdir().unwrap());
    let builder = builder.sync_interval(Duration::MAX);
    let first = builder.clone().open(&folder).unwrap();
    (0..3).for_each(|number| write(&first, number).unwrap());
    assert!(matches!(builder.clone().open(&folder), Err(Error::SpoolLocked(_))));
    let first_id = first.id().to_owned();
    drop(first);

    let second = builder.open(&folder).unwrap();
    assert_eq!((second.recovery().points, second.stats().queued), (3, 3));
    assert_ne!(second.id(), first_id);
    let timeout = second.flush_blocking(Duration::from_millis(20));
    assert!(matches!(timeout, Err(Error::Timeout { queued: 3, .. })), "{timeout:?}");
}

#[test]
fn a_batch_is_spooled_when_it_is_old_or_full() {
    let (_port, builder) = silent();
    let hour = Duration::from_secs(3600);
    for builder in
        [builder.clone().send_interval(hour), builder.sync_interval(hour).batch_points(1)]
    {
        let client = builder.open_in_memory().unwrap();
        write(&client, 0).unwrap();
        wait_until(|| client.stats().spool_bytes > 0);
    }
}

#[test]
fn a_full_spool_is_an_error_at_once_or_after_the_wait() {
    for policy in [WhenFull::Error, WhenFull::Wait(Duration::from_millis(20))] {
        let ((_port, builder), folder) = (silent(), tempfile::tempdir().unwrap());
        let client = builder.clone().spool_bytes_max(8192).when_full(policy).open(&folder).unwrap();
        let (accepted, error) =
            (0..9999).find_map(|n| Some((n, write(&client, n).err()?))).unwrap();
        assert!(matches!(error, Error::SpoolFull { bytes_max: 8192 }) && accepted > 400);
        drop(client);
        assert_eq!(builder.open(&folder).unwrap().recovery().points, accepted as u64);
    }
}

#[test]
fn dropping_the_oldest_is_counted() {
    let ((_port, builder), folder) = (silent(), tempfile::tempdir().unwrap());
    let builder = builder.spool_bytes_max(8192).when_full(WhenFull::DropOldest);
    for client in [builder.clone().open(&folder).unwrap(), builder.open_in_memory().unwrap()] {
        (0..5000).for_each(|number| write(&client, number).unwrap());
        client.sync_blocking().unwrap();
        let stats = client.stats();
        assert_eq!(stats.queued + stats.dropped, 5000);
        assert!(stats.queued > 400 && stats.spool_bytes <= 8192, "{stats:?}");
    }
}

#[test]
fn a_failing_disk_is_an_error_until_it_recovers_and_loses_nothing() {
    static IS_FULL: AtomicBool = AtomicBool::new(false);
    let ((_port, mut builder), folder) = (silent(), tempfile::tempdir().unwrap());
    builder.syncer = Syncer::new(|file| match IS_FULL.load(Ordering::SeqCst) {
        true => Err(std::io::ErrorKind::StorageFull.into()),
        false => file.sync_data(),
    });
    let client = builder.clone().open(&folder).unwrap();
    write(&client, 0).and_then(|()| client.sync_blocking()).unwrap();

    IS_FULL.store(true, Ordering::SeqCst);
    write(&client, 1).unwrap();
    for outcome in [client.sync_blocking(), client.flush_blocking(Duration::MAX), write(&client, 2)]
    {
        assert!(matches!(outcome, Err(Error::Disk(_))), "{outcome:?}");
    }

    IS_FULL.store(false, Ordering::SeqCst);
    wait_until(|| write(&client, 2).is_ok());
    drop(client);
    assert_eq!(
        *builder.open(&folder).unwrap().recovery(),
        Recovery { points: 3, ..Recovery::default() }
    );
}

#[test]
fn the_async_calls_need_no_runtime() {
    let (_port, builder) = silent();
    let client = builder.open_in_memory().unwrap();
    write(&client, 0).unwrap();
    let calls = async { (client.sync().await, client.flush(Duration::from_millis(20)).await) };
    let calls: std::pin::Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(calls);
    let calls = std::cell::RefCell::new(calls);
    wait_until(|| {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let outcome = calls.borrow_mut().as_mut().poll(&mut context);
        matches!(outcome, std::task::Poll::Ready((Ok(()), Err(Error::Timeout { .. }))))
    });
}

#[test]
fn a_token_leaves_loopback_unencrypted_only_when_allowed() {
    // With nothing to send, a client makes no connection.
    let builder = |url| Client::builder(url).token("secret");
    let error = builder("mqtt://localhost,gateway").open_in_memory().unwrap_err().to_string();
    assert!(error.contains("allow_plaintext") && !error.contains("secret"), "{error}");
    assert!(builder("mqtt://gateway").allow_plaintext(true).open_in_memory().is_ok());
    assert!(builder("mqtt://localhost,[::1],127.0.0.2").open_in_memory().is_ok());
}
