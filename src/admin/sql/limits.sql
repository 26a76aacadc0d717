SELECT subject_type || ':' || subject_id AS subject, version, created_at AS changed_at, (
    SELECT coalesce(json_agg(json_build_object(
        'requests', w.allowed, 'unit', w.unit, 'used', w.used, 'left', greatest(0, w.allowed - w.used), 'resets_at', w.resets_at
    ) ORDER BY w.ordinality), '[]')
    FROM ql3.read_counter(subject_type, subject_id, '', ARRAY[per_second, per_minute, per_hour, per_day, per_month],
                          statement_timestamp()) counter,
         ql3.limit_windows(counter) WITH ORDINALITY w
) AS windows
FROM ql3.limits l
-- `>=` as in the view ql3.current_grants.
WHERE version >= (SELECT max(same.version) FROM ql3.limits same
                  WHERE (same.subject_type, same.subject_id) = (l.subject_type, l.subject_id))
