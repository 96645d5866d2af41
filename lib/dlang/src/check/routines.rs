//! Calls, and the signatures of the subroutines.

use super::types::Type;
use super::{Checker, Typed, aggregations};
use crate::integer::Int;
use crate::ir::{Expr, Routine};
use crate::source::{Position, Result};
use crate::syntax::ast;
use std::ops::RangeInclusive;

const LACKING: &str = "breakpoint d_path ddi_pathname ftruncate func getf getmajor getminor json \
    memref memstr mod msgdsize msgsize mutex_owned mutex_owner mutex_type_adaptive \
    mutex_type_spin panic pcap pidresume printm rw_iswriter rw_read_held rw_write_held stack sym";

#[derive(Clone, Copy)]
enum Parameter {
    Integer,
    /// An address, in the traced process or in scratch memory.
    Address,
    Text,
}

struct Signature {
    routine: Routine,
    parameters: &'static [Parameter],
    required: usize,
    result: Type,
}

impl<'a> Checker<'a> {
    fn signature(&mut self, name: &str) -> Option<Signature> {
        use Parameter::{Address, Integer, Text};
        use Routine::*;
        let (pointer, string) = (self.types.pointer_to(Type::Void), Type::String);
        let (routine, parameters, required, result): (_, &[_], _, _) = match name {
            "alloca" => (Alloca, &[Integer], 1, pointer),
            "bcopy" => (Bcopy, &[Address, Address, Integer], 3, Type::Void),
            "copyin" => (Copyin, &[Address, Integer], 2, pointer),
            "copyinstr" => (Copyinstr, &[Address, Integer], 1, string),
            "copyinto" => (Copyinto, &[Address, Integer, Address], 3, Type::Void),
            "strlen" => (Strlen, &[Text], 1, Type::SIZE),
            "strjoin" => (Strjoin, &[Text, Text], 2, string),
            "strchr" => (Strchr, &[Text, Integer], 2, string),
            "strrchr" => (Strrchr, &[Text, Integer], 2, string),
            "strstr" => (Strstr, &[Text, Text], 2, string),
            "strtok" => (Strtok, &[Text, Text], 2, string),
            "substr" => (Substr, &[Text, Integer, Integer], 2, string),
            "index" => (Index, &[Text, Text, Integer], 2, Type::INT),
            "rindex" => (Rindex, &[Text, Text, Integer], 2, Type::INT),
            "toupper" => (Toupper, &[Text], 1, string),
            "tolower" => (Tolower, &[Text], 1, string),
            "lltostr" => (Lltostr, &[Integer, Integer], 1, string),
            "strtoll" => (Strtoll, &[Text, Integer], 1, Type::LONG),
            "basename" => (Basename, &[Text], 1, string),
            "dirname" => (Dirname, &[Text], 1, string),
            "cleanpath" => (Cleanpath, &[Text], 1, string),
            "inet_ntop" => (InetNtop, &[Integer, Address], 2, string),
            "inet_ntoa" | "inet_ntoa6" => (InetNtop, &[Address], 1, string),
            "htons" | "ntohs" => (SwapBytes, &[Integer], 1, Type::Int(Int::USHORT)),
            "htonl" | "ntohl" => (SwapBytes, &[Integer], 1, Type::Int(Int::UINT)),
            "htonll" | "ntohll" => (SwapBytes, &[Integer], 1, Type::SIZE),
            "rand" => (Rand, &[], 0, Type::INT),
            "progenyof" => (Progenyof, &[Integer], 1, Type::INT),
            "ustack" | "jstack" => (Ustack, &[Integer, Integer], 0, Type::Stack),
            "uaddr" => (Uaddr, &[Address], 1, Type::Symbol),
            "ufunc" | "usym" => (Ufunc, &[Address], 1, Type::Symbol),
            "umod" => (Umod, &[Address], 1, Type::Symbol),
            "speculation" => (Speculation, &[], 0, Type::INT),
            _ => return None,
        };
        Some(Signature {
            routine,
            parameters,
            required,
            result,
        })
    }

    pub(super) fn call(
        &mut self,
        name: &str,
        arguments: &'a [ast::Expr],
        at: Position,
    ) -> Result<Typed> {
        if name == "print" {
            count_arguments(name, arguments, 1..=1, at)?;
            return self.print(&arguments[0]);
        }
        let Some(signature) = self.signature(name) else {
            return match self.action(name, arguments, at)? {
                Some(action) => Ok(action.into()),
                None => unknown(name, at),
            };
        };
        let allowed = signature.required..=signature.parameters.len();
        count_arguments(name, arguments, allowed, at)?;
        let mut values = Vec::new();
        for (parameter, argument) in signature.parameters.iter().zip(arguments) {
            values.push(match parameter {
                Parameter::Integer => self.integer(argument)?,
                Parameter::Address => self.address(argument)?,
                Parameter::Text => {
                    let value = self.value(argument)?;
                    self.string_of(value, argument.position)?
                }
            });
        }
        match (name, signature.routine, signature.result) {
            ("inet_ntoa", ..) => values.insert(0, Expr::Constant(crate::ir::AF_INET)),
            ("inet_ntoa6", ..) => values.insert(0, Expr::Constant(crate::ir::AF_INET6)),
            (_, Routine::SwapBytes, Type::Int(int)) => {
                values.push(Expr::Constant(int.bytes.into()))
            }
            _ => {}
        }
        let expr = Expr::Call(signature.routine, values);
        Ok(Typed::new(expr, signature.result))
    }
}

pub fn count_arguments(
    name: &str,
    arguments: &[ast::Expr],
    allowed: RangeInclusive<usize>,
    at: Position,
) -> Result<()> {
    if allowed.contains(&arguments.len()) {
        return Ok(());
    }
    let wanted = match allowed.into_inner() {
        (1, 1) => "1 argument".to_owned(),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    at.fail(format!("{name}() takes {wanted}, not {}", arguments.len()))
}

fn unknown<T>(name: &str, at: Position) -> Result<T> {
    let among = |names: &str| names.split(' ').any(|known| known == name);
    if aggregations::arity(name).is_some() {
        at.fail(format!(
            "{name}() feeds an aggregation; write @name[keys] = {name}(...)"
        ))
    } else if name == "stack" {
        at.lacks("kernel stack(); the process's stack is ustack()")
    } else if among(LACKING) {
        at.lacks(format_args!("{name}()"))
    } else {
        at.fail(format!("D has no function {name}()"))
    }
}
