//! Parquet files, on the `parquet` crate.
//!
//! That crate reads INT96 timestamps only within the years 1677 to 2262, and cannot write them. An INT96 is encoded
//! exactly as a fixed array of twelve bytes is, so it is presented to the crate as one, in both directions.

mod conform;
#[cfg(target_arch = "x86_64")]
mod eights;
mod flat;
mod footer;
mod hybrid;
mod plain;
mod read;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use footer::ParquetFooter;
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use skep_types::time::Zone;
use skep_types::{Error, Result, error};

use crate::config::Config;

const INT96_BYTES: i32 = 12;
/// The Julian day number of 1970-01-01.
const EPOCH_JULIAN_DAY: i32 = 2_440_588;
const WRITER_PROLEPTIC: &str = "writer.date.proleptic";

#[derive(Debug)]
pub(crate) struct Parquet {
    zone: Zone,
    /// Whether columns are matched by position instead of by name.
    by_position: bool,
    /// Whether timestamps that Java did not write are taken as they are.
    trust_other_writers: bool,
    legacy_zones_by_default: bool,
    proleptic_by_default: bool,
    binary_is_string: bool,
    output: Result<write::Options>,
}

impl Parquet {
    pub fn new(config: &Config) -> Self {
        Self {
            zone: config.settings.zone(),
            by_position: config.flag("parquet.column.index.access"),
            trust_other_writers: config.flag_or("hive.parquet.timestamp.skip.conversion", true),
            legacy_zones_by_default: config.flag_or("hive.parquet.timestamp.legacy.conversion.enabled", true),
            proleptic_by_default: config.flag("hive.parquet.date.proleptic.gregorian.default"),
            binary_is_string: config.settings.is("hive.parquet.infer.binary.as", "string"),
            output: write::Options::new(config),
        }
    }
}

fn failed(cause: ParquetError) -> Error {
    match cause {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => Error::from(*cause),
            Err(cause) => error!(Data, "{cause}"),
        },
        cause => error!(Data, "{cause}"),
    }
}

/// The crate asserts some things that a damaged file makes false.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(error!(Data, "the Parquet file is damaged")))
}

/// A schema in which `change` has replaced some leaves.
fn change_leaves(
    schema: &SchemaDescriptor,
    change: impl Fn(&Type) -> Option<Result<Type, ParquetError>>,
) -> Result<SchemaDescriptor> {
    fn visit(node: &TypePtr, change: &impl Fn(&Type) -> Option<Result<Type, ParquetError>>) -> Result<TypePtr> {
        Ok(match &**node {
            Type::GroupType { basic_info, fields } => {
                let fields = fields.iter().map(|field| visit(field, change)).collect::<Result<_>>()?;
                Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
            }
            leaf => change(leaf).transpose().map_err(failed)?.map_or_else(|| node.clone(), Arc::new),
        })
    }
    Ok(SchemaDescriptor::new(visit(&schema.root_schema_ptr(), &change)?))
}

/// A leaf of the same name and repetition that holds twelve bytes as `physical`.
fn twelve_bytes(leaf: &Type, physical: Physical) -> Result<Type, ParquetError> {
    let length = if physical == Physical::INT96 { -1 } else { INT96_BYTES };
    let builder = Type::primitive_type_builder(leaf.name(), physical).with_length(length);
    builder.with_repetition(leaf.get_basic_info().repetition()).build()
}
