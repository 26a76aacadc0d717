//! Tells approvers of held requests. It runs beside the checks, and none of them waits for it.
//!
//! The message is one that Slack accepts, signed as the Standard Webhooks specification says.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use serde_json::json;
use sha2::Sha256;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::config::approvals::WebhookSettings;
use crate::gate::Gate;
use crate::registry::portal::ROLE_REQUEST_PREFIX;
use crate::store::approval_notices::{self, Notice};
use crate::store::pg::database::Database;
use crate::support::terminal;

/// Shorter than the first wait before a retry, so that two gates do not send one notice at once.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_POLL: Duration = Duration::from_secs(2);
const NOTICES_AT_ONCE: i32 = 8;

/// Old approvals are dropped whether or not there is a webhook.
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);

pub fn start(
    settings: Option<WebhookSettings>,
    gate: Arc<Gate>,
    database: Database,
    metrics: &mut Registry,
) -> anyhow::Result<()> {
    let failures = Counter::default();
    metrics.register("approval_webhook_failures", "Tries to tell the webhook that failed", failures.clone());
    let Some(settings) = settings else {
        tokio::spawn(async move {
            loop {
                sleep(PRUNE_INTERVAL).await;
                drop(approval_notices::take(&database, &[], 0).await);
            }
        });
        return Ok(());
    };
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(SEND_TIMEOUT)
        .user_agent(concat!("tollbook/", env!("CARGO_PKG_VERSION")))
        .build()?;
    tokio::spawn(Webhook { settings, client, failures }.run(gate, database));
    Ok(())
}

struct Webhook {
    settings: WebhookSettings,
    client: reqwest::Client,
    failures: Counter,
}

impl Webhook {
    async fn run(self, gate: Arc<Gate>, database: Database) {
        let mut delivered = Vec::new();
        loop {
            if let Ok(due) = approval_notices::take(&database, &delivered, NOTICES_AT_ONCE).await {
                delivered =
                    join_all(due.iter().map(|notice| self.deliver(notice))).await.into_iter().flatten().collect();
                if !delivered.is_empty() {
                    continue;
                }
            }
            drop(timeout(RETRY_POLL, gate.approval_opened()).await);
        }
    }

    async fn deliver(&self, notice: &Notice) -> Option<Uuid> {
        let (id, body, now) = (notice.approval_id, self.message(notice), Timestamp::now().as_second());
        let mac = Hmac::<Sha256>::new_from_slice(&self.settings.key).ok()?.chain_update(format!("{id}.{now}.{body}"));
        let request = self
            .client
            .post(self.settings.url.clone())
            .header("content-type", "application/json")
            .header("webhook-id", id.to_string())
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())));
        let problem = match request.body(body).send().await {
            Ok(response) if response.status().is_success() => return Some(id),
            Ok(response) => format!("it answered {}", response.status()),
            Err(error) => format!("{:#}", anyhow::Error::new(error.without_url())),
        };
        self.failures.inc();
        tracing::warn!(approval_id = %id, problem, "the approvals webhook failed, and will be tried again");
        None
    }

    fn message(&self, Notice { approval_id: id, subject, project, operation, expires_at }: &Notice) -> String {
        let link = self.settings.portal_url.clone().map(|mut link| {
            link.set_path("/tollbook/");
            link.set_fragment(Some(&format!("approvals?id={id}")));
            link.to_string()
        });
        let next = match &link {
            Some(link) => format!("<{}|Review the request>", escape_for_slack(link)),
            None => format!("Review it with `tollbook approval show {id}`"),
        };
        let who = escape_for_slack(&terminal::safe(subject)).replace('`', "'");
        let what = match operation.strip_prefix(ROLE_REQUEST_PREFIX) {
            Some(role) => format!("for the role `{role}`"),
            None => format!("to run `{operation}`"),
        };
        json!({
            "text": format!("`{who}` asks {what} in project `{project}`. {next}"),
            "type": "approval.requested",
            "data": {
                "id": id, "subject": subject, "project": project, "operation": operation,
                "expires_at": format!("{expires_at:.0}"), "url": link,
            },
        })
        .to_string()
    }
}

/// Without this, a subject's name could mention a channel or forge a link.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
