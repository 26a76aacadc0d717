//! The fault tests mean nothing unless the faults that they ask for really happen.

use std::time::Duration;

use tokio::time::timeout;

use crate::support::{Postgres, Role};

#[tokio::test]
async fn the_database_is_durable_and_can_be_frozen_killed_and_restarted() {
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE kept AS SELECT 7 AS number").await;
    assert_eq!(postgres.value::<String>("SHOW fsync", &[]).await, "on");
    let session = postgres.connect(Role::Runtime).await;

    postgres.freeze();
    assert!(timeout(Duration::from_millis(200), session.batch_execute("SELECT 1")).await.is_err());
    postgres.thaw();
    session.batch_execute("SELECT 1").await.unwrap();

    postgres.kill().await;
    assert!(session.batch_execute("SELECT 1").await.is_err());
    postgres.restart().await;
    assert!(postgres.process().log().contains("automatic recovery in progress"));
    assert_eq!(postgres.value::<i32>("SELECT number FROM kept", &[]).await, 7);
}
