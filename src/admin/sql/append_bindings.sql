-- Returns how many rows were stored.
WITH asked AS (
    SELECT * FROM jsonb_populate_recordset(NULL::ql3.grant_versions, $1)
), to_subjects AS (
    INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role, expires_at, keeps, eligible_as)
    SELECT project_id, grantee_type, grantee_id, version, state, role, expires_at, keeps, eligible_as
    FROM asked WHERE grantee_type <> 'group'
    RETURNING 1
), to_groups AS (
    INSERT INTO ql3.group_role_bindings (project_id, group_id, version, state, role, expires_at, keeps)
    SELECT project_id, grantee_id, version, state, role, expires_at, keeps FROM asked WHERE grantee_type = 'group'
    RETURNING 1
)
SELECT (SELECT count(*) FROM to_subjects) + (SELECT count(*) FROM to_groups)
