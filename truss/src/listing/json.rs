//! Lines as JSON objects. `docs/truss.md` lists their members.

use super::pending::Pending;
use super::{Line, Outcome, What};
use crate::functions::Passage;
use crate::live::{Findings, Frame, Role};
use crate::session::call_name;
use serde_json::{Value as Json, json};
use std::fmt::{self, Write};
use std::time::Duration;
use trtools_probe::Status;
use trtools_probe::syscalls::{
    Bytes, SocketAddress, Value, errno_name, signal_code_name, signal_name,
};

/// Writes one line as an object. `began_at` is when the listing began, since 1970.
pub fn write(line: &Line, began_at: Duration, out: &mut String) -> fmt::Result {
    let kind = match line.what {
        What::Call {
            outcome: Outcome::Sleeping,
            ..
        } => "sleeping",
        What::Call { .. } => "syscall",
        What::Function(event) => match event.passage {
            Passage::Entered(_) => "call",
            Passage::Returned(_) | Passage::Abandoned => "return",
        },
        What::Born(_) => "start",
        What::Signal { .. } => "signal",
        What::Stopped(_) => "stop",
        What::Continued => "continue",
        What::Ended(_) => "exit",
    };
    let time = (began_at + line.time).as_micros() as f64 / 1e6;
    let mut object = json!({"type": kind, "time": time, "pid": line.pid, "tid": line.tid});
    match line.what {
        What::Call {
            call,
            outcome,
            elapsed,
        } => {
            add_call(call, outcome, &mut object);
            object["duration"] = (elapsed.as_nanos() as f64 / 1e9).into();
        }
        What::Function(event) => {
            object["library"] = event.function.library.as_str().into();
            object["name"] = event.function.name.as_str().into();
            object["depth"] = event.depth.into();
            match event.passage {
                Passage::Entered(arguments) => object["registers"] = arguments[..].into(),
                Passage::Returned(result) => object["result"] = result.into(),
                Passage::Abandoned => object["result"] = Json::Null,
            }
        }
        What::Born(call) => object["by"] = call_name(&call).into(),
        What::Signal {
            signal,
            disposition,
            interrupted,
        } => {
            add_signal(signal.number, &mut object);
            let code = signal_code_name(signal.number, signal.code);
            object["code"] = code.map_or(signal.code.into(), Json::from);
            object["disposition"] = super::disposition_name(disposition).into();
            if let Some((pid, uid)) = signal.sender {
                object["sender"] = json!({"pid": pid, "uid": uid});
            }
            if let Some(address) = signal.address {
                object["address"] = address.into();
            }
            if let Some(call) = interrupted {
                object["interrupted"] = call_name(&call).into();
            }
        }
        What::Stopped(signal) => add_signal(signal, &mut object),
        What::Continued => {}
        What::Ended(status) => {
            object["status"] = status.as_shell().into();
            if let Status::Killed { signal, core } = status {
                add_signal(signal, &mut object);
                object["core"] = core.into();
            }
        }
    }
    add_findings(line.findings, &mut object);
    writeln!(out, "{object}")
}

fn add_findings(findings: &Findings, object: &mut Json) {
    if findings.is_injected {
        object["injected"] = true.into();
    }
    for (key, are_new) in [("fds", false), ("new_fds", true)] {
        let all = findings.descriptors.iter();
        let chosen = all.filter(|it| matches!(it.role, Role::Result | Role::Pair(_)) == are_new);
        let chosen = Vec::from_iter(chosen.map(|it| json!({"fd": it.fd, "file": text(&it.name)})));
        if !chosen.is_empty() {
            object[key] = chosen.into();
        }
    }
    if let Some(stack) = &findings.stack {
        let frames = stack.frames.iter().map(frame);
        object["stack"] = frames.chain(stack.is_cut.then_some(Json::Null)).collect();
    }
}

fn frame(frame: &Frame) -> Json {
    let mut object = json!({"address": frame.address});
    if let Some(module) = &frame.module {
        object["module"] = module.as_str().into();
    }
    if let Some(address) = frame.address_in_file {
        object["file_address"] = address.into();
    }
    if let Some((name, offset)) = &frame.function {
        object["function"] = name.as_str().into();
        object["offset"] = (*offset).into();
    }
    object
}

fn add_signal(signal: i32, object: &mut Json) {
    object["signal"] = signal_name(signal).into();
    object["number"] = signal.into();
}

fn add_call(call: &Pending, outcome: Outcome, object: &mut Json) {
    object["name"] = call_name(&call.call).into();
    object["number"] = call.call.number.into();
    object["args"] = match call.arguments() {
        Some(arguments) => arguments.map(|(_, it)| value(it)).collect(),
        None => call.registers().collect(),
    };
    object["registers"] = call.registers().collect();
    match outcome {
        Outcome::Returned(result) => object["result"] = value(&call.result(result)),
        Outcome::Failed(errno) => {
            object["result"] = (-1).into();
            object["errno"] = errno.into();
            object["error"] = errno_name(errno).into();
        }
        Outcome::Unfinished | Outcome::Final => object["result"] = Json::Null,
        Outcome::Sleeping => {}
    }
    if let Some(exec) = &call.exec {
        object["argc"] = exec.count.into();
        for (key, strings) in [("argv", &exec.arguments), ("envp", &exec.environment)] {
            if let Some(strings) = strings {
                object[key] = strings.iter().map(text).collect();
            }
        }
    }
    if let (Some(moved), Outcome::Returned(_)) = (&call.data, outcome) {
        object["data"] = data(moved, false);
    }
}

fn value(decoded: &Value) -> Json {
    match decoded {
        Value::Signed(number) => (*number).into(),
        Value::Unsigned(number) | Value::Hex(number) | Value::Octal(number) => (*number).into(),
        Value::Address(address) => (*address).into(),
        Value::Names(names) => names.as_str().into(),
        Value::Text(bytes) => text(bytes),
        Value::Data(bytes) => data(&bytes.bytes, bytes.cut),
        Value::Socket(address) => socket(address),
        Value::List(items, cut) => (items.iter().map(value))
            .chain(cut.then_some(Json::Null))
            .collect(),
        Value::Record(members) => members
            .iter()
            .map(|(name, member)| (*name, value(member)))
            .collect(),
        Value::Expanded(address, content) => json!({"address": address, "value": value(content)}),
    }
}

/// A JSON string, or an object like a buffer's if the text was cut or is not UTF-8.
fn text(text: &Bytes) -> Json {
    match str::from_utf8(&text.bytes) {
        Ok(whole) if !text.cut => whole.into(),
        _ => data(&text.bytes, text.cut),
    }
}

fn data(bytes: &[u8], cut: bool) -> Json {
    match str::from_utf8(bytes) {
        Ok(text) => json!({"text": text, "cut": cut}),
        Err(_) => json!({"hex": hex(bytes), "cut": cut}),
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

fn socket(address: &SocketAddress) -> Json {
    let family = value(&address.family());
    match address {
        SocketAddress::Internet(address) => {
            json!({"family": family, "host": address.ip().to_string(), "port": address.port()})
        }
        SocketAddress::Path(path) => json!({"family": family, "path": text(path)}),
        SocketAddress::Abstract(name) => json!({"family": family, "abstract": text(name)}),
        SocketAddress::Netlink(pid, groups) => {
            json!({"family": family, "pid": pid, "groups": groups})
        }
        SocketAddress::Other(_, bytes) => json!({"family": family, "hex": hex(bytes)}),
    }
}
