//! A symbol as a tree. Template parameters stay in it, because one substitution may
//! stand for different templates' parameters in different parts of a symbol.

use std::rc::Rc;

pub type Tree = Rc<Node>;

pub enum Node {
    Text(String),
    /// Parts with nothing between them.
    Joined(Vec<Tree>),
    /// Items with commas between them.
    List(Vec<Tree>),
    /// `scope::name`.
    Scoped(Tree, Tree),
    /// A name, and the ABI tag or module that follows it.
    Tagged(Tree, Tree),
    Module(String),
    /// A name, and its template arguments.
    Template(Tree, Rc<[Tree]>),
    /// The template parameter with this index.
    Parameter(usize),
    /// The arguments of a parameter pack.
    Pack(Vec<Tree>),
    /// A pattern that is repeated for each argument of the packs in it.
    Expansion(Tree),
    /// `operator TYPE`.
    Conversion(Tree),
    /// A closure's parameters, and its number.
    Lambda(Tree, usize),
    /// A type, and its ` const` or the like.
    Qualified(Tree, String),
    /// A type, and `*`, `&` or `&&`.
    Pointer(Tree, &'static str),
    MemberPointer {
        class: Tree,
        member: Tree,
    },
    Array {
        element: Tree,
        length: Tree,
    },
    Function {
        result: Option<Tree>,
        parameters: Tree,
        suffix: Tree,
    },
    /// A function's name, the template arguments that its type may refer to, and that type.
    Encoding {
        name: Tree,
        arguments: Option<Rc<[Tree]>>,
        function: Tree,
    },
}

pub fn text(text: &str) -> Tree {
    Tree::new(Node::Text(text.to_owned()))
}

pub fn list(items: Vec<Tree>) -> Tree {
    Tree::new(Node::List(items))
}

pub fn scoped(scope: Tree, name: Tree) -> Tree {
    Tree::new(Node::Scoped(scope, name))
}

/// What [`join`] takes.
pub trait Part {
    fn into_tree(self) -> Tree;
}

impl Part for Tree {
    fn into_tree(self) -> Tree {
        self
    }
}

impl Part for &str {
    fn into_tree(self) -> Tree {
        text(self)
    }
}

/// Joins strings and trees, which are evaluated from left to right.
macro_rules! join {
    ($($part:expr),+) => {{
        use $crate::demangle::itanium::node::{Node, Part, Tree};
        Tree::new(Node::Joined(vec![$(Part::into_tree($part)),+]))
    }};
}
pub(super) use join;
