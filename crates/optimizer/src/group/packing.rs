//! Packs a row's keys into a few words, which are equal if the keys are, and unpacks them again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, Float32Array, Float64Array};
use arrow::array::{RecordBatch, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{BinaryViewType, DataType, Decimal128Type, Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExprRef;
use skep_types::Dictionary;

use crate::integers::{from_integers, integers, is_integer};

/// A dictionary has fewer entries than there can be groups.
const ENTRY_BITS: u32 = 31;

/// A key's values, with one spelling for each of the floats that GROUP BY takes to be equal: zero and NaN.
pub fn key_column(key: &PhysicalExprRef, rows: &RecordBatch) -> Result<ArrayRef> {
    let column = key.evaluate(rows)?.into_array(rows.num_rows())?;
    macro_rules! settled {
        ($ty:ty, $nan:expr) => {
            Arc::new(column.as_primitive::<$ty>().unary::<_, $ty>(|it| if it.is_nan() { $nan } else { it + 0.0 }))
        };
    }
    Ok(match column.data_type() {
        DataType::Float32 => settled!(Float32Type, f32::NAN),
        DataType::Float64 => settled!(Float64Type, f64::NAN),
        _ => column,
    })
}

pub struct Packing {
    keys: Vec<Key>,
    /// How many words a row has.
    pub width: usize,
}

struct Key {
    data_type: DataType,
    coding: Coding,
    /// It is 0 for NULL.
    value: Field,
    is_null: Field,
}

enum Coding {
    /// An integer or a float, as its own bits.
    Bits,
    /// A long decimal, with its upper half here.
    Wide(Field),
    Strings(Dictionary),
    /// Any other value, NULL too, is turned into bytes, which are numbered as strings are.
    Bytes(RowConverter, Dictionary<BinaryViewType>),
}

/// Some bits of one of a row's words.
#[derive(Clone, Copy)]
struct Field {
    word: usize,
    shift: u32,
    mask: u64,
}

impl Field {
    /// Takes the first place with room. `used` has the bits that are taken of each word.
    fn allot(used: &mut Vec<u32>, bits: u32) -> Self {
        let word = used.iter().position(|used| used + bits <= u64::BITS).unwrap_or(used.len());
        used.resize(used.len().max(word + 1), 0);
        used[word] += bits;
        Self { word, shift: used[word] - bits, mask: u64::MAX >> (u64::BITS - bits) }
    }

    fn fill(self, rows: &mut [u64], width: usize, values: impl Iterator<Item = u64>) {
        for (row, value) in rows.chunks_exact_mut(width).zip(values) {
            row[self.word] |= (value & self.mask) << self.shift;
        }
    }

    fn clear(self, row: &mut [u64]) {
        row[self.word] &= !(self.mask << self.shift);
    }

    fn read(self, row: &[u64]) -> u64 {
        row[self.word] >> self.shift & self.mask
    }
}

impl Packing {
    /// For keys of the same types as `like`.
    pub fn new(like: &[ArrayRef]) -> Result<Self> {
        let mut used = Vec::new();
        let keys = like.iter().map(|column| Key::new(column.data_type().clone(), &mut used)).collect::<Result<_>>()?;
        Ok(Self { keys, width: used.len() })
    }

    pub fn bytes(&self) -> usize {
        let bytes = |key: &Key| match &key.coding {
            Coding::Bits | Coding::Wide(_) => 0,
            Coding::Strings(dictionary) => dictionary.bytes(),
            Coding::Bytes(_, dictionary) => dictionary.bytes(),
        };
        self.keys.iter().map(bytes).sum()
    }

    /// The words of each row.
    pub fn pack(&mut self, columns: &[ArrayRef]) -> Result<Vec<u64>> {
        let mut rows = vec![0; columns[0].len() * self.width];
        for (key, column) in self.keys.iter_mut().zip(columns) {
            key.pack(column, &mut rows, self.width)?;
        }
        Ok(rows)
    }

    pub fn unpack(self, rows: &[u64]) -> Result<Vec<ArrayRef>> {
        self.keys.into_iter().map(|key| key.unpack(rows, self.width)).collect()
    }
}

impl Key {
    fn new(data_type: DataType, used: &mut Vec<u32>) -> Result<Self> {
        let (coding, bits) = match &data_type {
            DataType::Utf8View => (Coding::Strings(Dictionary::default()), ENTRY_BITS),
            narrow if is_integer(narrow) || narrow.is_floating() => {
                (Coding::Bits, narrow.primitive_width().map_or(1, |bytes| (8 * bytes as u32).min(u64::BITS)))
            }
            DataType::Decimal128(..) => (Coding::Wide(Field::allot(used, u64::BITS)), u64::BITS),
            other => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                (Coding::Bytes(converter, Dictionary::default()), ENTRY_BITS)
            }
        };
        Ok(Self { data_type, coding, value: Field::allot(used, bits), is_null: Field::allot(used, 1) })
    }

    fn pack(&mut self, column: &ArrayRef, rows: &mut [u64], width: usize) -> Result<()> {
        let value = self.value;
        match &mut self.coding {
            Coding::Bits if let Some(floats) = column.as_primitive_opt::<Float64Type>() => {
                value.fill(rows, width, floats.values().iter().map(|float| float.to_bits()));
            }
            Coding::Bits if let Some(floats) = column.as_primitive_opt::<Float32Type>() => {
                value.fill(rows, width, floats.values().iter().map(|float| float.to_bits().into()));
            }
            Coding::Bits => {
                let numbers = integers(column).ok_or_else(|| unfit(column.data_type()))?;
                value.fill(rows, width, numbers.iter().map(|&number| number as u64));
            }
            Coding::Wide(upper) => {
                let numbers = column.as_primitive::<Decimal128Type>().values();
                value.fill(rows, width, numbers.iter().map(|&number| number as u64));
                upper.fill(rows, width, numbers.iter().map(|&number| (number >> u64::BITS) as u64));
            }
            Coding::Strings(dictionary) => {
                value.fill(rows, width, dictionary.number(column.as_string_view()).into_iter().map(u64::from));
            }
            Coding::Bytes(converter, dictionary) => {
                let bytes = BinaryViewArray::from_iter_values(&converter.convert_columns(&[Arc::clone(column)])?);
                value.fill(rows, width, dictionary.number(&bytes).into_iter().map(u64::from));
                return Ok(());
            }
        }
        let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) else { return Ok(()) };
        for row in (!nulls.inner()).set_indices() {
            let row = &mut rows[row * width..];
            value.clear(row);
            if let Coding::Wide(upper) = self.coding {
                upper.clear(row);
            }
            row[self.is_null.word] |= 1 << self.is_null.shift;
        }
        Ok(())
    }

    fn unpack(self, words: &[u64], width: usize) -> Result<ArrayRef> {
        let Self { data_type, coding, value, is_null } = self;
        let valid = BooleanBuffer::collect_bool(words.len() / width, |row| is_null.read(&words[row * width..]) == 0);
        let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
        let values = words.chunks_exact(width).map(|row| value.read(row));
        Ok(match coding {
            Coding::Bits => match data_type {
                DataType::Float64 => Arc::new(Float64Array::new(values.map(f64::from_bits).collect(), nulls)),
                DataType::Float32 => {
                    Arc::new(Float32Array::new(values.map(|bits| f32::from_bits(bits as u32)).collect(), nulls))
                }
                _ => from_integers(values.map(|it| it as i64), nulls, &data_type).ok_or_else(|| unfit(&data_type))?,
            },
            Coding::Wide(upper) => {
                let number = |row| i128::from(upper.read(row)) << u64::BITS | i128::from(value.read(row));
                let numbers = words.chunks_exact(width).map(number).collect();
                Arc::new(Decimal128Array::new(numbers, nulls).with_data_type(data_type))
            }
            Coding::Strings(dictionary) => {
                let (entries, buffers, _) = dictionary.into_entries().into_parts();
                let views = values.map(|number| entries[number as usize]).collect();
                // SAFETY: they are views of a valid array with the same buffers.
                Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) })
            }
            Coding::Bytes(converter, dictionary) => {
                let (entries, parser) = (dictionary.into_entries(), converter.parser());
                let rows = values.map(|number| parser.parse(entries.value(number as usize)));
                converter.convert_rows(rows)?.swap_remove(0)
            }
        })
    }
}

fn unfit(data_type: &DataType) -> DataFusionError {
    internal_datafusion_err!("a key of {data_type} cannot be packed")
}
