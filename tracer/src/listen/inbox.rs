//! Takes datagrams from the socket in a thread of its own, so that none is lost
//! while the output is slow.

use crate::datagram::MAX_BYTES;
use crate::sys;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;
use trtools_inherited::{Blocked, is_ignored};

const SOCKET_BUFFER_BYTES: usize = 16 << 20;
/// The most datagrams that the socket can hold. The kernel doubles the buffer size that it is
/// given, and counts each datagram as more than 512 bytes.
const MAX_IN_SOCKET: usize = 2 * SOCKET_BUFFER_BYTES / 512;
/// About 48 MB, or a million calls.
const MAX_QUEUED: usize = 1 << 15;
/// How soon a signal is noticed while nothing comes.
const PAUSE: Duration = Duration::from_millis(50);

/// A sender, and its bytes.
pub type Parcel = (SocketAddr, Vec<u8>);

/// Gives all that comes until SIGINT, SIGTERM or SIGHUP, and what waits in the socket then.
pub fn open(socket: UdpSocket) -> io::Result<Receiver<Parcel>> {
    sys::enlarge_receive_buffer(&socket, SOCKET_BUFFER_BYTES);
    socket.set_read_timeout(Some(PAUSE))?;
    let mut endings = vec![libc::SIGINT, libc::SIGTERM];
    // Under nohup, SIGHUP stays ignored.
    endings.extend((!is_ignored(libc::SIGHUP)).then_some(libc::SIGHUP));
    let signals = Blocked::new(&endings);
    let signalled = Arc::new(AtomicBool::new(false));
    let has_ended = signalled.clone();
    thread::Builder::new().spawn(move || {
        signals.wait();
        signalled.store(true, SeqCst);
    })?;
    let (queue, inbox) = mpsc::sync_channel(MAX_QUEUED);
    thread::Builder::new().spawn(move || {
        // One byte more shows a datagram that is too long.
        let mut buffer = [0; MAX_BYTES + 1];
        let mut receive = || match socket.recv_from(&mut buffer) {
            Ok((length, sender)) => queue.send((sender, buffer[..length].into())).is_ok(),
            Err(_) => false,
        };
        while !has_ended.load(SeqCst) {
            receive();
        }
        if socket.set_nonblocking(true).is_ok() {
            // Take what still waits in the socket, up to a limit, since a flood would never end.
            (0..MAX_IN_SOCKET).all(|_| receive());
        }
    })?;
    Ok(inbox)
}
