//! Everything together: Envoy, the gate, PostgreSQL and a backend.

use uuid::Uuid;

use super::{AuditRow, Backend, Envoy, EnvoyBuilder, EnvoyConfig, Gate, Postgres, Reply, Role};
use super::{Scratch, Variables, scratch};

pub struct Stack {
    pub envoy: Envoy,
    pub gate: Gate,
    /// Further replicas behind the same Envoy, if any were asked for.
    pub other_gates: Vec<Gate>,
    /// Both the usage backend and the API backend.
    pub backend: Backend,
    pub postgres: Postgres,
    /// What the gate was started with, for starting another.
    pub variables: Variables,
    pub files: Scratch,
}

impl Stack {
    /// The built-in routes, with the pepper and both static tokens set.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn builder() -> StackBuilder {
        StackBuilder::default()
    }

    pub async fn get(&self, path: &str, bearer: &str) -> Reply {
        self.envoy.get(path, bearer).await
    }

    pub async fn send(&self, method: &str, path: &str, bearer: &str) -> Reply {
        self.envoy.send(method, path, bearer).await
    }

    /// A request to add to, and to end with `.reply().await`.
    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.envoy.request(method, path)
    }

    /// Runs a command as the administrator, asserts success, and returns what it printed.
    pub async fn admin(&self, args: &[&str]) -> String {
        self.postgres.tollbook(Role::Admin, args).await.success()
    }

    /// Issues a key for `subject`, which is added first if it is new, and returns the token.
    pub async fn issue_key(&self, subject: &str) -> String {
        self.ensure_subject(subject).await;
        self.admin(&["key", "issue", subject]).await
    }

    /// The same, with a key id to revoke or rotate it by.
    pub async fn issue_key_with_id(&self, subject: &str, id: &str) -> String {
        self.ensure_subject(subject).await;
        self.admin(&["key", "issue", subject, "--id", id]).await
    }

    /// Grants a role to `subject`, which is added first if it is new.
    pub async fn grant(&self, project: &str, subject: &str, role: &str) {
        self.ensure_subject(subject).await;
        self.admin(&["role", "grant", project, subject, role]).await;
    }

    pub async fn audit_row(&self, event_id: Uuid) -> AuditRow {
        self.postgres.audit_row(event_id).await
    }

    /// Changes made on the command line count too.
    pub async fn audit_count(&self) -> i64 {
        self.postgres.audit_count().await
    }

    /// Exit code 3 says that the subject is there already.
    async fn ensure_subject(&self, subject: &str) {
        let output = self.postgres.tollbook(Role::Admin, &["subject", "add", subject]).await;
        assert!(matches!(output.code, 0 | 3), "{output:?}");
    }
}

#[derive(Default)]
pub struct StackBuilder {
    set: Variables,
    unset: Vec<String>,
    routes: Option<String>,
    other_gates: usize,
    backend: Option<axum::Router>,
    envoy: EnvoyBuilder,
}

impl StackBuilder {
    /// Sets a variable for the gate and for `envoy-config`.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.set = self.set.with(name, value);
        self
    }

    pub fn variables(mut self, variables: &Variables) -> Self {
        self.set.0.extend(variables.0.clone());
        self
    }

    /// Leaves out one of [`Postgres::gate_variables`].
    pub fn without_env(mut self, name: &str) -> Self {
        self.unset.push(name.to_owned());
        self
    }

    /// The text of a registry to use in place of the built-in one.
    pub fn routes(mut self, yaml: &str) -> Self {
        self.routes = Some(yaml.to_owned());
        self
    }

    /// How many gates Envoy shares its checks among.
    pub fn replicas(mut self, count: usize) -> Self {
        self.other_gates = count - 1;
        self
    }

    /// Answers with this router, where the default is 200 to everything.
    pub fn backend(mut self, router: axum::Router) -> Self {
        self.backend = Some(router);
        self
    }

    /// Further arguments for `tollbook envoy-config`.
    pub fn envoy_args(mut self, args: &[&str]) -> Self {
        self.envoy = self.envoy.args(args);
        self
    }

    pub fn patch_envoy(mut self, patch: impl FnOnce(&mut EnvoyConfig) + Send + 'static) -> Self {
        self.envoy = self.envoy.patch(patch);
        self
    }

    pub async fn start(self) -> Stack {
        self.start_on(Postgres::start().await).await
    }

    /// Uses a migrated database that the test has prepared.
    pub async fn start_on(self, postgres: Postgres) -> Stack {
        let files = scratch();
        let mut variables = postgres.gate_variables();
        variables.0.retain(|name, _| !self.unset.contains(name));
        variables.0.extend(self.set.0);
        if let Some(routes) = self.routes {
            variables = variables.with("TOLLBOOK_ROUTES", files.write("routes.yaml", routes));
        }
        let backend = match self.backend {
            Some(router) => Backend::serving(router).await,
            None => Backend::start().await,
        };
        let gate = Gate::start(&variables).await;
        let mut envoy = self.envoy.variables(&variables).authz(gate.address);
        let mut other_gates = Vec::new();
        for _ in 0..self.other_gates {
            let other = Gate::start(&variables).await;
            envoy = envoy.authz(other.address);
            other_gates.push(other);
        }
        let envoy = envoy.start(backend.address, backend.address).await;
        Stack { envoy, gate, other_gates, backend, postgres, variables, files }
    }
}
