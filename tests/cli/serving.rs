//! End-to-end tests: serving.
