//! Aggregates that keep their values: the collections, DISTINCT and sorted input.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MAX_INLINE_VIEW_LEN, StructArray, UInt64Array, new_empty_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, concat, filter, is_not_null, take};
use arrow::datatypes::{DataType, Field, Fields};
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashSet;
use datafusion::common::utils::normalize_float_zero;
use datafusion::logical_expr::EmitTo;
use itertools::Itertools;
use skep_types::slots::Slots;
use skep_types::{Result, bail, own_bytes};

use super::udaf::Aggregator;
use crate::args::Lists;

/// Each group's values that are not NULL, in the order that they came.
pub(super) struct Collect {
    element: DataType,
    /// The values of all groups.
    chunks: Vec<ArrayRef>,
    /// The group of each value.
    owners: Vec<usize>,
    groups: usize,
    /// Present if a group holds each value only once.
    converter: Option<RowConverter>,
    seen: Seen,
    bytes: usize,
}

impl Collect {
    pub fn new(element: DataType, distinct: bool) -> Result<Self> {
        let converter = distinct.then(|| RowConverter::new(vec![SortField::new(element.clone())])).transpose()?;
        let (chunks, owners, seen) = Default::default();
        Ok(Self { element, chunks, owners, groups: 0, converter, seen, bytes: 0 })
    }

    /// Whether each row is to be kept.
    fn wanted(&mut self, values: &ArrayRef, groups: &[usize]) -> Result<BooleanArray> {
        let valid = is_not_null(values)?;
        let Some(converter) = &self.converter else { return Ok(valid) };
        if self.seen.long.count() + values.len() >= Slots::MAX_KEYS {
            bail!(Limit, "An aggregate has over {} different values", Slots::MAX_KEYS);
        }
        let is_wanted = match values.as_string_view_opt() {
            // A short string is all in its view, where its length needs only four bits.
            Some(strings) => BooleanBuffer::collect_bool(values.len(), |row| {
                let view = strings.views()[row];
                let short = (view as u32 <= MAX_INLINE_VIEW_LEN).then_some(view);
                valid.value(row) && self.seen.insert(groups[row], short, || strings.value(row).as_bytes())
            }),
            None => {
                let rows = converter.convert_columns(std::slice::from_ref(values))?;
                BooleanBuffer::collect_bool(values.len(), |row| {
                    let (data, mut padded) = (rows.row(row).data(), [0; 16]);
                    // No row is the start of another, so padding keeps them apart.
                    let fits = padded.get_mut(4..4 + data.len()).map(|room| room.copy_from_slice(data));
                    let short = fits.map(|()| u128::from_le_bytes(padded));
                    valid.value(row) && self.seen.insert(groups[row], short, || data)
                })
            }
        };
        Ok(BooleanArray::new(is_wanted, None))
    }
}

/// Pairs of a group and a value. Most fit a number, which saves following a pointer.
#[derive(Default)]
struct Seen {
    short: HashSet<u128>,
    long: Slots,
    /// Each long pair's group, and where its value ends in `bytes`.
    entries: Vec<(usize, usize)>,
    bytes: Vec<u8>,
}

impl Seen {
    /// Whether the pair is new. `short` is the value as a number whose bits 4 to 31 are free, if it has such a form.
    #[inline]
    fn insert<'a>(&mut self, group: usize, short: Option<u128>, bytes: impl FnOnce() -> &'a [u8]) -> bool {
        if let Some(short) = short.filter(|_| group < 1 << 28) {
            return self.short.insert(short | (group as u128) << 4);
        }
        let value = bytes();
        let is_same = |at: usize| {
            let (start, (owner, end)) =
                (at.checked_sub(1).map_or(0, |before| self.entries[before].1), self.entries[at]);
            owner == group && self.bytes[start..end] == *value
        };
        self.long.reserve(1);
        let (_, is_new) = self.long.number(self.short.hasher().hash_one((group, value)) as u32, is_same);
        if is_new {
            self.bytes.extend_from_slice(value);
            self.entries.push((group, self.bytes.len()));
        }
        is_new
    }

    fn size(&self) -> usize {
        let entries = self.entries.capacity() * size_of::<(usize, usize)>();
        self.short.capacity() * size_of::<u128>() + self.long.bytes() + entries + self.bytes.capacity()
    }
}

impl Aggregator for Collect {
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups = count;
        let wanted = self.wanted(&values[0], groups)?;
        if wanted.true_count() > 0 {
            self.owners.extend(wanted.values().set_indices().map(|row| groups[row]));
            let kept = compact(filter(&values[0], &wanted)?);
            self.bytes += own_bytes(&kept);
            self.chunks.push(kept);
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let (values, owners) = flatten(states[0].as_list(), |row| groups[row]);
        self.update(&[values], &owners, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(emit)?])
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let held = std::mem::replace(self, Self::new(self.element.clone(), self.converter.is_some())?);
        let values = match held.chunks.as_slice() {
            [] => new_empty_array(&held.element),
            chunks => concat(&chunks.iter().map(AsRef::as_ref).collect_vec())?,
        };
        let (order, lengths) = order_by_owner(&held.owners, held.groups);
        let mut lists = Lists::new(held.groups);
        lengths.into_iter().try_for_each(|length| lists.push(Some(length)))?;
        let field = Arc::new(Field::new_list_field(held.element, true));
        let lists: ArrayRef =
            Arc::new(ListArray::try_new(field, lists.into_parts().0, take(&values, &order, None)?, None)?);
        let EmitTo::First(emitted) = emit else { return Ok(lists) };
        let left = held.groups - emitted;
        self.merge(&[lists.slice(emitted, left)], &(0..left).collect_vec(), left)?;
        Ok(lists.slice(0, emitted))
    }

    fn size(&self) -> usize {
        self.bytes + self.owners.capacity() * size_of::<usize>() + self.seen.size()
    }

    fn peak_size(&self) -> usize {
        self.size() + 2 * self.bytes
    }
}

/// Copies strings out of the buffers that they share with rows that were not kept.
pub(crate) fn compact(values: ArrayRef) -> ArrayRef {
    match (values.as_string_view_opt(), values.as_binary_view_opt()) {
        (Some(text), _) => Arc::new(text.gc()),
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => values,
    }
}

/// A stable counting sort: the rows in order of owner, and how many each owner has.
fn order_by_owner(owners: &[usize], count: usize) -> (UInt64Array, Vec<usize>) {
    let mut lengths = vec![0; count];
    owners.iter().for_each(|owner| lengths[*owner] += 1);
    let mut next = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect_vec();
    let mut order = vec![0; owners.len()];
    for (row, owner) in owners.iter().enumerate() {
        order[next[*owner]] = row as u64;
        next[*owner] += 1;
    }
    (order.into(), lengths)
}

/// The elements of lists that are not NULL, and the owner of each.
fn flatten(lists: &ListArray, owner_of: impl Fn(usize) -> usize) -> (ArrayRef, Vec<usize>) {
    let lengths = lists.offsets().lengths().enumerate();
    let owners = lengths.flat_map(|(row, length)| std::iter::repeat_n(owner_of(row), length)).collect_vec();
    (lists.values().slice(lists.offsets()[0] as usize, owners.len()), owners)
}

/// Gives another aggregate, which has one argument, each of a group's values once.
pub(super) struct Distinct {
    values: Collect,
    inner: Box<dyn Aggregator>,
}

impl Distinct {
    pub fn new(inner: Box<dyn Aggregator>, ty: &DataType) -> Result<Self> {
        Ok(Self { values: Collect::new(ty.clone(), true)?, inner })
    }
}

impl Aggregator for Distinct {
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        // GROUP BY too takes -0.0 for 0.0.
        self.values.update(&[normalize_float_zero(&values[0])], groups, count)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.values.merge(states, groups, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.values.state(emit)
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let lists = self.values.finish(emit)?;
        let (values, owners) = flatten(lists.as_list(), |row| row);
        self.inner.update(&[values], &owners, lists.len())?;
        self.inner.finish(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.values.size()
    }

    fn peak_size(&self) -> usize {
        self.values.peak_size()
    }
}

/// Holds the rows back from another aggregate until all have come, to drop repeats or to sort them.
pub(super) struct Deferred {
    rows: Collect,
    /// The arguments, then the sort keys.
    fields: Fields,
    order: Vec<SortOptions>,
    inner: Box<dyn Aggregator>,
}

impl Deferred {
    pub fn new(inner: Box<dyn Aggregator>, types: &[DataType], distinct: bool, order: &[SortOptions]) -> Result<Self> {
        let fields: Fields =
            types.iter().zip(0..).map(|(ty, at)| Field::new(format!("c{at}"), ty.clone(), true)).collect();
        Ok(Self {
            rows: Collect::new(DataType::Struct(fields.clone()), distinct)?,
            fields,
            order: order.to_vec(),
            inner,
        })
    }
}

impl Aggregator for Deferred {
    fn update(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let rows = StructArray::try_new(self.fields.clone(), values.to_vec(), None)?;
        self.rows.update(&[Arc::new(rows)], groups, count)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.rows.merge(states, groups, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.rows.state(emit)
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let lists = self.rows.finish(emit)?;
        let (mut rows, owners) = flatten(lists.as_list(), |row| row);
        let arguments = self.fields.len() - self.order.len();
        if !self.order.is_empty() {
            let keys = rows.as_struct().columns()[arguments..].iter().zip(&self.order);
            let keys = keys.map(|(key, options)| SortColumn { values: key.clone(), options: Some(*options) });
            let keys = LexicographicalComparator::try_new(&keys.collect_vec())?;
            let order =
                (0..rows.len()).sorted_by(|a, b| owners[*a].cmp(&owners[*b]).then_with(|| keys.compare(*a, *b)));
            rows = take(&rows, &UInt64Array::from_iter_values(order.map(|row| row as u64)), None)?;
        }
        self.inner.update(&rows.as_struct().columns()[..arguments], &owners, lists.len())?;
        self.inner.finish(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.rows.size()
    }

    fn peak_size(&self) -> usize {
        self.rows.peak_size()
    }
}
