//! The container image, with no container engine: the Dockerfile's own steps put a root together from this
//! machine's files, and the gate runs in it. `scripts/check-build-context` covers the compilation.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

fn read(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap()
}

struct Dockerfile(String);

impl Dockerfile {
    fn read() -> Self {
        Self(read("Dockerfile").replace("\\\n", ""))
    }

    /// The arguments of each instruction of this kind.
    fn all(&self, instruction: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix(instruction)?.strip_prefix(' ')).collect()
    }

    fn last(&self, instruction: &str) -> &str {
        self.all(instruction).pop().unwrap()
    }

    /// Runs the steps after the compilation, with this build in place of the one that it installs.
    fn assemble(&self, root: &Path) {
        assert_eq!(self.last("FROM"), "scratch");
        assert_eq!(self.last("COPY"), format!("--from=build {} /", self.last("WORKDIR")));
        let steps = self.all("RUN");
        let compilation = steps.iter().position(|step| step.contains("cargo build")).unwrap();
        let installed = steps[compilation].rsplit(' ').next().unwrap();
        for step in &steps[compilation + 1..] {
            shell(root, &step.replace(installed, BINARY));
        }
        shell(root, &format!("mv .{BINARY} .{installed}"));
    }

    /// A program that runs the image's command as the image's user, and sees only `root`.
    fn launcher(&self, root: &Path) -> String {
        let (user, group) = self.last("USER").split_once(':').unwrap();
        let enter = match nix::unistd::geteuid().is_root() {
            true => format!("$(command -v chroot) --userspec={user}:{group} {}", root.display()),
            false => format!("$(command -v unshare) --map-user={user} --map-group={group} --root={}", root.display()),
        };
        let words = ["ENTRYPOINT", "CMD"].map(|it| serde_json::from_str::<Vec<String>>(self.last(it)).unwrap());
        // The chart's pod for an administrator runs `sleep`.
        shell(root, &format!("{enter} sleep 0"));
        let script = format!("#!/bin/sh\nexec {enter} {}", words.concat().join(" "));
        shell(root, &format!("echo \"{script}\" >../launch && chmod +x ../launch"));
        root.with_file_name("launch").display().to_string()
    }
}

#[track_caller]
fn shell(directory: &Path, script: &str) {
    let script = format!("umask 022; PATH=$PATH:/usr/sbin; {script}");
    let output = Command::new("/bin/sh").args(["-c", &script]).current_dir(directory).output().unwrap();
    assert!(
        output.status.success(),
        "{script}\n{}\nThis needs Debian or Ubuntu with ca-certificates, and either root, or util-linux 2.35 with \
         unprivileged user namespaces allowed.",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
async fn the_gate_admits_a_request_from_the_images_root_as_its_user() {
    let (dockerfile, files, postgres) = (Dockerfile::read(), scratch(), Postgres::start().await);
    let root = files.path().join("root");
    shell(files.path(), "mkdir root");
    dockerfile.assemble(&root);
    let mut variables = postgres.gate_variables();
    for (name, value) in dockerfile.all("ENV").join(" ").split_whitespace().map(|it| it.split_once('=').unwrap()) {
        variables = variables.with(name, value);
    }
    // The test's gate listens on loopback instead.
    let listens = ["TOLLBOOK_LISTEN", "TOLLBOOK_OPS_LISTEN"].map(|it| variables.0[it].parse::<SocketAddr>().unwrap());
    assert!(listens.iter().all(|address| address.ip().is_unspecified()));
    assert_eq!(listens.map(|address| address.port().to_string()).join(" "), dockerfile.last("EXPOSE"));

    let gate = Gate::start_binary(&dockerfile.launcher(&root), &variables).await;

    let key = postgres.tollbook(Role::Admin, &["key", "issue", "api_app:ci"]).await.success();
    postgres.tollbook(Role::Admin, &["role", "grant", "default", "api_app:ci", "viewer"]).await.success();
    let request = check_request("GET", "/api/v3/projects/default/runs", &[("authorization", &format!("Bearer {key}"))]);
    assert_eq!(http_status(&gate.check(request).await), 200);
    assert_eq!(postgres.audit_rows().await.pop().unwrap().subject().unwrap(), "api_app:ci");
    assert!(gate.terminate().await.success());
}

#[test]
fn the_image_and_the_chart_have_the_crates_versions() {
    let compiler = concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), "-");
    assert!(Dockerfile::read().all("FROM")[0].starts_with(compiler));
    let chart: Value = serde_saphyr::from_str(&read("helm/tollbook/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}
