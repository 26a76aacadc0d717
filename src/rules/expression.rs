//! Compiles one expression. CEL has no checker of its own, so this finds the mistakes that need no request.

use std::sync::Arc;
use std::{fmt, thread};

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, DIVIDE, IN, MULTIPLY};
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo};
use regex::RegexBuilder;

use super::functions::{ENVIRONMENT, FUNCTIONS, Guard, OF_OPTIONALS, Pattern, replaced};
use super::kept;
use super::number::EXACT_WHOLE_NUMBERS;
use super::operators::REPLACED;
use super::reads::{Reads, Variable, text_of};
use super::used::{self, Question};

const MAX_BYTES: usize = 8 * 1024;
const MAX_DEPTH: u16 = 24;
const TOO_DEEP: &str = "this is nested too deeply; split it into several rules";
const PARSER_STACK_BYTES: usize = 32 * 1024 * 1024;
const MAX_PATTERN_BYTES: usize = 1024 * 1024;

/// Two are equal if they are written alike.
#[derive(Clone)]
pub struct Expression(Arc<Compiled>);

pub(super) struct Compiled {
    source: String,
    /// As it was written.
    pub parsed: IdedExpr,
    /// With our own operators and guards in place.
    pub runnable: IdedExpr,
    /// `runnable` has each as a variable of this name.
    pub patterns: Vec<(String, Pattern)>,
    pub reads: Reads,
    questions: Vec<(Question, usize)>,
}

#[derive(Debug)]
pub struct Mistake {
    /// In bytes, from the start of the expression.
    pub at: usize,
    pub message: String,
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, Mistake> {
        if source.trim().is_empty() || source.len() > MAX_BYTES {
            return Err(Mistake { at: 0, message: format!("a rule is a CEL expression of 1 to {MAX_BYTES} bytes") });
        }
        let (parsed, positions) = parse(source)?;
        let (mut runnable, mut reads) = (parsed.clone(), Reads::default());
        let mut compiler = Compiler { positions, locals: Vec::new(), patterns: Vec::new(), questions: Vec::new() };
        compiler.node(&mut runnable, 0)?;
        reads.add(&parsed);
        Ok(Self(Arc::new(Compiled {
            source: source.trim().to_owned(),
            parsed,
            runnable,
            patterns: compiler.patterns,
            questions: compiler.questions,
            reads,
        })))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Each call of `used`, with the byte at which it names its permission.
    pub fn questions(&self) -> &[(Question, usize)] {
        &self.0.questions
    }

    /// The parts of the request that it reads, such as `args.amount`.
    pub fn subjects(&self) -> Vec<String> {
        let parts = Variable::NAMED.iter().filter_map(|(name, it)| Some((name, self.0.reads.parts.get(it)?)));
        let named = parts.flat_map(|(variable, part)| match part.members.as_slice() {
            [] => vec![(*variable).to_owned()],
            members => members.iter().map(|(name, _)| format!("{variable}.{}", name.exact)).collect(),
        });
        named.chain(self.questions().iter().map(|(it, _)| format!("earlier use of {}", it.permission))).collect()
    }

    pub(super) fn compiled(&self) -> &Compiled {
        &self.0
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl Eq for Expression {}

/// On one line.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.source().lines().map(str::trim)).join(" "))
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.source(), f)
    }
}

struct Compiler {
    positions: SourceInfo,
    /// The variables of the loops around the node at hand.
    locals: Vec<String>,
    patterns: Vec<(String, Pattern)>,
    questions: Vec<(Question, usize)>,
}

impl Compiler {
    fn node(&mut self, node: &mut IdedExpr, depth: u16) -> Result<(), Mistake> {
        let (id, deeper) = (node.id, depth + 1);
        if depth > MAX_DEPTH {
            return Err(self.mistake(id, TOO_DEEP));
        }
        match &mut node.expr {
            Expr::Ident(name) => self.variable(id, name),
            Expr::Select(select) => match &select.operand.expr {
                Expr::Ident(name)
                    if !self.locals.contains(name) && Variable::named(name).is_some_and(|it| !it.has_fields()) =>
                {
                    let example = "subject.startsWith('agent:')";
                    Err(self.mistake(id, format!("`{name}` is one value, and has no fields; use it as in {example}")))
                }
                _ => self.node(&mut select.operand, deeper),
            },
            Expr::Call(call) if call.func_name == "used" => {
                let question = Question::of(id, call).map_err(|(id, why)| self.mistake(id, why))?;
                let at = self.mistake(call.args.first().map_or(id, |name| name.id), "").at;
                node.expr = Expr::Ident(format!("{}{}", used::VARIABLE, self.questions.len()));
                self.questions.push((question, at));
                Ok(())
            }
            Expr::Call(call) => self.call(id, call, deeper),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.node(item, deeper)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.node(&mut entry.key, deeper).and(self.node(&mut entry.value, deeper))
                }
                EntryExpr::StructField(_) => Err(self.mistake(id, "a map's names go in quotes")),
            }),
            Expr::Comprehension(each) => {
                self.node(&mut each.iter_range, deeper)?;
                self.expect_list(&mut each.iter_range);
                self.node(&mut each.accu_init, deeper)?;
                let outer = self.locals.len();
                self.locals.extend([each.accu_var.clone(), each.iter_var.clone()]);
                for part in [&mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.node(part, deeper)?;
                }
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Literal(LiteralValue::Int(whole)) if whole.inner().unsigned_abs() > EXACT_WHOLE_NUMBERS => {
                Err(self.mistake(id, "JSON's numbers are doubles, which cannot hold this one; compare it as a string"))
            }
            Expr::Literal(_) => Ok(()),
            Expr::Struct(_) | Expr::Unspecified => Err(self.mistake(id, "a rule cannot make a message")),
        }
    }

    fn variable(&self, id: u64, name: &str) -> Result<(), Mistake> {
        let is_type = ENVIRONMENT.types().find_type(name).is_some();
        if is_type || Variable::named(name).is_some() || self.locals.iter().any(|local| local == name) {
            return Ok(());
        }
        let known = Variable::NAMED.map(|(name, _)| name).join(", ");
        Err(self.mistake(id, format!("unknown variable `{name}`; a rule has {known}, and a string goes in quotes")))
    }

    fn call(&mut self, id: u64, call: &mut CallExpr, depth: u16) -> Result<(), Mistake> {
        let is_operator = !call.func_name.starts_with(|letter: char| letter.is_ascii_alphabetic())
            && call.func_name.contains(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let guard = if is_operator { Guard::None } else { self.function(id, call)? };
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            // `int(args.cents / 100)` is the rule's own way to round, and its operand is never a string.
            let is_own_value = match &operand.expr {
                Expr::Call(inner) => {
                    guard == Guard::WholeNumber && [MULTIPLY, DIVIDE].contains(&inner.func_name.as_str())
                }
                other => matches!(other, Expr::Literal(_)),
            };
            self.node(operand, depth)?;
            if let Some(function) = guard.function().filter(|_| !is_own_value) {
                pass_through(function, operand);
            }
        }
        if let (IN, [_, within]) = (call.func_name.as_str(), call.args.as_mut_slice()) {
            self.expect_list(within);
        }
        // CEL grows a loop's result in place only through its own `+`.
        let is_of_a_loop =
            matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
        if let (true, ADD, [_, IdedExpr { expr: Expr::List(added), .. }]) =
            (is_of_a_loop, call.func_name.as_str(), call.args.as_mut_slice())
        {
            added.elements.iter_mut().for_each(|item| pass_through(kept::FUNCTION, item));
        } else if call.func_name == "matches" {
            self.compile_pattern(id, call)?;
        } else if !is_of_a_loop && REPLACED.iter().any(|(operator, _)| *operator == call.func_name) {
            call.func_name = replaced(&call.func_name);
        } else if ["duration", "timestamp", "ip", "cidr"].contains(&call.func_name.as_str()) {
            self.try_constant(id, call)?;
        }
        Ok(())
    }

    /// A variable such as `args`, and a map that the rule spells out, are meant as objects.
    fn expect_list(&self, node: &mut IdedExpr) {
        let is_as_meant = match &node.expr {
            Expr::Ident(name) => !self.locals.contains(name),
            other => matches!(other, Expr::Map(_) | Expr::List(_)),
        };
        if let Some(function) = Guard::List.function().filter(|_| !is_as_meant) {
            pass_through(function, node);
        }
    }

    fn function(&self, id: u64, call: &CallExpr) -> Result<Guard, Mistake> {
        let name = call.func_name.as_str();
        let listed = FUNCTIONS.iter().find(|(_, names)| names.contains(&name)).map(|(guard, _)| *guard);
        let Some(guard) = listed.or(OF_OPTIONALS.contains(&name).then_some(Guard::None)) else {
            let names = FUNCTIONS.iter().flat_map(|(_, names)| *names).chain(&OF_OPTIONALS);
            let known = names.copied().collect::<Vec<_>>().join(", ");
            let message = format!(
                "unknown function `{name}`; a rule has has, all, exists, exists_one, map, filter, used, {known}"
            );
            return Err(self.mistake_at_name(id, name, message));
        };
        let shape = (call.target.is_some(), call.args.len() + usize::from(call.target.is_some()));
        let overloads = ENVIRONMENT.function(name).into_iter().flat_map(|function| function.overloads());
        let shapes: Vec<_> = overloads.map(|it| (it.is_member_function(), it.arg_types().len())).collect();
        match shapes.first() {
            Some(&(is_member, operands)) if !shapes.contains(&shape) => {
                let blanks = vec!["_"; operands - usize::from(is_member)].join(", ");
                let form = format!("{}{name}({blanks})", if is_member { "_." } else { "" });
                Err(self.mistake_at_name(id, name, format!("`{name}` is called as `{form}`")))
            }
            _ => Ok(guard),
        }
    }

    fn compile_pattern(&mut self, id: u64, call: &mut CallExpr) -> Result<(), Mistake> {
        let written = call.args.pop().unwrap_or_default();
        let text =
            text_of(&written).ok_or_else(|| self.mistake(id, "the pattern of `matches` is a string in quotes"))?;
        let pattern = RegexBuilder::new(text).size_limit(MAX_PATTERN_BYTES).build().map_err(|error| {
            let why = error.to_string();
            let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
            self.mistake(written.id, format!("this is no regular expression: {why}"))
        })?;
        let name = format!("@pattern{}", self.patterns.len());
        call.args.extend(call.target.take().map(|text| *text));
        call.args.push(IdedExpr { id, expr: Expr::Ident(name.clone()) });
        call.func_name = replaced("matches");
        self.patterns.push((name, Pattern(pattern)));
        Ok(())
    }

    /// `duration('1d')` would otherwise fail only once a request came.
    fn try_constant(&self, id: u64, call: &CallExpr) -> Result<(), Mistake> {
        let ([operand], None) = (call.args.as_slice(), &call.target) else { return Ok(()) };
        let (context, node) =
            (cel::Context::with_env(ENVIRONMENT.clone()), IdedExpr { id, expr: Expr::Call(call.clone()) });
        if text_of(operand).is_none() || cel::Value::resolve_val(&node, &context).is_ok() {
            return Ok(());
        }
        let example = match call.func_name.as_str() {
            "duration" => "'90s', '1h30m' or '24h'",
            "timestamp" => "'2030-01-31T09:00:00Z'",
            "ip" => "'192.0.2.7'",
            _ => "'192.0.2.0/24'",
        };
        Err(self.mistake(operand.id, format!("this is no {}; write one such as {example}", call.func_name)))
    }

    fn mistake(&self, id: u64, message: impl Into<String>) -> Mistake {
        Mistake { at: self.positions.offset_for(id).unwrap_or_default().0 as usize, message: message.into() }
    }

    /// CEL places a call at its bracket.
    fn mistake_at_name(&self, id: u64, name: &str, message: String) -> Mistake {
        let Mistake { at, message } = self.mistake(id, message);
        Mistake { at: self.positions.source.get(..at).and_then(|before| before.rfind(name)).unwrap_or(at), message }
    }
}

/// On a thread of its own, since the parser takes up to 200 KB of stack for each level, and a reload must survive it.
fn parse(source: &str) -> Result<(IdedExpr, SourceInfo), Mistake> {
    let parse = || ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).parse_with_source_info(source);
    let parsed = thread::scope(|scope| {
        thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()
    });
    let parsed = parsed.ok_or_else(|| Mistake { at: 0, message: "the CEL parser failed on this".to_owned() })?;
    parsed.map_err(|errors| {
        let first = errors.errors.into_iter().next();
        let ((line, column), why) = first.map(|error| (error.pos, error.msg)).unwrap_or_default();
        match why.contains("Recursion limit") {
            true => Mistake { at: 0, message: TOO_DEEP.to_owned() },
            false => {
                Mistake { at: offset(source, line, column), message: format!("this is not CEL: {}", plainly(&why)) }
            }
        }
    })
}

fn pass_through(function: &str, node: &mut IdedExpr) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

/// `line` and `column` count from 1.
fn offset(source: &str, line: isize, column: isize) -> usize {
    let [line, column] = [line, column].map(|number| usize::try_from(number - 1).unwrap_or_default());
    let start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    start + source.get(start..).unwrap_or_default().chars().take(column).map(char::len_utf8).sum::<usize>()
}

/// The parser goes on to list every token that could have come.
fn plainly(why: &str) -> String {
    let why = why.trim_start_matches("Syntax error: ").split(" expecting {").next().unwrap_or_default();
    match why {
        _ if why.contains("<EOF>") => "it ends too soon".to_owned(),
        _ if why.contains("at: '=") => "write `==` to compare".to_owned(),
        _ => why.replace("mismatched input", "unexpected").replace("extraneous input", "unexpected"),
    }
}
