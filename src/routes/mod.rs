//! The route registry: load, validate, match.
