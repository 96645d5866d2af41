//! What passes through the door's socket.

use crate::sys;
use byteorder::{ByteOrder, NativeEndian};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use trtools_runtime::layout::desk::{DOOR_PREFIX, Knock, LET_ME_IN, PARTS};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(PARTS as usize));

fn address(door: u32) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(
        format!("{DOOR_PREFIX}{door:08x}").as_bytes(),
    )?)
}

fn new_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    Ok(net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        flags,
        None,
    )?)
}

/// Makes the door with this number, in our own network namespace unless another is given.
pub fn listen(door: u32, namespace: Option<&File>) -> io::Result<OwnedFd> {
    let socket = match namespace {
        Some(namespace) => {
            sys::network::socket_in(namespace, libc::SOCK_SEQPACKET | libc::SOCK_NONBLOCK)?
        }
        None => new_socket(SocketFlags::NONBLOCK)?,
    };
    net::bind(&socket, &address(door)?)?;
    net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket)
}

/// Returns the cookie and the plea of a [`Knock`].
pub fn read_knock(socket: &OwnedFd) -> io::Result<(u32, u32)> {
    let (mut knock, mut words) = ([0; size_of::<Knock>()], [0; 2]);
    net::recv(socket, &mut knock, RecvFlags::DONTWAIT)?;
    NativeEndian::read_u32_into(&knock, &mut words);
    Ok(words.into())
}

pub fn send_files(socket: &OwnedFd, files: &[File]) -> io::Result<()> {
    let files = Vec::from_iter(files.iter().map(File::as_fd));
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    Ok(())
}

/// Knocks as the runtime does, and returns a file for each of the recording's parts.
pub fn fetch_files(door: u32, cookie: u32) -> io::Result<[File; PARTS as usize]> {
    let socket = new_socket(SocketFlags::empty())?;
    net::connect(&socket, &address(door)?)?;
    let knock = [cookie, LET_ME_IN].map(u32::to_ne_bytes).concat();
    net::send(&socket, &knock, SendFlags::NOSIGNAL)?;
    let (mut space, mut byte) = ([MaybeUninit::uninit(); CONTROL_BYTES], [0]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        net::recvmsg(
            &socket,
            &mut [IoSliceMut::new(&mut byte)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    let files = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(files)) => files.map(File::from).collect(),
        _ => Vec::new(),
    };
    files
        .try_into()
        .map_err(|_| io::ErrorKind::ConnectionRefused.into())
}
