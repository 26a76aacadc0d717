-- No login writes to the audit itself. The gate's function writes decisions, the ledger's trigger changes, and
-- `record_refused_change` the portal's refusals.

DELETE FROM ql3.declared_rights
WHERE (privilege = 'INSERT' AND object ^@ 'ql3.security_audit_events.')
   OR (grantee = 'tollbook_runtime' AND object IN ('ql3.audit_floor', 'ql3.audit_time'))
   OR (grantee = 'tollbook_admin' AND object = 'ql3.report_shadow');

-- Whether somebody who is in one of these roles, and is not the schema's owner, can use what is granted to `grantee`.
CREATE FUNCTION ql3.is_open_to(grantee oid, roles text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (
        SELECT FROM pg_roles login, pg_roles role, pg_class audit
        WHERE role.rolname = ANY (roles::name[]) AND audit.oid = 'ql3.security_audit_events'::regclass
          AND pg_has_role(login.oid, role.oid, 'MEMBER') AND pg_has_role(login.oid, grantee, 'MEMBER')
          AND NOT pg_has_role(login.oid, audit.relowner, 'MEMBER'))
$$;

-- Makes an empty table that can be attached as a partition.
CREATE OR REPLACE FUNCTION ql3.create_audit_table(starts timestamptz) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_table text := format('ql3.%I', ql3.audit_partition_name('from', starts));
    given record;
BEGIN
    -- VACUUM is what fills in the search indexes.
    EXECUTE format(
        'CREATE TABLE %s (LIKE ql3.security_audit_events INCLUDING ALL EXCLUDING COMMENTS EXCLUDING STATISTICS) '
        'WITH (autovacuum_vacuum_insert_threshold = 100000, autovacuum_vacuum_insert_scale_factor = 0.01)', new_table);
    PERFORM ql3.fit_search_index(new_table::regclass);

    -- ALTER DEFAULT PRIVILEGES may have given rights on it. A gate with any of them turns unready, and
    -- Tollbook's other logins may at most read. Any other role, such as a backup's, keeps what it got.
    EXECUTE format('REVOKE ALL ON %s FROM PUBLIC, tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist', new_table);
    FOR given IN
        SELECT privilege_type, grantee::regrole FROM pg_class c, aclexplode(c.relacl)
        WHERE c.oid = new_table::regclass AND grantee <> c.relowner
          AND ql3.is_open_to(grantee, CASE privilege_type WHEN 'SELECT' THEN '{tollbook_runtime}'::text[]
              ELSE '{tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist}' END)
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s', given.privilege_type, new_table, given.grantee);
    END LOOP;
    RETURN new_table::regclass;
END
$$;
