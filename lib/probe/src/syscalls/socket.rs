//! Socket addresses.

use super::types::Type;
use super::x86_64::constants::{CONTROL_KIND, FAMILY, LEVEL};
use super::{Bytes, Value, decode};
use byteorder::{BigEndian, ByteOrder, NativeEndian};
use std::fmt::{self, Display, Formatter};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

/// A `struct sockaddr`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SocketAddress {
    /// IPv4 or IPv6.
    Internet(SocketAddr),
    /// A Unix socket's path; empty for an unnamed one.
    Path(Bytes),
    /// A Unix socket's name in the abstract namespace.
    Abstract(Bytes),
    /// A netlink port and its multicast groups.
    Netlink(u32, u32),
    /// Any other family, or a short address: the family and the bytes after it.
    Other(u16, Vec<u8>),
}

impl SocketAddress {
    pub(super) const MAX_BYTES: usize = size_of::<libc::sockaddr_storage>();

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_at_checked(2)?;
        let family = NativeEndian::read_u16(family);
        Some(Self::parse_known(family, rest).unwrap_or_else(|| Self::Other(family, rest.into())))
    }

    fn parse_known(family: u16, rest: &[u8]) -> Option<Self> {
        fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
            bytes.get(offset..)?.first_chunk().copied()
        }
        let port = || rest.get(..2).map(BigEndian::read_u16);
        let word = |offset: usize| rest.get(offset..offset + 4).map(NativeEndian::read_u32);
        let whole = |bytes: &[u8]| Bytes {
            bytes: bytes.into(),
            cut: false,
        };
        Some(match (family.into(), rest) {
            (libc::AF_INET, _) => Self::Internet((Ipv4Addr::from(at(rest, 2)?), port()?).into()),
            (libc::AF_INET6, _) => {
                let (host, scope) = (Ipv6Addr::from(at(rest, 6)?), word(22).unwrap_or(0));
                Self::Internet(SocketAddrV6::new(host, port()?, 0, scope).into())
            }
            (libc::AF_UNIX, [0, name @ ..]) => Self::Abstract(whole(name)),
            (libc::AF_UNIX, path) => Self::Path(whole(decode::until_nul(path))),
            (libc::AF_NETLINK, _) => Self::Netlink(word(2)?, word(6)?),
            _ => return None,
        })
    }

    /// `AF_INET` and the like.
    pub fn family(&self) -> Value {
        let family = match self {
            Self::Internet(SocketAddr::V4(_)) => libc::AF_INET,
            Self::Internet(SocketAddr::V6(_)) => libc::AF_INET6,
            Self::Path(_) | Self::Abstract(_) => libc::AF_UNIX,
            Self::Netlink(..) => libc::AF_NETLINK,
            Self::Other(family, _) => (*family).into(),
        };
        decode::number(FAMILY, family as u64)
    }
}

impl Display for SocketAddress {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{{{}", self.family())?;
        match self {
            Self::Internet(address) => write!(out, " {address}")?,
            Self::Path(path) if path.bytes.is_empty() => {}
            Self::Path(path) => write!(out, " {path}")?,
            Self::Abstract(name) => write!(out, " @{name}")?,
            Self::Netlink(port, groups) => {
                write!(out, " pid={port} groups={}", Value::Hex((*groups).into()))?;
            }
            Self::Other(_, bytes) => {
                out.write_str(if bytes.is_empty() { "" } else { " " })?;
                bytes
                    .iter()
                    .try_for_each(|byte| write!(out, "{byte:02X}"))?;
            }
        }
        out.write_str("}")
    }
}

/// The `struct cmsghdr`s of a message, with any descriptors that they pass.
pub(super) fn control_messages(mut bytes: &[u8]) -> impl Iterator<Item = Value> {
    const HEADER: usize = size_of::<libc::cmsghdr>();
    std::iter::from_fn(move || {
        let header = bytes.get(..HEADER)?;
        let length = usize::try_from(decode::number_at(header, 0, 8)).ok()?;
        let data = bytes.get(HEADER..length)?;
        bytes = bytes.get(length.next_multiple_of(8)..).unwrap_or_default();
        let [level, kind] = [8, 12].map(|offset| decode::number_at(header, offset, 4));
        let is_of_socket = level == libc::SOL_SOCKET as u64;
        let kind_type = if is_of_socket {
            CONTROL_KIND
        } else {
            Type::Int
        };
        let mut members = vec![
            ("cmsg_len", Value::Unsigned(length as u64)),
            ("cmsg_level", decode::number(LEVEL, level)),
            ("cmsg_type", decode::number(kind_type, kind)),
        ];
        if is_of_socket && matches!(kind as i32, libc::SCM_RIGHTS | libc::SCM_CREDENTIALS) {
            let numbers = data.as_chunks::<4>().0.iter();
            let numbers = numbers.map(|int| Value::Signed(NativeEndian::read_i32(int).into()));
            members.push(("cmsg_data", Value::List(numbers.collect(), false)));
        }
        Some(Value::Record(members))
    })
}
