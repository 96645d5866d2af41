//! Perfetto's protobuf: a track for each thread, and names sent once each.

use crate::protobuf::Message;
use crate::slices::{At, Detail, Encoder};
use trtools_format::events::Catalog;
use trtools_format::trace::Thread;

/// The field numbers of Perfetto's messages, and the values of their enums.
mod field {
    pub const TRACE_PACKET: u64 = 1;

    pub const PACKET_TIMESTAMP: u64 = 8;
    pub const PACKET_SEQUENCE_ID: u64 = 10;
    pub const PACKET_TRACK_EVENT: u64 = 11;
    pub const PACKET_INTERNED_DATA: u64 = 12;
    pub const PACKET_SEQUENCE_FLAGS: u64 = 13;
    pub const PACKET_TRACK_DESCRIPTOR: u64 = 60;
    pub const STATE_CLEARED: u64 = 1;
    pub const STATE_NEEDED: u64 = 2;

    pub const TRACK_UUID: u64 = 1;
    pub const TRACK_PROCESS: u64 = 3;
    pub const TRACK_THREAD: u64 = 4;
    pub const PROCESS_PID: u64 = 1;
    pub const PROCESS_NAME: u64 = 6;
    pub const THREAD_PID: u64 = 1;
    pub const THREAD_TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;

    pub const EVENT_ANNOTATION: u64 = 4;
    pub const EVENT_TYPE: u64 = 9;
    pub const EVENT_NAME_IID: u64 = 10;
    pub const EVENT_TRACK_UUID: u64 = 11;
    pub const EVENT_NAME: u64 = 23;
    pub const SLICE_BEGIN: u64 = 1;
    pub const SLICE_END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const ANNOTATION_STRING: u64 = 6;
    pub const ANNOTATION_NAME: u64 = 10;

    pub const INTERNED_EVENT_NAMES: u64 = 2;
    pub const NAME_IID: u64 = 1;
    pub const NAME_TEXT: u64 = 2;
}

impl Message<'_> {
    fn details(&mut self, details: &[Detail]) {
        for (name, value) in details {
            self.nested(field::EVENT_ANNOTATION, |annotation| {
                annotation.text(field::ANNOTATION_NAME, name);
                annotation.text(field::ANNOTATION_STRING, value);
            });
        }
    }
}

#[derive(Default)]
pub struct Perfetto {
    /// Whether each function's name has been sent.
    interned: Vec<bool>,
    has_packets: bool,
}

/// The id of a thread's track. A main thread's process has the next number.
fn uuid_of(track: usize) -> u64 {
    2 * track as u64 + 1
}

impl Perfetto {
    fn packet(&mut self, out: &mut Vec<u8>, fill: impl FnOnce(&mut Message)) {
        let is_first = !std::mem::replace(&mut self.has_packets, true);
        let flags = field::STATE_NEEDED | if is_first { field::STATE_CLEARED } else { 0 };
        Message(out).nested(field::TRACE_PACKET, |packet| {
            packet.number(field::PACKET_SEQUENCE_ID, 1);
            packet.number(field::PACKET_SEQUENCE_FLAGS, flags);
            fill(packet);
        });
    }

    fn track(&mut self, out: &mut Vec<u8>, uuid: u64, kind: u64, fill: impl FnOnce(&mut Message)) {
        self.packet(out, |packet| {
            packet.nested(field::PACKET_TRACK_DESCRIPTOR, |track| {
                track.number(field::TRACK_UUID, uuid);
                track.nested(kind, fill);
            });
        });
    }

    fn event(&mut self, out: &mut Vec<u8>, at: At, kind: u64, fill: impl FnOnce(&mut Message)) {
        self.packet(out, |packet| {
            packet.number(field::PACKET_TIMESTAMP, at.time);
            packet.nested(field::PACKET_TRACK_EVENT, |event| {
                event.number(field::EVENT_TYPE, kind);
                event.number(field::EVENT_TRACK_UUID, uuid_of(at.track));
                fill(event);
            });
        });
    }
}

impl Encoder for Perfetto {
    const VIEWER_LIMIT: u64 = 500_000_000;
    const HEADER: &[u8] = b"";
    const FOOTER: &[u8] = b"";

    fn thread(&mut self, out: &mut Vec<u8>, track: usize, thread: &Thread) {
        if thread.tid == thread.pid {
            self.track(out, uuid_of(track) + 1, field::TRACK_PROCESS, |process| {
                process.number(field::PROCESS_PID, thread.pid.into());
                process.text(field::PROCESS_NAME, &thread.name);
            });
        }
        self.track(out, uuid_of(track), field::TRACK_THREAD, |descriptor| {
            descriptor.number(field::THREAD_PID, thread.pid.into());
            descriptor.number(field::THREAD_TID, thread.tid.into());
            descriptor.text(field::THREAD_NAME, &thread.name);
        });
    }

    fn open(
        &mut self,
        out: &mut Vec<u8>,
        at: At,
        function: u32,
        details: &[Detail],
        catalog: &Catalog,
    ) {
        let iid = u64::from(function) + 1;
        self.interned.resize(catalog.functions.len(), false);
        if !std::mem::replace(&mut self.interned[function as usize], true) {
            self.packet(out, |packet| {
                packet.nested(field::PACKET_INTERNED_DATA, |data| {
                    data.nested(field::INTERNED_EVENT_NAMES, |name| {
                        name.number(field::NAME_IID, iid);
                        name.text(field::NAME_TEXT, catalog.label(function));
                    });
                });
            });
        }
        self.event(out, at, field::SLICE_BEGIN, |event| {
            event.number(field::EVENT_NAME_IID, iid);
            event.details(details);
        });
    }

    fn close(&mut self, out: &mut Vec<u8>, at: At, _: u32, details: &[Detail]) {
        self.event(out, at, field::SLICE_END, |event| event.details(details));
    }

    fn interval(&mut self, out: &mut Vec<u8>, at: At, length: u64, name: &str) {
        self.event(out, at, field::SLICE_BEGIN, |event| {
            event.text(field::EVENT_NAME, name)
        });
        let time = at.time + length;
        self.event(out, At { time, ..at }, field::SLICE_END, |_| {});
    }

    fn instant(&mut self, out: &mut Vec<u8>, at: At, text: &str) {
        self.event(out, at, field::INSTANT, |event| {
            event.text(field::EVENT_NAME, text)
        });
    }
}
