//! Runs statements.
//!
//! An [`Engine`] opens a warehouse and gives out a [`Session`] to each user. A session compiles text to a
//! [`Statement`], which runs to an [`Outcome`]. The work is done on the engine's own threads, so its futures and
//! streams suit any executor, `futures::executor::block_on` included.

mod activity;
mod cluster;
mod codec;
mod context;
mod control;
mod ddl;
mod dfs;
mod engine;
mod explain;
mod layouts;
mod listing;
mod machine;
mod memory;
mod overview;
mod pairing;
mod parameters;
mod permit;
mod query;
mod queue;
mod rehearsal;
mod rows;
mod scan;
mod script;
mod secrets;
mod session;
mod show;
mod spill;
mod statement;
mod transfer;
mod variables;
mod write;

pub use activity::{Activity, AuditLog, DURATION_BOUNDS, Operator, Report, State, Totals};
pub use cluster::{Cluster, Worker};
pub use codec::Codec;
pub use control::{Control, Progress};
pub use ddl::Definitions;
pub use engine::{Engine, Options};
pub use machine::{control_group_limit, default_memory_limit};
pub use overview::{Folder, Record, layout_name};
pub use parameters::{Description, Parameters};
pub use rehearsal::Rehearsal;
pub use rows::Rows;
pub use session::{Client, Session, Visitor};
pub use statement::{Outcome, Statement};
pub use write::Appender;
