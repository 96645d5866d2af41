//! A column of names, as a page of the distinct ones and a page of their indexes.
//!
//! The library would build these by hashing every row's string. Rows already
//! have numbers for their names, so here each name is looked at once in a group.

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rustc_hash::FxHashMap;
use trtools_format::varint;

/// How many rows are either part of a run of one index, or packed together. It is a multiple of 8.
const BLOCK: usize = 64;

/// The bytes of a column whose rows have the names of these `keys`, and their description.
pub fn encode<'t>(
    column: ColumnDescPtr,
    keys: &[u32],
    name: impl Fn(u32) -> &'t str,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut indexes = vec![None; keys.iter().max().map_or(0, |&most| most as usize + 1)];
    let (mut known, mut names) = (FxHashMap::default(), Vec::new());
    for &key in keys {
        indexes[key as usize].get_or_insert_with(|| {
            let next = known.len() as u32;
            *known.entry(name(key)).or_insert_with_key(|name| {
                names.extend((name.len() as u32).to_le_bytes());
                names.extend(name.as_bytes());
                next
            })
        });
    }
    let indexes = Vec::from_iter(indexes.into_iter().map(Option::unwrap_or_default));
    let bits = known.len().next_power_of_two().ilog2().max(1);

    let mut sink = TrackedWrite::new(Vec::new());
    let mut write = |page: Page| {
        let size = page.buffer().len();
        SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, size))
    };
    write(Page::DictionaryPage {
        buf: names.into(),
        num_values: known.len() as u32,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    })?;
    let data = write(Page::DataPage {
        buf: pack(keys, &indexes, bits).into(),
        num_values: keys.len() as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE_DICTIONARY])
        .set_num_values(keys.len() as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(data.offset as i64);
    let description = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: keys.len() as u64,
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((bytes, description))
}

/// The keys' indexes in Parquet's hybrid of runs and packed bits.
fn pack(keys: &[u32], indexes: &[u32], bits: u32) -> Vec<u8> {
    let mut out = vec![bits as u8];
    let only_index = |block: &[u32]| {
        let first = indexes[block[0] as usize];
        (block.iter().all(|&key| indexes[key as usize] == first)).then_some(first)
    };
    let mut blocks = keys.chunks(BLOCK).map(|it| (only_index(it), it)).peekable();
    while let Some((only, block)) = blocks.next() {
        if let Some(index) = only {
            let rest = std::iter::from_fn(|| blocks.next_if(|next| next.0 == only));
            let rows = block.len() + rest.map(|next| next.1.len()).sum::<usize>();
            varint::put(&mut out, (rows as u64) << 1);
            out.extend(&index.to_le_bytes()[..bits.div_ceil(8) as usize]);
            continue;
        }
        let groups = block.len().div_ceil(8);
        varint::put(&mut out, (groups as u64) << 1 | 1);
        let (end, mut word, mut filled) = (out.len() + groups * bits as usize, 0, 0);
        for &key in block {
            word |= u64::from(indexes[key as usize]) << filled;
            filled += bits;
            if filled >= 32 {
                out.extend((word as u32).to_le_bytes());
                (word, filled) = (word >> 32, filled - 32);
            }
        }
        out.extend((word as u32).to_le_bytes());
        out.resize(end, 0);
    }
    out
}
