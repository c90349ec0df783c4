//! A network between senders and the gateway that counts bytes, and fails when it is told to.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Duration;

use parking_lot::Mutex;

/// What happens to one direction of one connection, in the middle of whatever it carries.
#[derive(Clone, Copy, Debug)]
pub enum NetworkFault {
    Cut,
    /// Holds the bytes, and then delivers them, perhaps after those of a newer connection.
    Stall(Duration),
    /// Swallows bytes, and the end of the stream, for this long. Then it cuts.
    BlackHole(Duration),
}

#[derive(Default)]
struct State {
    gateway: Option<SocketAddr>,
    /// With the bytes that pass before it.
    fault: Option<(NetworkFault, usize)>,
    sent_bytes: usize,
    is_closed: bool,
}

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { address: listener.local_addr()?, state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for sender in listener.incoming().flatten().take_while(|_| !state.lock().is_closed) {
                // The sender sees its connection end, as when the gateway is down.
                let _ = join(sender, &state);
            }
        });
        Ok(proxy)
    }

    /// Returns where it pointed before.
    pub fn point_at(&self, gateway: Option<SocketAddr>) -> Option<SocketAddr> {
        std::mem::replace(&mut self.state.lock().gateway, gateway)
    }

    /// All that senders have sent to the gateway.
    pub fn sent_bytes(&self) -> usize {
        self.state.lock().sent_bytes
    }

    pub fn arm(&self, fault: NetworkFault, after_bytes: usize) {
        self.state.lock().fault = Some((fault, after_bytes));
    }

    pub fn is_armed(&self) -> bool {
        self.state.lock().fault.is_some()
    }

    /// Tells whether the fault had happened.
    pub fn disarm(&self) -> bool {
        self.state.lock().fault.take().is_none()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        // Wakes the listener, which the lock keeps from leaving first.
        let _ = TcpStream::connect(self.address);
    }
}

fn join(sender: TcpStream, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let address = state.lock().gateway.ok_or(io::ErrorKind::ConnectionRefused)?;
    let gateway = TcpStream::connect(address)?;
    let upstream = (sender.try_clone()?, gateway.try_clone()?, true);
    for (from, to, is_upstream) in [upstream, (gateway, sender, false)] {
        to.set_nodelay(true)?;
        let state = state.clone();
        thread::spawn(move || {
            let _ = pump(&from, &to, is_upstream, &state);
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    Ok(())
}

fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    is_upstream: bool,
    state: &Mutex<State>,
) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        state.lock().sent_bytes += if is_upstream { count } else { 0 };
        let is_due =
            |(_, left): &mut (_, usize)| left.checked_sub(count).map(|rest| *left = rest).is_none();
        let due = state.lock().fault.take_if(is_due);
        let (before, after) = buffer[..count].split_at(due.map_or(count, |(_, left)| left));
        to.write_all(before)?;
        match due {
            None => {}
            Some((NetworkFault::Cut, _)) => return Ok(()),
            Some((NetworkFault::Stall(length), _)) => {
                sleep(length);
                to.write_all(after)?;
            }
            Some((NetworkFault::BlackHole(length), _)) => {
                sleep(length);
                return Ok(());
            }
        }
    }
}
