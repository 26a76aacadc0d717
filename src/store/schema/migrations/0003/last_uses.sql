-- The archivist notes last uses too, so that they are kept up where no portal runs, and outlive their rows.

SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{note_uses}');

-- Each custom role's use is noted apart. Empty text stands for the built-in roles.
ALTER TABLE ql3.grant_uses ADD custom_role text COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT grant_uses_pkey, ADD PRIMARY KEY (project_id, grantee, custom_role);

-- Takes in the next rows before `horizon`, a moment before which no further row can appear. True: more are left.
CREATE OR REPLACE FUNCTION ql3.note_uses(horizon timestamptz) RETURNS boolean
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
        SELECT project_id, coalesce(details ->> 'group', subject_type || ':' || subject_id) AS grantee, max(occurred_at),
               coalesce(details ->> 'role', '')
        FROM ql3.security_audit_events
        WHERE occurred_at >= starts AND occurred_at < ends
          AND outcome = 'allowed' AND reasons <> '{admin_change}' AND binding_version IS NOT NULL
        GROUP BY 1, 2, 4 OFFSET 0) uses
    WHERE EXISTS (SELECT FROM ql3.grant_versions g
                  WHERE g.project_id = uses.project_id AND g.grantee_type = split_part(grantee, ':', 1)
                    AND g.grantee_id = substr(grantee, strpos(grantee, ':') + 1) OFFSET 0)
    ON CONFLICT (project_id, grantee, custom_role)
    DO UPDATE SET last_used_at = greatest(known.last_used_at, excluded.last_used_at);

    UPDATE ql3.uses_noted SET until = ends WHERE is_the_row;
    RETURN ends < horizon;
END
$$;
