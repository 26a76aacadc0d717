//! Unusual paths, a directory of services, and changing the registry of a running gate.

mod catch_all;
mod diff;
mod paths;
mod reload;
mod services;
