//! Rules on logical plans. They rely on the planner's promise that no two columns of a plan share a name.

mod assemble;
mod conditions;
mod distinct_calls;
mod draw_keys;
mod early_groups;
mod estimate;
mod join_node;
mod join_order;
mod joins;
mod parts;
mod place_filters;
mod region;
mod selectivity;
mod simplify;

pub use distinct_calls::GroupDistinctValues;
pub use draw_keys::DrawKeys;
pub use join_node::JoinPlanner;
pub use joins::PlanJoins;
pub use place_filters::PlaceFilters;
