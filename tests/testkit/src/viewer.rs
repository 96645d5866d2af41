//! A running `trview TRACE`, and the requests that its page would make.

use crate::{Scratch, wait_until};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

/// The server ends when this is dropped. Its messages go to the file `viewer.stderr`.
pub struct Viewer {
    child: Child,
    /// What it printed.
    pub address: String,
}

impl Viewer {
    /// Starts a shell command that serves a trace, and reads its address.
    pub fn start(scratch: &Scratch, command: &str) -> Self {
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!("exec {command} 2> viewer.stderr")]);
        let mut child = shell.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let Some(Ok(address)) = line else {
            child.wait().unwrap();
            panic!("{command}: {}", scratch.read("viewer.stderr"));
        };
        Self { child, address }
    }

    /// The same, and waits until it has read the whole trace.
    pub fn ready(scratch: &Scratch, command: &str) -> Self {
        let viewer = Self::start(scratch, command);
        wait_until("the overview", || viewer.ask("status")["progress"] == 1);
        viewer
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The `127.0.0.1:PORT` of its address, and the token with no slashes.
    pub fn host_and_token(&self) -> (&str, &str) {
        let rest = self.address.strip_prefix("http://").unwrap();
        rest.trim_end_matches('/').split_once('/').unwrap()
    }

    /// The status and the body for a request such as `GET /path`, with this `Host`.
    pub fn request(&self, request: &str, host: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.host_and_token().0).unwrap();
        let text = format!("{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        stream.write_all(text.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.to_owned())
    }

    /// The status and the body for what follows the address, once the work for it is done.
    pub fn get(&self, question: &str) -> (u16, String) {
        let (host, token) = self.host_and_token();
        loop {
            let response = self.request(&format!("GET /{token}/{question}"), host);
            if response.0 != 202 {
                return response;
            }
        }
    }

    /// The answer to a question that must have one.
    #[track_caller]
    pub fn ask(&self, question: &str) -> Value {
        let (status, body) = self.get(question);
        assert_eq!(status, 200, "{question}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
