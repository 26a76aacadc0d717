-- Commands of schema 1 hash a row without its details. Their `seal` would leave those unsealed, and their
-- `verify` and `maintain --retain` would report tampering where there is none.
--
-- They never look at the schema's version, so the only way to turn them away with a clear message is in
-- the first thing that they read. That is one of two fixed queries of the seals, which becomes a view.

CREATE FUNCTION ql3.refuse_older_sealers() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_query() IN ('SELECT * FROM ql3.audit_seals ORDER BY number DESC LIMIT 1',
                           'SELECT * FROM ql3.audit_seals WHERE number > $1 ORDER BY number LIMIT 1000') THEN
        RAISE 'this release is too old to seal, verify or archive this audit, whose rows have a field that it does not know'
            USING HINT = 'Use the release that last migrated the database';
    END IF;
    RETURN true;
END
$$;
SELECT ql3.declare_rights('{public}', 'EXECUTE', '{refuse_older_sealers}');

ALTER TABLE ql3.audit_seals RENAME TO audit_seal_chain;
CREATE VIEW ql3.audit_seals AS SELECT * FROM ql3.audit_seal_chain WHERE ql3.refuse_older_sealers();
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{audit_seal_chain}');

-- An operator's own roles keep reading the seals under the name that they know.
DO $$
DECLARE
    reader regrole;
BEGIN
    FOR reader IN
        SELECT given.grantee FROM pg_class c, aclexplode(c.relacl) given
        WHERE c.oid = 'ql3.audit_seal_chain'::regclass AND given.privilege_type = 'SELECT' AND given.grantee <> 0
    LOOP
        EXECUTE format('GRANT SELECT ON ql3.audit_seals TO %s', reader);
    END LOOP;
END
$$;
