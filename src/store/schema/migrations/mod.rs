//! The parts of each migration, in the order in which they run.

pub const PARTS_1: &[&str] = &[
    include_str!("0001/schema.sql"),
    include_str!("0001/identities.sql"),
    include_str!("0001/stamps.sql"),
    include_str!("0001/audit.sql"),
    include_str!("0001/ledger.sql"),
    include_str!("0001/custody.sql"),
    include_str!("0001/request_path.sql"),
    include_str!("0001/readiness.sql"),
    include_str!("0001/partitions.sql"),
];

pub const PARTS_2: &[&str] = &[
    // The other parts declare their rights through this one.
    include_str!("0002/rights.sql"),
    include_str!("0002/catalog.sql"),
    // This builds indexes, so it comes before anything that holds requests up.
    include_str!("0002/ledger.sql"),
    include_str!("0002/shadow.sql"),
    // Requests wait from here to the commit, so nothing below may read or rewrite a large table.
    include_str!("0002/pause.sql"),
    include_str!("0002/stamps.sql"),
    // The audit row.
    include_str!("0002/details.sql"),
    include_str!("0002/reasons.sql"),
    include_str!("0002/audit_time.sql"),
    // What a decision rests on, and the request path.
    include_str!("0002/grants.sql"),
    include_str!("0002/limits.sql"),
    include_str!("0002/fact_changes.sql"),
    include_str!("0002/imported_keys.sql"),
    include_str!("0002/look_up.sql"),
    include_str!("0002/commit.sql"),
    include_str!("0002/reviews.sql"),
    include_str!("0002/approvals.sql"),
    // Seals, partitions and retention.
    include_str!("0002/seal_age.sql"),
    include_str!("0002/partitions.sql"),
    include_str!("0002/retirement.sql"),
    include_str!("0002/retention_floor.sql"),
    include_str!("0002/older_sealers.sql"),
    include_str!("0002/portal.sql"),
    // What ties each change to the ledger.
    include_str!("0002/recorded_changes.sql"),
];

pub const PARTS_3: &[&str] = &[
    include_str!("0003/begin.sql"),
    include_str!("0003/leaving.sql"),
    include_str!("0003/applied_lines.sql"),
    include_str!("0003/replays.sql"),
    include_str!("0003/tallies.sql"),
    include_str!("0003/terms.sql"),
    include_str!("0003/blocks.sql"),
    // Requests wait from here to the commit, so nothing below may read or rewrite a large table.
    include_str!("0003/pause.sql"),
    include_str!("0003/ledger.sql"),
    include_str!("0003/last_uses.sql"),
    include_str!("0003/reasons.sql"),
    include_str!("0003/fact_changes.sql"),
    include_str!("0003/recorded_changes.sql"),
    include_str!("0003/leftovers.sql"),
    include_str!("0003/search_index.sql"),
    include_str!("0003/audit_writers.sql"),
    include_str!("0003/retention_floor.sql"),
    include_str!("0003/grants.sql"),
    include_str!("0003/people.sql"),
    include_str!("0003/narrow_keys.sql"),
    include_str!("0003/look_up.sql"),
    include_str!("0003/withdrawals.sql"),
    include_str!("0003/mcp_sessions.sql"),
    include_str!("0003/conditions.sql"),
    include_str!("0003/approvals.sql"),
    include_str!("0003/role_requests.sql"),
    include_str!("0003/limits.sql"),
    include_str!("0003/permission_uses.sql"),
    include_str!("0003/turns.sql"),
    include_str!("0003/settle_in_turn.sql"),
    include_str!("0003/commit.sql"),
    include_str!("0003/following.sql"),
    include_str!("0003/signed_log.sql"),
    include_str!("0003/unsigned_age.sql"),
];
