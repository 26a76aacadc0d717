-- What only the programs of schema 1 used.

-- These take their triggers with them.
DROP FUNCTION ql3.restamp, ql3.restamp_holders CASCADE;
DROP FUNCTION ql3.look_up_facts, ql3.record_events;

DO $$
DECLARE
    reader regrole;
    dependents text;
BEGIN
    -- An operator's own roles keep reading the seals.
    FOR reader IN
        SELECT given.grantee FROM pg_class c, aclexplode(c.relacl) given
        WHERE c.oid = 'ql3.audit_seals'::regclass AND given.privilege_type = 'SELECT' AND given.grantee <> 0
    LOOP
        EXECUTE format('GRANT SELECT ON ql3.audit_seal_chain TO %s', reader);
    END LOOP;
    DROP VIEW ql3.audit_seals;
    ALTER TABLE ql3.identity_subjects DROP stamp, DROP stamped_at;
    ALTER TABLE ql3.projects DROP stamp, DROP stamped_at;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = replace(dependents, E'\n', ', and '), HINT = 'Drop what depends on it, migrate, and create it again';
END
$$;
DROP FUNCTION ql3.refuse_older_sealers;
ALTER TABLE ql3.audit_seal_chain RENAME TO audit_seals;

DELETE FROM ql3.declared_rights
WHERE object IN ('ql3.look_up_facts', 'ql3.record_events', 'ql3.refuse_older_sealers', 'ql3.audit_seal_chain');

-- Their counts are in the tallies now.
DROP FUNCTION ql3.report_shadow;
DROP TABLE ql3.shadow_gates, ql3.shadow_tallies;
DELETE FROM ql3.declared_rights WHERE object IN ('ql3.report_shadow', 'ql3.shadow_gates', 'ql3.shadow_tallies');
