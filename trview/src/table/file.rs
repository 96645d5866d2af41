//! The schema, and the writing of each group's columns.

use super::dictionary;
use super::rows::{Optional, Rows};
use anyhow::{Context, Result};
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArrayType, DataType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;
use std::io::Write;
use trtools_format::events::{Catalog, Kind};

const SCHEMA: &str = "message call {
    required binary recording (STRING);
    required binary host (STRING);
    required int64 pid;
    required int64 tid;
    required binary thread (STRING);
    required int64 call;
    optional int64 parent;
    required int64 depth;
    required binary module (STRING);
    required binary function (STRING);
    required int64 start_ns;
    optional int64 duration_ns;
    optional int64 self_ns;
    required binary ending (STRING);
    optional binary values (STRING);
}";

pub struct File<'a, W: Write> {
    writer: SerializedFileWriter<W>,
    recording: String,
    host: &'a str,
}

impl<'a, W: Write + Send> File<'a, W> {
    pub fn new(recording: String, host: &'a str, out: W) -> Result<Self> {
        // Differences pack the numbers into a few bits each, so only the values need compressing.
        let mut properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::DELTA_BINARY_PACKED)
            .set_column_encoding("values".into(), Encoding::PLAIN)
            .set_column_compression("values".into(), Compression::ZSTD(Default::default()))
            .set_data_page_row_count_limit(usize::MAX)
            .set_offset_index_disabled(true)
            .set_statistics_enabled(EnabledStatistics::None);
        // With these, a query for a time or for slow calls skips whole groups.
        for column in ["start_ns", "duration_ns"] {
            properties =
                properties.set_column_statistics_enabled(column.into(), EnabledStatistics::Chunk);
        }
        let schema = parse_message_type(SCHEMA)?.into();
        Ok(Self {
            writer: SerializedFileWriter::new(out, schema, properties.build().into())?,
            recording,
            host,
        })
    }

    /// Writes the rows as one group, and clears them.
    pub fn write(&mut self, rows: &mut Rows, catalog: &Catalog) -> Result<()> {
        if rows.call.is_empty() {
            return Ok(());
        }
        let mut group = Group {
            columns: self.writer.schema_descr().columns().to_vec().into_iter(),
            writer: self.writer.next_row_group()?,
        };
        let (same, threads) = (vec![0; rows.call.len()], rows.thread.iter());
        let threads = threads.map(|&thread| catalog.thread(thread));
        let module = |function: u32| &*catalog.functions[function as usize].function.module;
        let ending =
            |kind: u32| (Kind::ALL.get(kind as usize)).map_or("unfinished", |it| it.word());

        group.names(&same, |_| &self.recording)?;
        group.names(&same, |_| self.host)?;
        group.numbers(&Vec::from_iter(threads.clone().map(|it| it.pid.into())))?;
        group.numbers(&Vec::from_iter(threads.map(|it| it.tid.into())))?;
        group.names(&rows.thread, |thread| &catalog.thread(thread).name)?;
        group.numbers(&rows.call)?;
        group.optional::<Int64Type>(&rows.parent)?;
        group.numbers(&rows.depth)?;
        group.names(&rows.function, module)?;
        group.names(&rows.function, |function| catalog.label(function))?;
        group.numbers(&rows.start)?;
        group.optional::<Int64Type>(&rows.duration)?;
        group.optional::<Int64Type>(&rows.own)?;
        group.names(&rows.ending, ending)?;
        group.optional::<ByteArrayType>(&rows.values)?;
        group.writer.close()?;
        rows.clear();
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.writer.close()?;
        Ok(())
    }
}

/// Each method writes the next column.
struct Group<'a, W: Write> {
    writer: SerializedRowGroupWriter<'a, W>,
    columns: std::vec::IntoIter<ColumnDescPtr>,
}

const TOO_MANY: &str = "the schema has no more columns";

impl<W: Write + Send> Group<'_, W> {
    fn names<'t>(&mut self, keys: &[u32], name: impl Fn(u32) -> &'t str) -> Result<()> {
        let column = self.columns.next().context(TOO_MANY)?;
        let (bytes, description) = dictionary::encode(column, keys, name)?;
        Ok(self.writer.append_column(&bytes, description)?)
    }

    fn numbers(&mut self, numbers: &[i64]) -> Result<()> {
        self.column::<Int64Type>(numbers, None)
    }

    fn optional<T: DataType>(&mut self, column: &Optional<T::T>) -> Result<()> {
        self.column::<T>(&column.present, Some(&column.levels))
    }

    fn column<T: DataType>(&mut self, values: &[T::T], levels: Option<&[i16]>) -> Result<()> {
        self.columns.next();
        let mut column = self.writer.next_column()?.context(TOO_MANY)?;
        column.typed::<T>().write_batch(values, levels, None)?;
        Ok(column.close()?)
    }
}
