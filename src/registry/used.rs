//! What ties permissions together across files: the names that `used` asks about, and the counters of their limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_saphyr::Location;

use super::assembly::Assembly;
use super::mistake::Mistakes;
use super::{Registry, Route, portal};
use crate::domain::access::Permission;
use crate::domain::identifier::OperationId;
use crate::domain::watched::WatchedPermission;

/// The name by which the database knows a permission that a file of `service` calls `written`.
/// Files with no service share their names, which any other writes `/NAME`.
pub fn full_name(service: Option<&str>, written: &str) -> String {
    match (service, written.strip_prefix('/')) {
        (_, Some(name)) => name.to_owned(),
        (Some(service), None) if !written.contains('/') => format!("{service}/{written}"),
        _ => written.to_owned(),
    }
}

impl<'p> Assembly<'p> {
    pub(super) fn name_permission(
        &mut self,
        service: Option<&str>,
        permission: &Permission,
        at: Location,
        mistakes: &mut Mistakes,
    ) {
        let same_name = self.by_full_name.entry(full_name(service, permission.name.as_str())).or_default();
        let mut limits = same_name.iter().filter_map(|other| other.limit.as_ref().zip(permission.limit.as_ref()));
        if limits.any(|(other, own)| other != own) {
            let fix = "rename one, or give each file a `service`";
            mistakes
                .add(at, format!("another file gives this name another `limit`, and they would share a count; {fix}"));
        }
        same_name.push(permission.clone());
    }

    /// Once every file is read. Returns the mistakes of each file whose `used` names no permission.
    pub(super) fn resolve_used(&mut self) -> Vec<(&'p Path, Mistakes)> {
        let mut reaches = BTreeMap::<String, Duration>::new();
        for route in &self.registry.routes {
            for question in route.permissions().flat_map(|it| it.conditions.questions()) {
                let reach = reaches.entry(full_name(route.service.as_deref(), &question.permission)).or_default();
                *reach = question.within.max(*reach);
            }
        }
        if !reaches.is_empty() {
            self.registry.all_operations = self.registry.list_operations().into_iter().collect();
        }
        let mut needing = BTreeMap::<String, Vec<String>>::new();
        for route in self.registry.routes.iter().filter(|_| !reaches.is_empty()) {
            for (operation, permission) in operations(route) {
                let name = full_name(route.service.as_deref(), permission.name.as_str());
                needing.entry(name).or_default().push(operation.to_string());
            }
        }
        for (name, reach) in reaches {
            let operations = needing.remove(&name).into_iter().flatten().chain([String::new()]).collect();
            let watched = Arc::new(WatchedPermission { name: name.clone(), operations, reach });
            self.by_full_name.get(&name).into_iter().flatten().for_each(|it| it.watching.set(&watched));
            self.registry.watched.insert(name, watched);
        }
        let files = std::mem::take(&mut self.references).into_iter();
        let is_known = |service: Option<&str>, name: &str| self.by_full_name.contains_key(&full_name(service, name));
        let unknown = files.map(|(path, service, it)| (path, it.unless(|name| is_known(service.as_deref(), name))));
        unknown.filter(|(_, mistakes)| !mistakes.is_empty()).collect()
    }
}

/// Each with the permission that its admissions are a use of. To connect to an MCP server is no use.
fn operations(route: &Route) -> Vec<(OperationId, &Permission)> {
    match &route.mcp {
        Some(mcp) => mcp.operations(&route.operation).collect(),
        None => route.permission().map(|it| (route.operation.clone(), it)).into_iter().collect(),
    }
}

impl Registry {
    /// By their full names.
    pub fn watched(&self) -> &BTreeMap<String, Arc<WatchedPermission>> {
        &self.watched
    }

    /// Every operation that a gate with this registry can admit under a role. Empty where nothing is watched.
    pub fn all_operations(&self) -> &[String] {
        &self.all_operations
    }

    /// The full names of the permissions that are watched, or limit a route, though no admission is a use of them.
    pub fn never_used(&self) -> BTreeSet<String> {
        let (mut wanted, mut used): (BTreeSet<_>, BTreeSet<_>) =
            (self.watched.keys().cloned().collect(), BTreeSet::new());
        for route in &self.routes {
            let name = |it: &Permission| full_name(route.service.as_deref(), it.name.as_str());
            wanted.extend(route.permission().filter(|it| it.limit.is_some()).map(name));
            used.extend(operations(route).into_iter().map(|(_, it)| name(it)));
        }
        &wanted - &used
    }

    fn list_operations(&self) -> BTreeSet<String> {
        let of_calls = self.routes.iter().flat_map(|route| operations(route)).map(|(id, _)| id.to_string());
        let of_routes = self.routes.iter().map(|route| route.operation.to_string());
        of_routes.chain(of_calls).chain(portal::operations()).collect()
    }
}
