//! What each operation demands: by its method, unless an `x-tollbook-*` extension says otherwise.
//! A faulty extension stops the import, since its author meant something other than the default.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::document::Object;
use super::notes::Notes;
use super::operations::Operation;
use crate::domain::access::{Permission, Role};
use crate::domain::identifier::PermissionName;
use crate::registry::validate::AccessWord;
use crate::registry::{BUILT_IN, Method, Registry};
use crate::support::terminal::{printable, quoted};

const DECLARATIONS: &str = "x-tollbook-permissions";
const PERMISSION: &str = "x-tollbook-permission";
const ACCESS: &str = "x-tollbook-access";

const READ: &str = "api.read";
const WRITE: &str = "api.write";

/// A description may name these without declaring them.
static BUILT_IN_PERMISSIONS: LazyLock<BTreeMap<PermissionName, Permission>> = LazyLock::new(|| {
    let permissions = Registry::parse(BUILT_IN).into_iter().flat_map(|registry| registry.permissions().to_vec());
    permissions.map(|permission| (permission.name.clone(), permission)).collect()
});

#[derive(Clone, PartialEq, Eq)]
pub struct Demand {
    pub access: Option<AccessWord>,
    pub permission: Option<PermissionName>,
}

pub struct Permissions {
    known: BTreeMap<PermissionName, Permission>,
    /// Named but never declared. Each gets the role that its least safe method would.
    guessed: BTreeSet<PermissionName>,
    root: Object,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration {
    role: Role,
    #[serde(default)]
    read_only: bool,
}

impl Permissions {
    pub fn declared_in(root: &Object) -> Result<Self, String> {
        check_extensions(root, &[DECLARATIONS])?;
        let mut declared: BTreeMap<String, Declaration> = match root.get(DECLARATIONS) {
            Some(value) => BTreeMap::deserialize(value).map_err(|why| {
                format!("`{DECLARATIONS}` maps names to `role` and `read_only`: {}", printable(&why.to_string(), 200))
            })?,
            None => BTreeMap::new(),
        };
        declared.entry(READ.to_owned()).or_insert(Declaration { role: Role::Viewer, read_only: true });
        declared.entry(WRITE.to_owned()).or_insert(Declaration { role: Role::Operator, read_only: false });

        let mut known = BUILT_IN_PERMISSIONS.clone();
        for (name, Declaration { role, read_only }) in declared {
            let name: PermissionName = name.parse().map_err(|why| format!("{}: {why}", quoted(&name)))?;
            let role = Role::built_in(role.as_str()).map_err(|why| format!("{}: {why}", quoted(name.as_str())))?;
            known.insert(name.clone(), Permission::plain(name, role, read_only));
        }
        Ok(Self { known, guessed: BTreeSet::new(), root: root.clone() })
    }

    pub fn demand_of(&mut self, operation: &Operation, notes: &mut Notes) -> Result<Demand, String> {
        let is_safe = !operation.upgrades()
            && matches!(operation.method, Method::Get | Method::Head | Method::Options | Method::Trace | Method::Query);
        let demand = Self::stated(operation, is_safe).map_err(|why| format!("{}: {why}", quoted(&operation.label)))?;
        if let Some(name) = &demand.permission {
            self.guess_unless_declared(name, is_safe, notes);
            let is_inherited = operation.fields.get(PERMISSION).is_none();
            if !is_safe && is_inherited && self.get(name).is_some_and(|permission| permission.read_only) {
                notes.add("a method that writes takes a read-only permission from its path", &operation.label);
            }
        }
        let security = operation.fields.get("security").or(self.root.get("security")).and_then(Value::as_array);
        let is_empty = |scheme: &Value| scheme.as_object().is_some_and(|names| names.is_empty());
        if demand.access.is_none() && security.is_some_and(|schemes| schemes.is_empty() || schemes.iter().any(is_empty))
        {
            let note =
                format!("described as needing no credential, but protected until `{ACCESS}: public` asks otherwise");
            notes.add(note, &operation.label);
        } else if security.is_some() {
            notes.add_general("`security` schemes and scopes are not carried over; roles take their place");
        }
        Ok(demand)
    }

    pub fn get(&self, name: &PermissionName) -> Option<&Permission> {
        self.known.get(name)
    }

    /// Higher for a demand that fewer callers meet. No role meets the console's.
    pub fn strictness(&self, demand: &Demand) -> impl Ord + use<> {
        let permission = demand.permission.as_ref().and_then(|name| self.get(name));
        let is_console_only = permission.is_none() && demand.access != Some(AccessWord::Public);
        (is_console_only, permission.map(|permission| (permission.lowest_role, !permission.read_only)), demand.access)
    }

    /// An operation that has either extension takes neither from its path item.
    fn stated(operation: &Operation, is_safe: bool) -> Result<Demand, String> {
        check_extensions(&operation.fields, &[PERMISSION, ACCESS])?;
        check_extensions(&operation.path_item, &[PERMISSION, ACCESS])?;
        let scopes = [&operation.fields, &operation.path_item];
        let Some(scope) = scopes.iter().find(|scope| scope.get(PERMISSION).or(scope.get(ACCESS)).is_some()) else {
            let name = if is_safe { READ } else { WRITE };
            return Ok(Demand { access: None, permission: Some(name.parse().map_err(|why| format!("{why}"))?) });
        };
        let demand = Demand { access: word(scope, ACCESS)?, permission: word(scope, PERMISSION)? };
        if demand.access == Some(AccessWord::Public) && demand.permission.is_some() {
            return Err(format!("a public operation cannot have an `{PERMISSION}`; remove one of the two"));
        }
        Ok(demand)
    }

    fn guess_unless_declared(&mut self, name: &PermissionName, is_safe: bool, notes: &mut Notes) {
        let permission = self.known.entry(name.clone()).or_insert_with(|| {
            notes.add(
                format!("not declared in `{DECLARATIONS}`, so the role is guessed from the methods"),
                name.as_str(),
            );
            self.guessed.insert(name.clone());
            Permission::plain(name.clone(), Role::Viewer, true)
        });
        if !is_safe && self.guessed.contains(name) {
            (permission.lowest_role, permission.read_only) = (Role::Operator, false);
        }
    }
}

fn word<T: FromStr<Err: Display>>(scope: &Object, key: &str) -> Result<Option<T>, String> {
    let parse = |value: &Value| value.as_str().unwrap_or_default().parse().map_err(|why| format!("in `{key}`, {why}"));
    scope.get(key).map(parse).transpose()
}

fn check_extensions(scope: &Object, allowed: &[&str]) -> Result<(), String> {
    let is_stray = |key: &str| key.to_ascii_lowercase().starts_with("x-tollbook") && !allowed.contains(&key);
    match scope.entries().into_iter().find(|(key, _)| is_stray(key)) {
        Some((key, _)) => Err(format!("{} means nothing here; use `{}`", quoted(key), allowed.join("` or `"))),
        None => Ok(()),
    }
}
