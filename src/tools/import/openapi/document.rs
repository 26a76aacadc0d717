//! A description's files, and the `$ref`s within and between them. Nothing is ever fetched.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::error::ImportError;
use super::parse::{parse, text};

const MAX_FILES: usize = 20_000;
const MAX_REFERENCE_CHAIN: usize = 16;

/// Gives the text of the description, and of each file that it refers to.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

pub struct Documents<'a> {
    read: ReadFile<'a>,
    files: RefCell<HashMap<PathBuf, Rc<File>>>,
}

struct File {
    path: PathBuf,
    root: Value,
}

/// A value, and the file against which its `$ref`s resolve.
#[derive(Clone)]
pub struct Node {
    file: Rc<File>,
    pointer: String,
}

/// A mapping, followed by those that its `$ref` leads to. The first that has a key gives its value.
#[derive(Clone)]
pub struct Object(Vec<Node>);

impl<'a> Documents<'a> {
    pub fn new(read: ReadFile<'a>) -> Self {
        Self { read, files: RefCell::default() }
    }

    pub fn open(&self, path: &Path) -> Result<Object, ImportError> {
        Ok(Object(vec![Node { file: self.file(path)?, pointer: String::new() }]))
    }

    pub fn resolve(&self, mut node: Node) -> Result<Object, String> {
        let mut chain = Vec::new();
        while chain.len() < MAX_REFERENCE_CHAIN {
            let fields = node.value().as_object().ok_or("it is not a mapping")?;
            let next = fields.get("$ref").map(|reference| self.follow(&node.file, reference)).transpose()?;
            chain.push(node);
            match next {
                Some(next) => node = next,
                None => return Ok(Object(chain)),
            }
        }
        Err("its `$ref`s go round in a circle".to_owned())
    }

    fn follow(&self, from: &Rc<File>, reference: &Value) -> Result<Node, String> {
        let reference = reference.as_str().ok_or("its `$ref` is not text; put quotes around it")?;
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let [file, pointer] = [file, pointer].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let file = if file.is_empty() {
            Rc::clone(from)
        } else if file.contains(':') || file.starts_with('/') {
            return Err("its `$ref` is a URL or an absolute path; bundle the description first".to_owned());
        } else {
            self.file(&from.path.with_file_name(file)).map_err(|error| error.to_string())?
        };
        match file.root.pointer(&pointer) {
            Some(_) => Ok(Node { file, pointer }),
            None => Err(format!("its `$ref`, `{reference}`, leads nowhere")),
        }
    }

    fn file(&self, path: &Path) -> Result<Rc<File>, ImportError> {
        let mut files = self.files.borrow_mut();
        if let Some(file) = files.get(path) {
            return Ok(Rc::clone(file));
        }
        if files.len() == MAX_FILES {
            return Err(ImportError::Mistaken(format!("the description has more than {MAX_FILES} files")));
        }
        let text = (self.read)(path)
            .map_err(|cause| ImportError::Unreadable(format!("cannot read {}: {cause}", path.display())))?;
        let root = parse(&text, path).map_err(ImportError::Mistaken)?;
        let file = Rc::new(File { path: path.to_owned(), root });
        files.insert(path.to_owned(), Rc::clone(&file));
        Ok(file)
    }
}

impl Node {
    pub fn value(&self) -> &Value {
        self.file.root.pointer(&self.pointer).unwrap_or(&Value::Null)
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<> {
        let list = self.clone();
        (0..self.value().as_array().map_or(0, Vec::len)).map(move |index| list.child(&index.to_string()))
    }

    fn child(&self, key: &str) -> Self {
        let pointer = format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1"));
        Self { file: Rc::clone(&self.file), pointer }
    }
}

impl Object {
    pub fn node(&self, key: &str) -> Option<Node> {
        self.0.iter().find(|node| node.value().get(key).is_some()).map(|node| node.child(key))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find_map(|node| node.value().get(key))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).and_then(text)
    }

    pub fn entries(&self) -> Vec<(&str, Node)> {
        let mut entries = Vec::new();
        for (depth, node) in self.0.iter().enumerate() {
            let is_hidden = |key: &str| self.0.iter().take(depth).any(|nearer| nearer.value().get(key).is_some());
            let keys = node.value().as_object().into_iter().flat_map(|fields| fields.keys());
            entries.extend(
                keys.filter(|key| *key != "$ref" && !is_hidden(key)).map(|key| (key.as_str(), node.child(key))),
            );
        }
        entries
    }
}
