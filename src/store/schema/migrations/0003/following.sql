-- Requests that the gate follows to their end.

-- A result is a row of its own.
ALTER DOMAIN ql3.audit_outcome DROP CONSTRAINT is_an_outcome;
ALTER DOMAIN ql3.audit_outcome ADD CONSTRAINT is_an_outcome CHECK (VALUE = ANY (ARRAY[
    'allowed', 'denied', 'approval_required', 'authentication_rejected', 'authentication_unavailable',
    'authorization_unavailable', 'result'])) NOT VALID;

-- The gates encrypt their tickets with this. It tells nothing of the key that it comes from.
CREATE FUNCTION ql3.ticket_key() RETURNS bytea
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT sha256('tickets' || k.key) FROM ql3.hash_key k $$;

-- For the last hour, by the minute of their admission: how many requests the gates asked a proxy to send them, and how
-- many came. One gate may ask and another follow, so only their sum shows a proxy that sends none.
CREATE TABLE ql3.follow_tallies (
    minute       timestamptz,
    project_id   text COLLATE "C",
    operation_id text COLLATE "C",
    asked        bigint NOT NULL,
    arrived      bigint NOT NULL,
    PRIMARY KEY (minute, project_id, operation_id)
);

-- A few are always lost, to a client that hangs up or a gate that dies.
CREATE VIEW ql3.unwatched_requests AS
SELECT nullif(project_id, '') AS project_id, operation_id, sum(asked)::bigint AS requests,
       sum(greatest(asked - arrived, 0))::bigint AS unwatched
FROM ql3.follow_tallies WHERE minute > now() - interval '1 hour'
GROUP BY 1, 2 HAVING 10 * sum(greatest(asked - arrived, 0)) > sum(asked);

CREATE FUNCTION ql3.tally_following(counts jsonb) RETURNS TABLE (operation_id text, unwatched bigint)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1500ms'
AS $$
    DELETE FROM ql3.follow_tallies WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ql3.follow_tallies WHERE minute < now() - interval '1 hour' LIMIT 5000 FOR UPDATE SKIP LOCKED));
    INSERT INTO ql3.follow_tallies AS kept
    SELECT * FROM jsonb_populate_recordset(NULL::ql3.follow_tallies, counts) ORDER BY 1, 2, 3
    ON CONFLICT (minute, project_id, operation_id)
    DO UPDATE SET asked = kept.asked + excluded.asked, arrived = kept.arrived + excluded.arrived;
    SELECT operation_id, sum(unwatched)::bigint FROM ql3.unwatched_requests GROUP BY 1 ORDER BY 2 DESC LIMIT 100;
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{ticket_key, tally_following}');
SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{unwatched_requests}');
