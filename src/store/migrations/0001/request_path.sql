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
    binding_version integer, binding_state text, binding_role text)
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
           s.version, s.state, p.version, p.state, b.version, b.state, b.role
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

CREATE FUNCTION ql3.record_events(
    event_ids uuid[], request_ids text[], operation_ids text[], project_ids text[],
    subject_types text[], subject_ids text[], authentication_ids text[], outcomes text[], reason_codes text[],
    project_versions integer[], binding_versions integer[], enforced_flags boolean[])
RETURNS void
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    written bigint;
BEGIN
    -- A reload can turn either off under an open connection.
    IF current_setting('synchronous_commit') = 'off' OR current_setting('fsync') = 'off' THEN
        RAISE 'commits are not durable' USING HINT = 'Set synchronous_commit and fsync to on';
    END IF;
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced)
    SELECT event_ids[i], coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
           subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
           project_versions[i], binding_versions[i], enforced_flags[i]
    FROM generate_series(1, cardinality(event_ids)) i;
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> cardinality(event_ids) THEN
        RAISE 'the audit stored % of % rows', written, cardinality(event_ids);
    END IF;
END
$$;

REVOKE ALL ON FUNCTION ql3.look_up_facts, ql3.record_events FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ql3.look_up_facts, ql3.record_events TO tollbook_runtime, tollbook_admin;
