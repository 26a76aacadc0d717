//! Reading, sealing and retiring the audit.
