-- What the commands and the access reviews read.

-- Every version of every grant. A group has the type `group`; without the cast, no index is used for the type.
CREATE VIEW ql3.grant_versions AS
SELECT project_id, subject_type AS grantee_type, subject_id AS grantee_id, version, state, role, expires_at, created_at
FROM ql3.project_role_bindings
UNION ALL
SELECT project_id, 'group'::text COLLATE "C", group_id, version, state, role, expires_at, created_at
FROM ql3.group_role_bindings;

SELECT ql3.declare_rights('{admin,auditor}', 'SELECT', '{grant_versions}');

-- An auditor sees who has access, and of a key everything but its digest.
SELECT ql3.declare_rights('{auditor}', 'SELECT', '{identity_subjects, projects}');
SELECT ql3.declare_rights('{auditor}', 'SELECT', ARRAY(SELECT 'api_credentials.' || unnest('{
    credential_id, version, state, subject_type, subject_id, pepper_fingerprint,
    not_before, expires_at, created_at, project_id}'::text[])));
