-- The two statements on the request path. They are functions so that each session keeps their
-- plans with no named prepared statement, which a transaction-mode pooler would lose. Both run with
-- the caller's rights.

-- One row for each request, in order. A request names a key or a subject, and perhaps a project.
CREATE FUNCTION ql3.look_up_facts(credential_ids text[], subject_types text[], subject_ids text[], project_ids text[])
RETURNS TABLE (
    read_at timestamptz,
    key_version integer, key_state text, key_subject_type text, key_subject_id text,
    secret_digest text, pepper_fingerprint text, not_before timestamptz, expires_at timestamptz,
    subject_version integer, subject_state text,
    project_version integer, project_state text,
    binding_version integer, binding_state text, binding_role text,
    stamp bigint)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '1500ms'
AS $$
BEGIN
    -- A primary that was demoted under an open connection has stale facts.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'this server is no longer the primary';
    END IF;
    RETURN QUERY
    SELECT clock_timestamp(),
           k.version, k.state, k.subject_type, k.subject_id, k.secret_digest, k.pepper_fingerprint, k.not_before, k.expires_at,
           s.version, s.state, p.version, p.state, b.version, b.state, b.role,
           coalesce(s.stamp, 0) # coalesce(p.stamp, 0)
    FROM unnest(credential_ids, subject_types, subject_ids, project_ids)
        WITH ORDINALITY AS asked (credential_id, subject_type, subject_id, project_id, place)
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.api_credentials k WHERE k.credential_id = asked.credential_id
        ORDER BY k.version DESC LIMIT 1) k ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.identity_subjects s
        WHERE s.subject_type = coalesce(k.subject_type, asked.subject_type)
          AND s.subject_id = coalesce(k.subject_id, asked.subject_id) LIMIT 1) s ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.projects p WHERE p.project_id = asked.project_id LIMIT 1) p ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.project_role_bindings b
        WHERE b.project_id = asked.project_id AND b.subject_type = s.subject_type AND b.subject_id = s.subject_id
        ORDER BY b.version DESC LIMIT 1) b ON true
    ORDER BY asked.place;
END
$$;

-- An event with a stamp was decided from remembered facts. It is written only if the tables still
-- show that stamp, and its key has not expired. Returns those that were not.
CREATE FUNCTION ql3.record_events(
    event_ids uuid[], request_ids text[], operation_ids text[], project_ids text[],
    subject_types text[], subject_ids text[], authentication_ids text[], outcomes text[], reason_codes text[],
    project_versions integer[], binding_versions integer[], enforced_flags boolean[],
    stamps bigint[], key_expiries timestamptz[])
RETURNS uuid[]
-- Otherwise an unnest(bigint[]) in the schema public would be preferred to PostgreSQL's own.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    stale uuid[];
    written bigint;
BEGIN
    -- A reload can turn either off under an open connection.
    IF current_setting('synchronous_commit') = 'off' OR current_setting('fsync') = 'off' THEN
        RAISE 'commits are not durable' USING HINT = 'Set synchronous_commit and fsync to on';
    END IF;
    stale := ARRAY(
        SELECT e.id
        FROM (SELECT unnest(event_ids), unnest(subject_types), unnest(subject_ids), unnest(project_ids),
                     unnest(stamps), unnest(key_expiries)) e (id, subject_type, subject_id, project_id, stamp, key_expiry)
        WHERE e.stamp IS NOT NULL AND (e.key_expiry <= clock_timestamp() OR e.stamp <>
            coalesce((SELECT s.stamp FROM ql3.identity_subjects s
                      WHERE s.subject_type = e.subject_type AND s.subject_id = e.subject_id), 0)
            # coalesce((SELECT p.stamp FROM ql3.projects p WHERE p.project_id = e.project_id), 0)));
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced)
    SELECT e.id, coalesce(e.request_id, e.id::text), e.operation_id, e.project_id, e.subject_type, e.subject_id,
           e.authentication_id, e.outcome, ARRAY[e.reason], e.project_version, e.binding_version, e.enforced
    FROM (SELECT unnest(event_ids) id, unnest(request_ids) request_id, unnest(operation_ids) operation_id,
                 unnest(project_ids) project_id, unnest(subject_types) subject_type, unnest(subject_ids) subject_id,
                 unnest(authentication_ids) authentication_id, unnest(outcomes) outcome, unnest(reason_codes) reason,
                 unnest(project_versions) project_version, unnest(binding_versions) binding_version,
                 unnest(enforced_flags) enforced) e
    WHERE e.id <> ALL (stale);
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written + cardinality(stale) <> cardinality(event_ids) THEN
        RAISE 'the audit stored % of % rows', written, cardinality(event_ids) - cardinality(stale);
    END IF;
    RETURN stale;
END
$$;

REVOKE ALL ON FUNCTION ql3.look_up_facts, ql3.record_events FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ql3.look_up_facts, ql3.record_events TO tollbook_runtime, tollbook_admin;
