//! End-to-end tests: search.
