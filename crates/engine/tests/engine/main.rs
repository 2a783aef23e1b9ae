//! Tests that run statements. They share one binary, since linking it is slow.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cache;
mod concurrency;
mod confinement;
mod crashes;
mod distinct;
mod execution;
mod faulty;
mod functions;
mod groups;
mod large_tables;
mod lifecycle;
mod machine;
mod mirror;
mod optimizer;
mod outer_joins;
mod pages;
mod roles;
mod settings;
mod sorts;
mod sql_files;
mod support;
mod transaction_model;
mod transactions;
mod windows;
