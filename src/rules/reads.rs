//! Which parts of a request an expression can read, worked out from its syntax.
//!
//! This errs towards more: a value that goes anywhere but into a field's name, a loop or `size` is read whole.

use std::collections::BTreeMap;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::names::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    Args,
    Params,
    Query,
    Subject,
    Role,
    Project,
    Claims,
    SourceIp,
    Now,
}

impl Variable {
    pub const NAMED: [(&str, Self); 9] = [
        ("args", Self::Args),
        ("params", Self::Params),
        ("query", Self::Query),
        ("subject", Self::Subject),
        ("role", Self::Role),
        ("project", Self::Project),
        ("claims", Self::Claims),
        ("source_ip", Self::SourceIp),
        ("now", Self::Now),
    ];

    pub fn has_fields(self) -> bool {
        matches!(self, Self::Args | Self::Params | Self::Query | Self::Claims)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, variable)| *variable)
    }
}

/// How much of a value is read, beside the members that are read by name.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    #[default]
    Nothing,
    Size,
    /// An object's names, whatever they are.
    Names,
    Whole,
}

/// What is read of one value.
#[derive(Debug, Default, Clone)]
pub struct Part {
    pub extent: Extent,
    pub members: Vec<(Name, Part)>,
    /// Of each item, if the value is a list.
    pub items: Option<Box<Part>>,
}

impl Part {
    pub const WHOLE: &Self = &Self { extent: Extent::Whole, members: Vec::new(), items: None };
    pub const NOTHING: &Self = &Self { extent: Extent::Nothing, members: Vec::new(), items: None };

    /// The same reading, of an object's member.
    pub fn under(self, name: &str) -> Self {
        Self { members: vec![(Name::new(name), self)], ..Self::default() }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Reads {
    pub parts: BTreeMap<Variable, Part>,
    /// Every name and string in the expressions. Where an object's names are read as values, any may be compared.
    pub words: Vec<Name>,
    pub has_loop: bool,
}

/// Where in a variable a value comes from. `None` steps into any item of a list.
type Path<'e> = (Variable, Vec<Option<&'e str>>);

/// The loops' variables, innermost last, each with its path if it has one.
type Locals<'e> = Vec<(&'e str, Option<Path<'e>>)>;

impl Reads {
    pub fn add(&mut self, tree: &IdedExpr) {
        self.read(tree, Extent::Whole, &mut Vec::new());
    }

    fn read<'e>(&mut self, node: &'e IdedExpr, extent: Extent, locals: &mut Locals<'e>) -> Option<Path<'e>> {
        let path = self.follow(node, locals)?;
        self.mark(&path, extent);
        Some(path)
    }

    /// The path of a node's value, if it has one. Otherwise what the node reads is marked.
    fn follow<'e>(&mut self, node: &'e IdedExpr, locals: &mut Locals<'e>) -> Option<Path<'e>> {
        let operands: Vec<&IdedExpr> = match &node.expr {
            Expr::Ident(name) => {
                let local = locals.iter().rfind(|(local, _)| local == name);
                return local.map_or_else(|| Some((Variable::named(name)?, Vec::new())), |(_, path)| path.clone());
            }
            Expr::Select(select) => {
                let path = self.member(&select.operand, &select.field, locals)?;
                self.mark(&path, Extent::Nothing);
                return Some(path).filter(|_| !select.test);
            }
            Expr::Call(call) => return self.call(call, locals),
            Expr::Comprehension(each) => {
                self.has_loop = true;
                let item = self.read(&each.iter_range, Extent::Names, locals).map(|path| step(path, None));
                self.read(&each.accu_init, Extent::Whole, locals);
                let outer = locals.len();
                locals.extend([(each.accu_var.as_str(), None), (each.iter_var.as_str(), item)]);
                for part in [&each.loop_cond, &each.loop_step, &each.result] {
                    self.read(part, Extent::Whole, locals);
                }
                locals.truncate(outer);
                Vec::new()
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => (map.entries.iter())
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                })
                .collect(),
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {
                self.note_word(text_of(node)?);
                Vec::new()
            }
        };
        for operand in operands {
            self.read(operand, Extent::Whole, locals);
        }
        None
    }

    fn call<'e>(&mut self, call: &'e CallExpr, locals: &mut Locals<'e>) -> Option<Path<'e>> {
        let operands: Vec<&IdedExpr> = call.target.as_deref().into_iter().chain(&call.args).collect();
        match (call.func_name.as_str(), operands.as_slice()) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [object, key])
                if text_of(key).is_some() =>
            {
                return self.member(object, text_of(key)?, locals);
            }
            (operators::INDEX | operators::OPT_INDEX, [list, IdedExpr { expr: Expr::Literal(_), .. }]) => {
                return self.follow(list, locals).map(|path| step(path, None));
            }
            (operators::IN, [sought, within]) => {
                self.read(sought, Extent::Whole, locals);
                let path = self.follow(within, locals)?;
                self.mark(&step(path.clone(), None), Extent::Whole);
                match text_of(sought) {
                    Some(name) => self.mark(&step(path, Some(name)), Extent::Nothing),
                    None => self.mark(&path, Extent::Names),
                }
            }
            ("keys", [value]) => drop(self.read(value, Extent::Names, locals)),
            ("size", [value]) => drop(self.read(value, Extent::Size, locals)),
            _ => operands.iter().for_each(|operand| drop(self.read(operand, Extent::Whole, locals))),
        }
        None
    }

    fn member<'e>(&mut self, object: &'e IdedExpr, name: &'e str, locals: &mut Locals<'e>) -> Option<Path<'e>> {
        self.note_word(name);
        self.follow(object, locals).map(|path| step(path, Some(name)))
    }

    fn note_word(&mut self, word: &str) {
        if !self.words.iter().any(|known| known.exact == word) {
            self.words.push(Name::new(word));
        }
    }

    fn mark(&mut self, (variable, steps): &Path<'_>, extent: Extent) {
        let mut part = self.parts.entry(*variable).or_default();
        for step in steps {
            let Some(name) = step else {
                part = part.items.get_or_insert_default();
                continue;
            };
            let place = part.members.iter().position(|(known, _)| known.exact == *name).unwrap_or_else(|| {
                part.members.push((Name::new(name), Part::default()));
                part.members.len() - 1
            });
            let Some((_, member)) = part.members.get_mut(place) else { return };
            part = member;
        }
        part.extent = part.extent.max(extent);
    }
}

fn step<'e>((variable, mut steps): Path<'e>, next: Option<&'e str>) -> Path<'e> {
    steps.push(next);
    (variable, steps)
}

pub fn text_of(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}
