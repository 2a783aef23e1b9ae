//! The basic aggregates, and the one DataFusion UDAF, which runs them.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, DictionaryArray, UInt32Array, new_empty_array};
use arrow::compute::{SortOptions, filter, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    self, Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Volatility,
};
use itertools::Itertools;
use skep_types::{HiveType, Result, bail};

use super::collect::{Collect, Deferred, Distinct};
use super::extreme::{Extreme, ExtremeDouble};
use super::histogram::Histograms;
use super::sketch::{Family, Sketches};
use super::statistics::{Comoments, Moments};
use super::summary::Summaries;
use super::totals::{Counts, DecimalSum, DoubleSum, IntegerSum};
use crate::args::check_size;
use crate::typed::to_scalar;
use crate::{Signature, to_datafusion};

/// Holds a basic aggregate's state for many groups, which are numbered from zero.
pub(crate) trait Aggregator: Send + Sync {
    /// Adds each row to its group. There are now `count` groups.
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()>;

    /// Adds rows that [`Self::state`] gave.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()>;

    /// Removes groups, and gives their states.
    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>>;

    /// Removes groups, and gives their results.
    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef>;

    /// The bytes held.
    fn size(&self) -> usize;

    /// The same with the copies that are made when the groups are removed.
    fn peak_size(&self) -> usize {
        self.size()
    }

    /// The result for each range of rows, perhaps [`shared`]. There must be no groups yet.
    fn over_frames(&mut self, values: &[ArrayRef], frames: &[Range<usize>], outside: Outside) -> Result<ArrayRef> {
        let mut groups = Vec::with_capacity(frames.len());
        for (group, (repeats, frame)) in frames.iter().dedup_with_count().enumerate() {
            check_size(self.size())?;
            let values: Vec<_> = values.iter().map(|column| column.slice(frame.start, frame.len())).collect();
            outside.before.map_or(Ok(()), |state| self.merge(state, &[group], group + 1))?;
            self.update(&values, &vec![group; frame.len()], group + 1)?;
            outside.after.map_or(Ok(()), |state| self.merge(state, &[group], group + 1))?;
            groups.extend(std::iter::repeat_n(group as u32, repeats));
        }
        shared(self.finish(EmitTo::All)?, groups.into())
    }
}

/// The results at these places. Lists are left in a dictionary, since a copy for each row may be too much to hold.
pub(crate) fn shared(results: ArrayRef, places: UInt32Array) -> Result<ArrayRef> {
    Ok(match results.data_type() {
        DataType::List(_) => Arc::new(DictionaryArray::try_new(places, results)?),
        _ => take(&results, &places, None)?,
    })
}

/// The states of rows that are in every frame, besides those in hand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outside<'a> {
    pub before: Option<&'a [ArrayRef]>,
    pub after: Option<&'a [ArrayRef]>,
}

impl<'a> Outside<'a> {
    pub fn states(self) -> impl Iterator<Item = &'a [ArrayRef]> {
        self.before.into_iter().chain(self.after)
    }
}

/// The basic aggregate with this signature.
pub(crate) fn aggregator(signature: &Signature) -> Result<Box<dyn Aggregator>> {
    let name = signature.name.as_str();
    Ok(match (name, &signature.result) {
        ("count", _) => Box::new(Counts::default()),
        ("sum", HiveType::BigInt) => Summaries::boxed(IntegerSum),
        ("sum", HiveType::Double) => Summaries::boxed(DoubleSum),
        ("sum", &HiveType::Decimal(precision, scale)) => Summaries::boxed(DecimalSum { precision, scale }),
        ("min", HiveType::Double) => Summaries::boxed(ExtremeDouble::<false>),
        ("max", HiveType::Double) => Summaries::boxed(ExtremeDouble::<true>),
        ("min" | "max", ty) => Box::new(Extreme::new(ty, name == "max")?),
        ("moments", _) => Summaries::boxed(Moments),
        ("comoments", _) => Summaries::boxed(Comoments),
        ("collect_list" | "collect_set", HiveType::Array(element)) => {
            Box::new(Collect::new(element.to_arrow(), name == "collect_set")?)
        }
        ("histogram", _) => Box::new(Histograms::default()),
        _ if let Some(family) = Family::of(name) => Box::new(Sketches::new(family)),
        _ => bail!(Internal, "no aggregate is named {name} and gives {}", signature.result),
    })
}

impl Signature {
    /// The signature of one of Skep's UDAFs.
    pub fn of_aggregate(udaf: &AggregateUDF) -> Option<&Self> {
        udaf.inner().downcast_ref::<Udaf>().map(|udaf| &udaf.signature)
    }

    /// The UDAF with this signature.
    pub fn aggregate(self) -> AggregateUDF {
        let accepts = logical_expr::Signature::any(self.args.len(), Volatility::Immutable);
        // DataFusion rewrites the aggregates that it knows by name.
        let prefix = if matches!(self.name.as_str(), "sum" | "min" | "max") { "hive_" } else { "" };
        AggregateUDF::new_from_impl(Udaf { name: format!("{prefix}{}", self.name), signature: self, accepts })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udaf {
    name: String,
    signature: Signature,
    accepts: logical_expr::Signature,
}

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &logical_expr::Signature {
        &self.accepts
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.signature.result.to_arrow())
    }

    /// Rows in any order will do: those with sort keys are sorted at the end.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(self: Arc<Self>, _: bool) -> DataFusionResult<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let keys = args.ordering_fields.iter().map(|key| (key.data_type().clone(), SortOptions::default()));
        let states = GroupsAccumulator::state(&mut self.recipe(args.is_distinct, keys).start()?, EmitTo::All)?;
        let field = |(index, state): (usize, &ArrayRef)| {
            Arc::new(Field::new(format!("{}[{index}]", args.name), state.data_type().clone(), true))
        };
        Ok(states.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        let mut adapter = self.adapter(&args)?;
        // The one group exists even if no row comes.
        let no_rows = adapter.recipe.types.iter().map(new_empty_array).collect_vec();
        Accumulator::update_batch(&mut adapter, &no_rows)?;
        Ok(Box::new(adapter))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.adapter(&args)?))
    }
}

impl Udaf {
    fn recipe(&self, distinct: bool, keys: impl IntoIterator<Item = (DataType, SortOptions)>) -> Recipe {
        let (key_types, order): (Vec<_>, _) = keys.into_iter().unzip();
        let types = self.signature.args.iter().map(HiveType::to_arrow).chain(key_types).collect();
        Recipe { signature: self.signature.clone(), types, distinct, order }
    }

    fn adapter(&self, args: &AccumulatorArgs) -> DataFusionResult<Adapter> {
        let keys = args.order_bys.iter().map(|key| Ok((key.expr.data_type(args.schema)?, key.options)));
        self.recipe(args.is_distinct, keys.collect::<DataFusionResult<Vec<_>>>()?).start()
    }
}

/// One use of a basic aggregate.
#[derive(Clone, Debug)]
struct Recipe {
    signature: Signature,
    /// Of the arguments, then the sort keys.
    types: Vec<DataType>,
    distinct: bool,
    order: Vec<SortOptions>,
}

impl Recipe {
    fn start(self) -> DataFusionResult<Adapter> {
        let mut aggregator = aggregator(&self.signature).map_err(to_datafusion)?;
        if let (true, [ty]) = (self.distinct, self.types.as_slice()) {
            aggregator = Box::new(Distinct::new(aggregator, ty).map_err(to_datafusion)?);
        } else if self.distinct || !self.order.is_empty() {
            let deferred = Deferred::new(aggregator, &self.types, self.distinct, &self.order);
            aggregator = Box::new(deferred.map_err(to_datafusion)?);
        }
        Ok(Adapter { aggregator, recipe: self })
    }
}

/// An [`Aggregator`] behind DataFusion's interfaces for many groups and for one.
struct Adapter {
    aggregator: Box<dyn Aggregator>,
    recipe: Recipe,
}

fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

impl Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.recipe.fmt(f)
    }
}

impl GroupsAccumulator for Adapter {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        wanted: Option<&BooleanArray>,
        count: usize,
    ) -> DataFusionResult<()> {
        let Some(wanted) = wanted else { return self.aggregator.update(values, groups, count).map_err(to_datafusion) };
        let values: Vec<_> = values.iter().map(|column| filter(column, wanted)).try_collect()?;
        let groups: Vec<_> =
            groups.iter().zip(wanted).filter(|(_, keep)| *keep == Some(true)).map(|(g, _)| *g).collect();
        self.aggregator.update(&values, &groups, count).map_err(to_datafusion)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> DataFusionResult<()> {
        self.aggregator.merge(states, groups, count).map_err(to_datafusion)
    }

    fn state(&mut self, emit: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        self.aggregator.state(emit).map_err(to_datafusion)
    }

    fn evaluate(&mut self, emit: EmitTo) -> DataFusionResult<ArrayRef> {
        self.aggregator.finish(emit).map_err(to_datafusion)
    }

    fn convert_to_state(&self, values: &[ArrayRef], wanted: Option<&BooleanArray>) -> DataFusionResult<Vec<ArrayRef>> {
        let (mut fresh, groups) = (self.recipe.clone().start()?, (0..row_count(values)).collect_vec());
        GroupsAccumulator::update_batch(&mut fresh, values, &groups, wanted, groups.len())?;
        GroupsAccumulator::state(&mut fresh, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.aggregator.peak_size()
    }
}

impl Accumulator for Adapter {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        self.aggregator.update(values, &vec![0; row_count(values)], 1).map_err(to_datafusion)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        self.aggregator.merge(states, &vec![0; row_count(states)], 1).map_err(to_datafusion)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        let states = self.aggregator.state(EmitTo::All);
        states.and_then(|states| states.iter().map(to_scalar).collect()).map_err(to_datafusion)
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        self.aggregator.finish(EmitTo::All).and_then(|result| to_scalar(&result)).map_err(to_datafusion)
    }

    fn size(&self) -> usize {
        self.aggregator.peak_size()
    }
}
