//! What is logged, and where it goes.

use anyhow::{Context, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::{fmt, io};

const DEFAULT_PORT: u16 = 8722;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    On,
    Fancy,
    Fake,
}

impl Mode {
    pub fn word(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Fancy => "fancy",
            Self::Fake => "fake",
        }
    }

    pub fn of_word(word: &str) -> Option<Self> {
        let all = [Self::On, Self::Fancy, Self::Fake];
        all.into_iter().find(|mode| mode.word() == word)
    }
}

/// A mode and a host, as the user gave them.
pub struct Order {
    pub mode: Mode,
    pub host: Endpoint,
    /// Whether a new tracer is to catch calls inside the process.
    pub fast: bool,
}

/// A host, not yet looked up, and a port.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    /// `HOST[:PORT]`
    pub fn of_host(text: &str) -> Result<Self, String> {
        match Self::parse(text)? {
            Self { port: 0, .. } => Err("nothing can be sent to port 0".into()),
            Self { host, .. } if host.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(format!("give a host, as in localhost:{DEFAULT_PORT}"))
            }
            endpoint => Ok(endpoint),
        }
    }

    /// `[ADDRESS:]PORT`
    pub fn of_listener(text: &str) -> Result<Self, String> {
        match text.strip_prefix(':').unwrap_or(text) {
            port if port.bytes().all(|byte| byte.is_ascii_digit()) => {
                Self::parse(&format!("{}:{port}", Ipv4Addr::LOCALHOST))
            }
            _ => Self::parse(text),
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                let port = port.parse();
                (host, port.map_err(|_| "a port is a number up to 65535")?)
            }
            _ => (text, DEFAULT_PORT),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']').into();
        Ok(Self { host, port })
    }

    /// Prefers IPv4, so that `localhost` is where a listener is by default.
    pub fn resolve(&self) -> Result<SocketAddr> {
        let found = (&self.host[..], self.port).to_socket_addrs();
        found
            .and_then(|all| {
                all.min_by_key(SocketAddr::is_ipv6)
                    .ok_or(io::ErrorKind::NotFound.into())
            })
            .with_context(|| {
                format!(
                    "cannot find the host `{}`; check its name, or give its address",
                    self.host
                )
            })
    }
}

/// The way to a listener. Sending never waits, and nothing comes back.
pub struct Route {
    pub to: SocketAddr,
    socket: UdpSocket,
}

impl Route {
    pub fn open(to: SocketAddr) -> Result<Self> {
        let from: IpAddr = match (to.is_ipv4(), to.ip().is_loopback()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        // The socket is not connected, or a refusal of one datagram would make the next send fail.
        let open = || {
            let socket = UdpSocket::bind((from, 0))?;
            socket.set_nonblocking(true).map(|()| Self { to, socket })
        };
        open().with_context(|| format!("cannot open a socket for {to}"))
    }

    pub fn send(&self, datagram: &[u8]) -> io::Result<()> {
        self.socket.send_to(datagram, self.to).map(drop)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_ports_take_their_defaults() {
        let host = |text| Endpoint::of_host(text).map(|it| it.to_string()).ok();
        let listener = |text| Endpoint::of_listener(text).map(|it| it.to_string()).ok();
        assert_eq!(host("log").unwrap(), "log:8722");
        assert_eq!(host("log:9").unwrap(), "log:9");
        assert_eq!(host("::1").unwrap(), "[::1]:8722");
        assert_eq!(host("[::1]").unwrap(), "[::1]:8722");
        assert_eq!(host("[::1]:9").unwrap(), "[::1]:9");
        assert_eq!(listener("9").unwrap(), "127.0.0.1:9");
        assert_eq!(listener("[::]:0").unwrap(), "[::]:0");
        for text in ["", "9", ":9", "log:", "log:0", "log:65536"] {
            assert_eq!(host(text), None, "{text}");
        }
        assert_eq!((listener(""), listener("65536")), (None, None));
    }
}
