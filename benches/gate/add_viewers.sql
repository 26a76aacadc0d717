WITH subjects AS (
    INSERT INTO ql3.identity_subjects (subject_type, subject_id) SELECT $1::text, unnest($2::text[]))
INSERT INTO ql3.project_role_bindings (project_id, subject_type, subject_id, version, state, role)
SELECT unnest($3::text[]), $1::text, unnest($2::text[]), 1, 'active', 'viewer'
