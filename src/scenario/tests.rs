//! Keys, lists and files.
