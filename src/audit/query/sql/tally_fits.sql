-- Whether a tally fits the filter, as matching.sql says for a row, where each of the given placeholders passes for a value.
-- A tally counts whole if any part of it lies in the period, so none is missed. No span is longer than a day.
($1 IS NULL OR (last_at >= $1 AND starts > $1 - interval '24 hours')) AND ($2 IS NULL OR first_at < $2)
AND ($3 IS NULL OR (kind).subject = ANY (({unknown}) || ($3 || ':' || $4)))
AND ($5 IS NULL OR (kind).project_id = ANY (({unknown}) || $5))
AND (coalesce($6, '') = '' OR (kind).operation_id = ANY (({unknown}) || $6))
AND ($7 IS NULL OR (kind).outcome = $7)
AND ($8 IS NULL OR (kind).reason = ANY (({unknown}) || $8))
AND ($9 IS NULL OR (kind).key = ANY (({unknown}) || $9))
-- No tally keeps an address, a parameter or an MCP method.
AND ($10[2] IS NULL OR '*' = ANY ({unknown}))
AND ($11 IS NULL OR (kind).enforced = $11)
