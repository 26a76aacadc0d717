SELECT pg_postmaster_start_time() AS started,
       pg_is_in_recovery() AS is_standby,
       current_setting('transaction_read_only') = 'off' AS is_writable,
       pg_backend_pid() AS process_id
