-- The ledger learns of groups, limits, approvals and reasons, and writes each entry's audit row itself.

-- Changes wait from here to the commit. Requests go on.
LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;

ALTER TABLE ql3.change_ledger
    -- A role is held by a subject or by a group.
    ADD group_id     text COLLATE "C",
    ADD approval_id  text COLLATE "C",
    -- The person for whom the actor, a client of the admin API, says that it acts.
    ADD on_behalf_of text COLLATE "C",
    ADD reason       text,
    -- Shared by the entries of one command or call.
    ADD request_id   text COLLATE "C",
    DROP CONSTRAINT change_ledger_action_check,
    DROP CONSTRAINT names_what_changed,
    ADD CONSTRAINT is_an_action CHECK (action ~ '^(project|subject|key|role|limit|approval)\.[a-z]+$') NOT VALID,
    -- A key and an approval may have a project.
    ADD CONSTRAINT names_what_changed CHECK (
        ((project_id IS NOT NULL) = (action ~ '^(project|role)\.') OR action ~ '^(key|approval)\.')
        AND num_nonnulls(subject, group_id) = CASE WHEN action ^@ 'project.' THEN 0 ELSE 1 END
        AND (group_id IS NULL OR action ^@ 'role.')
        AND (credential_id IS NOT NULL) = (action ^@ 'key.')
        AND (approval_id IS NOT NULL) = (action ^@ 'approval.')) NOT VALID,
    -- A grant must not pass for a revocation.
    ADD CONSTRAINT action_fits_state CHECK (
        jsonb_typeof(after) = 'object' AND NOT (after ->> 'state' = 'active' AND action ~ '\.(revoke|disable|archive)$')) NOT VALID,
    ADD CONSTRAINT reason_is_a_short_line CHECK (
        octet_length(reason) BETWEEN 1 AND 500 AND reason !~ '[\x01-\x1f\x7f-\x9f]') NOT VALID;

CREATE INDEX change_ledger_by_group ON ql3.change_ledger (group_id, change_id) WHERE group_id IS NOT NULL;
-- Finds the entry for one version of one thing, however many entries its project or its subject has.
CREATE INDEX change_ledger_by_version ON ql3.change_ledger (
    coalesce(credential_id, approval_id, project_id, ''), coalesce(subject, group_id, ''), version);

SELECT ql3.declare_rights('{admin}', 'INSERT', ARRAY(SELECT 'change_ledger.' || unnest('{
    group_id, approval_id, on_behalf_of, reason, request_id}'::text[])));
-- `audit verify` compares the ledger with the audit.
SELECT ql3.declare_rights('{archivist}', 'SELECT', '{change_ledger}');

-- `details.change` is a stored format: audit/sql/compare_ledger.sql builds it again to verify it.
CREATE FUNCTION ql3.audit_ledger_entries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    -- A command of schema 1 gives an entry no request id, and has just written an audit row with no details for it.
    superseded uuid[] := ARRAY(SELECT event_id FROM entries WHERE request_id IS NULL);
    their_request_id text;
    written bigint;
BEGIN
    IF superseded <> '{}' THEN
        WITH gone AS (
            DELETE FROM ql3.security_audit_events
            WHERE occurred_at >= statement_timestamp() - interval '1 minute' AND event_id = ANY (superseded)
              AND xmin = pg_current_xact_id()::xid AND details IS NULL
            RETURNING request_id)
        SELECT min(request_id) INTO their_request_id FROM gone;
    END IF;

    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, details)
    SELECT event_id, coalesce(request_id, their_request_id, event_id::text), 'admin.' || action, project_id,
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

CREATE TRIGGER audit AFTER INSERT ON ql3.change_ledger REFERENCING NEW TABLE AS entries
    EXECUTE FUNCTION ql3.audit_ledger_entries();
