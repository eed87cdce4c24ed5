//! End-to-end tests: tables.
