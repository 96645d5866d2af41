//! Makes a function's recipe from its signature and the values that are asked for.

mod object;
mod show;
mod steps;

use crate::abi::{self, Further};
use crate::machine::Machine;
use crate::recipe::{Capture, MAX_ITEMS, MAX_STEPS, Recipe};
use crate::request::{Request, Root, Style, Value};
use crate::signature::{Origin, PARTIAL, Place, Signature, Variable};
use crate::types::{Kind, Type};
use object::Object;
use show::Shown;
use trtools_format::values::{Field, Form};

/// A function's recipe, and what the user should hear about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planned {
    /// What to capture.
    pub recipe: Recipe,
    /// How the requests are wrong for this function, which the sentences don't name.
    /// Such values are shown as `?`.
    pub mistakes: Vec<String>,
    /// Why values that were rightly asked for will be `?`.
    pub remarks: Vec<String>,
}

/// What is known of a function.
pub enum Knowledge<'a> {
    Typed(Signature<'a>),
    Untyped {
        /// Why there are no types, and the cure.
        why: String,
        /// Whether other functions of the module have them, so that a glob may meet both.
        is_exception: bool,
        /// Why the calling convention can't be relied on.
        doubt: Option<&'static str>,
    },
}

#[derive(Clone)]
pub enum Problem {
    Mistake(String),
    Remark(String),
}

impl From<&str> for Problem {
    fn from(why: &str) -> Self {
        Self::Remark(why.to_owned())
    }
}

impl Problem {
    fn unreadable_type(name: &str) -> Self {
        Self::Remark(format!("the type of `{name}` can't be read"))
    }

    fn undefined(ty: &Type) -> Self {
        Self::Remark(format!(
            "the debug information has no single definition of `{}`; \
             build its source with -g, or with clang's -fstandalone-debug",
            ty.name
        ))
    }
}

/// A field on its way into a capture.
struct Wanted {
    label: String,
    shown: Shown,
    /// Whether the user wrote it, and didn't just ask for everything.
    is_named: bool,
}

pub fn plan(machine: Machine, function: &Knowledge, requests: &[&Request]) -> Planned {
    let mut planned = Planned::default();
    let (mut entry, mut exit) = (Vec::new(), Vec::new());
    for request in requests {
        let is_named = !request.values.is_empty();
        let values = match is_named {
            true => request.values.clone(),
            false => everything(function, &mut planned),
        };
        for value in values {
            let mut fields = match reach(machine, function, &value) {
                Ok(object) => show::fields(&value.label, object, value.style),
                Err(problem) => vec![(value.label.clone(), Err(problem))],
            };
            if fields.is_empty() && is_named {
                fields.push((value.label, Err("it is empty".into())));
            }
            let list: &mut Vec<Wanted> = match value.root {
                Root::Result => &mut exit,
                _ => &mut entry,
            };
            for (label, shown) in fields {
                let wanted = Wanted {
                    label,
                    shown,
                    is_named,
                };
                match list.iter_mut().find(|it| it.label == wanted.label) {
                    Some(earlier) if is_named && !earlier.is_named => *earlier = wanted,
                    Some(_) => {}
                    None => list.push(wanted),
                }
            }
        }
    }
    planned.recipe.entry = capture(entry, &mut planned);
    planned.recipe.exit = capture(exit, &mut planned);
    planned.mistakes.dedup();
    planned.remarks.dedup();
    planned
}

/// Every parameter, and the result.
fn everything(function: &Knowledge, planned: &mut Planned) -> Vec<Value> {
    let signature = match function {
        Knowledge::Typed(signature) => signature,
        Knowledge::Untyped {
            why, is_exception, ..
        } => {
            let list = match is_exception {
                true => &mut planned.remarks,
                false => &mut planned.mistakes,
            };
            list.push(needs_types(why));
            return Vec::new();
        }
    };
    let value = |label, root| Value {
        label,
        root,
        path: Vec::new(),
        style: None,
    };
    let labels = labels(signature).into_iter().enumerate();
    let parameters = labels.map(|(index, label)| value(label, Root::Argument(index)));
    let has_result = !matches!(signature.result.ty.kind, Kind::Void);
    let result = has_result.then(|| value("ret".into(), Root::Result));
    parameters.chain(result).collect()
}

/// Each parameter's name, or its number where the name would not lead back to it.
fn labels(signature: &Signature) -> Vec<String> {
    let names = || signature.parameters.iter().map(|it| it.name.as_str());
    let label = |(index, name): (usize, &str)| {
        let is_number = (name.strip_prefix("arg")).is_some_and(|it| it.parse::<usize>().is_ok());
        let is_shared = names().filter(|&other| other == name).count() > 1;
        match matches!(name, "" | "ret") || name.contains('#') || is_number || is_shared {
            true => format!("arg{index}"),
            false => name.to_owned(),
        }
    };
    names().enumerate().map(label).collect()
}

fn needs_types(why: &str) -> String {
    format!("{why}, or give numbers and forms, as in @arg0/s,ret/d")
}

/// The object at the end of a value's path.
fn reach<'a>(
    machine: Machine,
    function: &Knowledge<'a>,
    value: &Value,
) -> Result<Object<'a>, Problem> {
    let mut object = Object::new(machine, root(machine, function, value)?);
    let mut name = (value.label.split(['-', '.', '[']).next()).map_or(String::new(), str::to_owned);
    for hop in &value.path {
        object = object.follow(hop, &name)?;
        name += &hop.to_string();
    }
    Ok(object)
}

fn root<'a>(
    machine: Machine,
    function: &Knowledge<'a>,
    value: &Value,
) -> Result<Variable<'a>, Problem> {
    let mistake = |text: String| Err(Problem::Mistake(text));
    let has_only_form = value.style.is_some() && value.path.is_empty();
    let is_float = value.style == Some(Style::Float);
    let signature = match function {
        Knowledge::Typed(signature) => signature,
        Knowledge::Untyped { why, doubt, .. } => {
            let place = match value.root {
                Root::Argument(index) if is_float => abi::float(machine, index),
                Root::Argument(index) => Further::ALL.integer(machine, index),
                Root::Result if is_float => abi::float(machine, 0),
                Root::Result => Place::whole(Origin::Register(machine.result_register()), 8),
                Root::Named(_) => return mistake(needs_types(why)),
            };
            return match has_only_form {
                true => Ok(untyped(machine, doubt.map_or(place, Place::Lost), is_float)),
                false => mistake(needs_types(why)),
            };
        }
    };
    let parameters = &signature.parameters;
    match (&value.root, signature.further) {
        (Root::Result, _) if matches!(signature.result.ty.kind, Kind::Void) => {
            mistake("the function returns nothing".into())
        }
        (Root::Result, _) => Ok(signature.result.clone()),
        _ if signature.is_partial => Err(PARTIAL.into()),
        (Root::Named(name), _) => match parameters.iter().find(|it| it.name == *name) {
            Some(parameter) => Ok(parameter.clone()),
            None => {
                let hint = object::hint(name, &labels(signature));
                mistake(format!("the function has no parameter `{name}`{hint}"))
            }
        },
        (&Root::Argument(index), _) if index < parameters.len() => Ok(parameters[index].clone()),
        (&Root::Argument(index), Some(further)) if has_only_form && !is_float => {
            let place = further.integer(machine, index - parameters.len());
            Ok(untyped(machine, place, false))
        }
        (_, Some(_)) => {
            mistake("an argument after `...` needs /d, /u, /x or /s, and no path".into())
        }
        (_, None) => mistake(match parameters.len() {
            0 => "the function has no parameters".into(),
            count => format!("the function's last parameter is arg{}", count - 1),
        }),
    }
}

/// A whole register, to which the user's form gives a meaning.
fn untyped<'a>(machine: Machine, place: Place, is_float: bool) -> Variable<'a> {
    let ty = match is_float {
        true => Type::new(Kind::Float, machine.register_bytes()),
        false => Type::new(Kind::Integer { is_signed: true }, machine.register_bytes()),
    };
    let name = String::new();
    Variable { name, ty, place }
}

fn capture(wanted: Vec<Wanted>, planned: &mut Planned) -> Capture {
    let (mut capture, mut outputs) = (Capture::default(), Vec::new());
    for Wanted {
        label,
        shown,
        is_named,
    } in wanted
    {
        let form = shown.and_then(|(form, output)| {
            outputs.push(output);
            let steps = steps::compile(&outputs);
            let excess = if outputs.len() > MAX_ITEMS {
                format!("at most {MAX_ITEMS} values are captured at each end of a call")
            } else if steps.len() > MAX_STEPS {
                "the paths are too long in all".to_owned()
            } else {
                capture.steps = steps;
                return Ok(form);
            };
            outputs.pop();
            Err(match is_named {
                true => Problem::Mistake(format!("{excess}; ask for fewer")),
                false => Problem::Remark(format!("{excess}; name those that you need")),
            })
        });
        match &form {
            Ok(_) => {}
            Err(Problem::Mistake(text)) => planned.mistakes.push(format!("{label}: {text}")),
            Err(Problem::Remark(text)) => planned.remarks.push(format!("{label}: {text}")),
        }
        let form = form.unwrap_or(Form::Unknown);
        capture.shape.fields.push(Field { label, form });
    }
    capture
}
