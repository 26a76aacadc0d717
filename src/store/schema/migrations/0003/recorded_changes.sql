-- Each entry of the ledger gets an audit row, as does a change that the portal refuses, and a revocation is final.

-- `details.change` is a stored format: audit/seal/sql/compare_ledger.sql builds it again to verify it.
CREATE OR REPLACE FUNCTION ql3.audit_ledger_entries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    written bigint;
BEGIN
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, details)
    SELECT event_id, coalesce(request_id, event_id::text), 'admin.' || action, project_id,
           split_part(actor, ':', 1), substr(actor, strpos(actor, ':') + 1), authentication_id,
           'allowed', ARRAY['admin_change'],
           CASE WHEN action ^@ 'project.' THEN version END, CASE WHEN action ^@ 'role.' THEN version END,
           jsonb_build_object('change', jsonb_strip_nulls(to_jsonb(entry)) || jsonb_build_object(
               'changed_at', to_char(changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')))
    FROM entries entry ORDER BY change_id;
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> (SELECT count(*) FROM entries) THEN
        RAISE 'the audit did not store a row for each change';
    END IF;
    RETURN NULL;
END
$$;

-- The gate's row says only that the request reached the portal. This can write nothing but a refusal by the portal.
CREATE FUNCTION ql3.record_refused_change(
    event_id uuid, request_id text, operation text, project text, subject_type text, subject_id text, authentication text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id, outcome, reasons)
    SELECT event_id, coalesce(request_id, event_id::text), operation, project, subject_type, subject_id, authentication,
           'denied', ARRAY['change_refused']
    WHERE operation ^@ 'tollbook.';
    IF NOT FOUND THEN
        RAISE 'the audit did not store the refusal, or its operation is not the portal''s';
    END IF;
END
$$;
SELECT ql3.declare_rights('{admin}', 'EXECUTE', '{record_refused_change}');

CREATE OR REPLACE FUNCTION ql3.keep_key_revoked() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    -- A revocation that is being made now must be seen. With an older snapshot, log_fact_change fails.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    IF EXISTS (SELECT FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id AND k.state = 'revoked') THEN
        RAISE integrity_constraint_violation USING
            MESSAGE = format('key %s is revoked, and that is final', NEW.credential_id), HINT = 'Issue a new key';
    END IF;
    RETURN NULL;
END
$$;
