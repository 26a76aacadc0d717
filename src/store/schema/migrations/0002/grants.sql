-- Conditions on grants and keys, and grants to groups. The keys come first because a lookup locks
-- the tables in that order.

-- A key with a project works in that project only.
ALTER TABLE ql3.api_credentials ADD COLUMN project_id text COLLATE "C";

ALTER TABLE ql3.project_role_bindings ADD COLUMN expires_at timestamptz;
ALTER TABLE ql3.project_role_bindings ADD CONSTRAINT ends_at_a_real_time CHECK (isfinite(expires_at)) NOT VALID;

-- No later version may widen a key, not even one written by a release that knows nothing of projects.
CREATE FUNCTION ql3.keep_key_project() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    NEW.project_id := coalesce(
        (SELECT k.project_id FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id
         ORDER BY k.version DESC LIMIT 1),
        NEW.project_id);
    RETURN NEW;
END
$$;
CREATE TRIGGER keep_project BEFORE INSERT ON ql3.api_credentials
    FOR EACH ROW WHEN (NEW.version > 1) EXECUTE FUNCTION ql3.keep_key_project();

-- Append-only, like a subject's bindings: the highest version counts.
CREATE TABLE ql3.group_role_bindings (
    project_id text COLLATE "C" NOT NULL REFERENCES ql3.projects,
    -- ISSUER:NAME
    group_id   text COLLATE "C" NOT NULL
        CHECK (octet_length(group_id) <= 320 AND group_id ~ '^[^:]+:.' AND group_id !~ '[\x01-\x1f\x7f-\x9f]'),
    version    integer NOT NULL CHECK (version > 0),
    state      text NOT NULL CHECK (state IN ('active', 'revoked')),
    role       text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin', 'owner')),
    expires_at timestamptz CHECK (isfinite(expires_at)),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, group_id, version)
);

SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{group_role_bindings}');
SELECT ql3.declare_rights('{admin}', 'INSERT', '{group_role_bindings}');
