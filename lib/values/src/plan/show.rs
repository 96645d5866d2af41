//! Chooses how an object is captured and shown, by its type and the user's form.

use super::Problem;
use super::object::Object;
use super::steps::Output;
use crate::request::Style;
use crate::types::{Budget, Kind, StringClass, Type};
use trtools_format::values::Form;

/// The most members that are shown of a struct for which no path was given.
const FEW_MEMBERS: usize = 4;
/// For a string that only a zero byte ends.
const UNBOUNDED: u32 = u32::MAX;

pub type Shown = Result<(Form, Output), Problem>;

/// The fields that show `object`, each with its label. An empty class has none.
pub fn fields(label: &str, object: Object, style: Option<Style>) -> Vec<(String, Shown)> {
    let mut members = Vec::new();
    let is_struct = matches!(object.ty.kind, Kind::Record(_) | Kind::Declared(_));
    if is_struct
        && style.is_none()
        && object.ty.string.is_none()
        && few_members(label, &object, &mut members, &mut Budget::default()).is_some()
        // A base's member may have the name of another, and the label would not say which it is.
        && (1..members.len()).all(|at| members[..at].iter().all(|it| it.0 != members[at].0))
    {
        return members;
    }
    vec![(label.to_owned(), show(label, object, style))]
}

/// Collects a struct's members, unless they are many or one can't be shown alone.
fn few_members(
    label: &str,
    object: &Object,
    out: &mut Vec<(String, Shown)>,
    budget: &mut Budget,
) -> Option<()> {
    let ty = object.ty.clone();
    match &if ty.string.is_some() {
        ty
    } else {
        ty.completed()
    }
    .kind
    {
        Kind::Record(record) if object.ty.string.is_none() => {
            (!record.is_union).then_some(())?;
            record.members.iter().try_for_each(|member| {
                let label = match member.name.as_str() {
                    "" => label.to_owned(),
                    name => format!("{label}.{name}"),
                };
                budget.descend(|budget| few_members(&label, &object.field(member), out, budget))
            })
        }
        Kind::Array { element, .. } if !is_character(&element.get()) => None,
        _ => (out.len() < FEW_MEMBERS)
            .then(|| out.push((label.to_owned(), show(label, object.clone(), None)))),
    }
}

fn is_character(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Character { .. })
}

fn show(label: &str, object: Object, style: Option<Style>) -> Shown {
    // A reference to something large is shown as a pointer to it would be.
    let object = match &object.ty.kind {
        Kind::Reference(target) if !is_shown_alone(&target.get(), style) => object,
        _ => object.referent(),
    };
    let is_text = match &object.ty.kind {
        Kind::Pointer(target) if style.is_none() => {
            let target = target.get();
            // For what can't be read as text, the address says more than `?`.
            is_character(&target) || target.string.is_some_and(|it| it != StringClass::Llvm)
        }
        Kind::Array { element, .. } => is_character(&element.get()),
        _ => object.ty.string.is_some(),
    };
    match style {
        Some(Style::Text) => text(label, &object),
        None if is_text => text(label, &object),
        _ => number(label, &object, style),
    }
}

fn is_shown_alone(ty: &Type, style: Option<Style>) -> bool {
    match &ty.kind {
        _ if style == Some(Style::Text) => true,
        _ if ty.string.is_some() => style.is_none(),
        Kind::Array { element, .. } => style.is_none() && is_character(&element.get()),
        Kind::Record(_) | Kind::Declared(_) | Kind::Unknown => false,
        _ => true,
    }
}

fn number(label: &str, object: &Object, style: Option<Style>) -> Shown {
    let ty = &object.ty;
    let mistake = |text: &str| Err(Problem::Mistake(format!("`{label}` {text}")));
    let needs_path = |text: String| match style {
        Some(_) => Err(Problem::Mistake(text)),
        None => Err(Problem::Remark(text)),
    };
    let is_float = matches!(ty.kind, Kind::Float);
    match &ty.kind {
        Kind::Record(record) if record.members.is_empty() => return Err("it has no members".into()),
        Kind::Record(record) => {
            let mut names = record.members.iter().map(|it| it.name.as_str());
            let first = names.find(|it| !it.is_empty()).unwrap_or("MEMBER");
            return needs_path(format!("name one of its members, as in {label}.{first}"));
        }
        Kind::Array { .. } => {
            return needs_path(format!("name one of its elements, as in {label}[0]"));
        }
        Kind::Declared(_) => return Err(Problem::undefined(ty)),
        Kind::Unknown | Kind::Void => return Err(Problem::unreadable_type(label)),
        Kind::Float if matches!(ty.size, 4 | 8) => {}
        _ if ty.is_integral() => {}
        _ => return Err("of the floating types, only float and double are shown".into()),
    }
    match style {
        Some(Style::Float) if !is_float => return mistake("is not a float or double; drop the /f"),
        Some(Style::Signed | Style::Unsigned) if is_float => {
            return mistake("is floating; drop the form, or write /x for its bits");
        }
        _ => {}
    }
    let (word, bits) = object.read()?;
    let form = match (style, &ty.kind) {
        (Some(Style::Signed), _) => Form::Signed(bits),
        (Some(Style::Unsigned), _) => Form::Unsigned(bits),
        (Some(Style::Hexadecimal), _) => Form::Hexadecimal(bits),
        (_, Kind::Float) => Form::Float(bits),
        (_, Kind::Boolean) => Form::Boolean(bits),
        (_, Kind::Integer { is_signed } | Kind::Character { is_signed }) => match is_signed {
            true => Form::Signed(bits),
            false => Form::Unsigned(bits),
        },
        (_, Kind::Enumeration { is_signed, names }) => Form::Enumeration {
            bits,
            is_signed: *is_signed,
            names: names.clone(),
        },
        _ => Form::Hexadecimal(bits),
    };
    Ok((form, Output::Word(word)))
}

fn text(label: &str, object: &Object) -> Shown {
    let ty = &object.ty;
    let terminated = |(address, offset), limit| Output::Text {
        address,
        offset,
        limit,
    };
    let output = match (&ty.kind, ty.string) {
        (_, Some(class)) => counted(object, class)?,
        (Kind::Pointer(target), _) => match target.get() {
            target @ Type {
                string: Some(class),
                ..
            } => counted(&object.pointee(target), class)?,
            _ => terminated((object.pointer()?, 0), UNBOUNDED),
        },
        (Kind::Integer { .. }, _) if ty.size >= object.machine.pointer_bytes() => {
            terminated((object.pointer()?, 0), UNBOUNDED)
        }
        (Kind::Array { element, count }, _) if element.get().size == 1 => {
            let limit = count.and_then(|count| u32::try_from(count).ok());
            terminated(object.address()?, limit.unwrap_or(UNBOUNDED))
        }
        (Kind::Unknown, _) => return Err(Problem::unreadable_type(label)),
        _ => {
            let text = format!("/s needs a pointer or an array of bytes, and `{label}` is neither");
            return Err(Problem::Mistake(text));
        }
    };
    Ok((Form::Text, output))
}

/// These layouts are part of the libraries' ABIs, and clang's DWARF often omits them.
fn counted(string: &Object, class: StringClass) -> Result<Output, &'static str> {
    let size = string.machine.pointer_bytes();
    let word = Type::new(Kind::Integer { is_signed: false }, size);
    let nth = |object: &Object<'_>, index: i128| {
        let word = Type::new(Kind::Integer { is_signed: false }, size);
        object.part(word, index * i128::from(size) * 8).pointer()
    };
    let (address, length) = match class {
        StringClass::Gnu | StringClass::LlvmView => (nth(string, 0)?, nth(string, 1)?),
        StringClass::GnuView => (nth(string, 1)?, nth(string, 0)?),
        StringClass::GnuShared => {
            let characters = string.part(word.clone(), 0).pointee(word);
            (nth(string, 0)?, nth(&characters, -3)?)
        }
        StringClass::Llvm => return Err("libc++'s std::string has two layouts, so it is not read"),
    };
    Ok(Output::Counted { address, length })
}
