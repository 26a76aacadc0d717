-- A grantee holds several grants in a project: custom roles, and a higher role for a while beside a lasting one.
--
-- Its grants share one sequence of versions. The highest version counts, together with the earlier ones that it `keeps`.
-- So a grantee with one role is still one row to read, and a row that keeps nothing ends all that came before it.

CREATE TABLE ql3.custom_roles (
    role       text COLLATE "C" PRIMARY KEY
        CHECK (role ~ '^[a-z][a-z0-9._-]{0,39}$' AND role NOT IN ('viewer', 'operator', 'admin', 'owner')),
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.custom_roles INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(role, role);

ALTER TABLE ql3.project_role_bindings DROP CONSTRAINT project_role_bindings_role_check, ADD keeps integer[],
    -- For a role that was asked for and approved: the grantee whose eligibility allowed that.
    ADD eligible_as text COLLATE "C",
    ADD CONSTRAINT a_shift_ends CHECK (eligible_as IS NULL OR expires_at IS NOT NULL) NOT VALID;
ALTER TABLE ql3.group_role_bindings DROP CONSTRAINT group_role_bindings_role_check, ADD keeps integer[];

-- A group has the type `group`; without the cast, no index is used for the type.
CREATE OR REPLACE VIEW ql3.grant_versions AS
SELECT project_id, subject_type AS grantee_type, subject_id AS grantee_id, version, state, role, expires_at, created_at,
       keeps, eligible_as
FROM ql3.project_role_bindings
UNION ALL
SELECT project_id, 'group'::text COLLATE "C", group_id, version, state, role, expires_at, created_at, keeps, NULL::text COLLATE "C"
FROM ql3.group_role_bindings;

-- The versions that count. A live one is neither revoked nor expired: it works now, or once its subject is enabled.
-- The latest version is an index probe for each row, however stale the statistics are. With `=`, the planner would
-- expect so few rows that it would probe for all of them and then sort, for one page.
CREATE VIEW ql3.current_grants AS
SELECT g.*, latest.version AS latest_version,
       g.state = 'active' AND coalesce(g.expires_at > statement_timestamp(), true) AS is_live
FROM ql3.grant_versions g, LATERAL (
    SELECT same.version, same.keeps FROM ql3.grant_versions same
    WHERE (same.project_id, same.grantee_type, same.grantee_id) = (g.project_id, g.grantee_type, g.grantee_id)
    ORDER BY same.version DESC LIMIT 1) latest
WHERE g.version >= latest.version OR g.version = ANY (latest.keeps);

-- A shift that a group's eligibility allowed counts as that group's roles do: only for a token that lists the group.
-- `group_list` has one to a line.
CREATE FUNCTION ql3.counts_for(eligible_as text, group_list text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN eligible_as IS NULL OR NOT eligible_as ^@ 'group:'
    OR coalesce(substr(eligible_as, 7) = ANY (string_to_array(group_list, E'\n')), false);

-- For the lookup, which calls it only where the latest version keeps any. An earlier release's gate never reads these,
-- so it knows a part of what a caller holds, and never more.
CREATE FUNCTION ql3.kept_grants(project text, for_type text, for_id text, versions integer[], group_list text DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_agg(g) FROM (
        SELECT version, state, role, expires_at FROM ql3.current_grants
        WHERE project_id = project AND grantee_type = for_type AND grantee_id = for_id AND version = ANY (versions)
          AND ql3.counts_for(eligible_as, group_list)) g);
END
$$;

CREATE FUNCTION ql3.require_known_role() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM ql3.custom_roles r WHERE r.role = NEW.role) THEN
        RAISE check_violation USING MESSAGE = 'there is no such role', HINT = 'Make it with tollbook role create';
    END IF;
    RETURN NULL;
END
$$;

-- Otherwise what the ledger calls a revocation could bring an old grant back.
CREATE FUNCTION ql3.keep_only_current_grants() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    fields CONSTANT jsonb := to_jsonb(NEW);
BEGIN
    IF (SELECT NEW.keeps <@ (g.keeps || g.version) FROM ql3.grant_versions g
        WHERE g.project_id = NEW.project_id AND g.grantee_type = coalesce(fields ->> 'subject_type', 'group')
          AND g.grantee_id = coalesce(fields ->> 'subject_id', fields ->> 'group_id') AND g.version = NEW.version - 1) IS NOT TRUE
    THEN
        RAISE check_violation USING MESSAGE = 'a version can keep only the grants that counted just before it';
    END IF;
    RETURN NULL;
END
$$;

-- Who may ask for a role for a while, and who then decides. Append-only: a role's highest version counts.
CREATE TABLE ql3.eligibilities (
    project_id text COLLATE "C" NOT NULL REFERENCES ql3.projects,
    -- A person or a group, named as the ledger names them.
    subject    text COLLATE "C",
    group_id   text COLLATE "C" CHECK (num_nonnulls(subject, group_id) = 1),
    role       text COLLATE "C" NOT NULL,
    version    integer NOT NULL CHECK (version > 0),
    state      text NOT NULL CHECK (state IN ('eligible', 'ended')),
    seconds    integer NOT NULL CHECK (seconds BETWEEN 1 AND 604800),
    approvers  text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX eligibilities_by_version ON ql3.eligibilities (project_id, coalesce(subject, 'group:' || group_id), role, version);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.eligibilities INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(role, state, role, seconds, approvers);

CREATE VIEW ql3.current_eligibilities AS
SELECT DISTINCT ON (1, 2, 3) project_id, coalesce(subject, 'group:' || group_id) AS subject, role, version,
       state = 'eligible' AS is_live, seconds, approvers
FROM ql3.eligibilities ORDER BY 1, 2, 3, version DESC;

DO $$
DECLARE
    guarded record;
BEGIN
    FOR guarded IN SELECT * FROM (VALUES
        ('project_role_bindings', 'keeps, eligible_as'), ('group_role_bindings', 'keeps'), ('eligibilities', NULL)) tables (name, stated)
    LOOP
        EXECUTE format($sql$
            CREATE TRIGGER require_role AFTER INSERT ON ql3.%I FOR EACH ROW
                WHEN (NEW.role NOT IN ('viewer', 'operator', 'admin', 'owner')) EXECUTE FUNCTION ql3.require_known_role()
            $sql$, guarded.name);
        CONTINUE WHEN guarded.stated IS NULL;
        EXECUTE format('
            CREATE TRIGGER keep_current AFTER INSERT ON ql3.%1$I
                FOR EACH ROW WHEN (NEW.keeps IS NOT NULL) EXECUTE FUNCTION ql3.keep_only_current_grants();
            DROP TRIGGER require_entry ON ql3.%1$I;
            CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.%1$I INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(role, state, role, expires_at, %2$s)',
            guarded.name, guarded.stated);
    END LOOP;
END
$$;

SELECT ql3.declare_rights('{runtime,admin,auditor}', 'SELECT', '{current_grants, custom_roles}');
SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{eligibilities, current_eligibilities}');
SELECT ql3.declare_rights('{admin}', 'INSERT', ARRAY(SELECT 'eligibilities.' || unnest('{
    project_id, subject, group_id, role, version, state, seconds, approvers}'::text[])) || '{custom_roles.role}');
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{counts_for, kept_grants}');
