-- Who was given a token of the key $1, or granted the program $2 a role in the project $3. A program hands both out in
-- the portal, so the same is asked of each giver in turn. Every version counts, or a second grant would hide the first.
WITH RECURSIVE givers AS (
    SELECT coalesce(on_behalf_of, actor) AS giver, authentication_id FROM ql3.change_ledger
    WHERE (credential_id = $1 AND action IN ('key.issue', 'key.rotate', 'key.import'))
       OR (subject = $2 AND project_id = $3 AND action = 'role.grant')
    UNION
    SELECT coalesce(l.on_behalf_of, l.actor), l.authentication_id
    FROM givers g JOIN ql3.change_ledger l ON l.subject = g.giver
    WHERE g.authentication_id = 'admin:portal'
      AND (l.action IN ('key.issue', 'key.rotate', 'key.import')
           OR (l.action = 'role.grant' AND l.project_id = $3 AND NOT g.giver ^@ 'user:')))
SELECT ARRAY(SELECT DISTINCT giver FROM givers)
