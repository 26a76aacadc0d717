-- Requests wait from here to the commit.

SELECT ql3.pause_requests('ql3.api_credentials, ql3.project_role_bindings, ql3.security_audit_events');
