//! End-to-end tests: accuracy.
