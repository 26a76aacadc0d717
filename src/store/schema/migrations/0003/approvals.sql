-- The commit's steps for a request that needs an approval. Each runs in the turn of the subject that asks.

DROP FUNCTION ql3.record_held_event;
DROP TABLE ql3.approval_lock;
DELETE FROM ql3.declared_rights WHERE object = 'ql3.record_held_event';

-- An approval's `digest` goes into the audit and the ledger, whose readers must not be able to test a guess at the
-- request against it. So it covers a random salt too, which stays here with the request. One that can no longer be
-- used needs none.
ALTER TABLE ql3.approvals ADD salt bytea;
UPDATE ql3.approvals SET salt = uuid_send(gen_random_uuid()) WHERE used_by IS NULL AND requested_at > now() - 2 * lifetime;
UPDATE ql3.approvals SET digest = sha256(salt || digest) WHERE salt IS NOT NULL;

-- A subject keeps 200 approvals. Read from the newest, the scan ends before the deleted ones, which an old snapshot
-- keeps in the index. BETWEEN leaves the planner no other index to choose. `state` is NULL once it has ended.
CREATE FUNCTION ql3.kept_approvals(asker text, moment timestamptz)
RETURNS TABLE (id uuid, digest bytea, salt bytea, requested_at timestamptz, state text, approver text)
LANGUAGE sql STABLE
AS $$
    SELECT a.approval_id, a.digest, a.salt, a.requested_at,
           CASE WHEN a.used_by IS NULL AND moment < coalesce(d.decided_at, a.requested_at) + a.lifetime
                THEN nullif(coalesce(d.state, 'pending'), 'withdrawn') END,
           d.decided_by
    FROM (SELECT * FROM ql3.approvals a WHERE a.subject BETWEEN asker AND asker
          ORDER BY a.subject DESC, a.requested_at DESC LIMIT 200) a
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.current_decisions d WHERE d.approval_id = a.approval_id AND a.used_by IS NULL LIMIT 1) d ON true
$$;

-- Finds the approval that fits a request, or opens one with the id of the request's audit row. `state` is granted,
-- denied, pending or opened, or NULL where the subject has too many pending. `noted` is the row's `details.approval`.
CREATE FUNCTION ql3.find_or_open_approval(
    event_id uuid, asker text, authentication text, project text, operation text, asked jsonb, moment timestamptz,
    OUT id uuid, OUT state text, OUT noted jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
DECLARE
    max_pending CONSTANT integer := 20;
    max_kept CONSTANT integer := 200;
    request_digest CONSTANT bytea := decode(asked ->> 'digest', 'hex');
    recorded_digest bytea;
    approver text;
BEGIN
    SELECT k.id, k.state, k.approver, k.digest INTO id, state, approver, recorded_digest FROM ql3.kept_approvals(asker, moment) k
    WHERE k.digest = sha256(k.salt || request_digest) AND k.state IS NOT NULL ORDER BY k.state LIMIT 1;
    IF NOT FOUND THEN
        IF max_pending <= (SELECT count(*) FROM ql3.kept_approvals(asker, moment) k WHERE k.state = 'pending') THEN
            RETURN;
        END IF;
        DELETE FROM ql3.approvals a WHERE a.approval_id = (
            SELECT k.id FROM ql3.kept_approvals(asker, moment) k ORDER BY k.state IS NULL, k.requested_at DESC OFFSET max_kept - 1);
        INSERT INTO ql3.approvals (
            approval_id, digest, salt, subject, authentication_id, project_id, operation_id,
            method, host, target, headers, tool, body, requested_at, lifetime, notify_at)
        SELECT event_id, sha256(salt || request_digest), salt, asker, authentication, project, operation,
               asked ->> 'method', asked ->> 'host', asked ->> 'target', asked ->> 'headers', asked ->> 'tool',
               decode(asked ->> 'body', 'base64'), moment, make_interval(secs => (asked ->> 'lifetime_seconds')::float8), moment
        FROM uuid_send(gen_random_uuid()) salt
        RETURNING approval_id, 'opened', digest INTO id, state, recorded_digest;
    END IF;
    noted := jsonb_strip_nulls(jsonb_build_object('id', id, 'approver', approver, 'digest', encode(recorded_digest, 'hex')));
END
$$;
