//! Hive's casts, operators and functions.
//!
//! The planner binds each call here. Binding checks and coerces the arguments by Hive's rules, folds calls on
//! constants, and yields DataFusion's own expression wherever that gives Hive's answer, so that joins and pruning
//! see through it. Any other call becomes a UDF that holds only its [`Signature`].

mod aggregate;
mod args;
mod cache;
mod call;
mod cast;
mod coercion;
mod errors;
mod function;
mod java_text;
mod random;
mod reference;
mod scalar;
mod table;
mod typed;
mod udf;
mod window;

pub use aggregate::{SortKey, aggregate};
pub use call::{Context, call};
pub use cast::{cast, convert};
pub use coercion::{common_type, comparison_type, converts_implicitly, union_type};
pub use errors::{from_datafusion, to_datafusion};
pub use function::{Function, Kind, all, find, kind, unknown};
pub use java_text::java_text;
pub use reference::reference;
pub use scalar::field;
pub use table::{match_paths, table_function};
pub use typed::{Typed, literal};
pub use udf::Signature;
pub use window::{Bound, Frame, Stretch, Stretches, WindowSignature, WindowSpec, shared_elements, unshared, window};
