-- What the portal needs: whose a program is, and when each key and grant was last used.

-- The project that created a program, by its first key or by a role that was granted in the portal.
-- A program stops being the project's once an operator gives it a key that works anywhere else.
CREATE FUNCTION ql3.project_of_program(for_type text, for_id text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    WITH earliest AS (
        SELECT * FROM ql3.change_ledger WHERE subject = for_type || ':' || for_id
        ORDER BY subject, change_id LIMIT 2)
    SELECT made.project_id FROM earliest added JOIN earliest made USING (request_id)
    WHERE for_type IN ('api_app', 'mcp_client', 'agent') AND added.action = 'subject.add'
      -- An id with a colon may be one that an issuer's tokens name.
      AND (made.action = 'key.issue'
           OR (made.action = 'role.grant' AND made.authentication_id = 'admin:portal' AND strpos(for_id, ':') = 0))
      AND NOT EXISTS (SELECT FROM ql3.api_credentials k WHERE k.subject_type = for_type AND k.subject_id = for_id
                      AND k.project_id IS DISTINCT FROM made.project_id)
$$;

-- These three hold nothing that the audit does not. No decision reads them, and no seal covers them.
CREATE TABLE ql3.key_uses (
    credential_id text COLLATE "C" PRIMARY KEY,
    last_used_at  timestamptz NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE ql3.grant_uses (
    project_id   text COLLATE "C",
    -- TYPE:ID, or group:ISSUER:NAME.
    grantee      text COLLATE "C",
    last_used_at timestamptz NOT NULL,
    PRIMARY KEY (project_id, grantee)
) WITH (fillfactor = 70);

-- Every row of the audit from before this moment has been taken in.
CREATE TABLE ql3.uses_noted (is_the_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_row), until timestamptz);
INSERT INTO ql3.uses_noted DEFAULT VALUES;

-- Takes in the next rows before `horizon`, a moment before which no further row can appear. True: more are left.
CREATE FUNCTION ql3.note_uses(horizon timestamptz) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_custom_plan
SET max_parallel_workers_per_gather = 0 SET work_mem = '32MB' SET lock_timeout = '1500ms'
AS $$
DECLARE
    rows_per_step CONSTANT integer := 50000;
    starts timestamptz;
    ends timestamptz;
BEGIN
    SELECT coalesce(n.until, '-infinity') INTO starts FROM ql3.uses_noted n FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    horizon := least(horizon, clock_timestamp());
    -- The clock has stepped back, so new rows are dated before those that were taken in.
    IF starts > clock_timestamp() THEN
        starts := horizon - interval '1 minute';
    ELSIF starts >= horizon THEN
        RETURN false;
    END IF;
    ends := least(horizon, interval '1 microsecond' + (
        SELECT occurred_at FROM ql3.security_audit_events WHERE occurred_at >= starts
        ORDER BY occurred_at OFFSET rows_per_step LIMIT 1));

    INSERT INTO ql3.key_uses AS known
    SELECT id, max(latest)
    FROM (SELECT substr(rtrim(authentication_id, '0123456789'), 16) AS id_and_colon, max(occurred_at) AS latest
          FROM ql3.security_audit_events
          WHERE occurred_at >= starts AND occurred_at < ends AND authentication_id ^@ 'api_credential:'
          GROUP BY authentication_id) versions, left(id_and_colon, -1) id
    WHERE EXISTS (SELECT FROM ql3.api_credentials k WHERE k.credential_id = id OFFSET 0)
    GROUP BY id
    ON CONFLICT (credential_id) DO UPDATE SET last_used_at = greatest(known.last_used_at, excluded.last_used_at);

    INSERT INTO ql3.grant_uses AS known
    SELECT * FROM (
        SELECT project_id, coalesce(details ->> 'group', subject_type || ':' || subject_id) AS grantee, max(occurred_at)
        FROM ql3.security_audit_events
        WHERE occurred_at >= starts AND occurred_at < ends
          AND outcome = 'allowed' AND reasons <> '{admin_change}' AND binding_version IS NOT NULL
        GROUP BY 1, 2 OFFSET 0) uses
    WHERE EXISTS (SELECT FROM ql3.grant_versions g
                  WHERE g.project_id = uses.project_id AND g.grantee_type = split_part(grantee, ':', 1)
                    AND g.grantee_id = substr(grantee, strpos(grantee, ':') + 1) OFFSET 0)
    ON CONFLICT (project_id, grantee) DO UPDATE SET last_used_at = greatest(known.last_used_at, excluded.last_used_at);

    UPDATE ql3.uses_noted SET until = ends WHERE is_the_row;
    RETURN ends < horizon;
END
$$;

SELECT ql3.declare_rights('{admin}', 'EXECUTE', '{note_uses}');
SELECT ql3.declare_rights('{admin,auditor}', 'EXECUTE', '{project_of_program}');
SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{key_uses, grant_uses, uses_noted}');
