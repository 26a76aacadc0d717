-- The audit's search indexes and seals.
--
-- A B-tree on the subject would send every INSERT to a random page. These indexes keep Bloom
-- filters for each range of a few hundred rows. VACUUM fills them in afterwards, so an INSERT at the
-- table's end writes nothing to them. A search reads every range that may hold a match.

CREATE INDEX security_audit_events_search ON ql3.security_audit_events USING brin (
    occurred_at,
    event_id          uuid_bloom_ops (n_distinct_per_range = 350),
    subject_id        text_bloom_ops (n_distinct_per_range = 350),
    authentication_id text_bloom_ops (n_distinct_per_range = 350),
    project_id        text_bloom_ops (n_distinct_per_range = 250),
    operation_id      text_bloom_ops (n_distinct_per_range = 100),
    outcome           text_bloom_ops (n_distinct_per_range = 16)
) WITH (pages_per_range = 8);

-- Every range holds both a busy subject and somebody's refusal, so the index above cannot tell
-- whether that subject was ever refused.
CREATE INDEX security_audit_events_refusals ON ql3.security_audit_events USING brin (
    occurred_at,
    subject_id   text_bloom_ops (n_distinct_per_range = 200),
    project_id   text_bloom_ops (n_distinct_per_range = 100),
    operation_id text_bloom_ops (n_distinct_per_range = 50),
    outcome      text_bloom_ops (n_distinct_per_range = 16)
) WITH (pages_per_range = 32) WHERE outcome <> 'allowed';

-- Each seal covers the rows from where its predecessor ends up to, but not including, covers_until.
CREATE TABLE ql3.audit_seals (
    number       bigint PRIMARY KEY CHECK (number > 0),
    covers_from  timestamptz,
    covers_until timestamptz NOT NULL UNIQUE CHECK (isfinite(covers_until) AND covers_until > covers_from),
    row_count    bigint NOT NULL CHECK (row_count >= 0),
    rows_hash    text NOT NULL CHECK (rows_hash ~ '^[0-9a-f]{64}$'),
    previous     text CHECK (previous ~ '^[0-9a-f]{64}$'),
    hash         text NOT NULL CHECK (hash ~ '^[0-9a-f]{64}$'),
    sealed_at    timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- The seals whose rows have left the database for an archive. The seals themselves stay.
CREATE TABLE ql3.audit_retirements (
    first_seal bigint NOT NULL UNIQUE REFERENCES ql3.audit_seals,
    last_seal  bigint PRIMARY KEY REFERENCES ql3.audit_seals CHECK (last_seal >= first_seal),
    archive    text NOT NULL CHECK (archive ~ '^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$'),
    retired_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retired_by text NOT NULL DEFAULT session_user
);

-- No row younger than this can be retired. Only the schema's owner can change it.
CREATE TABLE ql3.audit_policy (
    only_row               boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    minimum_retention_days integer NOT NULL CHECK (minimum_retention_days >= 7)
);
INSERT INTO ql3.audit_policy (minimum_retention_days) VALUES (7);

GRANT SELECT ON ql3.audit_seals, ql3.audit_retirements, ql3.audit_policy
    TO tollbook_admin, tollbook_auditor, tollbook_archivist;

-- False when the seal does not continue the chain, as when another sealer got there first.
CREATE FUNCTION ql3.append_audit_seal(
    number bigint, covers_from timestamptz, covers_until timestamptz,
    row_count bigint, rows_hash text, previous text, hash text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    head ql3.audit_seals;
BEGIN
    IF covers_until > clock_timestamp() THEN
        RAISE 'a seal cannot cover the future' USING HINT = 'If the server''s clock stepped back, seal again later';
    END IF;
    SELECT * INTO head FROM ql3.audit_seals s ORDER BY s.number DESC LIMIT 1;
    INSERT INTO ql3.audit_seals
    SELECT number, covers_from, covers_until, row_count, rows_hash, previous, hash
    WHERE (number, covers_from, previous) IS NOT DISTINCT FROM (coalesce(head.number, 0) + 1, head.covers_until, head.hash)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
END
$$;

REVOKE ALL ON FUNCTION ql3.append_audit_seal FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ql3.append_audit_seal TO tollbook_archivist;
