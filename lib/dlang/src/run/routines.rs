//! The subroutines.

use super::evaluate::Evaluator;
use super::{Fault, Outcome, strings, thread_facts};
use crate::ir::{AF_INET, AF_INET6, FileFact, REGISTERS, Routine};
use crate::{Firing, Symbol};
use std::net::{IpAddr, Ipv4Addr};
use trtools_procfs::{Thread, descends_from};

impl Evaluator<'_> {
    #[inline(never)]
    pub fn call(&mut self, routine: Routine, arguments: &[u64]) -> Outcome<u64> {
        let optional = |index: usize| arguments.get(index).copied();
        let [first, second, third] = [0, 1, 2].map(|index| optional(index).unwrap_or(0));
        let (firing, state) = (&mut *self.firing, &mut *self.state);
        let (memory, demangle) = (&mut state.memory, state.options.language.demangle);
        match routine {
            Routine::Alloca => memory.allocate(first),
            Routine::Bcopy => memory
                .copy(second, first, third as usize, false)
                .map(|()| 0),
            Routine::Copyin => {
                let copy = memory.allocate(second)?;
                self.copy_in(first, second, copy).map(|()| copy)
            }
            Routine::Copyinto => self.copy_in(first, second, third).map(|()| 0),
            Routine::Copyinstr => self.copy_in_string(first, optional(1).unwrap_or(u64::MAX)),
            Routine::Stringof => {
                memory.rest(first)?;
                let text = memory.string(first)?;
                let text = text[..text.len().min(second as usize)].to_vec();
                memory.new_string(&text)
            }
            Routine::InetNtop => {
                let address = match first {
                    AF_INET => IpAddr::from(array::<4>(memory.bytes(second, 4)?)),
                    AF_INET6 => IpAddr::from(array::<16>(memory.bytes(second, 16)?)),
                    _ => return Err(Fault::IllegalOperation),
                };
                memory.new_string(address_text(address).as_bytes())
            }
            Routine::SwapBytes => Ok(first.swap_bytes() >> (64 - 8 * second)),
            Routine::Rand => Ok(fastrand::i32(0..) as u64),
            Routine::Progenyof => Ok(descends_from(firing.pid(), first as u32).into()),
            Routine::Register => Ok(firing.register(REGISTERS[first as usize])),
            Routine::File(fact) => {
                let (thread, fd) = (Thread::new(firing.pid(), firing.tid()), first as i32);
                let text = match fact {
                    FileFact::Offset => {
                        return Ok(thread.open_file(fd).map_or(0, |it| it.offset as u64));
                    }
                    FileFact::Flags => {
                        return Ok(thread.open_file(fd).map_or(0, |it| it.flags.into()));
                    }
                    FileFact::Path => thread.descriptor_target(fd).map(thread_facts::path_bytes),
                    FileFact::FileSystem => thread_facts::file_system(thread, fd),
                    FileFact::MountPoint => thread_facts::mount_point(thread, fd),
                };
                memory.new_string(text.as_deref().unwrap_or(b"<none>"))
            }
            Routine::Ustack => {
                let most = match first {
                    0 => state.options.language.stack_frames,
                    most => most as usize,
                };
                let most = most.min(state.options.language.max_frames);
                let frames = firing.stack(most).into_iter().take(most);
                let lines = frames.map(|pc| name(Routine::Uaddr, pc, firing, demangle) + "\n");
                memory.new_text(lines.collect::<String>().as_bytes())
            }
            Routine::Uaddr | Routine::Ufunc | Routine::Umod => {
                memory.new_text(name(routine, first, firing, demangle).as_bytes())
            }
            Routine::Speculation => {
                Ok(state.speculations.open(state.options.language.speculations))
            }
            Routine::Strtok => {
                if first != 0 {
                    state.tokens = memory.string(first)?.to_vec();
                }
                match strings::next_token(&mut state.tokens, memory.string(second)?) {
                    Some(token) => memory.new_string(&token),
                    None => Ok(0),
                }
            }
            _ => strings::call(memory, routine, arguments),
        }
    }

    fn copy_in(&mut self, from: u64, size: u64, to: u64) -> Outcome<()> {
        let buffer = self.state.memory.bytes_mut(to, size as usize)?;
        let got = match buffer {
            [] => 0,
            _ => self.firing.read(from, buffer) as u64,
        };
        match got < size {
            true => Err(Fault::BadProcessAddress(from.wrapping_add(got))),
            false => Ok(()),
        }
    }

    fn copy_in_string(&mut self, from: u64, most: u64) -> Outcome<u64> {
        /// Strings are read in pieces of this size, since most are short, whatever `strsize`
        /// allows.
        const CHUNK: usize = 256;
        let most = self.state.memory.longest_string().min(most as usize);
        let mut text = Vec::new();
        while text.len() < most {
            let address = from.wrapping_add(text.len() as u64);
            let chunk = &mut [0; CHUNK][..CHUNK.min(most - text.len())];
            let got = self.firing.read(address, chunk);
            let end = memchr::memchr(0, &chunk[..got]);
            text.extend(&chunk[..end.unwrap_or(got)]);
            if end.is_some() {
                break;
            } else if got == 0 {
                return Err(Fault::BadProcessAddress(address));
            }
        }
        self.state.memory.new_string(&text)
    }
}

/// As `inet_ntop` gives it, which ends `::a.b.c.d` in dots unless `a` and `b` are 0.
fn address_text(address: IpAddr) -> String {
    match address {
        IpAddr::V6(six) if (1 << 16..1 << 32).contains(&six.to_bits()) => {
            format!("::{}", Ipv4Addr::from_bits(six.to_bits() as u32))
        }
        _ => address.to_string(),
    }
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes[index])
}

/// ``module`function+0xoffset``, or as much of it as `routine` gives.
fn name(routine: Routine, address: u64, firing: &mut dyn Firing, demangle: bool) -> String {
    let Some(Symbol { module, function }) = firing.symbol(address) else {
        return format!("{address:#x}");
    };
    let function = function.map(|(name, offset)| match demangle {
        true => (firing.demangle(name), offset),
        false => (name, offset),
    });
    match (routine, function) {
        (Routine::Umod, _) => module,
        (_, None) => match firing.address_in_file(address) {
            Some(offset) => format!("{module}+{offset:#x}"),
            None => format!("{module}`{address:#x}"),
        },
        (Routine::Uaddr, Some((name, offset @ 1..))) => format!("{module}`{name}+{offset:#x}"),
        (_, Some((name, _))) => format!("{module}`{name}"),
    }
}
