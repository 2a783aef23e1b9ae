//! The choice among formats, from a table's descriptor.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use skep_types::{Column, Error, ErrorKind, HiveType, Predicate, Properties, Result, Settings, Storage, ValueRange};
use skep_types::{arrow_schema, bail, error};

use crate::avro::Avro;
use crate::classes::{self, FileKind};
use crate::codec::{ColumnCodec, RowCodec, column_codec};
use crate::compression::Compression;
use crate::config::Config;
use crate::container::lines::Lines;
use crate::container::{Blocks, rcfile, sequence};
use crate::orc::Orc;
use crate::parquet::{Parquet, ParquetFooter};
use crate::select::Selector;
use crate::{Batches, DataFile, Scan, Writer, fit};

/// The parsed footer of an ORC or Parquet file. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Footer(Parsed);

#[derive(Clone, Debug)]
enum Parsed {
    Orc(Arc<skep_orc::Tail>),
    Parquet(Arc<ParquetFooter>),
}

impl Footer {
    pub fn rows(&self) -> u64 {
        match &self.0 {
            Parsed::Orc(tail) => tail.rows(),
            Parsed::Parquet(footer) => footer.rows(),
        }
    }

    /// About how many bytes this holds.
    pub fn memory_size(&self) -> usize {
        match &self.0 {
            Parsed::Orc(tail) => tail.memory_size(),
            Parsed::Parquet(footer) => footer.memory_size(),
        }
    }
}

#[derive(Debug)]
enum Files {
    /// The SerDe is for another kind of file, as between two ALTERs.
    Mismatched(Error),
    Text(Lines, RowCodec),
    Sequence(RowCodec),
    Rc(Arc<dyn ColumnCodec>),
    Avro(Avro),
    Orc(Orc),
    Parquet(Parquet),
}

/// How a table's or a partition's files are read and written. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Format {
    kind: FileKind,
    files: Arc<Files>,
    /// The compression of written files. A fault in how to write is kept for a write, so that the table can be read.
    output: Result<Option<Compression>>,
    fetched: Arc<[u8]>,
}

impl Format {
    /// `fetch` reads the file that a property such as `avro.schema.url` names.
    pub fn new(
        storage: &Storage,
        table_properties: &Properties,
        settings: &Settings,
        fetch: &dyn Fn(&str) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let config = &Config { storage, table: table_properties, settings };
        let kind = FileKind::of_input_format(&storage.input_format)?;
        let fetched = RefCell::new(Vec::new());
        let fetch = &|path: &str| fetch(path).inspect(|bytes| fetched.borrow_mut().extend(bytes));
        let files = match (kind, storage.serde.as_str()) {
            (_, class) if FileKind::of_serde(class).is_some_and(|own| own != kind) => Files::Mismatched(error!(
                Semantic,
                "SerDe {class} cannot read or write a table stored as {}",
                kind.name()
            )),
            (FileKind::Text, _) => Files::Text(Lines::new(config)?, RowCodec::new(config, kind)?),
            (FileKind::Sequence, _) => Files::Sequence(RowCodec::new(config, kind)?),
            (FileKind::Rc, _) if let Some(codec) = column_codec(config)? => Files::Rc(codec),
            (FileKind::Avro, classes::AVRO) => Files::Avro(Avro::new(config, fetch)?),
            (FileKind::Rc | FileKind::Orc | FileKind::Parquet | FileKind::Avro, classes::LAZY_SIMPLE) => {
                Files::Mismatched(error!(
                    Semantic,
                    "LazySimpleSerDe cannot read or write a table stored as {}",
                    kind.name()
                ))
            }
            (FileKind::Orc, classes::ORC) => Files::Orc(Orc::new(config)?),
            (FileKind::Parquet, classes::PARQUET | "parquet.hive.serde.ParquetHiveSerDe") => {
                Files::Parquet(Parquet::new(config))
            }
            (_, class) => bail!(Unsupported, "SerDe {class} is not supported for a table stored as {}", kind.name()),
        };
        let output = kind.check_output_format(&storage.output_format).and_then(|()| match files {
            Files::Orc(_) | Files::Parquet(_) | Files::Avro(_) => Ok(None),
            _ => Compression::for_output(config),
        });
        Ok(Self { kind, files: Arc::new(files), output, fetched: fetched.take().into() })
    }

    /// The contents of the files that properties name, which bear on how rows are read.
    pub fn fetched(&self) -> &[u8] {
        &self.fetched
    }

    /// The table's columns, given those declared: an Avro schema replaces them, and CSV makes each a string.
    pub fn table_columns(&self, declared: &[Column]) -> Result<Vec<Column>> {
        match &*self.files {
            Files::Text(_, codec) | Files::Sequence(codec) => codec.codec.table_columns(declared),
            Files::Avro(avro) => avro.table_columns(declared),
            _ => Ok(declared.to_vec()),
        }
    }

    /// Whether dividing the file into byte ranges shares out the work. Any division gives the right rows.
    pub fn can_split(&self, path: &str) -> bool {
        match &*self.files {
            Files::Text(lines, _) => lines.can_split(path),
            _ => true,
        }
    }

    /// The file's footer, if the format has one.
    pub fn footer(&self, file: &DataFile) -> Result<Option<Footer>> {
        self.parse_footer(file).map(|parsed| parsed.map(Footer)).map_err(|error| error.context(&file.path))
    }

    fn parse_footer(&self, file: &DataFile) -> Result<Option<Parsed>> {
        Ok(match &*self.files {
            _ if file.bytes.size()? == 0 => None,
            Files::Orc(_) => Some(Parsed::Orc(Arc::new(skep_orc::Tail::read(&*file.bytes)?))),
            Files::Parquet(_) => Some(Parsed::Parquet(Arc::new(ParquetFooter::read(&*file.bytes)?))),
            _ => None,
        })
    }

    /// What a footer says of each of the table's `columns`.
    pub fn ranges(&self, footer: &Footer, columns: &[Column]) -> Vec<ValueRange> {
        match (&*self.files, &footer.0) {
            (Files::Orc(orc), Parsed::Orc(tail)) => tail.ranges(columns, &orc.options),
            (Files::Parquet(parquet), Parsed::Parquet(footer)) => parquet.ranges(footer, columns),
            _ => vec![ValueRange::UNKNOWN; columns.len()],
        }
    }

    /// Two rows with the least and the greatest value of some of the table's `columns`, if the footer has those very
    /// values. For other types than integers and dates, writers may give mere bounds.
    pub fn extremes(&self, footer: &Footer, columns: &[Column], projection: &[usize]) -> Result<Option<RecordBatch>> {
        let (ranges, mut arrays) = (self.ranges(footer, columns), Vec::new());
        for &at in projection {
            let Some((Column { ty, .. }, range)) = columns.get(at).zip(ranges.get(at)) else { return Ok(None) };
            let is_exact = (ty.is_integer() || *ty == HiveType::Date) && !range.min.is_null() && !range.max.is_null();
            if !is_exact || !range.may_have_values {
                return Ok(None);
            }
            arrays.push(concat(&[&range.min.to_array(ty, 1)?, &range.max.to_array(ty, 1)?])?);
        }
        Ok(Some(RecordBatch::try_new(Arc::new(arrow_schema(columns).project(projection)?), arrays)?))
    }

    /// A footer's guess at the number of distinct values in each of the table's `columns`, or in none.
    pub fn distinct_counts(&self, footer: &Footer, columns: &[Column]) -> Vec<Option<u64>> {
        match (&*self.files, &footer.0) {
            (Files::Orc(orc), Parsed::Orc(tail)) => tail.distinct_counts(columns, &orc.options),
            _ => Vec::new(),
        }
    }

    /// The columns that a file declares, for `CREATE TABLE LIKE FILE`.
    pub fn file_columns(&self, file: &DataFile) -> Result<Vec<Column>> {
        match (&*self.files, self.footer(file)?) {
            (_, Some(Footer(Parsed::Orc(tail)))) => Ok(tail.columns().to_vec()),
            (Files::Avro(_), _) => Avro::file_columns(file).map_err(|error| error.context(&file.path)),
            (Files::Parquet(parquet), Some(Footer(Parsed::Parquet(footer)))) => parquet.file_columns(&footer),
            _ => bail!(Semantic, "CREATE TABLE LIKE FILE needs an ORC, Parquet or Avro file"),
        }
    }

    /// Reads one split. An empty file has no rows, in any format.
    pub fn read(&self, file: DataFile, scan: Scan<'_>) -> Result<Batches> {
        let path = file.path.clone();
        let batches = self.open(file, scan).map_err(|error| error.context(&path))?;
        Ok(Box::new(batches.map(move |batch| batch.map_err(|error| error.context(&path)))))
    }

    /// Reads a Parquet file, whose footer the scan has, as if it held only the rows that are set in `rows`.
    pub fn read_among(&self, file: DataFile, scan: Scan<'_>, rows: BooleanBuffer) -> Result<Batches> {
        let batches = match (&*self.files, &scan.footer) {
            (Files::Parquet(parquet), Some(Footer(Parsed::Parquet(footer)))) if footer.rows() == rows.len() as u64 => {
                parquet
                    .read(file.bytes, footer.clone(), &scan, Some(rows))
                    .map_err(|error| error.context(&file.path))?
            }
            _ => bail!(Internal, "the rows to read are not those of a Parquet footer"),
        };
        Ok(Box::new(batches.map(move |batch| batch.map_err(|error| error.context(&file.path)))))
    }

    fn open(&self, file: DataFile, mut scan: Scan<'_>) -> Result<Batches> {
        if file.bytes.size()? == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let footer = match scan.footer.take() {
            Some(footer) => Some(footer.0),
            None => self.parse_footer(&file)?,
        };
        if footer.is_none() {
            // A split of text starts by looking at the byte before it.
            file.bytes.will_read(&mut std::iter::once(scan.range.start.saturating_sub(1)..scan.range.end));
        }
        match (&*self.files, footer) {
            (Files::Mismatched(error), _) => Err(error.clone()),
            (Files::Text(lines, codec), _) => decode(lines.read(&file, scan.range.clone())?, codec, &scan),
            (Files::Sequence(codec), _) => decode(sequence::read(&file, scan.range.clone())?, codec, &scan),
            (Files::Rc(codec), _) => rcfile::read(&file, codec.clone(), &scan),
            (Files::Avro(avro), _) => avro.read(&file, &scan),
            (Files::Orc(orc), Some(Parsed::Orc(tail))) => orc.read(file, tail, scan),
            (Files::Parquet(parquet), Some(Parsed::Parquet(footer))) => parquet.read(file.bytes, footer, &scan, None),
            _ => bail!(Internal, "the footer is of another format"),
        }
    }

    /// Where each row of a split that starts at `from` starts in the file.
    pub fn row_offsets(&self, file: &DataFile, from: u64) -> Result<Box<dyn Iterator<Item = Result<u64>> + Send>> {
        match &*self.files {
            Files::Text(lines, _) if lines.terminator.is_none() && Compression::of_path(&file.path) == Ok(None) => {
                Ok(Box::new(lines.starts(file, from)?))
            }
            _ => {
                bail!(Unsupported, "BLOCK__OFFSET__INSIDE__FILE is only for uncompressed lines, and not {}", file.path)
            }
        }
    }

    /// Fails if the file plainly does not fit the table.
    pub fn check_fit(&self, file: &DataFile, columns: &[Column]) -> Result<()> {
        if file.bytes.size()? == 0 {
            return Ok(());
        }
        let checked = fit::check_kind(file, self.kind).and_then(|()| match &*self.files {
            Files::Text(lines, codec) => fit::check_text(file, lines, codec, columns),
            _ => self.check_first_rows(file, columns),
        });
        checked.map_err(|cause| match cause.kind {
            ErrorKind::Data => error!(Data, "{} does not fit the table: {cause}", file.path),
            _ => cause.context(&file.path),
        })
    }

    fn check_first_rows(&self, file: &DataFile, columns: &[Column]) -> Result<()> {
        let names = match (&*self.files, self.parse_footer(file)?) {
            (Files::Parquet(parquet), Some(Parsed::Parquet(footer))) => parquet.unmatched_names(&footer, columns),
            _ => None,
        };
        if let Some(names) = names {
            bail!(Data, "none of its columns ({names}) has the name of one of the table's");
        }
        let projection = &Vec::from_iter(0..columns.len());
        let scan =
            Scan { columns, projection, range: 0..u64::MAX, predicate: &Predicate::True, filters: &[], footer: None };
        self.open(file.clone(), scan)?.next().transpose().map(drop)
    }

    /// What the name of a written file must end with, such as `.gz`.
    pub fn extension(&self) -> &'static str {
        match (self.kind, &self.output) {
            (FileKind::Text, Ok(Some(compression))) => compression.extension(),
            _ => "",
        }
    }

    pub fn writer(&self, sink: Box<dyn Write + Send>, columns: &[Column]) -> Result<Box<dyn Writer>> {
        let compression = self.output.clone()?;
        match &*self.files {
            Files::Mismatched(error) => Err(error.clone()),
            Files::Text(lines, codec) => lines.writer(sink, columns, codec.clone(), compression),
            Files::Sequence(codec) => sequence::writer(sink, columns, codec.clone(), compression),
            Files::Rc(codec) => rcfile::writer(sink, columns, codec.clone(), compression),
            Files::Avro(avro) => avro.writer(sink, columns),
            Files::Orc(orc) => orc.writer(sink, columns),
            Files::Parquet(parquet) => parquet.writer(sink, columns),
        }
    }
}

fn decode(blocks: Blocks, codec: &RowCodec, scan: &Scan) -> Result<Batches> {
    let selector = Selector::new(scan)?;
    let (splitter, decoder, wanted) = (codec.clone(), codec.codec.clone(), selector.clone());
    let fields = blocks.map(move |records| splitter.split(records?, &wanted.columns, &wanted.wanted));
    Ok(selector.batches(fields, move |column, block, spans| decoder.decode(block, spans, &column.ty)))
}
