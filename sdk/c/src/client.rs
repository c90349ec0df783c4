//! Opening a client, writing, and learning what became of the points.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use saltline_sdk::{self as sdk, Timestamp};

use crate::metric::Metric;
use crate::options::{IsOpen, Options};
use crate::status::{Failure, Status, c_text, guard, optional_text, text};

/// Writes points to a gateway, through a spool folder that holds them until they are stored.
pub struct Client {
    client: sdk::Client,
    process: u32,
    is_open: IsOpen,
}

/// Where a client's points are, counted since it was opened.
#[repr(C)]
pub struct Stats {
    queued: u64,
    refused: u64,
    stored: u64,
    rejected: u64,
    superseded: u64,
    discarded: u64,
    dropped: u64,
    lost: u64,
    spool_bytes: u64,
    /// Bytes of the spool that failed their checksums when it was opened.
    damaged_bytes: u64,
    connected: bool,
}

/// Takes a point's device and time.
pub type OnPoint =
    Option<unsafe extern "C" fn(context: *mut c_void, device_id: *const c_char, time_ns: i64)>;

unsafe fn open<'a>(client: *const Client) -> Result<&'a sdk::Client, Failure> {
    let client = unsafe { client.as_ref() }.ok_or_else(|| Failure::misuse("the client is NULL"))?;
    // Its threads stay with the parent.
    let is_own = client.process == std::process::id();
    is_own
        .then_some(&client.client)
        .ok_or_else(|| Failure::misuse("the client was opened before a fork"))
}

/// The threads that `start` makes inherit this. A write to a closed socket would otherwise end the program with SIGPIPE.
fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let mut before = unsafe { std::mem::zeroed() };
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
    }
    scopeguard::defer! {
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut()) };
    }
    start()
}

/// Opens a client, also while the gateway is down. `url` is `mqtt://HOST:PORT` or `mqtts://HOST:PORT`, and `options` may
/// be `NULL`. After a failure, `*client` is `NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_open(
    client: *mut *mut Client,
    url: *const c_char,
    spool_folder: *const c_char,
    options: *const Options,
) -> Status {
    guard(|| unsafe {
        (!client.is_null())
            .then_some(())
            .ok_or_else(|| Failure::misuse("the place for the client is NULL"))?;
        client.write(std::ptr::null_mut());
        let (url, is_open) = (text(url, "the URL")?, Arc::new(RwLock::new(true)));
        let builder = options
            .as_ref()
            .map_or(Ok(sdk::Client::builder(url)), |it| it.builder(url, &is_open))?;
        // Absolute, so that a program can change its working folder.
        let folder = std::path::absolute(text(spool_folder, "the spool folder")?);
        let folder =
            folder.map_err(|error| Failure::misuse(format!("the spool folder: {error}")))?;
        let opened = without_signals(|| builder.open(folder))?;
        client.write(Box::into_raw(Box::new(Client {
            client: opened,
            process: std::process::id(),
            is_open,
        })));
        Ok(())
    })
}

unsafe fn write(
    client: *const Client,
    device_id: *const c_char,
    time: Option<Timestamp>,
    metrics: *const Metric,
    count: usize,
) -> Status {
    guard(|| unsafe {
        let (client, device) = (open(client)?, text(device_id, "the device id")?);
        let metrics =
            if metrics.is_null() { &[] } else { std::slice::from_raw_parts(metrics, count) };
        let readings = metrics.iter().map(|metric| metric.read()).collect::<Result<Vec<_>, _>>()?;
        Ok(match time {
            Some(time) => client.write_point(device, time, readings),
            None => client.write_now(device, readings),
        }?)
    })
}

/// Queues a point, whose time is in nanoseconds since 1970. It does not wait for the network.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_write_point(
    client: *const Client,
    device_id: *const c_char,
    time_ns: i64,
    metrics: *const Metric,
    count: usize,
) -> Status {
    unsafe { write(client, device_id, Some(Timestamp::from_nanos(time_ns)), metrics, count) }
}

/// Queues a point for this moment, and gives it the right time even if the system clock is wrong.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_write_now(
    client: *const Client,
    device_id: *const c_char,
    metrics: *const Metric,
    count: usize,
) -> Status {
    unsafe { write(client, device_id, None, metrics, count) }
}

/// Sends everything now, and succeeds only once the gateway has stored all that was written since the last flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_flush(client: *const Client, timeout_ms: u32) -> Status {
    guard(|| Ok(unsafe { open(client) }?.flush_blocking(Duration::from_millis(timeout_ms.into()))?))
}

/// Returns once all that was written would survive a power cut. It does not wait for the gateway.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_sync(client: *const Client) -> Status {
    guard(|| Ok(unsafe { open(client) }?.sync_blocking()?))
}

/// Fills in the counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_get_stats(client: *const Client, stats: *mut Stats) -> Status {
    guard(|| unsafe {
        (!stats.is_null())
            .then_some(())
            .ok_or_else(|| Failure::misuse("the place for the counters is NULL"))?;
        let (now, damaged_bytes) = (open(client)?.stats(), open(client)?.recovery().damaged_bytes);
        let sdk::Stats { queued, refused, stored, rejected, superseded, discarded, .. } = now;
        let sdk::Stats { dropped, lost, spool_bytes, connected, .. } = now;
        stats.write(Stats {
            queued,
            refused,
            stored,
            rejected,
            superseded,
            discarded,
            dropped,
            lost,
            spool_bytes,
            damaged_bytes,
            connected,
        });
        Ok(())
    })
}

/// Calls `visit` for up to `limit` of the points that the gateway refuses for now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_list_refused(
    client: *const Client,
    limit: usize,
    visit: OnPoint,
    context: *mut c_void,
) -> Status {
    guard(|| unsafe {
        let visit = visit.ok_or_else(|| Failure::misuse("the function is NULL"))?;
        for point in open(client)?.refused_points(limit)? {
            visit(context, c_text(&point.device).as_ptr(), point.time.as_nanos());
        }
        Ok(())
    })
}

/// Gives up on the refused points from `from_ns` to `to_ns`, both included: those of a device, or with `NULL` of all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_discard_refused(
    client: *const Client,
    device_id: *const c_char,
    from_ns: i64,
    to_ns: i64,
) -> Status {
    guard(|| unsafe {
        let device = optional_text(device_id, "the device id")?.map(String::from);
        open(client)?.discard_refused(move |point| {
            device.as_ref().is_none_or(|id| *id == point.device)
                && (from_ns..=to_ns).contains(&point.time.as_nanos())
        })?;
        Ok(())
    })
}

/// Syncs the spool and frees the client, which no other thread may be using. What is unsent waits for the next client of
/// that folder. It does nothing with `NULL`, or in the child of a `fork`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saltline_close(client: *mut Client) -> Status {
    guard(|| unsafe {
        let Ok(open) = open(client) else { return Ok(()) };
        *(*client).is_open.write().unwrap_or_else(PoisonError::into_inner) = false;
        let synced = open.sync_blocking();
        drop(Box::from_raw(client));
        Ok(synced?)
    })
}
