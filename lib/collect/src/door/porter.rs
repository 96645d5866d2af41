//! The thread that waits at the doors.

use super::scout::Scout;
use super::{Attached, Visitor, socket};
use crate::recording::Recording;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SocketFlags, accept_with, sockopt};
use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::Duration;
use trtools_procfs as procfs;

/// The thread, which ends when this is dropped.
pub struct Porter {
    leash: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

impl Porter {
    /// Returns `None` if there can be no thread. Programs then find nobody at the door.
    pub fn start(
        recording: Recording,
        target: Option<Attached>,
        visitors: Sender<Visitor>,
    ) -> Option<Self> {
        let listener = recording.take_listener();
        let (end, leash) = io::pipe().ok()?;
        let post = Post {
            recording,
            listener,
            scout: Scout::new(recording, target),
            callers: VecDeque::new(),
            visitors,
        };
        let thread = std::thread::Builder::new().name("door".into());
        Some(Self {
            leash: Some(leash),
            thread: Some(thread.spawn(move || post.serve(&end)).ok()?),
        })
    }
}

impl Drop for Porter {
    fn drop(&mut self) {
        drop(self.leash.take());
        self.thread.take().map(JoinHandle::join);
    }
}

struct Post {
    recording: Recording,
    /// The door in our own network namespace.
    listener: Option<OwnedFd>,
    scout: Scout,
    /// Connections on which no knock has come yet.
    callers: VecDeque<OwnedFd>,
    visitors: Sender<Visitor>,
}

impl Post {
    fn serve(mut self, end: &PipeReader) {
        loop {
            let pause = self.scout.look_if_due();
            let sockets = (self.listener.iter().chain(self.scout.doors())).chain(&self.callers);
            let all = [end.as_fd()].into_iter().chain(sockets.map(OwnedFd::as_fd));
            let mut all = Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
            if poll(&mut all, pause.try_into().ok().as_ref()) == Ok(0) {
                continue;
            }
            let is_over = !all[0].revents().is_empty();
            self.accept_callers();
            self.hear_knocks();
            if is_over {
                return;
            }
        }
    }

    fn accept_callers(&mut self) {
        /// Anybody can connect and stay silent, and must not use up our descriptors.
        const MOST_CALLERS: usize = 128;
        for door in self.listener.iter().chain(self.scout.doors()) {
            for _ in 0..MOST_CALLERS / 4 {
                match accept_with(door, SocketFlags::CLOEXEC) {
                    Ok(socket) => self.callers.push_front(socket),
                    Err(rustix::io::Errno::AGAIN) => break,
                    // The caller stays in line until a descriptor is free.
                    Err(_) => std::thread::sleep(Duration::from_millis(1)),
                }
            }
        }
        self.callers.truncate(MOST_CALLERS);
    }

    fn hear_knocks(&mut self) {
        for socket in std::mem::take(&mut self.callers) {
            match (
                socket::read_knock(&socket),
                sockopt::socket_peercred(&socket),
            ) {
                (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.callers.push_back(socket)
                }
                (Ok((cookie, plea)), Ok(peer)) if cookie == self.recording.cookie() => {
                    let pid = peer.pid.as_raw_pid() as u32;
                    self.scout.note_heard(pid);
                    let _ = self.visitors.send(Visitor {
                        socket,
                        pid,
                        uid: peer.uid.as_raw(),
                        name: procfs::name_if_running(pid),
                        plea,
                    });
                    self.recording.ring();
                }
                _ => {}
            }
        }
    }
}
