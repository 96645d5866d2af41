//! The variables that DTrace provides.

use super::places::Access;
use super::types::Type;
use super::{Checker, Typed};
use crate::integer::Int;
use crate::ir::{Builtin, Expr, FileFact, REGISTERS, Routine, Scope};
use crate::source::{Position, Result};
use crate::syntax::ast::{self, Kind};

/// DTrace's variables that describe the kernel, which trpid lacks.
const LACKING: &str = "caller chip curcpu curlwpsinfo curthread ipl lgrp pset root stackdepth";

/// The limit of `sys/sdt.h`.
const MOST_STATIC_ARGUMENTS: i64 = 12;

pub fn variable(name: &str) -> Option<(Builtin, Type)> {
    const UINT: Type = Type::Int(Int::UINT);
    if let [b'a', b'r', b'g', digit @ b'0'..=b'9'] = name.as_bytes() {
        return Some((Builtin::Argument((digit - b'0').into()), Type::LONG));
    }
    Some(match name {
        "pid" => (Builtin::Pid, Type::INT),
        "tid" => (Builtin::Tid, Type::INT),
        "ppid" => (Builtin::ParentPid, Type::INT),
        "uid" => (Builtin::Uid, UINT),
        "gid" => (Builtin::Gid, UINT),
        "cpu" => (Builtin::Cpu, Type::INT),
        "errno" => (Builtin::Errno, Type::INT),
        "timestamp" => (Builtin::Timestamp, Type::SIZE),
        "vtimestamp" => (Builtin::CpuTimestamp, Type::SIZE),
        "walltimestamp" => (Builtin::WallTimestamp, Type::LONG),
        "id" => (Builtin::ProbeId, UINT),
        "epid" => (Builtin::EnablingId, UINT),
        "ucaller" => (Builtin::Caller, Type::SIZE),
        "ustackdepth" => (Builtin::StackDepth, UINT),
        "execname" => (Builtin::ExecName, Type::String),
        "execargs" => (Builtin::ExecArguments, Type::String),
        "cwd" => (Builtin::WorkingDirectory, Type::String),
        "probeprov" => (Builtin::ProbeProvider, Type::String),
        "probemod" => (Builtin::ProbeModule, Type::String),
        "probefunc" => (Builtin::ProbeFunction, Type::String),
        "probename" => (Builtin::ProbeName, Type::String),
        _ => return None,
    })
}

/// Whether no script may define this name. Names that only some ports of DTrace have are not
/// reserved.
pub fn is_reserved(name: &str) -> bool {
    variable(name).is_some() && !matches!(name, "execargs" | "cwd" | "cpu")
        || matches!(name, "args" | "uregs")
}

fn builtin_value(name: &str) -> Option<Typed> {
    variable(name).map(|(builtin, ty)| Typed::new(Expr::Builtin(builtin), ty))
}

/// A member of `curpsinfo`.
fn process_info(member: &str) -> Option<Typed> {
    /// Only 64-bit processes are traced.
    const PR_MODEL_LP64: u64 = 2;
    let (expr, int) = match member {
        "pr_psargs" => return builtin_value("execargs"),
        "pr_fname" => return builtin_value("execname"),
        "pr_pid" | "pr_ppid" | "pr_uid" | "pr_gid" => return builtin_value(&member["pr_".len()..]),
        "pr_euid" => (Expr::Builtin(Builtin::EffectiveUid), Int::UINT),
        "pr_egid" => (Expr::Builtin(Builtin::EffectiveGid), Int::UINT),
        "pr_argc" => (Expr::Builtin(Builtin::ArgumentCount), Int::INT),
        "pr_dmodel" => (Expr::Constant(PR_MODEL_LP64), Int::CHAR),
        _ => return None,
    };
    Some(Typed::new(expr, Type::Int(int)))
}

/// A member of `fds[descriptor]`.
fn file_info(descriptor: Expr, member: &str) -> Option<Typed> {
    let fact = |fact| Expr::Call(Routine::File(fact), vec![descriptor]);
    let string = |expr| Typed::new(expr, Type::String);
    Some(match member {
        "fi_pathname" => string(fact(FileFact::Path)),
        "fi_name" => string(Expr::Call(Routine::Basename, vec![fact(FileFact::Path)])),
        "fi_dirname" => string(Expr::Call(Routine::Dirname, vec![fact(FileFact::Path)])),
        "fi_fs" => string(fact(FileFact::FileSystem)),
        "fi_mount" => string(fact(FileFact::MountPoint)),
        "fi_offset" => Typed::new(fact(FileFact::Offset), Type::LONG),
        "fi_oflags" => Typed::new(fact(FileFact::Flags), Type::INT),
        _ => return None,
    })
}

impl<'a> Checker<'a> {
    /// The value of a global name that the script has not defined, if it has one.
    pub(super) fn builtin(
        &mut self,
        name: &str,
        keys: &'a [ast::Expr],
        access: Access,
        at: Position,
    ) -> Result<Option<Typed>> {
        if matches!(access, Access::Write(Some(_))) {
            return match is_reserved(name) {
                true => at.fail(format!("`{name}` is built in, and cannot be assigned to")),
                false => Ok(None),
            };
        }
        self.reads_errno |= name == "errno";
        match (name, keys) {
            ("uregs", [index]) => {
                if !(0..REGISTERS.len() as i64).contains(&self.constant(index)?) {
                    return (index.position).fail("name a register, such as R_RAX or R_PC");
                }
                let expr = Expr::Call(Routine::Register, vec![self.integer(index)?]);
                Ok(Some(Typed::new(expr, Type::SIZE)))
            }
            ("args", [index]) if self.has_only_static_probes => match self.constant(index)? {
                index @ 0..MOST_STATIC_ARGUMENTS => {
                    let argument = Expr::Builtin(Builtin::Argument(index as usize));
                    Ok(Some(Typed::new(argument, Type::LONG)))
                }
                _ => (index.position).fail("a static probe has args[0] to args[11] at most"),
            },
            ("args", _) => at.fail("only static probes have args[]; use arg0 to arg9"),
            ("curpsinfo", _) => at.lacks("`curpsinfo` as a whole; write curpsinfo->pr_psargs"),
            ("fds", _) => at.lacks("`fds[]` as a whole; write fds[FD].fi_pathname"),
            _ if LACKING.split(' ').any(|lacking| lacking == name) => {
                at.lacks(format_args!("kernel variable `{name}`"))
            }
            _ => Ok(builtin_value(name)),
        }
    }

    /// The members of `curpsinfo` and `fds[]` that Linux can supply.
    pub(super) fn library_member(
        &mut self,
        object: &'a ast::Expr,
        member: &ast::Name,
    ) -> Result<Option<Typed>> {
        let is = |expr: &ast::Expr, wanted| {
            matches!(&expr.kind, Kind::Variable(Scope::Global, name) if name == wanted)
                && !self.names.values.contains_key(&(Scope::Global, wanted))
        };
        let lacking = |owner| (member.position).lacks(format_args!("{owner}{}", member.text));
        match &object.kind {
            _ if is(object, "curpsinfo") => match process_info(&member.text) {
                None => lacking("curpsinfo->"),
                value => Ok(value),
            },
            _ if is(object, "curlwpsinfo") && member.text == "pr_lwpid" => Ok(builtin_value("tid")),
            Kind::Index(array, keys) if is(array, "fds") && keys.len() == 1 => {
                match file_info(self.integer(&keys[0])?, &member.text) {
                    None => lacking("fds[]."),
                    value => Ok(value),
                }
            }
            _ => Ok(None),
        }
    }
}
