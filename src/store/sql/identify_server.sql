SELECT pg_postmaster_start_time() AS started,
       coalesce(host(inet_server_addr()) || ':' || inet_server_port()::text, 'local') AS address
