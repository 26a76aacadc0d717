//! Counts and searches give the same answers from the audit's packed copy as from its rows.

use super::*;

/// 27,000 rows from ten days, in threes that share a moment and everything else. A fixed hash draws each value.
const FILL: &str = "
    INSERT INTO ql3.security_audit_events (event_id, occurred_at, request_id, operation_id, project_id, subject_type,
        subject_id, authentication_id, outcome, reasons, enforced, details)
    SELECT gen_random_uuid(), timestamptz '2025-01-01Z' + m * interval '96.000001 s', 'r',
           CASE WHEN d[1] % 20 = 0 THEN 'tollbook.me' ELSE 'op.' || d[1] % 7 END,
           (ARRAY['shop', 'bank', 'shop'])[d[2] % 4], CASE WHEN kind > 0 THEN 'agent' END, CASE WHEN kind > 0 THEN name END,
           CASE WHEN kind = 1 THEN 'admin:cli' WHEN kind > 15 THEN 'oidc:' || m
                WHEN kind > 0 THEN 'api_credential:k:' || name || ':' || 1 + m / 5000 END,
           CASE WHEN kind = 0 THEN 'authentication_rejected' WHEN kind IN (2, 3) THEN 'denied' ELSE 'allowed' END,
           CASE kind WHEN 0 THEN '{key_revoked}' WHEN 1 THEN '{admin_change}' WHEN 2 THEN '{permission_missing}'
                     WHEN 3 THEN '{permission_missing, project_archived}' ELSE '{role_grant}'::text[] END,
           d[3] % 3 > 0,
           jsonb_strip_nulls(jsonb_build_object(
               'source_ip', '10.0.0.' || d[4] % 12, 'params', jsonb_build_object('id', (d[4] % 2)::text),
               'mcp', CASE d[5] % 5 WHEN 0 THEN '{\"method\": \"ping\", \"handshake\": true}'::jsonb END,
               'refused', CASE kind WHEN 0 THEN jsonb_build_object('subject', 'agent:' || name, 'key', 'k:' || name) END,
               'change', CASE kind WHEN 1 THEN jsonb_build_object('credential_id', 'k:' || name) END))
    FROM generate_series(0, 8999) m, generate_series(1, 3),
         LATERAL (SELECT ARRAY(SELECT abs(hashint4(m * 8 + i)) FROM generate_series(1, 8) i) AS d) dice,
         LATERAL (SELECT d[6] % 20 AS kind,
                         CASE WHEN m < 1000 AND m % 50 = 0 THEN 'gone' WHEN m % 2 = 0 THEN 'busy' ELSE 'a' || d[7] % 400 END AS name) drawn";

/// Its ends lie inside a block, and among the rows that fill none.
const PERIOD: &str = "since=2025-01-01T07:13:05Z&until=2025-01-10T20:01:02Z";
const IN_PERIOD: &str = "FROM ql3.security_audit_events WHERE occurred_at >= '2025-01-01T07:13:05Z' \
                         AND occurred_at < '2025-01-10T20:01:02Z' AND reasons <> '{admin_change}'";

async fn answers(site: &Site) -> Vec<(String, Value)> {
    let mut asked: Vec<_> = [
        "activity?portal=true",
        "activity?project=shop&no_handshakes=true",
        "activity?subject=agent:busy&operation=op.3",
        "activity?key=k:a7",
        "activity?key=k:nobody",
        "activity?source_ip=10.0.0.4&outcome=denied",
        "activity?reason=project_archived&mcp_method=ping",
        "activity?param=id=1",
        "activity?refused=true",
        "summary?enforced=true&portal=true",
        "summary?project=bank&limit=7",
        "usage?by=subject",
        "usage?by=key,operation,project&subject=agent:busy",
        "events?key=k:gone",
        "events?subject=agent:gone&source_ip=10.0.0.4&limit=2",
    ]
    .map(|path| format!("{path}&{PERIOD}"))
    .into();
    // Within one block, with a bucket for each minute.
    asked.push("activity?since=2025-01-02T03:04:05Z&until=2025-01-02T04:00:00Z".to_owned());
    let mut answers = Vec::new();
    for path in asked {
        let answer = site.read(&site.root, &path).await;
        answers.push((path, answer));
    }
    answers
}

#[tokio::test]
async fn packing_changes_no_answer_and_follows_rows_that_go_or_come_back() {
    let site = Site::start().await;
    let (postgres, archive) = (&site.stack.postgres, scratch());
    let number = async |sql: &str| postgres.value::<i64>(sql, &[]).await;
    let holder = postgres.connect(Role::Owner).await;
    holder.batch_execute("SELECT pg_advisory_lock(hashtextextended('ql3.audit_blocks', 0))").await.unwrap();
    postgres.execute(FILL).await;
    let of_rows = answers(&site).await;

    holder.batch_execute("SELECT pg_advisory_unlock_all()").await.unwrap();
    eventually("the portal has packed them", async || number("SELECT count(*) FROM ql3.audit_blocks").await == 3).await;
    let below_floor = "SELECT count(*) FROM ql3.audit_blocks, ql3.audit_floor WHERE ends <= moment";
    assert_eq!(number(below_floor).await, 3, "a clock that steps back could date a row among the packed ones");
    let of_blocks = answers(&site).await;
    for ((path, of_blocks), (_, of_rows)) in of_blocks.iter().zip(&of_rows) {
        assert_eq!(of_blocks, of_rows, "{path}");
    }

    let (activity, summary, usage) = (&of_blocks[0].1, &of_blocks[9].1, &of_blocks[11].1);
    let busy = "(subject_id = 'busy' OR details @> '{\"refused\": {\"subject\": \"agent:busy\"}}')";
    for (found, rows) in [
        (&activity["requests"], "true".to_owned()),
        (
            &activity["buckets"][3]["counts"]["denied"],
            "outcome = 'denied' AND date_bin('3 h', occurred_at, 'epoch') = '2025-01-01T15:00Z'".to_owned(),
        ),
        (&activity["callers"][0]["requests"], busy.to_owned()),
        (&activity["callers"][0]["refused"], format!("{busy} AND outcome <> 'allowed'")),
        (&summary["refused"], "enforced AND outcome <> 'allowed'".to_owned()),
        (&summary["handshakes"], "enforced AND outcome = 'allowed' AND details ? 'mcp'".to_owned()),
        (&usage["items"][0]["requests"], format!("{busy} AND outcome = 'allowed' AND operation_id <> 'tollbook.me'")),
    ] {
        assert_eq!(*found, number(&format!("SELECT count(*) {IN_PERIOD} AND {rows}")).await, "{rows}");
    }
    let group = &summary["groups"][0];
    let last = site.read(&site.root, &format!("events/{}", text(&group["last_event_id"]))).await;
    assert_eq!((&last["operation_id"], &last["reasons"]), (&group["operation_id"], &group["reasons"]));

    // Rows that are put back by hand are packed by the next maintenance.
    postgres.execute(&FILL.replace("(0, 8999)", "(5000, 5099)")).await;
    postgres.tollbook(Role::Archivist, &["audit", "maintain"]).await.success();
    let activity = site.read(&site.root, &format!("activity?portal=true&{PERIOD}")).await;
    assert_eq!(activity["requests"], number(&format!("SELECT count(*) {IN_PERIOD}")).await);

    // The first week ends inside a block.
    let of_gone =
        "SELECT count(*) FROM ql3.audit_term_lists, string_to_table(terms, E'\\n') term WHERE term LIKE '%gone'";
    assert_eq!(number(of_gone).await, 2);
    let second_week = "activity?since=2025-01-06T00:00:00Z&until=2025-01-11T00:00:00Z";
    let before = site.read(&site.root, second_week).await;
    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "7d"]).await.success();
    let days = jiff::Timestamp::now().duration_since("2025-01-08T00:00:00Z".parse().unwrap()).as_hours() / 24;
    let maintain = ["audit", "maintain", "--retain", &format!("{days}d"), "--archive-dir", &archive.file("")];
    postgres.tollbook(Role::Archivist, &maintain).await.success();
    assert_eq!(number(of_gone).await, 0);
    assert_eq!(number("SELECT count(*) FROM ql3.audit_blocks WHERE starts < '2025-01-06Z'").await, 0);
    assert_eq!(site.read(&site.root, second_week).await, before);

    let verify = || postgres.tollbook(Role::Auditor, &["audit", "verify", "--skip-archives"]);
    verify().await.success();
    postgres.execute("CREATE TABLE public.whole AS TABLE ql3.audit_blocks").await;
    for tampering in [
        "UPDATE ql3.audit_blocks SET subjects = projects",
        "UPDATE ql3.audit_blocks SET ends = starts + interval '1 second'",
        "UPDATE ql3.audit_blocks SET actions = substr(actions, 2)",
        "DELETE FROM ql3.audit_blocks",
    ] {
        postgres.execute(&format!("{tampering} WHERE starts = (SELECT min(starts) FROM ql3.audit_blocks)")).await;
        let said = verify().await;
        assert!(said.code == 3 && said.stdout.starts_with("from 2025-01-06T00:00:00Z"), "{tampering}: {said:?}");
        postgres.execute("TRUNCATE ql3.audit_blocks; INSERT INTO ql3.audit_blocks TABLE public.whole").await;
    }
    postgres.execute("ALTER TABLE ql3.audit_terms RENAME term TO renamed").await;
    let said = verify().await;
    assert!(said.code == 3 && said.stdout.contains("could not be read") && said.stdout.contains("term"), "{said:?}");
}
