//! From a registry's text to a [`Registry`], or to every mistake in it.
//!
//! A check that fails adds a mistake and gives `None`, and the others go on. Nothing built from a
//! file with a mistake leaves this module.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use serde_saphyr::{Location, Spanned};

use super::assembly::{Assembly, Place};
use super::fields::backend::BackendOptions;
use super::fields::path_allows::PathAllows;
use super::fields::{Declared, Scope, find_permission};
use super::file::{PermissionEntry, RegistryFile, RouteEntry, Text, is_on, items};
use super::mapping::{Packed, WordOrList};
use super::mistake::Mistakes;
use super::pattern::Pattern;
use super::tree::{Conflict, RouteIndex};
use super::{Methods, ProjectSource, Registry, Route, conditions, defaults, examples, host, limit, query, yaml};
use crate::domain::access::{Permission, Role};
use crate::domain::approval::ApprovalRule;
use crate::domain::identifier::OperationId;
use crate::domain::requirement::{Access, Requirement};
use crate::domain::vocabulary;
use crate::rules::{Conditions, Kind};
use crate::support::terminal::quoted;

pub const MAX_ROUTES: usize = 20_000;

vocabulary!(AccessWord, "`access`" { Public = "public", Console = "console", ConsoleWrite = "console_write", });
vocabulary!(Mode, "`mode`" { Enforce = "enforce", Shadow = "shadow", });

impl Registry {
    pub fn parse(text: &str) -> Result<Self, Mistakes> {
        let mut assembly = Assembly::default();
        assembly.add(text, Path::new(""), true)?;
        assembly.resolve_used().pop().map_or(Ok(assembly.registry), |(_, mistakes)| Err(mistakes))
    }

    pub(super) fn push(&mut self, route: Arc<Route>) {
        self.routes.extend((!route.path.is_prefix()).then(|| Arc::clone(&route)));
        self.indexed.push(route);
    }
}

impl<'p> Assembly<'p> {
    /// Checks one file, by itself and against those before it.
    pub fn add(&mut self, text: &str, path: &'p Path, needs_routes: bool) -> Result<(), Mistakes> {
        let file: RegistryFile = yaml::parse(text)?;
        let mut mistakes = Mistakes::default();
        self.add_issuers(&file, path, &mut mistakes);
        let room = MAX_ROUTES.saturating_sub(self.routes.len());
        let mut checker = Checker {
            file: path,
            text,
            service: self.registry.services.declare(&file, &mut mistakes),
            defaults: file.defaults.as_ref().map(|defaults| defaults.value.clone()).unwrap_or_default(),
            permissions: HashMap::new(),
            assembly: self,
            mistakes,
        };
        checker.check_outline(&file, needs_routes, room);
        for (name, entry) in file.permissions.iter().flat_map(|declared| &declared.value) {
            checker.declare(name, entry);
        }
        let routes: Vec<_> =
            items(&file.routes).iter().take(room).flat_map(|entry| checker.routes(entry)).map(Arc::new).collect();

        let Checker { mut mistakes, permissions, service, .. } = checker;
        let tests =
            items(&file.tests).iter().filter_map(|it| examples::check(it, path, service.as_deref(), &mut mistakes));
        let tests: Vec<_> = tests.collect();
        let permissions: Vec<_> = permissions.into_values().flatten().collect();
        self.registry.examples.extend(tests);
        self.registry.permissions.extend(permissions);
        routes.into_iter().for_each(|route| self.registry.push(route));
        self.references.push((path, service, mistakes.take_references()));
        if mistakes.is_empty() { Ok(()) } else { Err(mistakes) }
    }
}

struct Checker<'f, 'p> {
    file: &'p Path,
    text: &'f str,
    service: Option<String>,
    defaults: RouteEntry,
    permissions: Declared<'f>,
    assembly: &'f mut Assembly<'p>,
    mistakes: Mistakes,
}

impl<'f> Checker<'f, '_> {
    fn check_outline(&mut self, file: &RegistryFile, needs_routes: bool, room: usize) {
        file.report_unknown_fields(&mut self.mistakes);
        defaults::check(&self.defaults, &mut self.mistakes);
        match &file.version {
            Some(version) if version.value == "1" => {}
            Some(version) => self.mistakes.add(version.referenced, "this Tollbook reads only `version: 1`"),
            None => self.mistakes.add(Location::UNKNOWN, "a registry starts with `version: 1`"),
        }
        if needs_routes && items(&file.routes).is_empty() {
            let at = file.routes.as_ref().map_or(Location::UNKNOWN, |routes| routes.referenced);
            self.mistakes.add(at, "there are no `routes`; `tollbook routes built-in` prints a registry to start from");
        }
        if let Some(excess) = items(&file.routes).get(room) {
            self.mistakes.add(excess.referenced, format!("a registry holds at most {MAX_ROUTES} routes"));
        }
    }

    fn declare(&mut self, key: &'f Text, entry: &PermissionEntry) {
        entry.report_unknown_fields(&mut self.mistakes);
        let name = self.mistakes.parse(key);
        let role = match &entry.role {
            Some(role) => self.mistakes.check(role, Role::built_in),
            None => self.mistakes.instead(key.referenced, "this permission needs `role`, the lowest role that has it"),
        };
        let also = items(&entry.also).iter().filter_map(|role| self.mistakes.check(role, Role::custom)).collect();
        let read_only = is_on(&entry.read_only);
        let approval = entry.approval.as_ref().and_then(|rule| self.mistakes.parse(rule));
        let approval_wait = super::waits::check(entry, &mut self.mistakes);
        let named = (self.service.as_deref(), key.value.as_str());
        let (cap, amount) =
            entry.limit.as_ref().and_then(|it| limit::check(named, it, self.text, &mut self.mistakes)).unzip();
        let mut conditions = conditions::check(&key.value, entry, self.text, &mut self.mistakes);
        conditions.extend(amount.flatten());
        let permission = name.zip(role).map(|(name, lowest_role)| Permission {
            name,
            lowest_role,
            also,
            read_only,
            approval,
            approval_wait,
            conditions: Conditions::new(conditions),
            limit: cap.map(Arc::new),
            watching: Default::default(),
        });
        if let Some(permission) = &permission {
            self.assembly.name_permission(self.service.as_deref(), permission, key.referenced, &mut self.mistakes);
        }
        // YAML takes `1` and `"1"` for different keys.
        if self.permissions.insert(&key.value, permission).is_some() {
            self.mistakes.add(key.referenced, format!("{} is declared twice; remove one", quoted(&key.value)));
        }
    }

    fn routes(&mut self, located: &Spanned<Packed<RouteEntry>>) -> Vec<Route> {
        let Some(route) = self.route(located) else { return Vec::new() };
        // Its prefixes would only repeat its own conflict.
        if !self.mistakes.is_empty() {
            return vec![route];
        }
        let prefixes: Vec<_> = route.path.prefixes().into_iter().map(|path| Route { path, ..route.clone() }).collect();
        for Route { host, method, path, .. } in &prefixes {
            let (index, at) = (self.assembly.routes.len(), located.referenced);
            self.assembly.routes.push(Place { file: self.file, line: at.line() });
            self.place(index, host.as_deref(), method, path, &Spanned::new(path.to_string(), at, at));
        }
        [route].into_iter().chain(prefixes).collect()
    }

    fn route(&mut self, located: &Spanned<Packed<RouteEntry>>) -> Option<Route> {
        let index = self.assembly.routes.len();
        self.assembly.routes.push(Place { file: self.file, line: located.referenced.line() });
        let (entry, inherited) = defaults::apply(located.value.unpack(), &self.defaults);
        let (entry, at) = (&entry, located.referenced);
        entry.report_unknown_fields(&mut self.mistakes);
        let operation = self.required(&entry.operation, "operation", at).and_then(|text| self.operation(text));
        let method = match (&entry.method, &entry.mcp) {
            (None, Some(_)) => Some(Methods::of_mcp()),
            (words, _) => {
                self.required(words, "method", at).and_then(|words| Methods::check(words, &mut self.mistakes))
            }
        };
        let path: Option<Pattern> = self.required(&entry.path, "path", at).and_then(|text| self.mistakes.parse(text));
        let host = entry.host.as_ref().map_or(Some(None), |text| self.mistakes.check(text, host::of_route));
        let access = self.access(entry, at);
        let project = self.project(entry, path.as_ref(), inherited.contains(&"project_param").then_some(at));
        let query = entry.query.as_ref().and_then(|names| self.query(names));
        let mode = entry.mode.as_ref().and_then(|text| self.mistakes.parse(text));

        let mut scope = Scope {
            operation: operation.as_ref(),
            permissions: &self.permissions,
            path: path.as_ref(),
            access: access.as_ref(),
            catalogs: &self.assembly.catalogs,
            is_mcp: entry.mcp.is_some(),
            directory: self.file.parent().unwrap_or(Path::new("")),
            inherited: &inherited,
            mistakes: &mut self.mistakes,
        };
        let path_allows: PathAllows = scope.read(&entry.path_allows);
        let audit = scope.read(&entry.audit);
        let mcp = scope.read(&entry.mcp);
        let max_body = scope.read(&entry.max_body);
        let approval_ignores = scope.read(&entry.approval_ignores);
        let (follow, close_at_token_expiry) = (scope.read(&entry.follow), scope.read(&entry.close_at_token_expiry));
        let credentials = scope.read(&entry.credentials);
        let cors_origins = scope.read(&entry.cors_origins);
        let backend: BackendOptions = scope.read(&entry.backend);

        let (host, method, path) = (host?, method?, path?);
        for name in backend.header_names() {
            self.assembly.registry.services.add_mapped_header(self.service.as_deref(), name);
        }
        backend.check_route(&method, is_on(&entry.forward_authorization), at, &mut self.mistakes);
        self.place(index, host.as_deref(), &method, &path, entry.path.as_ref()?);
        Some(Route {
            operation: operation?,
            service: self.service.clone(),
            method,
            host,
            path,
            access: access?,
            project,
            query,
            path_allows,
            cors_preflight: is_on(&entry.cors_preflight),
            forward_authorization: is_on(&entry.forward_authorization),
            shadow: mode == Some(Mode::Shadow),
            audit,
            mcp,
            max_body,
            approval_ignores,
            follow,
            close_at_token_expiry,
            credentials,
            cors_origins,
            backend,
        })
    }

    fn required<'t, T>(&mut self, field: &'t Option<T>, name: &str, at: Location) -> Option<&'t T> {
        field.as_ref().or_else(|| self.mistakes.instead(at, format!("this route needs `{name}`")))
    }

    fn operation(&mut self, text: &Text) -> Option<OperationId> {
        let operation: OperationId = self.mistakes.parse(text)?;
        let here = Place { file: self.file, line: text.referenced.line() };
        let Some(other) = self.assembly.operations.insert(operation.clone(), here) else { return Some(operation) };
        let other = other.seen_from(self.file);
        let message = format!("the operation `{operation}` is also on {other}; give each route a name of its own");
        self.mistakes.instead(text.referenced, message)
    }

    fn access(&mut self, entry: &RouteEntry, at: Location) -> Option<Access> {
        let permission =
            entry.permission.as_ref().and_then(|name| find_permission(name, &self.permissions, &mut self.mistakes));
        let Some(word) = &entry.access else {
            if entry.permission.is_none() {
                self.mistakes.add(at, "this route needs a `permission`, or `access: public`");
            }
            return Some(Access::Protected(Requirement::of_permission(permission?)));
        };
        let writes = match self.mistakes.parse(word)? {
            AccessWord::Public if entry.permission.is_some() => {
                return self.mistakes.instead(word.referenced, "a public route cannot have a `permission`; remove one");
            }
            AccessWord::Public => return Some(Access::Public),
            AccessWord::Console => false,
            AccessWord::ConsoleWrite => true,
        };
        if permission.as_ref().is_some_and(|permission| permission.approval == Some(ApprovalRule::Everyone)) {
            let message = "console users and static tokens would pass with no approval; remove `access`";
            return self.mistakes.instead(word.referenced, message);
        }
        if permission.as_ref().is_some_and(|permission| permission.conditions.of(Kind::Require).next().is_some()) {
            let message =
                "console users and static tokens would pass without the permission's `require`; remove `access`";
            return self.mistakes.instead(word.referenced, message);
        }
        if permission.as_ref().is_some_and(|permission| permission.limit.is_some()) {
            let message =
                "console users and static tokens would pass without the permission's `limit`; remove `access`";
            return self.mistakes.instead(word.referenced, message);
        }
        Some(Access::Protected(Requirement::of_console(writes, permission)))
    }

    /// `heir` is the route's place, if its `project_param` came from the defaults.
    fn project(&mut self, entry: &RouteEntry, path: Option<&Pattern>, heir: Option<Location>) -> Option<ProjectSource> {
        match (&entry.permission, &entry.project, &entry.project_param) {
            (None, None, None) => None,
            (None, Some(given), _) | (None, _, Some(given)) => self
                .mistakes
                .instead(given.referenced, "a project means nothing without a `permission`; add one, or remove this"),
            (Some(permission), None, None) => self.mistakes.instead(
                permission.referenced,
                "a permission holds in a project; add `project: default`, or name a path parameter in `project_param`",
            ),
            (Some(_), Some(_), Some(parameter)) => {
                self.mistakes.instead(parameter.referenced, "give either `project` or `project_param`, not both")
            }
            (Some(_), Some(project), None) => self.mistakes.parse(project).map(ProjectSource::Fixed),
            (Some(_), None, Some(parameter)) => {
                let names: Vec<_> = path?.parameters().collect();
                if let Some(at) = heir.filter(|_| !names.contains(&parameter.value.as_str())) {
                    let name = quoted(&format!("{{{}}}", parameter.value));
                    let fix = "give the route a `project` or a `project_param` of its own";
                    return self
                        .mistakes
                        .instead(at, format!("this path has no {name}, which `defaults` names; {fix}"));
                }
                self.mistakes.check(parameter, |name| match names.as_slice() {
                    names if names.contains(&name) => Ok(ProjectSource::Parameter(name.to_owned())),
                    [] => Err("the path has no parameter that could name a project; use `project`".to_owned()),
                    names => Err(format!("`project_param` is one of the path's parameters: {}", names.join(", "))),
                })
            }
        }
    }

    fn query(&mut self, written: &Spanned<WordOrList>) -> Option<BTreeSet<String>> {
        let names = match &written.value {
            WordOrList::List(names) => names,
            WordOrList::Word(word) if word == "any" => return None,
            WordOrList::Word(_) => {
                return self
                    .mistakes
                    .instead(written.referenced, "this should be a list, such as `[a, b]` or `[]`, or `any`");
            }
        };
        let rule = |name: &str| {
            let why = "a query name is 1 to 256 bytes, unescaped, with no space and none of & = ; # % + \\";
            query::is_query_name(name).then(|| name.to_owned()).ok_or(why)
        };
        Some(names.iter().filter_map(|name| self.mistakes.check(name, rule)).collect())
    }

    fn place(&mut self, index: RouteIndex, host: Option<&str>, methods: &Methods, path: &Pattern, text: &Text) {
        let table = self.assembly.registry.services.table_mut(self.service.as_deref());
        let conflict = methods.iter().find_map(|method| {
            Some((method, table.register(host, method, path, index, !methods.states(method)).err()?))
        });
        let Some((method, conflict)) = conflict else { return };
        let (other, problem) = match conflict {
            Conflict::SameRequests(other) => (other, "matches the same requests as"),
            Conflict::OverlappingSuffix(other) => (other, "has a suffix that overlaps that of"),
        };
        let other = self.assembly.routes.get(other).map(|place| place.seen_from(self.file)).unwrap_or_default();
        let message = format!("{method} {} {problem} the route on {other}; change or remove one", quoted(&text.value));
        self.mistakes.add(text.referenced, message);
    }
}
