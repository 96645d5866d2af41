//! Compresses a chunk's sections.

use super::layout::section;
use std::io;
use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd::zstd_safe::{
    CCtx, CParameter, InBuffer, OutBuffer, ParamSwitch, ResetDirective, get_error_name,
};

/// The bytes that are packed between ticks: some microseconds' worth.
const STEP: usize = 16 << 10;

/// How hard to compress a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Compress everything.
    Full,
    /// Compress only the codes, which shrink most for the least work.
    Light,
}

/// The compressor and its scratch memory, shared by any number of builders.
pub struct Packer {
    compressor: Compressor<'static>,
    /// For the deltas. They are nearly random, so this compressor hardly searches for repeats.
    entropy_coder: Compressor<'static>,
    /// For packing in short steps, between which the coarse clock is advanced. It skips
    /// entropy coding, so that no step is slow whatever the input.
    stepper: CCtx<'static>,
    packed: Vec<u8>,
    pub(super) payload: Vec<u8>,
}

impl Packer {
    /// Makes the compressor.
    pub fn new() -> io::Result<Self> {
        let mut entropy_coder = Compressor::new(1)?;
        entropy_coder.set_parameter(CParameter::TargetLength(1 << 16))?;
        entropy_coder.set_parameter(CParameter::HashLog(6))?;
        entropy_coder.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        let mut stepper = CCtx::create();
        (stepper.set_parameter(CParameter::CompressionLevel(-1)))
            .map_err(|code| io::Error::other(get_error_name(code)))?;
        Ok(Self {
            compressor: Compressor::new(1)?,
            entropy_coder,
            stepper,
            packed: Vec::new(),
            payload: Vec::new(),
        })
    }

    /// Adds a section to the payload, in steps if there is a `tick` to call between them.
    pub(super) fn add(&mut self, tag: u8, bytes: &[u8], effort: Effort, tick: Option<&dyn Fn()>) {
        self.packed.clear();
        self.packed.reserve(bytes.len());
        let size = match (tick, tag, effort) {
            (Some(tick), ..) => self.compress_in_steps(bytes, tick),
            (_, section::DELTAS, Effort::Full) => self
                .entropy_coder
                .compress_to_buffer(bytes, &mut self.packed)
                .ok(),
            // These can be many times as long as the codes, so they get the quickest level.
            (_, section::VALUES, Effort::Full) => self.compress_quickly(bytes),
            (_, section::CODES, _) | (.., Effort::Full) => self
                .compressor
                .compress_to_buffer(bytes, &mut self.packed)
                .ok(),
            (.., Effort::Light) => None,
        };
        let (codec, stored) = match size {
            Some(size) if size < bytes.len() => (section::ZSTD, &self.packed[..]),
            _ => (section::PLAIN, bytes),
        };
        self.payload.extend([tag, codec]);
        self.payload.extend((bytes.len() as u32).to_le_bytes());
        self.payload.extend((stored.len() as u32).to_le_bytes());
        self.payload.extend_from_slice(stored);
    }

    fn compress_quickly(&mut self, bytes: &[u8]) -> Option<usize> {
        self.stepper.reset(ResetDirective::SessionOnly).ok()?;
        self.stepper.compress2(&mut self.packed, bytes).ok()
    }

    fn compress_in_steps(&mut self, bytes: &[u8], tick: &dyn Fn()) -> Option<usize> {
        self.stepper.reset(ResetDirective::SessionOnly).ok()?;
        self.stepper
            .set_pledged_src_size(Some(bytes.len() as u64))
            .ok()?;
        let mut output = OutBuffer::around(&mut self.packed);
        for start in (0..bytes.len()).step_by(STEP) {
            tick();
            let end = bytes.len().min(start + STEP);
            let mut input = InBuffer::around(&bytes[start..end]);
            let then = if end == bytes.len() {
                ZSTD_e_end
            } else {
                ZSTD_e_flush
            };
            // Bytes are left over only if the output is as long as the input.
            if self.stepper.compress_stream2(&mut output, &mut input, then) != Ok(0) {
                return None;
            }
        }
        Some(output.pos())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn steps_make_one_frame_and_noise_is_stored_plain() {
        let mut packer = Packer::new().unwrap();
        for length in [0, 100, STEP - 1, STEP, STEP + 1, 20 * STEP] {
            for is_noise in [true, false] {
                let mut random = fastrand::Rng::with_seed(length as u64);
                let byte = |at| {
                    if is_noise {
                        random.u8(..)
                    } else {
                        (at % 7) as u8
                    }
                };
                let bytes = Vec::from_iter((0..length).map(byte));
                let ticks = Cell::new(0);
                packer.payload.clear();
                let tick = || ticks.set(ticks.get() + 1);
                packer.add(section::DELTAS, &bytes, Effort::Light, Some(&tick));
                let (codec, stored) = (packer.payload[1], &packer.payload[10..]);
                if is_noise || length == 0 {
                    assert_eq!((codec, stored), (section::PLAIN, &bytes[..]));
                } else {
                    assert_eq!(zstd::bulk::decompress(stored, length).unwrap(), bytes);
                    assert_eq!((codec, ticks.get()), (section::ZSTD, length.div_ceil(STEP)));
                }
            }
        }
    }
}
