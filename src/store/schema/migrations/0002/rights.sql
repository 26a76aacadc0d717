-- The rights of the group roles, as data. A migration declares a right and never writes GRANT:
-- `migrate` grants what is declared on every run, which also mends a restore that lost its grants.

-- An object is the schema, or ql3.TABLE, ql3.TABLE.COLUMN or ql3.FUNCTION with all its overloads.
CREATE TABLE ql3.declared_rights (grantee text, privilege text, object text, PRIMARY KEY (grantee, privilege, object));

-- For example: SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{projects}').
CREATE FUNCTION ql3.declare_rights(roles text[], privilege text, objects text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.declared_rights
    SELECT CASE role WHEN 'public' THEN role ELSE 'tollbook_' || role END, privilege, 'ql3.' || object
    FROM unnest(roles) role, unnest(objects) object
    ON CONFLICT DO NOTHING
$$;

-- What migration 1 granted.
INSERT INTO ql3.declared_rights
SELECT 'tollbook_' || unnest('{runtime,admin,auditor,archivist}'::text[]), 'USAGE', 'ql3';

SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{
    tollbook_migrations, schema_capabilities, runtime_rights, expected_catalog,
    identity_subjects, api_credentials, projects, project_role_bindings}');
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{look_up_facts, record_events, describe_catalog, catalog_drift}');
SELECT ql3.declare_rights('{runtime,admin}', 'INSERT', ARRAY(SELECT 'security_audit_events.' || unnest('{
    event_id, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
    outcome, reasons, project_version, binding_version, enforced}'::text[])));

SELECT ql3.declare_rights('{admin}', 'INSERT', '{
    identity_subjects, api_credentials, projects, project_role_bindings, idempotency_keys}');
SELECT ql3.declare_rights('{admin}', 'INSERT', ARRAY(SELECT 'change_ledger.' || unnest('{
    event_id, actor, authentication_id, action, project_id, subject, credential_id, version, before, after}'::text[])));
SELECT ql3.declare_rights('{admin}', 'UPDATE', '{
    identity_subjects.state, identity_subjects.version, projects.state, projects.version, change_lock}');
SELECT ql3.declare_rights('{admin}', 'SELECT', '{idempotency_keys}');

SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{change_ledger}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{
    security_audit_events, audit_seals, audit_retirements, audit_policy}');
SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{
    append_audit_seal, audit_partitions, advance_audit_partitions, index_audit, retire_audit}');
SELECT ql3.declare_rights('{public}', 'EXECUTE', '{confirmed_audit_bound}');

-- Every command checks the schema's version before it does anything else.
SELECT ql3.declare_rights('{auditor,archivist}', 'SELECT', '{tollbook_migrations, schema_capabilities}');
UPDATE ql3.schema_capabilities SET version = 2;
