//! The registry as it is written.

use std::collections::HashMap;

use serde_saphyr::Spanned;

use super::conditions;
use super::examples::ExampleEntry;
use super::fields::audit::AuditEntry;
use super::fields::backend::BackendEntry;
use super::fields::credentials::CarrierEntry;
use super::fields::mcp::McpEntry;
use super::limit::LimitEntry;
use super::mapping::{Packed, WordOrList, mapping};
pub use super::mapping::{Text, is_on, items};

mapping!(RegistryFile, "a registry" {
    version: String,
    service: String,
    destinations: Vec<Text>,
    permissions: HashMap<Text, PermissionEntry>,
    issuers: Vec<Spanned<IssuerEntry>>,
    defaults: RouteEntry,
    routes: Vec<Spanned<Packed<RouteEntry>>>,
    tests: Vec<Spanned<ExampleEntry>>,
});

mapping!(PermissionEntry, "a permission" {
    role: String,
    also: Vec<Text>,
    read_only: bool,
    require: conditions::Written,
    approval: String,
    approval_unless: conditions::Written,
    approval_wait: String,
    limit: LimitEntry,
});

mapping!(IssuerEntry, "an issuer" {
    name: String,
    url: String,
    audiences: Vec<Text>,
    tokens: String,
    subject_type: String,
    groups_claim: String,
    allowed_groups: Vec<Text>,
    write_groups: Vec<Text>,
    ca_file: String,
    subject_claim: String,
    person_claim: String,
    acts_for: String,
    jwks_url: String,
    jwks_file: String,
    bearer_file: String,
    applies_access: bool,
});

mapping!(RouteEntry, "a route" {
    operation: String,
    method: WordOrList,
    path: String,
    host: String,
    access: String,
    permission: String,
    project: String,
    project_param: String,
    query: WordOrList,
    path_allows: Vec<Text>,
    cors_preflight: bool,
    forward_authorization: bool,
    mode: String,
    audit: AuditEntry,
    mcp: McpEntry,
    max_body: String,
    approval_ignores: Vec<Text>,
    follow: bool,
    close_at_token_expiry: bool,
    credentials: Vec<Spanned<CarrierEntry>>,
    cors_origins: Vec<Text>,
    backend: BackendEntry,
});
