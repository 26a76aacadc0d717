-- Each statement is planned with its values, so a condition that is not asked for costs nothing.
($1 IS NULL OR occurred_at >= $1) AND ($2 IS NULL OR occurred_at < $2)
AND ($3 IS NULL OR (subject_type = $3 AND subject_id = $4)
    OR (outcome = 'authentication_rejected' AND details #>> '{refused,subject}' = $3 || ':' || $4))
AND ($5 IS NULL OR project_id = $5)
-- The empty operation stands for all but the portal's admitted requests.
AND CASE WHEN $6 IS NULL THEN true
         WHEN $6 = '' THEN NOT (operation_id ^@ 'tollbook.' AND outcome = 'allowed')
         ELSE operation_id = $6 END
AND ($7 IS NULL OR outcome = $7)
AND ($8 IS NULL OR $8 = ANY (reasons))
-- A key's id can hold colons, so only its version may follow.
AND ($9 IS NULL
    OR (authentication_id ^@ ('api_credential:' || $9 || ':') AND rtrim(authentication_id, '0123456789') = 'api_credential:' || $9 || ':')
    OR details #>> '{refused,key}' = $9 OR details #>> '{change,credential_id}' = $9)
-- An admitted request's details must not hold the first of these, and any row's must hold the rest.
AND ($10[1] IS NULL OR (outcome = 'allowed' AND details @> $10[1]::jsonb) IS NOT TRUE)
AND ($10[2] IS NULL OR details @> ALL ($10[2:]::jsonb[]))
{results}
