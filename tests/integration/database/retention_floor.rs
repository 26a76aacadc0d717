//! `migrate --minimum-retention`, which bounds what the archivist's login can drop.

use super::*;
use crate::support::*;

#[tokio::test]
async fn the_archivist_cannot_retire_below_the_floor_or_lower_it() {
    let (postgres, archives) = (Postgres::start().await, scratch());
    postgres.execute(&audit_insert(&[("occurred_at", "now() - interval '100 days'")])).await;
    postgres.tollbook(Role::Archivist, &["audit", "seal"]).await.success();
    let archivist = postgres.connect(Role::Archivist).await;
    let retire = "SELECT ql3.retire_audit(1, 1, 'no-such-archive', 1)";
    let set = |floor| postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", floor]);
    let doctor = async || tollbook(&["doctor"]).variables(&postgres.gate_variables()).await.success();
    let maintain = |retain| {
        postgres
            .tollbook(Role::Archivist, &["audit", "maintain", "--retain", retain, "--archive-dir", &archives.file("")])
    };
    assert_eq!(attempt(&archivist, retire).await, Some(SqlState::INSUFFICIENT_PRIVILEGE));
    assert!(maintain("30d").await.failure(2).contains("for ever; have its owner run `tollbook migrate --minimum"));
    assert!(doctor().await.contains("keeps every audit row for ever"));

    for (floor, said) in [("400d", "at least 400 days"), ("never", "for ever"), ("2y", "at least 730 days")] {
        set(floor).await.success();
        postgres.tollbook(Role::Owner, &["migrate"]).await.success();

        assert_eq!(attempt(&archivist, retire).await, Some(SqlState::INSUFFICIENT_PRIVILEGE), "{floor}");
        assert!(maintain("30d").await.failure(2).contains(said) && doctor().await.contains(said), "{floor}");
    }
    maintain("2y").await.success();
    let lower = "UPDATE ql3.audit_policy SET minimum_retention_days = 7";
    assert_eq!(attempt(&archivist, lower).await, Some(SqlState::INSUFFICIENT_PRIVILEGE));
    for bad in ["6d", "in 30d", "2025-01-01", "400", ""] {
        set(bad).await.failure(2);
    }

    set("7d").await.success();
    assert_eq!(attempt(&archivist, retire).await, None);
    assert!(doctor().await.contains("at least 7 days"));
}
