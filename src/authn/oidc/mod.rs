//! Verifying OIDC tokens.
