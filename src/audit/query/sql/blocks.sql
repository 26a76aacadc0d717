-- The newest $6 blocks from $1 until $2 that may hold the terms $3, with the columns of those and of the facets $4.
SELECT starts, ends, lines, actions, repeats, steps,
       CASE WHEN 1 = ANY ($4) OR $3[1] IS NOT NULL THEN projects END AS projects,
       CASE WHEN 2 = ANY ($4) OR $3[2] IS NOT NULL THEN subjects END AS subjects,
       CASE WHEN 3 = ANY ($4) OR $3[3] IS NOT NULL THEN keys END AS keys,
       CASE WHEN 4 = ANY ($4) OR $3[4] IS NOT NULL THEN addresses END AS addresses,
       CASE WHEN is_split THEN row_count - lines ELSE 0 END AS others,
       CASE WHEN is_split THEN other_times END AS other_times
FROM ql3.audit_blocks,
     -- By an end of the period, or of a bucket of $5 seconds.
     LATERAL (SELECT starts < $1 OR ends > $2 OR CASE WHEN $5 = 0 THEN true ELSE
                  starts < date_bin(make_interval(secs => $5), ends - interval '1 microsecond', 'epoch') END AS is_split) split
WHERE starts >= coalesce((SELECT max(starts) FROM ql3.audit_blocks WHERE starts <= $1), '-infinity')
  AND ($1 IS NULL OR ends > $1) AND ($2 IS NULL OR starts < $2)
  AND ($3[1] IS NULL OR position(substr(int4send($3[1]), 5 - length(projects) / lines) IN projects) > 0)
  AND ($3[2] IS NULL OR position(substr(int4send($3[2]), 5 - length(subjects) / lines) IN subjects) > 0)
  AND ($3[3] IS NULL OR position(substr(int4send($3[3]), 5 - length(keys) / lines) IN keys) > 0)
  AND ($3[4] IS NULL OR position(substr(int4send($3[4]), 5 - length(addresses) / lines) IN addresses) > 0)
ORDER BY starts DESC LIMIT $6
