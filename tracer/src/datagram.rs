//! The bytes of a datagram. `docs/tracer.md` has the layout; numbers are big-endian.

use byteorder::{BigEndian, ByteOrder, ReadBytesExt};
use std::fmt;
use trtools_probe::Abi;
use trtools_probe::syscalls::Bytes;

/// What a link of 1,500 bytes leaves after the headers of IPv6 and UDP.
pub const MAX_BYTES: usize = 1500 - 40 - 8;
/// The size of the header.
pub const HEADER_BYTES: usize = 36;
/// The version that is written, and the only one that is read.
pub const VERSION: u8 = 1;

const MAGIC: &[u8; 4] = b"TRCR";
const CHECKSUM_AT: usize = 8;
const CLOSING: u8 = 1;
const ABIS: [Abi; 3] = [Abi::X86_64, Abi::I386, Abi::X32];
const MAX_NAME_BYTES: usize = 32;
/// The size of a call without its name and arguments.
const FIXED_CALL_BYTES: usize = 25;

/// How many bytes of text the arguments of one call can hold.
pub const MAX_TEXT_BYTES: usize =
    MAX_BYTES - HEADER_BYTES - FIXED_CALL_BYTES - MAX_NAME_BYTES - 6 * 8;

/// A datagram's place in its stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// Random, and the same in all datagrams of a stream.
    pub stream: u64,
    /// How many datagrams came before.
    pub sequence: u64,
    /// How many calls they held.
    pub calls_before: u64,
    /// How many calls this one holds.
    pub calls: u16,
    /// Whether it is the last.
    pub closing: bool,
}

/// A system call at its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// Nanoseconds since the tracer began.
    pub time: u64,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The table of system calls that its number belongs to.
    pub abi: Abi,
    /// Its number.
    pub number: u32,
    /// Its name; empty if that is not logged, or not known.
    pub name: &'a str,
    /// Its arguments, followed by `None` for each that it does not take.
    pub arguments: [Option<Argument<'a>>; 6],
}

/// One argument of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// The value in the argument's register.
    Register(u64),
    /// The text that it points to, and whether that was cut short.
    Text(&'a [u8], bool),
}

/// Why bytes are not a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// They are something else, or damaged.
    Garbage,
    /// They are of this other version.
    Version(u8),
}

impl Header {
    /// Fills in the first [`HEADER_BYTES`] of a datagram whose calls are in place.
    pub fn seal(&self, datagram: &mut [u8]) {
        let mut header = &mut datagram[..HEADER_BYTES];
        for field in [
            &MAGIC[..],
            &[VERSION, if self.closing { CLOSING } else { 0 }],
            &self.calls.to_be_bytes(),
            &[0; 4],
            &self.stream.to_be_bytes(),
            &self.sequence.to_be_bytes(),
            &self.calls_before.to_be_bytes(),
        ] {
            let place = header.split_off_mut(..field.len());
            place.expect("the fields add up").copy_from_slice(field);
        }
        let checksum = checksum(datagram).to_be_bytes();
        datagram[CHECKSUM_AT..][..4].copy_from_slice(&checksum);
    }
}

/// The CRC-32 of the whole datagram, but for the field that holds it.
fn checksum(datagram: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&datagram[..CHECKSUM_AT]);
    hasher.update(&datagram[CHECKSUM_AT + 4..]);
    hasher.finalize()
}

impl<'a> Call<'a> {
    /// Appends the call. With no more than [`MAX_TEXT_BYTES`] it fits an empty datagram.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let arguments = || self.arguments.iter().flatten();
        let (mut count, mut is_text, mut is_cut) = (0, 0, 0);
        for argument in arguments() {
            if let Argument::Text(_, cut) = *argument {
                is_text |= 1 << count;
                is_cut |= u8::from(cut) << count;
            }
            count += 1;
        }
        let abi = ABIS.iter().position(|&abi| abi == self.abi).unwrap_or(0) as u8;
        let mut fixed = [0; FIXED_CALL_BYTES];
        BigEndian::write_u64(&mut fixed, self.time);
        BigEndian::write_u32_into(&[self.pid, self.tid, self.number], &mut fixed[8..20]);
        fixed[20..].copy_from_slice(&[abi, count, is_text, is_cut, self.name.len() as u8]);
        out.extend_from_slice(&fixed);
        out.extend(self.name.as_bytes());
        for argument in arguments() {
            match argument {
                Argument::Register(register) => out.extend(register.to_be_bytes()),
                Argument::Text(text, _) => {
                    out.extend((text.len() as u16).to_be_bytes());
                    out.extend(*text);
                }
            }
        }
    }

    fn decode(rest: &mut &'a [u8]) -> Option<Self> {
        let time = rest.read_u64::<BigEndian>().ok()?;
        let mut word = || rest.read_u32::<BigEndian>().ok();
        let (pid, tid, number) = (word()?, word()?, word()?);
        let [abi, count, is_text, is_cut, name_length] = *rest.split_off(..5)?.first_chunk()?;
        let name = rest.split_off(..name_length.into())?;
        let is_word = name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_word && name.len() <= MAX_NAME_BYTES).then_some(())?;
        let mut arguments = [None; 6];
        for (index, argument) in arguments.get_mut(..count.into())?.iter_mut().enumerate() {
            *argument = Some(if is_text >> index & 1 == 0 {
                Argument::Register(rest.read_u64::<BigEndian>().ok()?)
            } else {
                let length = rest.read_u16::<BigEndian>().ok()?;
                Argument::Text(rest.split_off(..length.into())?, is_cut >> index & 1 == 1)
            });
        }
        Some(Self {
            time,
            pid,
            tid,
            abi: *ABIS.get(usize::from(abi))?,
            number,
            name: str::from_utf8(name).ok()?,
            arguments,
        })
    }
}

/// Decodes a datagram. The bytes may come from anyone, so any fault refuses all of them.
pub fn decode(datagram: &[u8]) -> Result<(Header, Vec<Call<'_>>), Fault> {
    match datagram.strip_prefix(MAGIC) {
        Some([VERSION, rest @ ..]) => decode_current(datagram, rest).ok_or(Fault::Garbage),
        Some([version, ..]) => Err(Fault::Version(*version)),
        _ => Err(Fault::Garbage),
    }
}

/// Decodes a datagram of [`VERSION`]. `rest` is the part of it after that byte.
fn decode_current<'a>(datagram: &[u8], mut rest: &'a [u8]) -> Option<(Header, Vec<Call<'a>>)> {
    let rest = &mut rest;
    let flags = rest.read_u8().ok()?;
    let count = rest.read_u16::<BigEndian>().ok()?;
    let stated_checksum = rest.read_u32::<BigEndian>().ok()?;
    let mut word = || rest.read_u64::<BigEndian>().ok();
    let (stream, sequence, calls_before) = (word()?, word()?, word()?);
    (datagram.len() <= MAX_BYTES && stated_checksum == checksum(datagram)).then_some(())?;
    let calls = (0..count)
        .map(|_| Call::decode(rest))
        .collect::<Option<_>>()?;
    let header = Header {
        stream,
        sequence,
        calls_before,
        calls: count,
        closing: flags & CLOSING != 0,
    };
    rest.is_empty().then_some((header, calls))
}

/// Writes the call as `tracer listen` prints it.
impl fmt::Display for Call<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.name, self.abi) {
            ("", Abi::I386) => write!(out, "{} sys32#{}(", self.tid, self.number)?,
            ("", _) => write!(out, "{} {}(", self.tid, self.number)?,
            (name, _) => write!(out, "{} {name}(", self.tid)?,
        }
        for (index, argument) in self.arguments.iter().flatten().enumerate() {
            out.write_str(if index == 0 { "" } else { ", " })?;
            match *argument {
                Argument::Register(register) => write!(out, "{register:#x}")?,
                Argument::Text(text, cut) => Bytes::quote(text, cut, out)?,
            }
        }
        out.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header = Header {
        stream: 0x0102_0304_0506_0708,
        sequence: 9,
        calls_before: 10,
        calls: 1,
        closing: true,
    };

    fn call(text: &[u8]) -> Call<'_> {
        let mut arguments = [None; 6];
        arguments[0] = Some(Argument::Text(text, true));
        arguments[1] = Some(Argument::Register(0x1ff));
        Call {
            time: 11,
            pid: 12,
            tid: 13,
            abi: Abi::X86_64,
            number: 83,
            name: "mkdir",
            arguments,
        }
    }

    fn datagram(call: &Call) -> Vec<u8> {
        let mut bytes = vec![0; HEADER_BYTES];
        call.encode(&mut bytes);
        HEADER.seal(&mut bytes);
        bytes
    }

    #[test]
    fn what_is_encoded_is_decoded() {
        let call = call(b"a\n\xff");
        assert_eq!(decode(&datagram(&call)), Ok((HEADER, vec![call])));
        assert_eq!(call.to_string(), r#"13 mkdir("a\n\377".., 0x1ff)"#);
    }

    #[test]
    fn the_largest_call_fits() {
        let (text, name) = ([b'x'; MAX_TEXT_BYTES], "n".repeat(MAX_NAME_BYTES));
        let mut largest = Call {
            name: &name,
            ..call(&text)
        };
        largest.arguments[2..].fill(Some(Argument::Register(0)));
        assert!(decode(&datagram(&largest)).is_ok());
        let longest = trtools_probe::syscalls::all()
            .iter()
            .map(|call| call.name.len());
        assert!(longest.max().unwrap() <= MAX_NAME_BYTES);
    }

    #[test]
    fn damage_is_refused_and_no_bytes_can_break_a_line() {
        let (good, mut random) = (datagram(&call(b"some/path")), fastrand::Rng::with_seed(7));
        let mut accepted = 0;
        for _ in 0..50_000 {
            let mut bytes = good.clone();
            for _ in 0..random.usize(1..4) {
                bytes[random.usize(..good.len())] = random.u8(..);
            }
            if random.u8(..4) == 0 {
                bytes.truncate(random.usize(..good.len()));
            }
            assert!(bytes == good || decode(&bytes).is_err());
            if bytes.len() >= HEADER_BYTES {
                let checksum = checksum(&bytes).to_be_bytes();
                bytes[CHECKSUM_AT..][..4].copy_from_slice(&checksum);
            }
            for call in decode(&bytes).map_or(Vec::new(), |(_, calls)| calls) {
                assert!(!call.to_string().contains(char::is_control));
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }
}
