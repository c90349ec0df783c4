//! A client's settings.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use saltline_sdk::{Client, ClientBuilder, Command, Tls, WhenFull};

use crate::status::{Failure, c_text, optional_text};

/// Takes a command's JSON, on a thread of the library's. It returns whether it has carried the command out: if not, that
/// comes again with the next connection. It may call the client, but not close it.
pub type OnCommand = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        device_id: *const c_char,
        json: *const c_char,
    ) -> bool,
>;

/// Start from `{0}`: zero and `NULL` mean the default.
#[repr(C)]
pub struct Options {
    /// The access token. With a `user`, the password for a broker.
    token: *const c_char,
    user: *const c_char,
    /// Lets the token go to another machine over `mqtt://`.
    allow_plaintext: bool,
    /// A PEM file of the authorities to trust at `mqtts://` addresses. The default is the system's.
    ca_file: *const c_char,
    /// PEM files of a certificate to show in place of a token.
    certificate_file: *const c_char,
    key_file: *const c_char,
    /// The default is a new random one at each open.
    client_id: *const c_char,
    /// Allows times before 2000.
    backfill: bool,
    /// The default is 256 MiB.
    spool_bytes_max: u64,
    /// How long a write waits for room in a full spool.
    wait_when_full_ms: u32,
    /// Makes room there by dropping the oldest points.
    drop_oldest: bool,
    /// The longest that a point stays in memory only. The default is one second.
    sync_interval_ms: u32,
    /// How often batches are sent. The default is at each sync.
    send_interval_ms: u32,
    /// How far the times of `saltline_write_now` may be off. The default is one second.
    time_tolerance_ms: u32,
    /// The system clock counts as right for an hour after this file was touched. The default is systemd-timesyncd's.
    clock_synced_file: *const c_char,
    /// The device whose commands go to `on_command`, with `context`.
    command_device_id: *const c_char,
    on_command: OnCommand,
    context: *mut c_void,
}

/// Whether the program's callback may still be called. Closing waits for a call that has begun.
pub type IsOpen = Arc<RwLock<bool>>;

impl Options {
    pub unsafe fn builder(&self, url: &str, is_open: &IsOpen) -> Result<ClientBuilder, Failure> {
        let text = |pointer, what| unsafe { optional_text(pointer, what) };
        let millis = |millis: u32| (millis > 0).then(|| Duration::from_millis(millis.into()));
        let when_full = millis(self.wait_when_full_ms).map_or(WhenFull::Error, WhenFull::Wait);
        let mut it = Client::builder(url)
            .allow_plaintext(self.allow_plaintext)
            .backfill(self.backfill)
            .when_full(if self.drop_oldest { WhenFull::DropOldest } else { when_full });
        it = match (text(self.user, "user")?, text(self.token, "token")?) {
            (Some(user), password) => it.credentials(user, password.unwrap_or_default()),
            (None, token) => token.into_iter().fold(it, ClientBuilder::token),
        };
        it = unsafe { self.tls() }?.into_iter().fold(it, ClientBuilder::tls);
        it = text(self.client_id, "client_id")?.into_iter().fold(it, ClientBuilder::client_id);
        it = Some(self.spool_bytes_max)
            .filter(|&bytes| bytes > 0)
            .into_iter()
            .fold(it, ClientBuilder::spool_bytes_max);
        it = millis(self.sync_interval_ms).into_iter().fold(it, ClientBuilder::sync_interval);
        it = millis(self.send_interval_ms).into_iter().fold(it, ClientBuilder::send_interval);
        it = millis(self.time_tolerance_ms).into_iter().fold(it, ClientBuilder::time_tolerance);
        it = text(self.clock_synced_file, "clock_synced_file")?
            .into_iter()
            .fold(it, ClientBuilder::clock_synced_file);
        match (text(self.command_device_id, "command_device_id")?, self.on_command) {
            (None, None) => Ok(it),
            (Some(device), Some(handle)) => {
                let (context, is_open) = (self.context.expose_provenance(), is_open.clone());
                Ok(it.on_command(device, move |command: &Command| {
                    let (device, json) = (
                        c_text(&command.device),
                        c_text(&String::from_utf8_lossy(&command.payload)),
                    );
                    let is_open = is_open.read().unwrap_or_else(PoisonError::into_inner);
                    let context = std::ptr::with_exposed_provenance_mut(context);
                    if !(*is_open && unsafe { handle(context, device.as_ptr(), json.as_ptr()) }) {
                        // The SDK catches this, and leaves the command unacknowledged.
                        std::panic::resume_unwind(Box::new(()));
                    }
                }))
            }
            _ => Err(Failure::misuse("command_device_id and on_command go together")),
        }
    }

    unsafe fn tls(&self) -> Result<Option<Tls>, Failure> {
        let read = |pointer| {
            let read = |path| {
                std::fs::read(path).map_err(|error| Failure::misuse(format!("{path}: {error}")))
            };
            unsafe { optional_text(pointer, "a file's name") }?.map(read).transpose()
        };
        let trusted = read(self.ca_file)?.map(Tls::with_ca).transpose()?;
        match (read(self.certificate_file)?, read(self.key_file)?) {
            (None, None) => Ok(trusted),
            (Some(certificate), Some(key)) => Ok(Some(
                trusted.map_or_else(Tls::with_system_roots, Ok)?.identity(certificate, key)?,
            )),
            _ => Err(Failure::misuse("certificate_file and key_file go together")),
        }
    }
}
