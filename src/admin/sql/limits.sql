SELECT subject_type || ':' || subject_id AS subject, version, created_at AS changed_at, (
    SELECT coalesce(json_agg(json_build_object(
        'requests', w.requests,
        'unit', w.unit,
        'used', CASE WHEN date_trunc(w.name, u.counted_at, 'UTC') = began THEN u.admitted[w.place] ELSE 0 END,
        'resets_at', (began AT TIME ZONE 'UTC' + ('1 ' || w.name)::interval) AT TIME ZONE 'UTC'
    ) ORDER BY w.place), '[]')
    FROM (VALUES (1, 's', 'second', per_second), (2, 'min', 'minute', per_minute), (3, 'h', 'hour', per_hour),
                 (4, 'd', 'day', per_day), (5, 'mo', 'month', per_month)) w (place, unit, name, requests),
         date_trunc(w.name, ql3.limit_time(u.counted_at, statement_timestamp()), 'UTC') began
    WHERE w.requests IS NOT NULL
) AS windows
FROM ql3.limits l LEFT JOIN LATERAL (
    SELECT u.counted_at, u.admitted FROM ql3.limit_usage u
    WHERE (u.subject_type, u.subject_id) = (l.subject_type, l.subject_id) ORDER BY u.number DESC LIMIT 1) u ON true
-- `>=` as in the view ql3.current_grants.
WHERE version >= (SELECT max(same.version) FROM ql3.limits same
                  WHERE (same.subject_type, same.subject_id) = (l.subject_type, l.subject_id))
