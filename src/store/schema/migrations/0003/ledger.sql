-- What the ledger's entries may be about.

ALTER TABLE ql3.change_ledger
    DROP CONSTRAINT names_what_changed,
    -- A key and an approval may have a project. A custom role's name belongs to no project and no grantee.
    ADD CONSTRAINT names_what_changed CHECK (
        CASE WHEN action = 'role.create' THEN num_nonnulls(project_id, subject, group_id) = 0
             ELSE ((project_id IS NOT NULL) = (action ~ '^(project|role)\.') OR action ~ '^(key|approval)\.')
                  AND num_nonnulls(subject, group_id) = CASE WHEN action ^@ 'project.' THEN 0 ELSE 1 END
        END
        AND (group_id IS NULL OR action ^@ 'role.')
        AND (credential_id IS NOT NULL) = (action ^@ 'key.')
        AND (approval_id IS NOT NULL) = (action ^@ 'approval.')) NOT VALID;
