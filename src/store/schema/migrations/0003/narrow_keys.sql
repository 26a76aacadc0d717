-- Keys with less than their subject, and a rotation's grace.

ALTER TABLE ql3.api_credentials
    -- The key has only those of its subject's permissions that this role has too.
    ADD role text COLLATE "C",
    -- The key works only from these.
    ADD addresses cidr[],
    -- Until then, the secret of the version before this one works too.
    ADD grace_until timestamptz;
ALTER TABLE ql3.api_credentials ADD CONSTRAINT has_few_addresses CHECK (cardinality(addresses) BETWEEN 1 AND 32) NOT VALID;
ALTER TABLE ql3.api_credentials ADD CONSTRAINT grace_ends CHECK (isfinite(grace_until)) NOT VALID;

DROP TRIGGER keep_project ON ql3.api_credentials;
DROP FUNCTION ql3.keep_key_project;

-- No later version may widen a key, whoever writes it.
CREATE FUNCTION ql3.keep_key_narrow() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    latest ql3.api_credentials;
BEGIN
    SELECT * INTO latest FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id ORDER BY k.version DESC LIMIT 1;
    NEW.project_id := coalesce(latest.project_id, NEW.project_id);
    NEW.role := coalesce(latest.role, NEW.role);
    NEW.addresses := coalesce(latest.addresses, NEW.addresses);
    RETURN NEW;
END
$$;
CREATE TRIGGER keep_narrow BEFORE INSERT ON ql3.api_credentials
    FOR EACH ROW WHEN (NEW.version > 1) EXECUTE FUNCTION ql3.keep_key_narrow();

DROP TRIGGER require_entry ON ql3.api_credentials;
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.api_credentials DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    EXECUTE FUNCTION ql3.require_ledger_entry('key', 'state', 'not_before', 'expires_at', 'pepper_fingerprint', 'grace_until');

-- Whose a program is: the one project for which all of its keys were issued or, while it has no key, the one in which
-- it has a live role. A limit, or anything else that adds the subject, makes it nobody's.
CREATE OR REPLACE FUNCTION ql3.project_of_program(for_type text, for_id text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    SELECT CASE WHEN for_type NOT IN ('api_app', 'mcp_client', 'agent') THEN NULL
                WHEN count(*) > 0 THEN CASE WHEN count(k.project_id) = count(*) AND min(k.project_id) = max(k.project_id)
                                            THEN min(k.project_id) END
                -- An id with a colon may be one that an issuer's tokens name.
                WHEN strpos(for_id, ':') = 0 THEN (
                    SELECT min(granted.project_id)
                    FROM (SELECT DISTINCT l.project_id FROM ql3.change_ledger l
                          WHERE l.subject = for_type || ':' || for_id AND l.action = 'role.grant') granted,
                         LATERAL (SELECT FROM ql3.current_grants g
                                  WHERE (g.project_id, g.grantee_type, g.grantee_id) = (granted.project_id, for_type, for_id)
                                    AND g.is_live LIMIT 1) live
                    HAVING count(*) = 1)
           END
    FROM ql3.api_credentials k WHERE k.subject_type = for_type AND k.subject_id = for_id
$$;

-- The version before a key's latest, while its secret still works: until the grace or either version ends.
CREATE FUNCTION ql3.former_secret(key text, latest integer)
RETURNS TABLE (secret_digest text, pepper_fingerprint text, ends_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT former.secret_digest, former.pepper_fingerprint, least(k.grace_until, k.expires_at, former.expires_at)
    FROM ql3.api_credentials k
    JOIN ql3.api_credentials former ON former.credential_id = k.credential_id AND former.version = k.version - 1
    WHERE k.credential_id = key AND k.version = latest AND k.state = 'active' AND k.grace_until IS NOT NULL
      AND (former.subject_type, former.subject_id) = (k.subject_type, k.subject_id)
      AND statement_timestamp() < least(k.grace_until, k.expires_at, former.expires_at)
$$;

-- For the lookup, which calls it only for a key that has any of these.
CREATE FUNCTION ql3.key_terms(key text, latest integer) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('role', k.role, 'from', coalesce(k.addresses, '{}'),
                                      'former', (SELECT to_jsonb(f) FROM ql3.former_secret(key, latest) f))
            FROM ql3.api_credentials k WHERE k.credential_id = key AND k.version = latest);
END
$$;

SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{former_secret, key_terms}');
SELECT ql3.declare_rights('{auditor}', 'SELECT', '{api_credentials.role, api_credentials.addresses, api_credentials.grace_until}');
